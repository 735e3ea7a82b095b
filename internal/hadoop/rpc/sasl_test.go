package rpc

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

const challenge = `realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth",algorithm=md5-sess,charset=utf-8`

// exampleDigest is the example of RFC 2831.
func exampleDigest() *digest {
	return &digest{username: "chris", password: "secret", uri: "imap/elwood.innosoft.com", cnonce: "OA6MHXh6VqTrRk"}
}

func TestDigestFollowsTheRFC(t *testing.T) {
	d := exampleDigest()
	response := must.Get(d.respond(challenge))(t)
	must.Equal(t, "the proof", parseDirectives(response)["response"], "d388dad90d4bbd760a152321f2143af7")
	must.Succeed(t, d.verify("rspauth=ea40f60335c427b5527b84dbabcdfffd"))
	for _, forged := range []string{"", "rspauth=ea40f60335c427b5527b84dbabcdfffe"} {
		must.Contain(t, fmt.Sprint(d.verify(forged)), "could not prove")
	}
}

func TestDigestTakesTheStrongestOffer(t *testing.T) {
	for offer, want := range map[string]string{
		`nonce=n`:                     "qop=auth",
		`nonce=n,qop="auth-int,auth"`: "qop=auth-int",
		`nonce=n, QOP="auth, auth-conf",cipher="3des,rc4"`: "qop=auth-conf,cipher=rc4",
		`nonce=n,qop=auth-conf,cipher="des,rc4-40"`:        "only rc4 is supported",
		`nonce=n,qop=other`:                                `offers protection "other"`,
		`nonce=n,maxbuf=26`:                                "maxbuf",
		`qop=auth`:                                         "no nonce",
	} {
		got, err := exampleDigest().respond(offer)
		if err == nil && !strings.HasSuffix(got, want) || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %q, %v; want %s", offer, got, err, want)
		}
	}
}

func TestKerberosTakesTheStrongestLayer(t *testing.T) {
	for offer, want := range map[string]byte{
		"\x07\x01\x00\x00": layerPrivacy, "\x03\x01\x00\x00": layerIntegrity, "\x01\x00\x00\x00": layerNone,
		"\x04\x00\x00\x10": 0, "\x08\x01\x00\x00": 0, "\x04": 0,
	} {
		if got, _, err := strongestLayer([]byte(offer)); got != want || (err == nil) != (want != 0) {
			t.Errorf("%x gave %d, %v; want %d", offer, got, err, want)
		}
	}
}

// protected returns a client's stream over the wire, and the server's sending side.
func protected(t testing.TB, qop string, wire io.ReadWriter) (*protectedStream, *direction) {
	d := exampleDigest()
	must.Get(d.respond("nonce=n,cipher=rc4,qop=" + qop))(t)
	return newDigestStream(wire, d), new(newDirection(d, "server-to-client"))
}

func TestChangedRepeatedAndMissingMessagesAreRefused(t *testing.T) {
	for _, qop := range []string{qopIntegrity, qopPrivacy} {
		read := func(arrange func(first, second []byte) [][]byte) (string, error) {
			var wire bytes.Buffer
			stream, server := protected(t, qop, &wire)
			first, _ := server.wrap([]byte("one "))
			second, _ := server.wrap([]byte("two"))
			must.Equal(t, qop+": whether the text is in the clear", bytes.Contains(first, []byte("one ")), qop == qopIntegrity)
			for _, message := range arrange(first, second) {
				wire.Write(replyFrame(saslCallID, Message{}.Int(2, saslWrap).Bytes(3, message)))
			}
			text, err := io.ReadAll(stream)
			return string(text), err
		}
		must.Equal(t, qop, must.Get(read(func(a, b []byte) [][]byte { return [][]byte{a, b} }))(t), "one two")
		for name, arrange := range map[string]func(a, b []byte) [][]byte{
			"changed":  func(a, _ []byte) [][]byte { a[0]++; return [][]byte{a} },
			"repeated": func(a, _ []byte) [][]byte { return [][]byte{a, a} },
			"missing":  func(_, b []byte) [][]byte { return [][]byte{b} },
			"cut":      func(a, _ []byte) [][]byte { return [][]byte{a[:3]} },
		} {
			_, err := read(arrange)
			must.Match(t, qop+": "+name, err, errTampered)
		}
	}
}

func FuzzDirectives(f *testing.F) {
	f.Add(challenge)
	f.Add(`nonce="a\"b\\",qop="auth-conf",cipher=rc4,maxbuf=27`)
	f.Fuzz(func(t *testing.T, text string) {
		if got := parseDirectives("k=" + quote(text) + ",next=1"); got["k"] != text || got["next"] != "1" {
			t.Errorf("quoting %q gave %q", text, got)
		}
		d := exampleDigest()
		if response, err := d.respond(text); err == nil && (parseDirectives(response)["nonce"] != d.nonce || d.maxBuffer <= wrapOverhead) {
			t.Errorf("answered %q with %q", text, response)
		}
	})
}
