//go:build chaos

package chaos

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

// relay stands in front of some servers. While it is cut it holds back all traffic
// and closes nothing, which is how TCP looks over a broken network.
type relay struct {
	addresses []string
	mended    atomic.Pointer[context.Context]
}

func startRelay(t *testing.T, servers []string) *relay {
	r := &relay{}
	for _, server := range servers {
		listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
		t.Cleanup(func() { must.Succeed(t, listener.Close()) })
		r.addresses = append(r.addresses, listener.Addr().String())
		go func() {
			for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
				go r.join(near, server)
			}
		}()
	}
	return r
}

func (r *relay) join(near net.Conn, server string) {
	defer near.Close()
	r.awaitLink()
	far, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	go r.carry(far, near)
	r.carry(near, far)
}

func (r *relay) carry(from, to net.Conn) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		r.awaitLink()
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}

func (r *relay) awaitLink() {
	if mended := r.mended.Load(); mended != nil {
		<-(*mended).Done()
	}
}

// cut lasts until mend is called, or ctx ends.
func (r *relay) cut(ctx context.Context) (mend func()) {
	ctx, mend = context.WithCancel(ctx)
	r.mended.Store(&ctx)
	return mend
}
