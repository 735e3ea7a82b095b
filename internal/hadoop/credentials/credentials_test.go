package credentials

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/heddle/heddle/internal/hadoop/rpc"
	"github.com/heddle/heddle/test/support/must"
)

var sample = Credentials{
	Tokens: map[string]Token{
		"":        {Identifier: []byte{1, 2}, Password: []byte("hunter2"), Kind: KindAMRM},
		"nn:8020": {Identifier: bytes.Repeat([]byte{0xff}, 128), Password: bytes.Repeat([]byte{7}, 70000), Kind: KindHDFS, Service: "nn:8020"},
	},
	Secrets: map[string][]byte{"café": {0}, "empty": nil},
}

var formats = []func(Credentials) []byte{writableFormat: Credentials.Marshal, protobufFormat: asProtobuf}

// asProtobuf encodes the format that Heddle only reads.
func asProtobuf(c Credentials) []byte {
	var file rpc.Message
	for alias, t := range c.Tokens {
		token := rpc.Message{}.Bytes(1, t.Identifier).Bytes(2, t.Password).Text(3, t.Kind).Text(4, t.Service)
		file = file.Bytes(fileTokens, rpc.Message{}.Text(entryAlias, alias).Bytes(entryToken, token))
	}
	for alias, secret := range c.Secrets {
		file = file.Bytes(fileSecrets, rpc.Message{}.Text(entryAlias, alias).Bytes(entrySecret, secret))
	}
	return protowire.AppendBytes([]byte(magic+"\x01"), file)
}

func TestBothFormatsRoundTrip(t *testing.T) {
	for _, marshal := range formats {
		must.Match(t, "credentials", must.Get(Parse(marshal(sample)))(t), sample)
	}
}

func TestWritableLayout(t *testing.T) {
	long := strings.Repeat("x", 300)
	file := Credentials{Tokens: map[string]Token{"a": {[]byte("i"), []byte("p"), "k", "s"}}, Secrets: map[string][]byte{"b": []byte(long)}}
	want := "HDTS\x00" + "\x01\x01a\x01i\x01p\x01k\x01s" + "\x01\x01b\x8e\x01\x2c" + long
	must.Equal(t, "the file", string(file.Marshal()), want)
}

func TestEveryCutFileIsRefused(t *testing.T) {
	small := Credentials{Tokens: map[string]Token{"": sample.Tokens[""]}, Secrets: sample.Secrets}
	for format, marshal := range formats {
		whole := marshal(small)
		for size := range len(whole) {
			if _, err := Parse(whole[:size]); err == nil {
				t.Errorf("format %d: the first %d of %d bytes were accepted", format, size, len(whole))
			}
		}
	}
}

func TestBadFilesAreNamed(t *testing.T) {
	for name, c := range map[string]struct{ content, want string }{
		"text":            {"hello", "does not start with HDTS"},
		"later version":   {"HDTS\x02", "has version 2"},
		"negative count":  {"HDTS\x00\xff", "damaged"},
		"enormous count":  {"HDTS\x00\x88\x7f\xff\xff\xff\xff\xff\xff\xff", "damaged"},
		"beyond the size": {"HDTS\x00" + strings.Repeat("\x00", MaxFileBytes), "is larger than"},
	} {
		path := filepath.Join(t.TempDir(), "tokens")
		must.Succeed(t, os.WriteFile(path, []byte(c.content), 0o600))
		_, err := ReadFile(path)
		must.Contain(t, fmt.Sprint(name, ": ", err), c.want, path)
	}
}

func TestRewritingDropsHadoopsChecksum(t *testing.T) {
	dir := t.TempDir()
	t.Setenv(FileVariable, filepath.Join(dir, "container_tokens"))
	must.Succeed(t, os.WriteFile(filepath.Join(dir, ".container_tokens.crc"), nil, 0o600))
	must.Succeed(t, sample.ToEnvironment())
	token := ContainerTokens(KindHDFS)[0]
	must.Equal(t, "the service read back", token.Service, "nn:8020")
	must.Equal(t, "the number of files", len(must.Get(os.ReadDir(dir))(t)), 1)
}

func TestPrintingHidesThePassword(t *testing.T) {
	if text := fmt.Sprintf("%v %+v %s", sample.Tokens[""], sample.Tokens, sample.Tokens[""]); strings.Contains(text, "hunter2") || strings.Contains(text, "104 117") {
		t.Errorf("printed %.200s", text)
	}
}

// delegated is the identifier of a token for alice that heddle asked for.
const delegated = "\x00\x05alice\x04yarn\x0fheddle@RIG.TEST\x8a\x01\x8b\xcf\xe5\x68\x00\x8a\x01\x8b\xcf\xe5\x6b\xe8\x04\x02"

func TestDelegationTokenIsDecoded(t *testing.T) {
	token := Token{Identifier: []byte(delegated), Password: []byte("p"), Kind: "k"}
	want := Delegation{Owner: "alice", Renewer: "yarn", Issued: time.Unix(1700000000, 0), Ends: time.Unix(1700000001, 0)}
	must.Equal(t, "the identifier", must.Get(token.Delegation())(t), want)
	text := must.Get(base64.RawURLEncoding.DecodeString(token.URLString()))(t)
	must.Equal(t, "the URL form", string(text), string(rune(len(delegated)))+delegated+"\x01p\x01k\x00")
	_, err := Token{Identifier: []byte(delegated[:30])}.Delegation()
	must.Match(t, "a cut identifier", err, errDamaged)
}

func FuzzTokenFile(f *testing.F) {
	small := Credentials{Tokens: map[string]Token{"a": {Identifier: []byte(delegated), Kind: KindHDFS}}, Secrets: sample.Secrets}
	f.Add(small.Marshal())
	f.Add(asProtobuf(small))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse(data)
		if err != nil {
			return
		}
		for _, token := range file.Tokens {
			if d, err := token.Delegation(); err == nil && !bytes.Contains(token.Identifier, []byte(d.Owner)) {
				t.Errorf("the owner %q is not in the identifier", d.Owner)
			}
		}
		for _, marshal := range formats {
			must.Match(t, "credentials", must.Get(Parse(marshal(file)))(t), file)
		}
	})
}
