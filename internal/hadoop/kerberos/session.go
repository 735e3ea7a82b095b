package kerberos

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/crypto/etype"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/chksumtype"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"
)

// A wrap token of RFC 4121 starts with two bytes of id, flags, a filler byte, two
// bytes each of extra count and rotation, and eight of sequence number.
const (
	headerBytes = 16
	tokenID     = "\x05\x04"

	fromAcceptor = 1
	sealedFlag   = 2
)

var errTampered = errors.New("a message from the server failed its Kerberos integrity check")

// Session is the client's side of one GSS-API context. gokrb5 has no such thing:
// it cannot seal, and keeps no sequence numbers.
//
// The key is the session's own and only the true service can learn it, so the
// first message that Unwrap accepts proves who the server is. Wrap and Unwrap
// may run beside each other, but not beside themselves.
type Session struct {
	opening []byte
	cipher  etype.EType
	key     []byte

	sent uint64
	// expected is nil until the server's first message gives its number.
	expected *uint64
}

// Open starts a session with a service such as nn/host.
func (l *Login) Open(service string) (*Session, error) {
	session, err := l.open(service)
	if err != nil {
		return nil, fmt.Errorf("get a Kerberos ticket for %s: %w", service, err)
	}
	return session, nil
}

func (l *Login) open(service string) (*Session, error) {
	kdc, err := l.current()
	if err != nil {
		return nil, err
	}
	ticket, key, err := kdc.GetServiceTicket(service)
	if err != nil {
		return nil, err
	}
	if key.KeyType != etypeID.AES128_CTS_HMAC_SHA1_96 && key.KeyType != etypeID.AES256_CTS_HMAC_SHA1_96 &&
		key.KeyType != etypeID.AES128_CTS_HMAC_SHA256_128 && key.KeyType != etypeID.AES256_CTS_HMAC_SHA384_192 {
		return nil, fmt.Errorf("its key has encryption type %d, and only AES is supported", key.KeyType)
	}
	cipher, err := crypto.GetEtype(key.KeyType)
	if err != nil {
		return nil, err
	}
	authenticator, err := types.NewAuthenticator(kdc.Credentials.Domain(), kdc.Credentials.CName())
	if err == nil {
		err = authenticator.GenerateSeqNumberAndSubKey(key.KeyType, len(key.KeyValue))
	}
	if err != nil {
		return nil, err
	}
	authenticator.Cksum = contextFlags(gssapi.ContextFlagInteg | gssapi.ContextFlagConf | gssapi.ContextFlagReplay | gssapi.ContextFlagSequence)
	// Only the token's frame is used. The request that gokrb5 puts in it has no subkey,
	// and is replaced below.
	token, err := spnego.NewKRB5TokenAPREQ(kdc, ticket, key, nil, nil)
	if err != nil {
		return nil, err
	}
	token.APReq, err = messages.NewAPReq(ticket, key, authenticator)
	if err != nil {
		return nil, err
	}
	opening, err := token.Marshal()
	return &Session{opening: opening, cipher: cipher, key: authenticator.SubKey.KeyValue, sent: uint64(authenticator.SeqNumber)}, err
}

// contextFlags is GSS-API's "checksum": empty channel bindings, then the flags.
func contextFlags(flags uint32) types.Checksum {
	const bindingBytes = 16
	field := append(binary.LittleEndian.AppendUint32(nil, bindingBytes), make([]byte, bindingBytes)...)
	return types.Checksum{CksumType: chksumtype.GSSAPI, Checksum: binary.LittleEndian.AppendUint32(field, flags)}
}

// Opening returns the first message for the server.
func (s *Session) Opening() []byte { return s.opening }

// Wrap signs data, and with seal encrypts it too.
func (s *Session) Wrap(data []byte, seal bool) ([]byte, error) {
	header := binary.BigEndian.AppendUint64([]byte(tokenID+"\x00\xff\x00\x00\x00\x00"), s.sent)
	s.sent++
	if seal {
		header[2] = sealedFlag
		_, sealed, err := s.cipher.EncryptMessage(s.key, slices.Concat(data, header), keyusage.GSSAPI_INITIATOR_SEAL)
		return append(header, sealed...), err
	}
	sum, err := s.cipher.GetChecksumHash(s.key, slices.Concat(data, header), keyusage.GSSAPI_INITIATOR_SEAL)
	binary.BigEndian.PutUint16(header[4:], uint16(len(sum)))
	return slices.Concat(header, data, sum), err
}

// Unwrap returns the data of the server's next message, which must be sealed if asked.
func (s *Session) Unwrap(message []byte, seal bool) ([]byte, error) {
	if len(message) <= headerBytes || !bytes.HasPrefix(message, []byte(tokenID)) || message[2]&fromAcceptor == 0 || seal && message[2]&sealedFlag == 0 {
		return nil, errTampered
	}
	header, body := slices.Clone(message[:headerBytes]), message[headerBytes:]
	extra, rotation := int(binary.BigEndian.Uint16(header[4:])), int(binary.BigEndian.Uint16(header[6:]))%len(body)
	body = slices.Concat(body[rotation:], body[:rotation])
	clear(header[6:8])
	check := s.verify
	if header[2]&sealedFlag != 0 {
		check = s.decrypt
	}
	data, ok := check(header, body, extra)
	number := binary.BigEndian.Uint64(header[8:])
	if !ok || s.expected != nil && number != *s.expected {
		return nil, errTampered
	}
	s.expected = new(number + 1)
	return data, nil
}

func (s *Session) verify(header, body []byte, sumBytes int) ([]byte, bool) {
	if sumBytes > len(body) {
		return nil, false
	}
	data, sum := body[:len(body)-sumBytes], body[len(body)-sumBytes:]
	clear(header[4:6])
	return data, s.cipher.VerifyChecksum(s.key, slices.Concat(data, header), sum, keyusage.GSSAPI_ACCEPTOR_SEAL)
}

func (s *Session) decrypt(header, body []byte, fillerBytes int) ([]byte, bool) {
	if len(body) < s.cipher.GetConfounderByteSize()+headerBytes+s.cipher.GetHMACBitLength()/8 {
		return nil, false
	}
	plain, err := s.cipher.DecryptMessage(s.key, body, keyusage.GSSAPI_ACCEPTOR_SEAL)
	size := len(plain) - headerBytes - fillerBytes
	if err != nil || size < 0 || !bytes.HasSuffix(plain, header) {
		return nil, false
	}
	return plain[:size], true
}
