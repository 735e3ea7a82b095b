package delegation

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/bubble"
	"github.com/heddle/heddle/test/support/must"
)

// Hadoop's default lifetimes. test/kerberos has the real NameNode, with short ones.
const (
	day      = 24 * time.Hour
	lifetime = 7 * day
)

var clusterKey = []byte("key")

// world is a NameNode, a ResourceManager and a server, in a bubble's time.
type world struct {
	log     logrus.FieldLogger
	volumes []string

	mu             sync.Mutex
	issuer         *Issuer
	expiries       map[string]time.Time
	calls          int
	hdfsUp, server bool
}

func newWorld(otherVolumes ...string) *world {
	w := &world{volumes: append([]string{"nn"}, otherVolumes...), expiries: map[string]time.Time{}, hdfsUp: true}
	w.log, _ = logtest.NewNullLogger()
	w.restartServer()
	return w
}

func (w *world) change(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) restartServer() {
	w.server = true
	w.issuer = NewIssuer(Authority{
		// An application is named after its user.
		Owner:   func(_ context.Context, id string) (string, error) { return id, nil },
		Volumes: w.volumes,
		IssueHDFS: func(_ context.Context, volume, user string) (credentials.Token, error) {
			token, err := w.issue(user, "heddle")
			token.Service = volume
			return token, err
		},
		RenewHDFS: w.renew,
		IssueRM: func(_ context.Context, user string) (string, time.Time, error) {
			return fmt.Sprint(user, time.Now().Unix()), time.Now().Add(day), nil
		},
	}, w.log)
}

func (w *world) issue(owner, renewer string) (credentials.Token, error) {
	w.calls++
	if !w.hdfsUp {
		return credentials.Token{}, errors.New("down")
	}
	id := fmt.Appendf(nil, "\x00%c%s%c%s\x00", len(owner), owner, len(renewer), renewer)
	for _, date := range []time.Time{time.Now(), time.Now().Add(lifetime)} {
		id = binary.BigEndian.AppendUint64(append(id, 0x88), uint64(date.UnixMilli()))
	}
	id = fmt.Append(id, w.calls)
	w.expiries[string(id)] = time.Now().Add(day)
	return credentials.Token{Identifier: id, Kind: credentials.KindHDFS, Service: "nn"}, nil
}

func (w *world) renew(_ context.Context, volume string, token credentials.Token) (time.Time, error) {
	w.calls++
	if !w.hdfsUp || !w.works(token) || token.Service != volume {
		return time.Time{}, errors.New("refused")
	}
	w.expiries[string(token.Identifier)] = time.Now().Add(day)
	return time.Now().Add(day), nil
}

func (w *world) works(token credentials.Token) bool {
	return time.Now().Before(w.expiries[string(token.Identifier)]) && !hasEnded(token)
}

func (w *world) grant(t *testing.T, user, container string, held ...credentials.Token) Grant {
	return must.Get(w.issuer.Grant(t.Context(), protocol.Caller{ApplicationID: user, ContainerID: container}, Request{Held: held}))(t)
}

func (w *world) RoundTrip(request *http.Request) (*http.Response, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	caller, ok := protocol.Authenticate(request, clusterKey)
	if !ok || !w.server {
		return nil, errors.New("no answer")
	}
	recorder := httptest.NewRecorder()
	protocol.Serve(protocol.AppSecret(clusterKey, caller.ApplicationID), func(ctx context.Context, _ string, request Request) (Grant, error) {
		return w.issuer.Grant(ctx, caller, request)
	})(recorder, request)
	return recorder.Result(), nil
}

// Every token that the file has ever held works to the end of its life, through
// outages that last hours.
func TestMonthLongJobAlwaysHasWorkingTokens(t *testing.T) {
	for _, container := range []string{"", "container"} {
		t.Setenv(credentials.FileVariable, filepath.Join(t.TempDir(), "tokens"))
		bubble.Test(t, func(t *testing.T) { runForAMonth(t, container) })
	}
}

func runForAMonth(t *testing.T, container string) {
	w := newWorld("second")
	first, _ := w.issue("alice", "heddle")
	file := credentials.Credentials{Tokens: map[string]credentials.Token{"nn": first, "": {Kind: credentials.KindAMRM}}}
	must.Succeed(t, file.ToEnvironment())
	secret := protocol.AppSecret(clusterKey, "alice")
	if container != "" {
		secret = protocol.TaskSecret(secret, container)
	}
	holder := &Holder{
		Caller: protocol.Caller{ApplicationID: "alice", ContainerID: container}, Secret: secret,
		Transport: w, Servers: func() []string { return []string{"http://server"} }, Log: w.log,
	}
	go holder.Run(t.Context())
	events := map[int]func(){
		80: func() { w.server = false }, 92: w.restartServer,
		300: func() { w.hdfsUp = false }, 301: func() { w.hdfsUp = true },
	}
	seen := map[string]credentials.Token{}
	for hour := range 30 * 24 {
		time.Sleep(time.Hour)
		present := credentials.ContainerTokens(credentials.KindHDFS)
		must.Equal(t, "the number of tokens", len(present), len(w.volumes))
		for _, token := range present {
			seen[string(token.Identifier)] = token
		}
		w.change(func() {
			for _, token := range seen {
				if !w.works(token) && (!hasEnded(token) || slices.ContainsFunc(present, sameAs(token))) {
					t.Fatalf("in hour %d the token %q does not work", hour, token.Identifier)
				}
			}
			if event := events[hour]; event != nil {
				event()
			}
		})
	}
	kept := len(credentials.ContainerTokens(credentials.KindAMRM)) == 1
	must.Equal(t, "whether the file kept its other token", kept, true)
	must.Equal(t, "whether it has the ResourceManager's token", holder.rmToken.Load() != nil, container == "")
}

func TestTasksShareTheirUsersToken(t *testing.T) {
	w := newWorld()
	alice := *w.grant(t, "alice", "c").HDFS
	calls := w.calls
	for task := range 1000 {
		if got := w.grant(t, "alice", fmt.Sprint(task), alice); !sameAs(alice)(*got.HDFS) || w.calls != calls {
			t.Fatalf("task %d cost %d calls to the NameNode", task, w.calls-calls)
		}
	}
	must.Equal(t, "the owner of bob's token", must.Get(w.grant(t, "bob", "c").HDFS.Delegation())(t).Owner, "bob")
}

func TestOthersTokensAreNotRenewed(t *testing.T) {
	w := newWorld()
	w.grant(t, "alice", "c")
	bobs, _ := w.issue("bob", "heddle")
	submissions, _ := w.issue("alice", "yarn")
	calls := w.calls
	w.grant(t, "alice", "c", bobs, submissions, credentials.Token{})
	must.Equal(t, "calls to the NameNode", w.calls-calls, 0)
}

func TestCancelledTokenIsReplaced(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		w := newWorld()
		first := w.grant(t, "alice", "c")
		clear(w.expiries)
		time.Sleep(first.AskAgain)
		must.Equal(t, "whether the next token works", w.works(*w.grant(t, "alice", "c").HDFS), true)
	})
}

func TestOutageCostsOneCallAndSparesTheOtherToken(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		w := newWorld()
		w.hdfsUp = false
		for range 100 {
			if got := w.grant(t, "alice", ""); got.HDFS != nil || got.ResourceManager == "" || got.AskAgain != retryWait || w.calls != 1 {
				t.Fatalf("got %+v after %d calls", got, w.calls)
			}
		}
		first := w.grant(t, "alice", "").ResourceManager
		time.Sleep(day / 2)
		must.Equal(t, "whether it is replaced halfway", w.grant(t, "alice", "").ResourceManager != first, true)
	})
}
