package hdfs

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	native "github.com/colinmarc/hdfs/v2"

	"github.com/heddle/heddle/internal/hadoop/rpc"
)

// session is a client with its connections. One goroutine uses it at a time.
type session struct {
	files  *FS
	volume *volume
	client *native.Client
	// life ends with cut, and every connection with it.
	life context.Context
	cut  context.CancelFunc

	byHostname bool
	// undialled says that some DataNode could not be dialled.
	undialled atomic.Bool
	// nameNode is the one that the client dialled last, and so the active one.
	nameNode atomic.Pointer[string]
	// direct is for the calls that the library gets wrong. It is opened at the first.
	direct *rpc.Conn
	// standIn holds, by method, the replies that the library gets in place of the NameNode's.
	standIn atomic.Pointer[map[string]rpc.Message]
	// expiry closes a session that a Tree has no use for.
	expiry *time.Timer
}

// connect opens a session, which outlives ctx.
func (f *FS) connect(ctx context.Context, v *volume, byHostname bool) (*session, error) {
	s := &session{files: f, volume: v, byHostname: byHostname}
	s.life, s.cut = context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, s.cut)()
	options := v.options
	options.User = f.user
	options.UseDatanodeHostname = byHostname
	// The library keeps only the text of a failure to dial.
	var refusal atomic.Pointer[rpc.RemoteError]
	options.NamenodeDialFunc = func(_ context.Context, network, address string) (net.Conn, error) {
		s.nameNode.Store(&address)
		conn, err := f.dialNameNode(s.life, v, network, address)
		if remote, ok := errors.AsType[*rpc.RemoteError](err); ok && remote.Exception() != "StandbyException" {
			refusal.Store(remote)
		}
		if err != nil {
			return nil, err
		}
		return rpc.Intercept(conn, s.intercept), nil
	}
	options.DatanodeDialFunc = func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(s.life, network, address)
		if err != nil {
			s.undialled.Store(true)
		}
		return conn, err
	}
	var err error
	s.client, err = native.NewClient(options)
	if err == nil {
		return s, nil
	}
	s.cut()
	if refusal.Load() != nil {
		return nil, refusal.Load()
	}
	return nil, err
}

func (s *session) close() {
	s.cut() // First, or Close would wait for a call to a NameNode that has hung.
	_ = s.client.Close()
}

// setModified sets a file's time in epoch milliseconds. The library's Chtimes drops the
// milliseconds, and sets the time of access, which a NameNode may have turned off.
func (s *session) setModified(name string, modified int64) error {
	const unchanged = -1
	_, err := s.call("setTimes", rpc.Message{}.Text(1, name).Int(2, modified).Int(3, unchanged))
	return err
}

// call goes to the NameNode past the library.
func (s *session) call(method string, request rpc.Message) (rpc.Fields, error) {
	if s.direct == nil {
		conn, err := s.openDirect()
		if err != nil {
			return rpc.Fields{}, err
		}
		s.direct = conn
	}
	reply, err := s.direct.Call(s.life, method, request)
	if err != nil {
		_ = s.direct.Close()
		s.direct = nil
	}
	return reply, err
}

func (s *session) openDirect() (*rpc.Conn, error) {
	address := *s.nameNode.Load()
	identity, secured, err := s.files.identity(s.life, s.volume, address)
	if err != nil {
		return nil, err
	}
	socket, err := dial(s.life, "tcp", address)
	if err != nil {
		return nil, err
	}
	if secured {
		return rpc.Open(s.life, socket, clientProtocol, identity)
	}
	return rpc.OpenSimple(s.life, socket, clientProtocol, s.files.user)
}
