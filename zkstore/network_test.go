package zkstore_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

// relay stands between a client and ZooKeeper, as a network that can fail.
type relay struct {
	listener net.Listener
	// cut hangs up on every client, and deaf withholds the server's replies.
	cut, deaf atomic.Bool

	mu      sync.Mutex
	sockets []net.Conn
}

func newRelay(t *testing.T, address, server string) *relay {
	r := &relay{listener: must.Get(net.Listen("tcp", address))(t)}
	t.Cleanup(r.close)
	go func() {
		for client, err := r.listener.Accept(); err == nil; client, err = r.listener.Accept() {
			go r.serve(client, server)
		}
	}()
	return r
}

func (r *relay) address() string { return r.listener.Addr().String() }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func (r *relay) serve(client net.Conn, server string) {
	defer client.Close()
	upstream, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	defer upstream.Close()
	r.mu.Lock()
	r.sockets = append(r.sockets, client, upstream)
	r.mu.Unlock()
	if r.cut.Load() {
		return
	}
	go func() {
		defer upstream.Close()
		_, _ = io.Copy(upstream, client)
	}()
	_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
		if r.deaf.Load() {
			return len(data), nil
		}
		return client.Write(data)
	}), upstream)
}

func (r *relay) hangUp() { r.hangUpAround(func() {}) }

// hangUpAround lets no client through again until meanwhile has returned.
func (r *relay) hangUpAround(meanwhile func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, socket := range r.sockets {
		_ = socket.Close()
	}
	r.sockets = nil
	meanwhile()
}

func (r *relay) close() {
	_ = r.listener.Close()
	r.hangUp()
}

// movingHost is the only name that this process can resolve, to movingAddress.
const movingHost = "moving.test"

var movingAddress atomic.Pointer[netip.Addr]

// dialNameServer answers one DNS query from memory.
func dialNameServer(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	go func() {
		defer server.Close()
		var length uint16
		_ = binary.Read(server, binary.BigEndian, &length)
		query := make([]byte, length)
		if _, err := io.ReadFull(server, query); err != nil || length == 0 {
			return
		}
		const header, typeA = 12, 1
		nameEnd := header + bytes.IndexByte(query[header:], 0) + 1
		reply := append([]byte{query[0], query[1], 0x85, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, query[header:nameEnd+4]...)
		if string(query[header:nameEnd]) != "\x06moving\x04test\x00" {
			reply[3] |= 3 // No such name.
		} else if query[nameEnd+1] == typeA {
			reply[7] = 1
			reply = append(append(reply, 0xc0, header, 0, typeA, 0, 1, 0, 0, 0, 0, 0, 4), movingAddress.Load().AsSlice()...)
		}
		_, _ = server.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
	}()
	return client, nil
}
