package zkstore

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/heddle/heddle/internal/base/pace"
)

const (
	dialTimeout = 2 * time.Second
	// handshakeTimeout moves on from a server that accepts and then says nothing,
	// for which the library would wait more than six session timeouts.
	handshakeTimeout = 3 * time.Second
)

var errNoAnswer = errors.New("no server has answered")

// session is one ZooKeeper session, through all its connections.
//
// It takes events by callback, because the library drops them when its channel
// is full. The library learns of expiry only from a server, so a session that
// has had no connection for its whole timeout declares itself lost. That also
// gets past an ensemble restored from a backup, which for ever refuses a client
// that has seen later transactions.
type session struct {
	owner   *zooKeeper
	conn    *zk.Conn
	watches watchTable

	lost     chan struct{}
	replaced chan struct{}

	// connections counts the connections made, and caughtUp is the last of them
	// on which a sync has finished.
	connections, caughtUp atomic.Int64
	// lastZxid numbers the last transaction that a reply has shown.
	lastZxid atomic.Int64
	// loggedIn are the credentials that the library has, and gives to each server that it
	// reaches. They include those of the rules loggedInFor.
	loginMu     sync.Mutex
	loggedIn    []login
	loggedInFor atomic.Pointer[rules]

	mu        sync.Mutex
	up        bool
	changed   chan struct{}
	lastError error
	socket    net.Conn
	handshake *time.Timer
	expiry    *time.Timer
}

func newSession(z *zooKeeper) *session {
	s := &session{
		owner: z, lastError: errNoAnswer,
		lost: make(chan struct{}), replaced: make(chan struct{}), changed: make(chan struct{}),
	}
	// Connect fails only for want of servers, which parseEnsemble has ruled out.
	s.conn, _, _ = zk.Connect(z.servers, z.timeout,
		zk.WithHostProvider(&hostRing{}), zk.WithDialer(s.dial), zk.WithEventCallback(s.onEvent),
		zk.WithLogger(s), zk.WithLogInfo(false), zk.WithMaxConnBufferSize(maxMultiBytes+1024))
	return s
}

// Printf takes the library's log, which has a line for every failed dial.
func (s *session) Printf(format string, args ...any) {
	s.owner.log.Debugf("zk: "+format, args...)
}

func (s *session) dial(network, address string, _ time.Duration) (net.Conn, error) {
	socket, err := dialServer(network, address, s.owner.tls)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.lastError = err
		return nil, err
	}
	if pace.Closed(s.replaced) {
		_ = socket.Close()
		return nil, ErrClosed
	}
	s.lastError = fmt.Errorf("%s accepts connections but grants no session: "+
		"it has no quorum, has too many clients, wants TLS or a client certificate, or is not ZooKeeper", address)
	s.socket = socket
	s.handshake = time.AfterFunc(handshakeTimeout, func() { _ = socket.Close() })
	return newWireConn(socket, &s.lastZxid), nil
}

func (s *session) onEvent(event zk.Event) {
	data, children := watchKey{path: event.Path}, watchKey{path: event.Path, children: true}
	switch event.Type {
	case zk.EventSession:
		s.onState(event.State)
	case zk.EventNodeDataChanged:
		s.watches.fire(data)
	case zk.EventNodeChildrenChanged:
		s.watches.fire(children)
	case zk.EventNodeDeleted:
		s.watches.fire(data)
		s.watches.fire(children)
	}
}

func (s *session) onState(state zk.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case state == zk.StateHasSession:
		s.handshake.Stop()
		if s.expiry != nil {
			s.expiry.Stop()
		}
		s.connections.Add(1)
		s.setUp(true)
	case state == zk.StateExpired:
		s.declareLost()
	case state == zk.StateDisconnected && s.up:
		s.lastError = errNoAnswer
		s.setUp(false)
		s.expiry = time.AfterFunc(s.owner.timeout, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.declareLost()
		})
	}
}

func (s *session) setUp(up bool) {
	s.up = up
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *session) declareLost() {
	if !pace.Closed(s.lost) {
		close(s.lost)
	}
}

// state reports whether the session can be used, and when to ask again.
func (s *session) state() (up bool, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.up && !pace.Closed(s.lost), s.changed
}

// cause says why there is no connection.
func (s *session) cause() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastError
}

// catchUp makes a newly reached server catch up with the ensemble's leader.
// Otherwise reading back could miss the very write whose reply was lost.
func (s *session) catchUp() error {
	connection := s.connections.Load()
	if s.caughtUp.Load() == connection {
		return nil
	}
	if _, err := s.conn.Sync("/"); err != nil {
		return err
	}
	s.caughtUp.Store(connection)
	return nil
}

// logIn adds the logins that the session lacks. ZooKeeper has no way to take one back.
func (s *session) logIn() error {
	rules := s.owner.rules.Load()
	if s.loggedInFor.Load() == rules {
		return nil
	}
	s.loginMu.Lock()
	defer s.loginMu.Unlock()
	for _, who := range rules.logins() {
		if slices.Contains(s.loggedIn, who) {
			continue
		}
		if err := s.conn.AddAuth("digest", []byte(who.User+":"+who.Password)); err != nil {
			return err
		}
		s.loggedIn = append(s.loggedIn, who)
	}
	s.loggedInFor.Store(rules)
	return nil
}

func (s *session) close() {
	close(s.replaced)
	s.mu.Lock()
	up := s.up
	s.mu.Unlock()
	if up {
		s.conn.Close()
	} else {
		// With no server to say goodbye to, Close only waits out a timer.
		go s.conn.Close()
	}
	s.mu.Lock()
	if s.socket != nil {
		_ = s.socket.Close()
	}
	s.mu.Unlock()
	s.watches.fireAll()
}
