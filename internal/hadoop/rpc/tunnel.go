package rpc

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
)

// Tunnel hands the connection to a client that believes in simple authentication.
// That client's greeting is dropped, and its calls travel under the Conn's
// identity, as protected as the server demands.
func (c *Conn) Tunnel() net.Conn {
	return &tunnel{Conn: c.socket, stream: c.stream, greeting: new(bytes.Buffer)}
}

type tunnel struct {
	net.Conn
	stream io.ReadWriter
	// greeting collects the preamble and the context frame. It is nil once they are past.
	greeting *bytes.Buffer
}

func (t *tunnel) Read(buffer []byte) (int, error) { return t.stream.Read(buffer) }

func (t *tunnel) Write(data []byte) (int, error) {
	if t.greeting == nil {
		return t.stream.Write(data)
	}
	t.greeting.Write(data)
	const frameStart = len(preamble) + 4
	seen := t.greeting.Bytes()
	if len(seen) < frameStart {
		return len(data), nil
	}
	end := frameStart + int(binary.BigEndian.Uint32(seen[len(preamble):]))
	if len(seen) < end {
		return len(data), nil
	}
	t.greeting = nil
	_, err := t.stream.Write(seen[end:])
	return len(data), err
}
