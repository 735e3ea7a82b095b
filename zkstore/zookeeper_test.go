package zkstore_test

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/zkstore"
)

// Each test here is about something that the ZooKeeper library does not do.

// relayed returns a new root as it is reached directly and through a relay.
func relayed(t *testing.T) (direct, through zkstore.ZooKeeperConfig, network *relay) {
	t.Parallel()
	direct = newRoot(t)
	network = newRelay(t, "127.0.0.1:0", direct.Servers)
	through = direct
	through.Servers = network.address()
	return direct, through, network
}

func TestCallEndsWithItsContext(t *testing.T) {
	_, through, network := relayed(t)
	through.SessionTimeout = time.Minute
	backend := dial(t, through)
	network.deaf.Store(true)
	defer network.close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	fails(t, errOfPair(backend.Get(ctx, "/", nil)), context.DeadlineExceeded)
}

func TestConnectStringMayHaveAChroot(t *testing.T) {
	t.Parallel()
	outer := newRoot(t)
	inner := dial(t, zkstore.ZooKeeperConfig{Servers: outer.Servers + outer.Root + "/team", Root: "heddle/"})
	must.Succeed(t, inner.Multi(t.Context(), create("/a", "here")))
	must.Match(t, "nodes", dump(t, dial(t, outer), "/"), map[string]string{"/": "", "/team": "", "/team/heddle": "", "/team/heddle/a": "here"})
}

func TestServerIsFollowedToANewAddress(t *testing.T) {
	direct, through, first := relayed(t)
	_, port, _ := net.SplitHostPort(first.address())
	movingAddress.Store(new(netip.MustParseAddr("127.0.0.1")))
	// One name that does not resolve must not spoil the list.
	through.Servers = "gone.test," + net.JoinHostPort(movingHost, port)
	backend := dial(t, through)

	newRelay(t, net.JoinHostPort("127.0.0.2", port), direct.Servers)
	movingAddress.Store(new(netip.MustParseAddr("127.0.0.2")))
	first.close()
	must.Eventually(t, "a write", func() bool { return backend.Multi(t.Context(), set("/", "moved")) == nil })
}

// The library's channel holds six events.
func TestNoEventOfABurstIsDropped(t *testing.T) {
	t.Parallel()
	backend := dial(t, newRoot(t))
	var creations, changes []zkstore.Op
	for i := range 100 {
		creations = append(creations, create(fmt.Sprint("/", i), ""))
		changes = append(changes, set(fmt.Sprint("/", i), "x"))
	}
	must.Succeed(t, backend.Multi(t.Context(), creations...))
	watcher, woken := newWatcher()
	for _, op := range creations {
		must.Succeed(t, errOfPair(backend.Get(t.Context(), op.Path, watcher)))
	}
	must.Succeed(t, backend.Multi(t.Context(), changes...))
	for range changes {
		await(t, "an event", woken)
	}
}

func TestExpiryIsNoticedWhileCutOffAndEndsNoAM(t *testing.T) {
	direct, through, network := relayed(t)
	through.SessionTimeout = 3 * time.Second
	ctx := t.Context()
	store, rival := must.Get(zkstore.Open(ctx, dial(t, through)))(t), must.Get(zkstore.Open(ctx, dial(t, direct)))(t)
	j, writer := running(t, store)
	go store.Announce(ctx, "http://cut-off")
	announced := func() bool { return slices.Contains(must.Get(rival.Servers(ctx))(t), "http://cut-off") }
	must.Eventually(t, "the announcement", announced)
	changed := store.WatchRequest(ctx, "job")
	await(t, "the watch", changed)

	network.cut.Store(true)
	network.hangUp()
	await(t, "the leader to doubt itself", j.leader.Lost())
	lead(t, rival)
	must.Match(t, "still announced", announced(), false)
	must.Succeed(t, rival.UpdateRequest(ctx, "job", addTask))

	network.cut.Store(false)
	await(t, "the watch to be set again", changed)
	must.Match(t, "tasks", taskNumber(t, store, "job"), 2)
	must.Eventually(t, "the announcement to return", announced)
	fails(t, j.leader.Confirm(ctx), zkstore.ErrFenced)
	must.Succeed(t, writer.Save(ctx, workers(1, framework.ContainerRunning)))
}

func TestReplyLostOnTheWireIsSettledByReadingBack(t *testing.T) {
	direct, through, network := relayed(t)
	store, witness := must.Get(zkstore.Open(t.Context(), dial(t, through)))(t), must.Get(zkstore.Open(t.Context(), dial(t, direct)))(t)
	_, writer := running(t, store)
	must.Succeed(t, writer.Save(t.Context(), workers(1, framework.TaskWaiting)))

	network.deaf.Store(true)
	saved := make(chan error, 1)
	go func() { saved <- writer.Save(t.Context(), workers(20, framework.ContainerRunning)) }()
	must.Eventually(t, "the write to land", func() bool { return errOf(witness.Task(t.Context(), "job", "worker", 19)) == nil })
	network.hangUpAround(func() { network.deaf.Store(false) })
	must.Succeed(t, await(t, "the save", saved))
}

// With many watches, the library is still listing them for the new connection when
// the first reply arrives on it.
func TestWatchesSurviveReconnectsUnderLoad(t *testing.T) {
	direct, through, network := relayed(t)
	backend, other := dial(t, through), dial(t, direct)
	const watches, reconnects = 1000, 20
	path := func(i int) string { return fmt.Sprintf("/%0500d", i) }
	var creations []zkstore.Op
	for i := range watches {
		creations = append(creations, create(path(i), ""))
	}
	must.Succeed(t, other.Multi(t.Context(), creations...))
	woken := make(chan int, watches)
	for i := range watches {
		must.Succeed(t, errOfPair(backend.Get(t.Context(), path(i), &zkstore.Watcher{Wake: func() { woken <- i }})))
	}

	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for range 4 {
		readers.Go(func() {
			for ctx.Err() == nil {
				_, _, _ = backend.Get(ctx, "/", nil) // A read may fail with its connection.
			}
		})
	}
	for i := range reconnects {
		network.hangUpAround(func() { must.Succeed(t, other.Multi(ctx, set(path(i), "changed"))) })
		must.Match(t, "the watch that fired", await(t, "the change that was missed", woken), i)
	}
}

func TestUnreachableZooKeeperIsNamedWithTheCause(t *testing.T) {
	t.Parallel()
	listen := func(greeting string) string {
		listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
		t.Cleanup(func() { _ = listener.Close() })
		go func() {
			for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
				defer socket.Close()
				_, _ = socket.Write([]byte(greeting))
			}
		}()
		return listener.Addr().String()
	}
	closed := newRelay(t, "127.0.0.3:0", "")
	closed.close()
	causes := map[string]string{
		closed.address(): "connection refused",
		"gone.test":      "no such host",
		listen("HTTP/1.1 400 Bad Request\r\n\r\n"): "is not ZooKeeper",
		listen(""): "grants no session",
	}
	results := map[string]chan error{}
	for servers := range causes {
		result := make(chan error, 1)
		results[servers] = result
		go func() { result <- errOf(zkstore.DialZooKeeper(t.Context(), zkstore.ZooKeeperConfig{Servers: servers})) }()
	}
	for servers, cause := range causes {
		fails(t, await(t, servers, results[servers]), zkstore.ErrUnavailable, servers, cause)
	}
	fails(t, errOf(zkstore.DialZooKeeper(t.Context(), zkstore.ZooKeeperConfig{Servers: "zk:port"})), nil, `"zk:port"`, "HOST:PORT")
}

// Java's client cannot read such a list, which 100,000 frameworks make.
func TestListOfMoreThanAMegabyte(t *testing.T) {
	t.Parallel()
	backend := dial(t, newRoot(t))
	const count, perWrite = 1200, 300
	each := func(op func(path string) zkstore.Op) {
		for from := 0; from < count; from += perWrite {
			var ops []zkstore.Op
			for i := range perWrite {
				ops = append(ops, op(fmt.Sprintf("/%02000d", from+i)))
			}
			must.Succeed(t, backend.Multi(t.Context(), ops...))
		}
	}
	each(func(path string) zkstore.Op { return create(path, "") })
	names, _, err := backend.Children(t.Context(), "/", nil)
	must.Succeed(t, err)
	must.Match(t, "names", len(names), count)
	each(remove)
}
