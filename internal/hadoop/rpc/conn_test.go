package rpc

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/heddle/heddle/test/support/must"
)

func frame(parts ...[]byte) []byte {
	var body []byte
	for _, part := range parts {
		body = protowire.AppendBytes(body, part)
	}
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func replyFrame(callID int32, body Message) []byte {
	return frame(Message{}.Int(1, int64(uint32(callID))).Int(2, statusSuccess), body)
}

func errorFrame(status int64, class string) []byte {
	return frame(Message{}.Int(1, 0).Int(2, status).Text(4, class).Text(5, "because"))
}

// scripted is a socket whose server says what it was given, whatever it is told.
type scripted struct {
	net.Conn
	says   io.Reader
	told   bytes.Buffer
	closed bool
}

func (s *scripted) Read(buffer []byte) (int, error) { return s.says.Read(buffer) }
func (s *scripted) Write(data []byte) (int, error)  { return s.told.Write(data) }
func (s *scripted) Close() error                    { s.closed = true; return nil }

func scriptedConn(replies ...[]byte) (*Conn, *scripted) {
	socket := &scripted{says: bytes.NewReader(slices.Concat(replies...))}
	return &Conn{socket: socket, stream: socket, protocol: "P"}, socket
}

func TestOnlyAnExceptionLeavesTheConnectionOpen(t *testing.T) {
	for name, c := range map[string]struct {
		reply  []byte
		want   string
		closed bool
	}{
		"exception":      {errorFrame(1, "a.b.Outer$Inner"), "Inner: because", false},
		"fatal":          {errorFrame(statusFatal, "Fatal"), "Fatal: because", true},
		"another call's": {replyFrame(7, nil), "answered call 7 instead of call 0", true},
		"a web server":   {[]byte("HTTP/1.1 400 Bad Request"), `not Hadoop IPC: the reply starts with "HTTP"`, true},
		"cut short":      {replyFrame(0, nil)[:6], "EOF", true},
		"no body":        {frame(Message{}.Int(1, 0)), "malformed", true},
	} {
		conn, socket := scriptedConn(c.reply)
		if _, err := conn.Call(t.Context(), "m", nil); err == nil || !strings.Contains(err.Error(), c.want) || socket.closed != c.closed {
			t.Errorf("%s: got %v and closed %t, want %q and %t", name, err, socket.closed, c.want, c.closed)
		}
	}
}

func TestSilentServerIsLeftWithTheContext(t *testing.T) {
	client, server := net.Pipe()
	defer server.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = server.Read(make([]byte, 1))
		cancel()
	}()
	_, err := Open(ctx, client, "P", WithToken(nil, nil))
	must.Match(t, "the error", err, context.Canceled)
}

func offers(method, mechanism string) []byte {
	return replyFrame(saslCallID, Message{}.Int(2, saslNegotiate).Bytes(4, Message{}.Text(1, method).Text(2, mechanism).Text(5, challenge)))
}

func TestUnknownMechanismIsNamed(t *testing.T) {
	_, socket := scriptedConn(offers("TOKEN", "SCRAM-SHA-256"))
	_, err := Open(t.Context(), socket, "P", WithToken(nil, nil))
	must.Contain(t, fmt.Sprint(err), "TOKEN/SCRAM-SHA-256")
}

func TestTunnelDropsOnlyTheGreeting(t *testing.T) {
	written := slices.Concat([]byte("hrpc\x09\x00\x00"), frame([]byte("context")), []byte("calls"))
	for size := 1; size <= len(written); size++ {
		conn, socket := scriptedConn()
		tunnel := conn.Tunnel()
		for chunk := range slices.Chunk(written, size) {
			must.Equal(t, "bytes written", must.Get(tunnel.Write(chunk))(t), len(chunk))
		}
		must.Equal(t, fmt.Sprint("what came through in writes of ", size), socket.told.String(), "calls")
	}
}

func TestFieldsReadAsProtobufSays(t *testing.T) {
	fields := Decode(Message{}.Int(1, 5).Int(1, -2).Float(2, 1).Bytes(3, Message{}.Text(1, "a")).Bytes(3, []byte{0xff}))
	if fields.Int(1) != -2 || fields.IntOr(9, -1000) != -1000 || fields.Text(1) != "" || fields.Err() != nil {
		t.Errorf("misread %v", fields)
	}
	if nested := fields.Messages(3); len(nested) != 2 || nested[0].Text(1) != "a" || fields.Err() == nil {
		t.Error("a damaged nested message should fail its parent")
	}
}

// A server that does not know the token never gets a connection, whatever it says.
func FuzzHandshake(f *testing.F) {
	f.Add(slices.Concat(offers("TOKEN", "DIGEST-MD5"), replyFrame(saslCallID, Message{}.Int(2, saslSuccess).Text(3, "rspauth=00"))))
	f.Add(replyFrame(saslCallID, Message{}.Int(2, saslSuccess)))
	f.Fuzz(func(t *testing.T, says []byte) {
		_, socket := scriptedConn(says)
		if _, err := Open(t.Context(), socket, "P", WithToken(nil, []byte("p"))); err == nil || !socket.closed {
			t.Errorf("got %v, and closed is %t", err, socket.closed)
		}
	})
}

func FuzzFrames(f *testing.F) {
	f.Add(replyFrame(0, Message{}.Bytes(1, Message{}.Text(1, "a"))))
	f.Add(errorFrame(1, "a.B"))
	f.Add(replyFrame(saslCallID, Message{}.Int(2, saslWrap).Bytes(3, make([]byte, 20))))
	f.Fuzz(func(t *testing.T, says []byte) {
		conn, _ := scriptedConn(says)
		reply, err := conn.Call(t.Context(), "m", nil)
		if text := reply.Message(1).Bytes(1); err == nil && !bytes.Contains(says, text) {
			t.Errorf("read %q, which was not said", text)
		}
		stream, _ := protected(t, qopPrivacy, bytes.NewBuffer(says))
		if data, _ := io.ReadAll(stream); len(data) > 0 {
			t.Errorf("%q passed for a protected message", data)
		}
	})
}
