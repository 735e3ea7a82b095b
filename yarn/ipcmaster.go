package yarn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/hadoop/rpc"
)

const (
	schedulerProtocol = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB"
	// handshakeTimeout bounds connecting and authenticating.
	handshakeTimeout = 10 * time.Second
)

// IPCConfig tells an ApplicationMaster on Hadoop where the RM is.
type IPCConfig struct {
	// Schedulers are the host:port of each ResourceManager's scheduler, as
	// [Client.SchedulerAddresses] returns them.
	Schedulers []string
	// Proxy takes their place if it has issued the attempt's token.
	Proxy Proxy
	// Credentials are those of the AM's container, which hold the attempt's token.
	Credentials credentials.Credentials
	// Log may be nil.
	Log logrus.FieldLogger
}

// NewIPCMaster returns the Master of an application on Hadoop. It contacts
// nothing before Register.
func NewIPCMaster(config IPCConfig) (Master, error) {
	if len(config.Schedulers) == 0 {
		return nil, errors.New("no scheduler is named: give an address such as rm:8030")
	}
	for _, address := range config.Schedulers {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, fmt.Errorf("scheduler address %q is not like rm:8030", address)
		}
	}
	token, ok := config.Credentials.TokenOfKind(credentials.KindAMRM)
	if !ok {
		return nil, errors.New("the token file holds no " + credentials.KindAMRM + ": this container is not an ApplicationMaster's")
	}
	t := &ipcTransport{nodeManagers: newNodeManagers(), schedulers: slices.Clone(config.Schedulers), proxy: config.Proxy, token: token}
	// The token's identifier starts with the attempt that it was issued to.
	attempt := decodeAttemptID(rpc.Decode(token.Identifier).Message(1))
	return newSession(t, attempt.Application, config.Log), nil
}

// ipcTransport keeps one connection, to the RM that answered last.
type ipcTransport struct {
	*nodeManagers
	proxy Proxy

	// Only the heartbeat's goroutine uses these.
	schedulers []string
	current    int
	token      credentials.Token
	// accepted says that some server has taken the token.
	accepted   bool
	countsGPUs bool

	mu     sync.Mutex
	conn   *rpc.Conn
	closed bool
}

func (t *ipcTransport) register(ctx context.Context, request RegisterRequest) (Registration, error) {
	reply, err := t.callIssuer(ctx, "registerApplicationMaster", encodeRegister(request))
	if err != nil {
		return Registration{}, err
	}
	registration, tokens := decodeRegistration(reply)
	t.countsGPUs = registration.CountsGPUs
	t.remember(tokens)
	return registration, reply.Err()
}

func (t *ipcTransport) allocate(ctx context.Context, responseID int32, changes batch) (int32, AllocateResponse, error) {
	reply, err := t.call(ctx, "allocate", encodeAllocate(responseID, changes, t.countsGPUs))
	if err != nil {
		return 0, AllocateResponse{}, err
	}
	next, response, tokens := decodeAllocateResponse(reply)
	if err := reply.Err(); err != nil {
		return 0, AllocateResponse{}, err
	}
	t.remember(tokens)
	// After a key roll, only the new token opens connections. The token file keeps the old one.
	if len(tokens.master.Identifier) > 0 {
		t.token = tokens.master
	}
	return next, response, nil
}

func (t *ipcTransport) finish(ctx context.Context, status FinalStatus, diagnostics string) (bool, error) {
	request, err := encodeFinish(status, diagnostics)
	if err != nil {
		return false, err
	}
	reply, err := t.call(ctx, "finishApplicationMaster", request)
	return err == nil && decodeFinished(reply), err
}

// call tries the open connection, then each RM afresh. A standby does not listen.
func (t *ipcTransport) call(ctx context.Context, method string, request rpc.Message) (rpc.Fields, error) {
	var reasons []string
	for len(reasons) < len(t.schedulers) {
		address, conn := t.schedulers[t.current], t.connection()
		reply, err := t.callAt(ctx, address, conn, method, request)
		if err == nil {
			return reply, nil
		}
		if refusal := refusalOf(address, err); refusal != nil {
			return reply, attemptOverIfDisowned(refusal)
		}
		if !t.setConnection(nil) {
			return reply, net.ErrClosed
		}
		if ctx.Err() != nil {
			// The next call starts elsewhere, or a frozen RM would use up every short deadline.
			t.current = (t.current + 1) % len(t.schedulers)
			return reply, fmt.Errorf("the ResourceManager is %w: %s: %w", ErrUnreachable, address, ctx.Err())
		}
		// The RM drops idle connections, so losing an old one says little about it.
		if conn == nil || errors.Is(err, context.DeadlineExceeded) {
			reasons = append(reasons, address+": "+err.Error())
			t.current = (t.current + 1) % len(t.schedulers)
		}
	}
	return rpc.Fields{}, fmt.Errorf("the ResourceManager is %w: %s", ErrUnreachable, strings.Join(reasons, "; "))
}

func (t *ipcTransport) callAt(ctx context.Context, address string, conn *rpc.Conn, method string, request rpc.Message) (rpc.Fields, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if conn == nil {
		var err error
		conn, err = dial(ctx, address, schedulerProtocol, t.token)
		if err != nil {
			return rpc.Fields{}, err
		}
		t.accepted = true
		if !t.setConnection(conn) {
			return rpc.Fields{}, errors.Join(net.ErrClosed, conn.Close())
		}
	}
	return conn.Call(ctx, method, request)
}

func dial(ctx context.Context, address, protocol string, token credentials.Token) (*rpc.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	return rpc.Dial(ctx, address, protocol, rpc.WithToken(token.Identifier, token.Password))
}

// passingExceptions are those of a server that is not ready, and of a proxy that cannot reach the RM.
var passingExceptions = []string{
	"StandbyException", "RetriableException", "NMNotYetReadyException",
	"ConnectException", "ConnectTimeoutException", "NoRouteToHostException", "SocketTimeoutException", "EOFException",
}

// refusalOf returns nil unless err is an exception that trying again, here or at
// another server, would not change.
func refusalOf(server string, err error) *RefusedError {
	remote, ok := errors.AsType[*rpc.RemoteError](err)
	if !ok || slices.Contains(passingExceptions, remote.Exception()) {
		return nil
	}
	return &RefusedError{Server: server, Exception: remote.Exception(), Message: summary(remote.Message)}
}

// attemptOverIfDisowned adds ErrAttemptOver if the RM does not know the attempt, or
// refuses its token. The RM forgets the two together, and there is no way to get a new
// token.
func attemptOverIfDisowned(refusal *RefusedError) error {
	if threw(refusal, "ApplicationAttemptNotFoundException", "InvalidToken") {
		return fmt.Errorf("%w: %w", ErrAttemptOver, refusal)
	}
	return refusal
}

func (t *ipcTransport) connection() *rpc.Conn {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.conn
}

// setConnection closes the one before, and reports false after Close.
func (t *ipcTransport) setConnection(conn *rpc.Conn) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.conn != nil {
		_ = t.conn.Close()
	}
	t.conn = conn
	return !t.closed
}

func (t *ipcTransport) Close() error {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.setConnection(nil)
	return nil
}
