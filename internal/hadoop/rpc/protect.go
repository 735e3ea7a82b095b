package rpc

import (
	"crypto/cipher"
	"crypto/hmac"
	"crypto/md5"
	"crypto/rc4"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

const (
	macBytes = 10
	// trailerBytes hold the message type and the sequence number.
	trailerBytes = 6
	// wrapOverhead is what Java subtracts from its buffer, block padding included.
	wrapOverhead = 26
)

var errTampered = errors.New("a message from the server failed its integrity check")

// protectedStream carries a byte stream in signed, and perhaps encrypted, SASL
// messages. Their boundaries mean nothing: a frame may span several.
type protectedStream struct {
	socket       io.ReadWriter
	wrap, unwrap func([]byte) ([]byte, error)
	maxChunk     int
	unread       []byte
}

func newDigestStream(socket io.ReadWriter, d *digest) *protectedStream {
	send, receive := newDirection(d, "client-to-server"), newDirection(d, "server-to-client")
	return &protectedStream{socket: socket, wrap: send.wrap, unwrap: receive.unwrap, maxChunk: min(d.maxBuffer, defaultMaxBuffer) - wrapOverhead}
}

func (s *protectedStream) Write(data []byte) (int, error) {
	written := 0
	for chunk := range slices.Chunk(data, s.maxChunk) {
		message, err := s.wrap(chunk)
		if err == nil {
			err = writeSASL(s.socket, Message{}.Int(2, saslWrap).Bytes(3, message))
		}
		if err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}

func (s *protectedStream) Read(buffer []byte) (int, error) {
	for len(s.unread) == 0 {
		message, err := readSASL(s.socket, saslWrap)
		if err != nil {
			return 0, err
		}
		s.unread, err = s.unwrap(message.Bytes(3))
		if err != nil {
			return 0, err
		}
	}
	n := copy(buffer, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// direction is the state of one way of the stream.
type direction struct {
	signingKey []byte
	// cipher is nil under integrity alone. It keeps its state between messages.
	cipher   cipher.Stream
	sequence uint32
}

func newDirection(d *digest, way string) direction {
	dir := direction{signingKey: d.key("Digest session key to " + way + " signing key magic constant")}
	if d.qop == qopPrivacy {
		// NewCipher refuses only a key of the wrong length.
		dir.cipher, _ = rc4.NewCipher(d.key("Digest H(A1) to " + way + " sealing key magic constant"))
	}
	return dir
}

func (d *direction) wrap(data []byte) ([]byte, error) {
	mac, trailer := d.sign(data)
	message := slices.Concat(data, mac, trailer)
	d.crypt(message[:len(message)-trailerBytes])
	return message, nil
}

func (d *direction) unwrap(message []byte) ([]byte, error) {
	size := len(message) - macBytes - trailerBytes
	if size < 0 {
		return nil, errTampered
	}
	d.crypt(message[:size+macBytes])
	mac, trailer := d.sign(message[:size])
	if !hmac.Equal(message[size:], slices.Concat(mac, trailer)) {
		return nil, errTampered
	}
	return message[:size], nil
}

// sign uses up a sequence number.
func (d *direction) sign(data []byte) (mac, trailer []byte) {
	trailer = binary.BigEndian.AppendUint32([]byte{0, 1}, d.sequence)
	d.sequence++
	hash := hmac.New(md5.New, d.signingKey)
	hash.Write(trailer[2:])
	hash.Write(data)
	return hash.Sum(nil)[:macBytes], trailer
}

func (d *direction) crypt(data []byte) {
	if d.cipher != nil {
		d.cipher.XORKeyStream(data, data)
	}
}
