package configs

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/heddle/heddle/internal/base/text"
	"github.com/heddle/heddle/zkstore"
)

// zooKeeperDraft holds the settings that lead to Config.ZooKeeperSecurity.
type zooKeeperDraft struct {
	secret, secretFile        string
	tls                       bool
	caFile, certFile, keyFile string
}

// These settings have no flags, since ps would show the secret.
func (z *zooKeeperDraft) settings() []setting {
	return []setting{
		{key: "zookeeper-secret", value: verbatim(&z.secret)},
		{key: "zookeeper-secret-file", value: localPath(&z.secretFile, "FILE")},
		{key: "zookeeper-tls", value: boolean(&z.tls)},
		{key: "zookeeper-ca-file", value: localPath(&z.caFile, "FILE")},
		{key: "zookeeper-cert-file", value: localPath(&z.certFile, "FILE")},
		{key: "zookeeper-key-file", value: localPath(&z.keyFile, "FILE")},
	}
}

// load reads the files that the settings name.
func (z *zooKeeperDraft) load() (zkstore.Security, error) {
	switch {
	case z.secret != "" && z.secretFile != "":
		return zkstore.Security{}, errors.New("give zookeeper-secret or zookeeper-secret-file, not both")
	case (z.certFile == "") != (z.keyFile == ""):
		return zkstore.Security{}, errors.New("zookeeper-cert-file and zookeeper-key-file go together: give both or neither")
	}
	var problems []error
	read := func(key, name string) []byte {
		content, err := readCredential(name)
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", key, err))
		}
		return content
	}
	security := zkstore.Security{Secret: z.secret + string(read("zookeeper-secret-file", z.secretFile))}
	if z.tls || z.caFile != "" || z.certFile != "" {
		security.TLS = &zkstore.TLS{
			CA: read("zookeeper-ca-file", z.caFile), Certificate: read("zookeeper-cert-file", z.certFile), Key: read("zookeeper-key-file", z.keyFile),
		}
	}
	if len(problems) > 0 {
		return security, errors.Join(problems...)
	}
	return security, security.Validate()
}

// readCredential returns nil if no file is named. It does not insist on text, since a
// secret may be random bytes.
func readCredential(name string) ([]byte, error) {
	if name == "" {
		return nil, nil
	}
	content, err := text.ReadFile(name)
	if err != nil {
		return nil, err
	}
	content = bytes.TrimSpace(content)
	if len(content) == 0 { // It must not turn a protection off.
		return nil, fmt.Errorf("%s is empty", name)
	}
	return content, nil
}
