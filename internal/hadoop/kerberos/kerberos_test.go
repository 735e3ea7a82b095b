package kerberos

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/texttest"
)

// These tests need no KDC. Those that do are in test/kerberos.

func newSession() *Session {
	return &Session{cipher: crypto.Aes256CtsHmacSha96{}, key: make([]byte, 32)}
}

// fromServer makes a server's wrap token, turned by the rotation as Windows does.
func fromServer(text string, number uint64, seal bool, rotation int) []byte {
	s := newSession()
	header := binary.BigEndian.AppendUint64([]byte("\x05\x04\x01\xff\x00\x00\x00\x00"), number)
	var body []byte
	if seal {
		header[2] |= sealedFlag
		_, body, _ = s.cipher.EncryptMessage(s.key, slices.Concat([]byte(text), header), keyusage.GSSAPI_ACCEPTOR_SEAL)
	} else {
		sum, _ := s.cipher.GetChecksumHash(s.key, slices.Concat([]byte(text), header), keyusage.GSSAPI_ACCEPTOR_SEAL)
		body = append([]byte(text), sum...)
		header[5] = byte(len(sum))
	}
	header[7] = byte(rotation)
	return slices.Concat(header, body[len(body)-rotation:], body[:len(body)-rotation])
}

func TestUnwrapTakesOnlyTheServersNextMessage(t *testing.T) {
	for _, seal := range []bool{false, true} {
		next := fromServer("two", 8, seal, 0)
		own, _ := newSession().Wrap([]byte("two"), seal)
		refused := map[string][]byte{"repeated": fromServer("one", 7, seal, 0), "early": fromServer("two", 9, seal, 0), "reflected": own}
		if seal {
			refused["unsealed"] = fromServer("two", 8, false, 0)
		}
		for i := range next {
			refused["cut at "+string(rune('A'+i))] = next[:i]
			changed := slices.Clone(next)
			changed[i] ^= 1
			refused["changed at "+string(rune('A'+i))] = changed
		}
		s := newSession()
		must.Equal(t, "the first message", string(must.Get(s.Unwrap(fromServer("one", 7, seal, 12), seal))(t)), "one")
		for name, message := range refused {
			if _, err := s.Unwrap(message, seal); err == nil {
				t.Errorf("seal %t: a message that was %s passed", seal, name)
			}
		}
		must.Equal(t, "the next message", string(must.Get(s.Unwrap(next, seal))(t)), "two")
	}
}

func FuzzUnwrap(f *testing.F) {
	f.Add(fromServer("text", 1, false, 0))
	f.Add(fromServer("text", 1, true, 28))
	f.Fuzz(func(t *testing.T, message []byte) {
		if text, err := newSession().Unwrap(message, false); err == nil && string(text) != "text" {
			t.Errorf("%q was forged", text)
		}
	})
}

func TestBadFilesAreNamedAndNotQuoted(t *testing.T) {
	dir := t.TempDir()
	file := func(name, text string) string {
		path := filepath.Join(dir, name)
		must.Succeed(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	conf := file("krb5.conf", "# caf\xe9\r\nincludedir /absent\r\n[libdefaults]\r\n default_realm = A\r\n")
	for encoding, content := range texttest.Marked("[libdefaults]\r\n default_realm = A\r\n") {
		must.Equal(t, encoding, must.Get(loadConfig(file(encoding, content)))(t).LibDefaults.DefaultRealm, "A")
	}
	for want, config := range map[string]Config{
		"read Kerberos's settings": {ConfigFile: filepath.Join(dir, "absent")},
		"save the file as UTF-8":   {ConfigFile: file("wide", texttest.Unmarked("[libdefaults]\n"))},
		"read the keytab":          {ConfigFile: conf, Keytab: filepath.Join(dir, "absent")},
		"cut is not a keytab":      {ConfigFile: conf, Keytab: file("cut", "\x05\x02\x00\x00\x01\x00hunter2")},
		"empty is not a keytab":    {ConfigFile: conf, Keytab: file("empty", "")},
		"the file is damaged":      {ConfigFile: conf, Cache: file("cache", "\x05\x04\x00\x00\x00\x00\x00\x01\x00\x00\x00\x01\x7f\x00\x00\x00")},
		"run kinit":                {ConfigFile: conf, Cache: filepath.Join(dir, "absent")},
		"is of the kind KCM":       {ConfigFile: conf, Cache: "KCM:0"},
	} {
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
