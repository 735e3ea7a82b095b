package zkstore

import (
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
)

// wiredClient is the library on wireConns, each of which wraps what socket returns.
func wiredClient(t *testing.T, lastZxid *atomic.Int64, socket func(net.Conn) net.Conn) (*zk.Conn, <-chan zk.State) {
	dial := func(network, address string, timeout time.Duration) (net.Conn, error) {
		plain, err := net.DialTimeout(network, address, timeout)
		if err != nil {
			return nil, err
		}
		return newWireConn(socket(plain), lastZxid), nil
	}
	states := make(chan zk.State, 1000)
	client, _, err := zk.Connect(rig.ZooKeeper(t), 30*time.Second, zk.WithDialer(dial), zk.WithLogger(unlogged{}),
		zk.WithEventCallback(func(event zk.Event) { states <- event.State }))
	must.Succeed(t, err)
	t.Cleanup(client.Close)
	return client, states
}

type unlogged struct{}

func (unlogged) Printf(string, ...any) {}

// nextOutcome waits for a connection to get a session, or to end.
func nextOutcome(t *testing.T, states <-chan zk.State) zk.State {
	t.Helper()
	for {
		select {
		case state := <-states:
			if state == zk.StateHasSession || state == zk.StateDisconnected {
				return state
			}
		case <-time.After(time.Minute):
			t.Fatal("the library has stopped connecting")
		}
	}
}

func TestAServerThatIsBehindTheSessionRefusesIt(t *testing.T) {
	t.Parallel()
	var lastZxid atomic.Int64
	lastZxid.Store(1 << 62)
	_, states := wiredClient(t, &lastZxid, func(socket net.Conn) net.Conn { return socket })
	must.Equal(t, "the first connection", nextOutcome(t, states), zk.StateDisconnected)
}

// breakingConn fails every write after the handshake.
type breakingConn struct {
	net.Conn
	written bool
}

func (c *breakingConn) Write(packet []byte) (int, error) {
	if c.written {
		return 0, net.ErrClosed
	}
	c.written = true
	return c.Conn.Write(packet)
}

func TestAConnectionThatBreaksDuringLoginIsReplaced(t *testing.T) {
	t.Parallel()
	sockets := make(chan net.Conn, 100)
	dials := 0
	client, states := wiredClient(t, new(atomic.Int64), func(socket net.Conn) net.Conn {
		sockets <- socket
		dials++
		if dials == 2 {
			return &breakingConn{Conn: socket}
		}
		return socket
	})
	must.Succeed(t, client.AddAuth("digest", []byte("user:password")))
	_ = (<-sockets).Close()
	for i, want := range []zk.State{zk.StateHasSession, zk.StateDisconnected, zk.StateHasSession, zk.StateDisconnected, zk.StateHasSession} {
		must.Equal(t, fmt.Sprint("outcome ", i), nextOutcome(t, states), want)
	}
}
