//go:build linux

package embedded_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"go.uber.org/goleak"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/embedded"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

const secret = "open sesame"

var small = yarn.Resource{MemoryMB: 128, VCores: 1}

func TestMain(m *testing.M) {
	if dir := os.Getenv(serverVariable); dir != "" {
		runServer(dir)
	}
	goleak.VerifyTestMain(m)
}

func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

// hosted is an in-process AM that does nothing itself: the test makes its calls.
type hosted struct {
	embedded.Attempt
	ctx  context.Context
	exit chan error
}

type cluster struct {
	*embedded.Cluster
	*yarn.Client
	t      testing.TB
	config embedded.Config
	url    string
	logs   *logtest.Hook
	// attempts holds each hosted under its attemptKey.
	attempts sync.Map
}

// baseConfig has one node, and heartbeats and ticks so rare that no test can come to lean on them.
func baseConfig(dir string) embedded.Config {
	config := embedded.Config{DataDir: dir, Secret: secret, Nodes: []configs.Node{{MemoryMB: 2048, CPUs: 16, GPUs: new(2)}}}
	config.NodeManager.HeartbeatInterval = time.Hour
	config.ResourceManager.UpdateInterval = time.Hour
	return config
}

// ticking is for tests of what happens with time.
func ticking(config *embedded.Config) {
	config.NodeManager.HeartbeatInterval = 10 * time.Millisecond
	config.NodeManager.HealthInterval = 10 * time.Millisecond
	config.ResourceManager.UpdateInterval = 10 * time.Millisecond
	config.ResourceManager.ReloadInterval = 10 * time.Millisecond
}

func nodes(n int) func(*embedded.Config) {
	return func(config *embedded.Config) { config.Nodes = slices.Repeat(config.Nodes[:1], n) }
}

func allocations(t testing.TB, body string) func(*embedded.Config) {
	path := filepath.Join(t.TempDir(), "fair-scheduler.xml")
	writeAllocations(t, path, body)
	return func(config *embedded.Config) { config.AllocationFile = path }
}

func writeAllocations(t testing.TB, path, body string) {
	must.Succeed(t, os.WriteFile(path, []byte("<allocations>\n"+body+"\n</allocations>\n"), 0o600))
}

func newCluster(t testing.TB, options ...func(*embedded.Config)) *cluster {
	log, logs := logtest.NewNullLogger()
	c := &cluster{t: t, config: baseConfig(t.TempDir()), logs: logs}
	c.config.Log = log
	c.config.RunMaster = c.host
	for _, option := range options {
		option(&c.config)
	}
	t.Cleanup(c.tearDown)
	return c
}

func start(t testing.TB, options ...func(*embedded.Config)) *cluster {
	c := newCluster(t, options...)
	c.open()
	return c
}

// startFails requires that config is refused with an error that holds the parts.
func startFails(t *testing.T, config embedded.Config, parts ...string) {
	t.Helper()
	_, err := embedded.Start(t.Context(), config)
	must.Contain(t, fmt.Sprint(err), parts...)
}

func (c *cluster) open() {
	c.t.Helper()
	c.Cluster = must.Get(embedded.Start(context.Background(), c.config))(c.t)
	c.connect(c.URL())
}

func (c *cluster) connect(url string) {
	c.url = url
	c.Client = must.Get(yarn.NewClient(yarn.Config{URLs: []string{url}, Secret: secret}))(c.t)
}

func (c *cluster) close() {
	must.Succeed(c.t, errors.Join(c.Client.Close(), c.Cluster.Close()))
	c.Cluster = nil
}

func (c *cluster) restart() {
	c.t.Helper()
	c.close()
	c.open()
}

// tearDown leaves no process, and fails a test during which the cluster logged an error.
func (c *cluster) tearDown() {
	if c.Cluster == nil {
		c.open()
	}
	for _, app := range must.Get(c.Applications(context.Background(), yarn.ApplicationFilter{}))(c.t) {
		must.Succeed(c.t, c.Kill(context.Background(), app.ID, ""))
	}
	must.Eventually(c.t, "the cluster to be idle", c.Idle)
	c.close()
	for _, entry := range c.logs.AllEntries() {
		if entry.Level <= logrus.ErrorLevel {
			c.t.Errorf("logged: %s", entry.Message)
		}
	}
}

func (c *cluster) logged(part string) bool {
	return slices.ContainsFunc(c.logs.AllEntries(), func(entry *logrus.Entry) bool { return strings.Contains(entry.Message, part) })
}

func (c *cluster) host(ctx context.Context, attempt embedded.Attempt) error {
	exit := make(chan error, 1)
	c.announce(hosted{attempt, ctx, exit})
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-exit:
		return err
	}
}

type attemptKey struct {
	app    string
	number int
}

func (c *cluster) announce(h hosted) { c.attempts.Store(attemptKey{h.ApplicationID, h.Number}, h) }

// submit submits an in-process application, unless s has a command.
func (c *cluster) submit(s yarn.Submission) string {
	c.t.Helper()
	s.ID = must.Get(c.NewApplication(context.Background()))(c.t).ID
	s.Name = "test"
	if s.Launch.Command == "" {
		s.Launch.Command = "true"
		s.Tags = append(s.Tags, protocol.InProcessTag)
	}
	must.Succeed(c.t, c.Submit(context.Background(), s))
	return s.ID
}

// run submits an application and registers its first attempt.
func (c *cluster) run(s yarn.Submission) *master {
	c.t.Helper()
	return c.master(c.submit(s), 1)
}

func (c *cluster) attempt(app string, number int) hosted {
	c.t.Helper()
	var attempt any
	must.Eventually(c.t, fmt.Sprintf("attempt %d of %s", number, app), func() (ok bool) {
		attempt, ok = c.attempts.Load(attemptKey{app, number})
		return ok
	})
	return attempt.(hosted)
}

func (c *cluster) master(app string, number int) *master {
	c.t.Helper()
	return register(c.t, c.attempt(app, number))
}

func (c *cluster) app(id string) yarn.Application {
	c.t.Helper()
	return must.Get(c.Application(context.Background(), id))(c.t)
}

func (c *cluster) await(id string, state yarn.ApplicationState) (app yarn.Application) {
	c.t.Helper()
	must.Eventually(c.t, fmt.Sprintf("%s to be %s", id, state), func() bool {
		app = c.app(id)
		return app.State == state
	})
	return app
}

func (c *cluster) nodeStates() (states []yarn.NodeState) {
	for _, node := range must.Get(c.Client.Nodes(context.Background()))(c.t) {
		states = append(states, node.State)
	}
	return states
}

func (c *cluster) output(container yarn.Container) string {
	c.t.Helper()
	return string(must.Get(c.ReadLog(context.Background(), yarn.LogRange{Node: container.HTTPAddress, ContainerID: container.ID, File: "prelaunch.out"}))(c.t).Data)
}

// expect makes a bare request under /ws/v1/cluster, requires its status, and returns the reply.
func (c *cluster) expect(status int, route, token, body string) string {
	c.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	got, reply := request(c.t, method, c.url+"/ws/v1/cluster"+path, token, body)
	must.Equal(c.t, fmt.Sprintf("the status of %s %s, answered with %s", route, body, reply), got, status)
	return reply
}

func request(t testing.TB, method, url, token, body string) (int, string) {
	t.Helper()
	req := must.Get(http.NewRequest(method, url, strings.NewReader(body)))(t)
	req.Close = true
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(req)
	must.Succeed(t, err)
	defer response.Body.Close()
	return response.StatusCode, string(must.Get(io.ReadAll(response.Body))(t))
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	must.Succeed(t, json.Unmarshal([]byte(text), &value))
	return value
}

// master makes an AM's calls and remembers what it hears.
type master struct {
	hosted
	yarn.Master
	t         testing.TB
	welcome   yarn.Registration
	lastAsk   int64
	granted   []yarn.Container
	completed map[string]yarn.ContainerStatus
	warned    map[string]bool
	nodes     []yarn.NodeUpdate
}

func register(t testing.TB, attempt hosted) *master {
	t.Helper()
	am := &master{hosted: attempt, t: t, completed: map[string]yarn.ContainerStatus{}, warned: map[string]bool{}}
	am.Master = must.Get(yarn.NewRESTMaster(yarn.Config{URLs: []string{attempt.URL}, Secret: attempt.Token}, attempt.ApplicationID))(t)
	t.Cleanup(func() { am.Close() })
	am.welcome = must.Get(am.Register(context.Background(), yarn.RegisterRequest{Host: "localhost", Port: 4242}))(t)
	return am
}

func (am *master) beat(request yarn.AllocateRequest) yarn.AllocateResponse {
	am.t.Helper()
	allocation := must.Get(am.Allocate(context.Background(), request))(am.t)
	am.granted = append(am.granted, allocation.Granted...)
	am.nodes = append(am.nodes, allocation.Nodes...)
	for _, status := range allocation.Completed {
		am.completed[status.ID] = status
	}
	for _, id := range allocation.Preempting {
		am.warned[id] = true
	}
	return allocation
}

// ask asks for n containers, and returns those granted in the same reply.
func (am *master) ask(n int, ask yarn.Ask) []yarn.Container {
	am.t.Helper()
	var request yarn.AllocateRequest
	for range n {
		am.lastAsk++
		ask.ID = am.lastAsk
		request.Asks = append(request.Asks, ask)
	}
	allocation := am.beat(request)
	must.Equal(am.t, "the refusals", allocation.Refused, nil)
	return allocation.Granted
}

func (am *master) get(ask yarn.Ask) yarn.Container {
	am.t.Helper()
	granted := am.ask(1, ask)
	must.Equal(am.t, "the number of grants in the ask's own reply", len(granted), 1)
	return granted[0]
}

func (am *master) launch(container yarn.Container, command string) yarn.Container {
	am.t.Helper()
	must.Succeed(am.t, am.StartContainer(context.Background(), container, yarn.LaunchContext{Command: command}))
	return container
}

func (am *master) release(container yarn.Container) {
	am.t.Helper()
	am.beat(yarn.AllocateRequest{Release: []string{container.ID}})
}

func (am *master) completion(container yarn.Container) yarn.ContainerStatus {
	am.t.Helper()
	must.Eventually(am.t, container.ID+" to complete", func() bool {
		am.beat(yarn.AllocateRequest{})
		return am.completed[container.ID].ID != ""
	})
	return am.completed[container.ID]
}

// task is a running container that ends when it is told to.
type task struct {
	yarn.Container
	pid  int
	pipe string
}

func (am *master) startTask(ask yarn.Ask) task {
	am.t.Helper()
	dir := am.t.TempDir()
	script := filepath.Join(dir, "task.sh")
	must.Succeed(am.t, os.WriteFile(script, []byte("echo started; cd "+dir+"; mkfifo pipe; echo $$ >p; mv p pid; read -r status <pipe; exit $status"), 0o600))
	started := task{Container: am.launch(am.get(ask), "exec sh "+script), pipe: filepath.Join(dir, "pipe")}
	must.Eventually(am.t, "the task to start", func() bool {
		text, _ := os.ReadFile(filepath.Join(dir, "pid"))
		started.pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return started.pid != 0
	})
	return started
}

func (k task) end(t testing.TB, status int) {
	t.Helper()
	must.Succeed(t, os.WriteFile(k.pipe, []byte(strconv.Itoa(status)+"\n"), 0o600))
	must.Eventually(t, "the task to end", func() bool { return !alive(k.pid) })
}

func on(host string) yarn.Ask {
	return yarn.Ask{Resource: small, Hosts: []yarn.Host{{Name: host, Rack: "/default-rack"}}}
}

var anywhere = yarn.Ask{Resource: small}
