package rpc

import (
	"encoding/binary"
	"fmt"
	"io"
)

// The security layers of RFC 4752, which a server offers as a mask.
const (
	layerNone      = 1
	layerIntegrity = 2
	layerPrivacy   = 4
)

// gssOverhead is more than any AES type adds to a message.
const gssOverhead = 128

// Session is a Kerberos session with one server, good for one connection.
type Session interface {
	Opening() []byte
	Wrap(data []byte, seal bool) ([]byte, error)
	Unwrap(message []byte, seal bool) ([]byte, error)
}

// WithKerberos is the identity of the session's principal or, if actAs is not
// empty, of that user by proxy.
func WithKerberos(session Session, actAs string) Identity {
	return Identity{method: "KERBEROS", mechanism: "GSSAPI", actAs: actAs, prove: func(socket io.ReadWriter, _ Fields, choice Message) (io.ReadWriter, error) {
		return proveKerberos(socket, session, choice)
	}}
}

func proveKerberos(socket io.ReadWriter, session Session, choice Message) (io.ReadWriter, error) {
	challenge, err := saslExchange(socket, Message{}.Int(2, saslInitiate).Bytes(3, session.Opening()).Bytes(4, choice), saslChallenge)
	if err != nil {
		return nil, err
	}
	offer, err := session.Unwrap(challenge.Bytes(3), false)
	if err != nil {
		return nil, err
	}
	layer, maxBuffer, err := strongestLayer(offer)
	if err != nil {
		return nil, err
	}
	answer, err := session.Wrap(binary.BigEndian.AppendUint32(nil, uint32(layer)<<24|defaultMaxBuffer), false)
	if err != nil {
		return nil, err
	}
	if _, err := saslExchange(socket, Message{}.Int(2, saslResponse).Bytes(3, answer), saslSuccess); err != nil || layer == layerNone {
		return socket, err
	}
	seal := layer == layerPrivacy
	return &protectedStream{
		socket: socket, maxChunk: min(maxBuffer, defaultMaxBuffer) - gssOverhead,
		wrap:   func(data []byte) ([]byte, error) { return session.Wrap(data, seal) },
		unwrap: func(message []byte) ([]byte, error) { return session.Unwrap(message, seal) },
	}, nil
}

// strongestLayer reads one byte of layers and three of the server's buffer size.
func strongestLayer(offer []byte) (layer byte, maxBuffer int, err error) {
	if len(offer) == 4 {
		maxBuffer = int(binary.BigEndian.Uint32(offer) & 0xffffff)
		for _, layer := range []byte{layerPrivacy, layerIntegrity, layerNone} {
			if offer[0]&layer != 0 && (layer == layerNone || maxBuffer > gssOverhead) {
				return layer, maxBuffer, nil
			}
		}
	}
	return 0, 0, fmt.Errorf("the server's offer of protection, %x, holds nothing usable", offer)
}
