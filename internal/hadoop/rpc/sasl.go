package rpc

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
)

// The states of a SASL message.
const (
	saslSuccess   = 0
	saslNegotiate = 1
	saslInitiate  = 2
	saslChallenge = 3
	saslResponse  = 4
	saslWrap      = 5
)

// Identity is who a connection speaks for, and how it proves that.
type Identity struct {
	method, mechanism string
	// actAs is empty unless the proven user is a proxy.
	actAs string
	// prove sends the choice of mechanism and returns the stream to use from then on.
	prove func(socket io.ReadWriter, offer Fields, choice Message) (io.ReadWriter, error)
}

// WithToken is the identity that a token was issued to.
func WithToken(identifier, password []byte) Identity {
	return Identity{method: "TOKEN", mechanism: "DIGEST-MD5", prove: func(socket io.ReadWriter, offer Fields, choice Message) (io.ReadWriter, error) {
		return proveToken(socket, identifier, password, offer, choice)
	}}
}

// authenticate runs the handshake and returns the stream to use from then on.
func authenticate(socket io.ReadWriter, identity Identity) (io.ReadWriter, error) {
	offers, err := saslExchange(socket, Message{}.Int(2, saslNegotiate), saslNegotiate)
	if err != nil {
		return nil, err
	}
	var others []string
	for _, offer := range offers.Messages(4) {
		if offer.Text(1) == identity.method && offer.Text(2) == identity.mechanism && offer.Err() == nil {
			// The server compares the choice with its offer, so an empty protocol must be sent too.
			choice := Message{}.Text(1, identity.method).Text(2, identity.mechanism).Text(3, offer.Text(3)).Text(4, offer.Text(4))
			return identity.prove(socket, offer, choice)
		}
		others = append(others, offer.Text(1)+"/"+offer.Text(2))
	}
	return nil, fmt.Errorf("the server offers %q and not %s/%s", others, identity.method, identity.mechanism)
}

func proveToken(socket io.ReadWriter, identifier, password []byte, offer Fields, choice Message) (io.ReadWriter, error) {
	d := &digest{
		username: base64.StdEncoding.EncodeToString(identifier),
		password: base64.StdEncoding.EncodeToString(password),
		uri:      offer.Text(3) + "/" + offer.Text(4),
		cnonce:   rand.Text(),
	}
	response, err := d.respond(offer.Text(5))
	if err != nil {
		return nil, err
	}
	success, err := saslExchange(socket, Message{}.Int(2, saslInitiate).Text(3, response).Bytes(4, choice), saslSuccess)
	if err != nil {
		return nil, err
	}
	if err := d.verify(success.Text(3)); err != nil {
		return nil, err
	}
	if d.qop == qopAuth {
		return socket, nil
	}
	return newDigestStream(socket, d), nil
}

func saslExchange(socket io.ReadWriter, message Message, wantState int64) (Fields, error) {
	if err := writeSASL(socket, message); err != nil {
		return Fields{}, err
	}
	return readSASL(socket, wantState)
}

func writeSASL(socket io.Writer, message Message) error {
	_, err := socket.Write(requestFrame(saslCallID, nil, message))
	return err
}

func readSASL(socket io.Reader, wantState int64) (Fields, error) {
	body, err := readReply(socket, saslCallID)
	if err != nil {
		return Fields{}, err
	}
	reply := Decode(body)
	if state := reply.IntOr(2, -1); state != wantState {
		return Fields{}, fmt.Errorf("the server's SASL state is %d instead of %d", state, wantState)
	}
	return reply, reply.Err()
}
