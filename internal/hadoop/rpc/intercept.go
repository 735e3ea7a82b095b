package rpc

import (
	"bytes"
	"encoding/binary"
	"net"

	"google.golang.org/protobuf/encoding/protowire"
)

// Interceptor sees a call before the server does. It returns the request to send, or else
// a reply to give in the server's place.
type Interceptor func(method string, request Message) (send, reply Message)

// Intercept stands between the server and another library's client, which must write
// each call at once, and read its reply before it makes the next.
func Intercept(conn net.Conn, interceptor Interceptor) net.Conn {
	return &intercepted{Conn: conn, interceptor: interceptor}
}

type intercepted struct {
	net.Conn
	interceptor Interceptor
	reply       bytes.Buffer
}

func (c *intercepted) Read(buffer []byte) (int, error) {
	if c.reply.Len() > 0 {
		return c.reply.Read(buffer)
	}
	return c.Conn.Read(buffer)
}

func (c *intercepted) Write(data []byte) (int, error) {
	parts := splitFrame(data)
	if len(parts) != 3 { // It is part of the greeting.
		return c.Conn.Write(data)
	}
	header, method := parts[0], parts[1]
	send, reply := c.interceptor(Decode(method).Text(1), bytes.Clone(parts[2]))
	if reply != nil {
		callID := protowire.DecodeZigZag(uint64(Decode(header).Int(3)))
		c.reply.Write(joinFrame(Message{}.Int(1, callID).Int(2, statusSuccess), reply))
		return len(data), nil
	}
	_, err := c.Conn.Write(joinFrame(header, method, send))
	return len(data), err
}

// splitFrame undoes joinFrame. It returns nil for anything but one whole frame.
func splitFrame(frame []byte) (parts [][]byte) {
	if len(frame) < 4 || int(binary.BigEndian.Uint32(frame)) != len(frame)-4 {
		return nil
	}
	for rest := frame[4:]; len(rest) > 0; {
		part, size := protowire.ConsumeBytes(rest)
		if size < 0 {
			return nil
		}
		parts = append(parts, part)
		rest = rest[size:]
	}
	return parts
}
