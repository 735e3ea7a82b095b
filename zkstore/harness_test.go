package zkstore_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/zkstore"
)

const patience = time.Minute

func TestMain(m *testing.M) {
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: dialNameServer}
	os.Exit(rig.Main(m))
}

// site is one store, as any number of processes would reach it.
type site struct {
	*testing.T
	connect func() zkstore.Backend
}

// everywhere runs a part of the contract on each back end.
func everywhere(t *testing.T, test func(s *site)) {
	t.Parallel()
	for name, newSite := range map[string]func(*testing.T) *site{"memory": inMemory, "file": inFile, "zookeeper": inZooKeeper} {
		t.Run(name, func(t *testing.T) { test(newSite(t)) })
	}
}

func inMemory(t *testing.T) *site {
	memory := storetest.NewMemory()
	return &site{t, func() zkstore.Backend { return memory.Connect() }}
}

// borrowed is the file as one of several Stores in its process sees it.
type borrowed struct{ zkstore.Backend }

func (borrowed) Close() error { return nil }

func inFile(t *testing.T) *site {
	file := openFile(t, filepath.Join(t.TempDir(), "store.db"))
	return &site{t, func() zkstore.Backend { return borrowed{file} }}
}

func openFile(t *testing.T, path string) zkstore.Backend {
	file := must.Get(zkstore.OpenFile(path))(t)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func inZooKeeper(t *testing.T) *site {
	config := newRoot(t)
	return &site{t, func() zkstore.Backend { return dial(t, config) }}
}

// newRoot names a root of the shared ZooKeeper, and removes it after the test.
func newRoot(t *testing.T) zkstore.ZooKeeperConfig {
	config := zkstore.ZooKeeperConfig{Servers: rig.ZooKeeper(t)[0], Root: "/zkstore-test-" + rand.Text()}
	t.Cleanup(func() {
		client := must.Get(storetest.DialPlain(config.Servers))(t)
		defer client.Close()
		for _, secret := range []string{secret, nextSecret, lastSecret} {
			must.Succeed(t, client.AddAuth("digest", []byte("heddle:"+secret)))
		}
		_ = storetest.RemoveTree(client, config.Root) // What is left goes with the rig.
	})
	return config
}

func dial(t *testing.T, config zkstore.ZooKeeperConfig) zkstore.Backend {
	backend := must.Get(zkstore.DialZooKeeper(t.Context(), config))(t)
	t.Cleanup(func() { _ = backend.Close() })
	return backend
}

func (s *site) open() *zkstore.Store {
	store, _ := s.openFaulty()
	return store
}

func (s *site) openFaulty() (*zkstore.Store, *storetest.Faulty) {
	backend := &storetest.Faulty{Backend: s.connect()}
	return must.Get(zkstore.Open(s.Context(), backend))(s), backend
}

func (s *site) read(path string) string {
	data, _, err := s.connect().Get(s.Context(), path, nil)
	must.Succeed(s, err)
	return string(data)
}

// write acts as a client that is not Heddle.
func (s *site) write(ops ...zkstore.Op) { must.Succeed(s, s.connect().Multi(s.Context(), ops...)) }

func create(path, data string) zkstore.Op {
	return zkstore.Op{Kind: zkstore.OpCreate, Path: path, Data: []byte(data)}
}

func set(path, data string) zkstore.Op {
	return zkstore.Op{Kind: zkstore.OpSet, Path: path, Data: []byte(data), Version: zkstore.AnyVersion}
}

func remove(path string) zkstore.Op {
	return zkstore.Op{Kind: zkstore.OpDelete, Path: path, Version: zkstore.AnyVersion}
}

func newRequest(tasks int) framework.Request {
	descriptor := framework.NewDescriptor()
	descriptor.TaskRoles["worker"] = framework.NewTaskRole(tasks, "train")
	return framework.Request{Descriptor: descriptor, LaunchClientType: "CLI"}
}

func put(t testing.TB, store *zkstore.Store, name string) zkstore.Request {
	t.Helper()
	must.Succeed(t, store.PutRequest(t.Context(), name, func(*framework.Request) (framework.Request, error) { return newRequest(1), nil }))
	return must.Get(store.Request(t.Context(), name))(t)
}

func lead(t testing.TB, store *zkstore.Store) *zkstore.Leader {
	return must.Get(store.Campaign(t.Context(), "http://leader"))(t)
}

func recordOf(request zkstore.Request, attempt int, state framework.State) zkstore.Record {
	status := framework.Status{FrameworkName: request.FrameworkName, FrameworkState: state}
	return zkstore.Record{UID: request.UID, Attempt: attempt, Request: &request.Request, Status: status}
}

// job is a framework whose first attempt is live.
type job struct {
	testing.TB
	zkstore.Request
	leader *zkstore.Leader
}

func launch(t testing.TB, store *zkstore.Store, leader *zkstore.Leader, name string) *job {
	j := &job{t, put(t, store, name), leader}
	must.Succeed(t, j.enter(0, framework.ApplicationCreated))
	return j
}

func (j *job) enter(attempt int, state framework.State) error {
	return j.leader.SaveRecord(j.Context(), j.FrameworkName, recordOf(j.Request, attempt, state))
}

func (j *job) claim(store *zkstore.Store, attempt, master int) (*zkstore.Writer, error) {
	return store.Claim(j.Context(), j.FrameworkName, framework.Epoch{UID: j.UID, FrameworkAttempt: attempt, MasterAttempt: master})
}

// running returns the framework "job" and the writer of its first AM.
func running(t testing.TB, store *zkstore.Store) (*job, *zkstore.Writer) {
	j := launch(t, store, lead(t, store), "job")
	return j, must.Get(j.claim(store, 0, 1))(t)
}

func task(role string, index int, state framework.TaskState) zkstore.Task {
	return zkstore.Task{Status: framework.TaskStatus{TaskRoleName: role, TaskIndex: index, TaskState: state}}
}

// workers is the update that makes a role of n tasks.
func workers(n int, state framework.TaskState) zkstore.Update {
	update := zkstore.Update{RoleSizes: map[string]int{"worker": n}}
	for i := range n {
		update.Tasks = append(update.Tasks, task("worker", i, state))
	}
	return update
}

func newWatcher() (*zkstore.Watcher, chan struct{}) {
	woken := make(chan struct{}, 1000)
	return &zkstore.Watcher{Wake: func() { woken <- struct{}{} }}, woken
}

func errOf[T any](_ T, err error) error { return err }

func errOfPair[A, B any](_ A, _ B, err error) error { return err }

// fails requires an error that matches want, if that is not nil, and holds the parts.
func fails(t testing.TB, err, want error, parts ...string) {
	t.Helper()
	if err == nil || want != nil && !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v %q", err, want, parts)
	}
	must.Contain(t, err.Error(), parts...)
}

func await[T any](t testing.TB, what string, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		t.Fatalf("timed out waiting for %s", what)
	}
	return value
}

// walk visits a node and all below it, parents first.
func walk(ctx context.Context, backend zkstore.Backend, path string, visit func(path string, data []byte, stat zkstore.Stat)) error {
	data, stat, err := backend.Get(ctx, path, nil)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	visit(path, data, stat)
	children, _, err := backend.Children(ctx, path, nil)
	slices.Sort(children)
	for _, child := range children {
		err = errors.Join(err, walk(ctx, backend, strings.TrimSuffix(path, "/")+"/"+child, visit))
	}
	return err
}

func dump(t testing.TB, backend zkstore.Backend, root string) map[string]string {
	t.Helper()
	nodes := map[string]string{}
	must.Succeed(t, walk(t.Context(), backend, root, func(path string, data []byte, _ zkstore.Stat) { nodes[path] = string(data) }))
	return nodes
}
