// Package rootsecret looks after the secret that closes a root in ZooKeeper: where it is kept
// (source.go), how a server starts with it (open.go), how it is changed (change.go), and how
// the root's state is put to people (describe.go). The ACLs themselves are zkstore's.
//
// A secret is on disk before ZooKeeper hears of it, but under its file's name only afterwards.
// Meanwhile it is pending, in FILE.new. So no crash loses a secret that is in use, and no file
// is left with one that never was.
package rootsecret

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/base/text"
	"github.com/heddle/heddle/zkstore"
)

// FileName is the secret's file in a data folder, which serves unless a secret is configured.
const FileName = "zookeeper.secret"

const generatedBytes = 32

// Source is where a server's secret comes from.
type Source struct {
	// Secret is empty if none has been configured or generated.
	Secret string
	// File is empty if the secret is a setting's own text.
	File string
}

// Find changes nothing.
func Find(config configs.Config) (source Source, err error) {
	if secret := config.ZooKeeperSecurity.Secret; secret != "" {
		return Source{Secret: secret, File: config.ZooKeeperSecretFile}, nil
	}
	source.File = filepath.Join(config.DataDir, FileName)
	source.Secret, err = readIfThere(source.File)
	return source, err
}

// String names the source in messages.
func (s Source) String() string {
	if s.File == "" {
		return "the setting zookeeper-secret"
	}
	return s.File
}

// Read returns the secret in a file.
func Read(file string) (string, error) {
	content, err := text.ReadFile(file)
	if err != nil {
		return "", err
	}
	secret := string(bytes.TrimSpace(content))
	if secret == "" {
		return "", fmt.Errorf("%s is empty; it should hold the secret of the ZooKeeper root", file)
	}
	if err := (zkstore.Security{Secret: secret}).Validate(); err != nil {
		return "", fmt.Errorf("%s: %w", file, err)
	}
	return secret, nil
}

func readIfThere(file string) (string, error) {
	secret, err := Read(file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return secret, err
}

func generate() string {
	secret := make([]byte, generatedBytes)
	_, _ = rand.Read(secret) // It never fails.
	return hex.EncodeToString(secret)
}

// target is the file itself, if File is a link to it.
func (s Source) target() string {
	if target, err := filepath.EvalSymlinks(s.File); err == nil {
		return target
	}
	return s.File
}

func (s Source) pendingFile() string { return s.target() + ".new" }

func (s Source) pending() (string, error) {
	if s.File == "" {
		return "", nil
	}
	return readIfThere(s.pendingFile())
}

// writePending keeps the owner and mode of the file that is to be replaced, since an admin may
// change the secret of a server that runs as someone else.
func (s Source) writePending(secret string) error {
	name := s.pendingFile()
	file, err := renameio.TempFile(filepath.Dir(name), name)
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // what is left holds a secret that was never used
	if present, err := os.Stat(s.File); err == nil {
		owner := present.Sys().(*syscall.Stat_t)
		if err := errors.Join(file.Chown(int(owner.Uid), int(owner.Gid)), file.Chmod(present.Mode().Perm())); err != nil {
			return err
		}
	}
	if _, err := file.WriteString(secret + "\n"); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(name))
}

func (s Source) promotePending() error {
	if err := os.Rename(s.pendingFile(), s.target()); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(s.target()))
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// ZooKeeper is how to reach the configured root with a secret, which may be empty.
func ZooKeeper(config configs.Config, secret string) zkstore.ZooKeeperConfig {
	return zkstore.ZooKeeperConfig{
		Servers:        strings.Join(config.ZooKeeper, ","),
		Root:           config.ZooKeeperRoot,
		SessionTimeout: config.ZooKeeperTimeout,
		Security:       zkstore.Security{Secret: secret, TLS: config.ZooKeeperSecurity.TLS},
	}
}
