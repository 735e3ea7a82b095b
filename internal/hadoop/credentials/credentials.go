// Package credentials reads and writes Hadoop's token file, which carries a
// container's tokens and secrets.
//
// On a secured cluster the file is rewritten as its delegation tokens are replaced.
package credentials

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

const (
	// FileVariable is the environment variable that names a container's token file.
	FileVariable = "HADOOP_TOKEN_FILE_LOCATION"
	// KindAMRM is the kind of the token that admits an ApplicationMaster to the RM.
	KindAMRM = "YARN_AM_RM_TOKEN"
	// MaxFileBytes is the largest token file that ReadFile accepts.
	MaxFileBytes = 16 << 20

	magic = "HDTS"
)

// The versions of a token file. YARN writes the first, and every release reads it.
const (
	writableFormat = 0
	protobufFormat = 1
)

// Token proves an identity to one Hadoop service.
type Token struct {
	Identifier []byte
	Password   []byte
	Kind       string
	Service    string
}

// String names the token and keeps its password out of logs.
func (t Token) String() string { return fmt.Sprintf("%s token for %q", t.Kind, t.Service) }

// Credentials are tokens and secrets, each under an alias.
type Credentials struct {
	Tokens  map[string]Token
	Secrets map[string][]byte
}

// TokenOfKind returns the token of that kind with the lowest alias.
func (c Credentials) TokenOfKind(kind string) (Token, bool) {
	for _, alias := range aliases(c.Tokens) {
		if token := c.Tokens[alias]; token.Kind == kind {
			return token, true
		}
	}
	return Token{}, false
}

// FromEnvironment reads the token file of the container that this process runs in.
func FromEnvironment() (Credentials, error) {
	path := os.Getenv(FileVariable)
	if path == "" {
		return Credentials{}, fmt.Errorf("%s is not set: this process is not in a YARN container", FileVariable)
	}
	return ReadFile(path)
}

// ContainerTokens returns the tokens of a kind that this process's container now
// has, in order of alias. Tokens get replaced, so callers must not keep them.
func ContainerTokens(kind string) (tokens []Token) {
	all, _ := FromEnvironment() // Outside a container there is none.
	for _, alias := range aliases(all.Tokens) {
		if token := all.Tokens[alias]; token.Kind == kind {
			tokens = append(tokens, token)
		}
	}
	return tokens
}

// ToEnvironment replaces the token file of the container that this process runs
// in. Readers see the old content or the new.
func (c Credentials) ToEnvironment() error {
	path := os.Getenv(FileVariable)
	// Hadoop would refuse the new content for not matching the old one's checksum.
	_ = os.Remove(filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".crc"))
	// renameio.WriteFile would keep the old file's mode, which may let others read it.
	pending, err := renameio.TempFile(filepath.Dir(path), path)
	if err == nil {
		defer pending.Cleanup() //nolint:errcheck // what is left goes with the container's folder
		_, err = pending.Write(c.Marshal())
	}
	if err == nil {
		err = pending.CloseAtomicallyReplace()
	}
	if err != nil {
		return fmt.Errorf("rewrite the token file: %w", err)
	}
	return nil
}

// ReadFile reads a token file of either format.
func ReadFile(path string) (Credentials, error) {
	file, err := os.Open(path)
	if err != nil {
		return Credentials{}, fmt.Errorf("read token file: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
	if err != nil {
		return Credentials{}, fmt.Errorf("read token file: %w", err)
	}
	if len(data) > MaxFileBytes {
		return Credentials{}, fmt.Errorf("token file %s is larger than %d bytes", path, MaxFileBytes)
	}
	c, err := Parse(data)
	if err != nil {
		return Credentials{}, fmt.Errorf("token file %s: %w", path, err)
	}
	return c, nil
}

// Parse decodes a token file of either format. The result shares data's memory.
func Parse(data []byte) (Credentials, error) {
	rest, ok := bytes.CutPrefix(data, []byte(magic))
	if !ok || len(rest) == 0 {
		return Credentials{}, errors.New("does not start with " + magic + " and a version")
	}
	c := Credentials{Tokens: map[string]Token{}, Secrets: map[string][]byte{}}
	var err error
	switch rest[0] {
	case writableFormat:
		err = c.parseWritable(rest[1:])
	case protobufFormat:
		err = c.parseProtobuf(rest[1:])
	default:
		err = fmt.Errorf("has version %d; the known versions are 0 and 1", rest[0])
	}
	if err != nil {
		return Credentials{}, err
	}
	return c, nil
}

// Marshal encodes a token file. Equal credentials give equal bytes.
func (c Credentials) Marshal() []byte {
	return c.appendWritable(append([]byte(magic), writableFormat))
}
