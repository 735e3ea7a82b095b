package configs_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/texttest"
)

func TestZooKeeperSecurityIsNeverSilentlyOff(t *testing.T) {
	const secret = "sixteen bytes or more"
	dir := t.TempDir()
	files := texttest.Marked(secret + "\r\n")
	maps.Copy(files, map[string]string{"secret": secret, "empty": "\n"})
	for name, content := range files {
		must.Succeed(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	for text, refusal := range map[string]string{
		"zookeeper-secret: " + secret:                         "",
		"zookeeper-secret-file: UTF-16LE":                     "",
		"zookeeper-secret-file: UTF-16BE":                     "",
		"zookeeper-secret-file: UTF-8":                        "",
		"zookeeper-secret: hunter2":                           "at least 16",
		"zookeeper-secret-file: empty":                        "is empty",
		"zookeeper-secret-file: missing":                      "no such file",
		"{zookeeper-secret: x, zookeeper-secret-file: empty}": "not both",
		"zookeeper-cert-file: secret":                         "both or neither",
		"zookeeper-ca-file: secret":                           "no certificate",
	} {
		t.Run(text, func(t *testing.T) {
			file := filepath.Join(dir, "heddle.yaml")
			must.Succeed(t, os.WriteFile(file, []byte(text), 0o600))
			t.Setenv("HEDDLE_CONFIG", file)
			config, _, err := configs.Load(pflag.NewFlagSet("", pflag.ContinueOnError))
			switch {
			case refusal == "" && (err != nil || config.ZooKeeperSecurity.Secret != secret):
				t.Errorf("got the secret %q and the error %v", config.ZooKeeperSecurity.Secret, err)
			case refusal != "" && (err == nil || !strings.Contains(err.Error(), refusal) || strings.Contains(err.Error(), "hunter2")):
				t.Errorf("got the error %v, want one that says %q and shows no secret", err, refusal)
			}
		})
	}
}

// A store is locked with the secret's bytes, so a release must not read them otherwise.
func TestASecretMayHoldAnyBytes(t *testing.T) {
	const secret = "\xff\xfe\x00\x80 sixteen random bytes"
	file := filepath.Join(t.TempDir(), "secret")
	// The mark keeps the secret's first two bytes from being read as UTF-16's.
	must.Succeed(t, os.WriteFile(file, []byte("\ufeff"+secret), 0o600))
	t.Setenv("HEDDLE_ZOOKEEPER_SECRET_FILE", file)
	config, _, err := configs.Load(pflag.NewFlagSet("", pflag.ContinueOnError))
	must.Succeed(t, err)
	must.Equal(t, "the secret", config.ZooKeeperSecurity.Secret, secret)
}
