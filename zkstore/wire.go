package zkstore

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
)

// Where fields are in ZooKeeper's packets, counting the length that starts each.
const (
	lengthBytes = 4
	// A reply has an xid, a zxid and an error code. The greeting is longer than that.
	replyZxidAt    = 8
	replyHeadBytes = 20
	// The connect request has a protocol version, then the last zxid seen.
	connectZxidAt = 8
	// Any other request has an xid and an opcode. In setWatches, a zxid follows.
	opcodeAt         = 8
	setWatchesZxidAt = 12
	setWatchesOpcode = 101
)

// wireConn is one connection of a session, as the library sees it. It keeps the
// last zxid, the number of the last transaction seen, in the library's stead.
//
// On a new connection the library sets its watches again, and asks for the changes
// since its last zxid. But it reads that number, with no lock, while replies are
// already raising it. That is a data race, and it loses the changes made during the
// outage. So replies reach the library with a zxid of 0, which it ignores, and the
// two requests that carry the number get the true one here.
type wireConn struct {
	net.Conn
	// lastZxid is the session's, and resumeFrom its value when this connection was made.
	lastZxid   *atomic.Int64
	resumeFrom int64

	// The first packet each way is the handshake, which has a layout of its own.
	requested, greeted bool
	// Of the current reply, head is what was read ahead, and unread counts the rest.
	head   []byte
	unread int
	buffer [replyHeadBytes]byte
}

func newWireConn(socket net.Conn, lastZxid *atomic.Int64) *wireConn {
	return &wireConn{Conn: socket, lastZxid: lastZxid, resumeFrom: lastZxid.Load()}
}

func (c *wireConn) Read(buffer []byte) (int, error) {
	if len(c.head) == 0 && c.unread == 0 {
		if err := c.readHead(); err != nil {
			return 0, err
		}
	}
	if len(c.head) > 0 {
		n := copy(buffer, c.head)
		c.head = c.head[n:]
		return n, nil
	}
	n, err := c.Conn.Read(buffer[:min(len(buffer), c.unread)])
	c.unread -= n
	return n, err
}

func (c *wireConn) readHead() error {
	head := c.buffer[:]
	if _, err := io.ReadFull(c.Conn, head); err != nil {
		return err
	}
	size := lengthBytes + int(binary.BigEndian.Uint32(head))
	// The greeting is short. The library would take "HTTP" for a length and allocate a gigabyte.
	if size < len(head) || !c.greeted && head[0] != 0 {
		return errors.New("the peer does not speak ZooKeeper's protocol")
	}
	if c.greeted {
		c.takeZxid(head)
	}
	c.greeted = true
	c.head = head
	c.unread = size - len(head)
	return nil
}

// takeZxid remembers a reply's zxid, and hides it from the library. It skips events and
// pings, whose xid is negative: their zxid does not prove that every earlier event has
// arrived.
func (c *wireConn) takeZxid(head []byte) {
	xid := int32(binary.BigEndian.Uint32(head[lengthBytes:]))
	zxid := int64(binary.BigEndian.Uint64(head[replyZxidAt:]))
	if xid >= 0 && zxid > 0 {
		c.lastZxid.Store(zxid)
		binary.BigEndian.PutUint64(head[replyZxidAt:], 0)
	}
}

// Write takes one whole packet, as the library gives it.
//
// If a write fails while the library is sending its credentials again, it answers
// that request twice on a channel that holds one answer, and never reconnects. So a
// failure only closes the connection, which the library learns by reading.
func (c *wireConn) Write(packet []byte) (int, error) {
	switch {
	case !c.requested:
		packet = withZxid(packet, connectZxidAt, c.resumeFrom)
	case binary.BigEndian.Uint32(packet[opcodeAt:]) == setWatchesOpcode:
		packet = withZxid(packet, setWatchesZxidAt, c.resumeFrom)
	}
	c.requested = true
	if _, err := c.Conn.Write(packet); err != nil {
		_ = c.Close()
	}
	return len(packet), nil
}

func withZxid(packet []byte, at int, zxid int64) []byte {
	packet = slices.Clone(packet)
	binary.BigEndian.PutUint64(packet[at:], uint64(zxid))
	return packet
}
