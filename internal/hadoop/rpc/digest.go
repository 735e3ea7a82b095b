package rpc

import (
	"cmp"
	"crypto/hmac"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The qualities of protection, which hadoop.rpc.protection calls authentication,
// integrity and privacy.
const (
	qopAuth      = "auth"
	qopIntegrity = "auth-int"
	qopPrivacy   = "auth-conf"
)

const (
	// privacyCipher is the 128-bit RC4 that every Java server offers.
	privacyCipher    = "rc4"
	defaultMaxBuffer = 65536
	firstNonceCount  = "00000001"
)

// digest is the client's side of RFC 2831. MD5 and RC4 are the protocol's choice.
type digest struct {
	username, password, uri, cnonce string

	// These follow from the challenge.
	nonce, qop string
	maxBuffer  int
	sessionKey [md5.Size]byte
}

// respond answers the challenge, choosing the strongest protection on offer.
func (d *digest) respond(challenge string) (string, error) {
	offer := parseDirectives(challenge)
	d.nonce = offer["nonce"]
	if d.nonce == "" {
		return "", errors.New("the server's challenge has no nonce")
	}
	if err := d.choose(offer); err != nil {
		return "", err
	}
	secret := md5.Sum([]byte(d.username + ":" + offer["realm"] + ":" + d.password))
	d.sessionKey = md5.Sum([]byte(string(secret[:]) + ":" + d.nonce + ":" + d.cnonce))
	response := fmt.Sprintf("charset=utf-8,username=%s,realm=%s,nonce=%s,nc=%s,cnonce=%s,digest-uri=%s,response=%s,qop=%s",
		quote(d.username), quote(offer["realm"]), quote(d.nonce), firstNonceCount, quote(d.cnonce), quote(d.uri), d.proof("AUTHENTICATE"), d.qop)
	if d.qop == qopPrivacy {
		response += ",cipher=" + privacyCipher
	}
	return response, nil
}

func (d *digest) choose(offer map[string]string) error {
	for _, qop := range []string{qopAuth, qopIntegrity, qopPrivacy} {
		if lists(cmp.Or(offer["qop"], qopAuth), qop) {
			d.qop = qop
		}
	}
	if d.qop == "" {
		return fmt.Errorf("the server offers protection %q; only %s, %s and %s are supported", offer["qop"], qopAuth, qopIntegrity, qopPrivacy)
	}
	if d.qop == qopPrivacy && !lists(offer["cipher"], privacyCipher) {
		return fmt.Errorf("the server offers the ciphers %q; only %s is supported", offer["cipher"], privacyCipher)
	}
	var err error
	d.maxBuffer, err = strconv.Atoi(cmp.Or(offer["maxbuf"], strconv.Itoa(defaultMaxBuffer)))
	if err != nil || d.maxBuffer <= wrapOverhead {
		return fmt.Errorf("the server's maxbuf %q is not a number above %d", offer["maxbuf"], wrapOverhead)
	}
	return nil
}

// verify checks that the server knows the password too.
func (d *digest) verify(success string) error {
	if !hmac.Equal([]byte(parseDirectives(success)["rspauth"]), []byte(d.proof(""))) {
		return errors.New("the server could not prove that it knows the token")
	}
	return nil
}

func (d *digest) proof(method string) string {
	request := method + ":" + d.uri
	if d.qop != qopAuth {
		request += ":" + strings.Repeat("0", 2*md5.Size)
	}
	parts := []string{hex.EncodeToString(d.sessionKey[:]), d.nonce, firstNonceCount, d.cnonce, d.qop, hexMD5(request)}
	return hexMD5(strings.Join(parts, ":"))
}

// key derives one of the four keys that protect the stream.
func (d *digest) key(purpose string) []byte {
	sum := md5.Sum([]byte(string(d.sessionKey[:]) + purpose))
	return sum[:]
}

func hexMD5(text string) string { return fmt.Sprintf("%x", md5.Sum([]byte(text))) }

func lists(list, item string) bool {
	return slices.Contains(strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' }), item)
}

func quote(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
}

// parseDirectives reads key=value pairs between commas, whose values may be quoted.
func parseDirectives(text string) map[string]string {
	directives := map[string]string{}
	for {
		key, rest, ok := strings.Cut(text, "=")
		if !ok {
			return directives
		}
		var value string
		if quoted, ok := strings.CutPrefix(strings.TrimSpace(rest), `"`); ok {
			value, text = cutQuoted(quoted)
		} else {
			value, text, _ = strings.Cut(rest, ",")
			value = strings.TrimSpace(value)
		}
		directives[strings.ToLower(strings.Trim(key, ", \t\r\n"))] = value
	}
}

func cutQuoted(text string) (value, rest string) {
	var unquoted []byte
	for i := 0; i < len(text); i++ {
		if text[i] == '"' {
			return string(unquoted), text[i+1:]
		}
		if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		unquoted = append(unquoted, text[i])
	}
	return string(unquoted), ""
}
