package configs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestAKeyThatWouldNotBeReadIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"tls-cert: a":                           `:1: "tls-cert" is unknown; did you mean tls-cert-file?`,
		"auth: token\nTLS_KEY: a":               `:2: "TLS_KEY" is unknown; did you mean tls-key-file?`,
		"tls: {cert-file: a}":                   `:1: "tls" is unknown; did you mean tls-cert-file?`,
		"acl: {enabled: true}":                  `:1: "acl.enabled" is unknown; did you mean acl.enable?`,
		`{"acl.enabled": true}`:                 `did you mean acl.enable?`,
		"acls:\n  enable: true":                 `:1: "acls" is unknown; did you mean acl.enable?`,
		"acl:\nenable: true":                    `:2: "enable" is unknown; did you mean acl.enable?`,
		"acl:\n  enable: true\n  listen: a:1":   `:3: "acl.listen" is unknown; did you mean listen?`,
		"frobnicate:":                           `:1: "frobnicate" is unknown; docs/reference/configuration.md`,
		"nodes:\n- gpus: 1\n- gpu: 2":           `:3: "gpu" is unknown; did you mean gpus?`,
		"nodes:\n- gpus: 1\n  gpus: 2":          `:3: gpus repeats line 2`,
		"nodes: [{gpus: 1}]\nnodes: [{}]":       `:2: nodes is given a second list`,
		"acl: {enable: true}\nACL_ENABLE: no":   `:2: ACL_ENABLE repeats `,
		"auth: token\n---\nacl: {enable: true}": `line 3: a second YAML document`,
		"auth: token\nwebServerAclEnable: true": `:2: webServerAclEnable is FrameworkLauncher's key; write acl.enable`,
		"amPriority: 2\nlisen: a:1":             `:2: "lisen" is unknown`,
	} {
		_, _, err := loadText(t, "c.yaml", text)
		must.Contain(t, fmt.Sprint(err), want)
	}
}

func TestOnlyAFileOfFrameworkLaunchersIsTakenForOne(t *testing.T) {
	for text, want := range map[string]bool{
		"amPriority: 2": false,
		"x-big: &big {gpus: 8}\nnodes: [*big, {<<: *big, gpus: 4}]": false,
		"zkRootDir: /a\nhdfsRootDir: /b\nzkCompressionEnable: true": true,
	} {
		c, _, err := loadText(t, "c.yaml", text)
		must.Succeed(t, err)
		must.Equal(t, "launcher-compat of "+text, c.Master.Compat, want)
	}
}

func TestAFrameworkLauncherFileIsLenientExceptWhereThatOpensTheServer(t *testing.T) {
	_, notes, err := loadText(t, "frameworklauncher.yml", "zkCompressionEnable: true\namVersoin: 1\nzkRootDir: /a\nzkRootDir: /b")
	must.Succeed(t, err)
	must.Contain(t, strings.Join(notes, "\n"), `"zkCompressionEnable" is unknown and ignored`, "did you mean amVersion?", "zkRootDir overrides")
	for text, meant := range map[string]string{
		"webServerAclEnabled: true": "webServerAclEnable",
		"tlsCert: a":                "tls-cert-file",
		"acl: {enabled: true}":      "acl.enable",
		"zookeeper_secrt: a":        "zookeeper-secret",
		"data-dri: a":               "data-dir",
	} {
		_, _, err := loadText(t, "frameworklauncher.yml", text)
		must.Contain(t, fmt.Sprint(err), "is unknown; did you mean "+meant+"?")
	}
}

func TestAMisspeltProtectiveVariableIsRefused(t *testing.T) {
	for _, name := range []string{
		"CA_FILE", "TOKEN_FILE", "SERVER", "USER", "RANK", "HOST_FILE", "PEERS_FILE", "PROGRESS_FILE", "OUTPUT_DIR", "CPUS", "PORT_TLS",
		"KEY", "SECRET", "ZOOKEEPER_PORT", "ZOOKEEPER_SERVICE_HOST",
	} {
		t.Setenv("HEDDLE_"+name, "1")
	}
	t.Setenv("HEDDLE_ACL_ENABLE", "true")
	_, _, err := loadArgs(t)
	must.Succeed(t, err)

	for name, meant := range map[string]string{
		"ACL_ENABLED": "ACL_ENABLE", "ACLENABLE": "ACL_ENABLE", "TLS_CERT": "TLS_CERT_FILE", "SSL_KEY_FILE": "TLS_KEY_FILE", "ZOOKEEPER_SECERT": "ZOOKEEPER_SECRET",
	} {
		t.Setenv("HEDDLE_"+name, "1")
		_, _, err := loadArgs(t)
		must.Contain(t, fmt.Sprint(err), "HEDDLE_"+name+" is unknown; did you mean HEDDLE_"+meant+"?")
	}
}

func TestAMistypedSecretIsNotQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"zookeeper-secret:hunter2":                "a space after the key's colon",
		"token=hunter2":                           "a space after the key's colon",
		"{token:hunter2}":                         `"token" needs a colon and a space`,
		"acl:\n  token:hunter2":                   "acl is plain text",
		"auth: token\n  zookeeper-secret:hunter2": `auth is "token zookeeper-secret:..."`,
		"zookeeper-secret: [hunter2, b]":          "not a list",
	} {
		for _, name := range []string{"c.yaml", "frameworklauncher.yml"} {
			_, notes, err := loadText(t, name, text)
			must.Contain(t, fmt.Sprint(err), want)
			must.Equal(t, fmt.Sprint("the secret is in ", err, notes), strings.Contains(fmt.Sprint(err, notes), "hunter2"), false)
		}
	}
}
