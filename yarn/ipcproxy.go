package yarn

import (
	"context"
	"iter"

	"github.com/heddle/heddle/internal/hadoop/rpc"
)

// Proxy is the AMRMProxy that the AM's own NodeManager may run, as in a federation. It keeps the
// RM's token, gives the AM one of its own, and passes calls on.
//
// Nothing in a token says who issued it, and settings do not tell either: in a federation the
// proxy takes over only the applications that came through the Router. So the AM calls whichever
// server accepts the token, and from then on no other.
type Proxy struct {
	// Expected has the proxy tried first. Otherwise it is tried once the RMs have failed.
	Expected bool
	// Addresses are where it may listen. If nil, there is no proxy.
	Addresses func(ctx context.Context) iter.Seq[string]
}

// callIssuer is call, for when the token's issuer may not be known yet.
func (t *ipcTransport) callIssuer(ctx context.Context, method string, request rpc.Message) (rpc.Fields, error) {
	if t.proxy.Expected {
		t.switchToProxy(ctx)
	}
	reply, err := t.call(ctx, method, request)
	if err != nil && !t.proxy.Expected && t.switchToProxy(ctx) {
		return t.call(ctx, method, request)
	}
	return reply, err
}

// switchToProxy reports whether a proxy has now accepted a token that nobody had.
func (t *ipcTransport) switchToProxy(ctx context.Context) bool {
	if t.accepted || t.proxy.Addresses == nil {
		return false
	}
	for address := range t.proxy.Addresses(ctx) {
		conn, err := dial(ctx, address, schedulerProtocol, t.token)
		if err != nil {
			continue
		}
		t.accepted = true
		t.schedulers = []string{address}
		t.current = 0
		if !t.setConnection(conn) {
			t.setConnection(nil) // Close came first.
		}
		return true
	}
	return false
}
