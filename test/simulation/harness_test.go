package simulation

import (
	"flag"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

var showLogs = flag.Bool("logs", false, "print the logs of the simulated servers and AMs")

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // A World is small, and makes garbage fast.
	runtime.GOMAXPROCS(1)   // What one event sets off then runs in one order.
	os.Exit(m.Run())
}

// cluster is a World in a bubble, with a test's conveniences.
type cluster struct {
	*World
	t *testing.T
}

func smallCluster(seed uint64) Config {
	config := Config{
		Seed: seed, Nodes: 4, Servers: 2, Settings: protocol.DefaultSettings(),
		NodeSize: yarn.Resource{MemoryMB: 64 << 10, VCores: 16, GPUs: 4},
	}
	if *showLogs {
		config.Log = os.Stderr
	}
	return config
}

func inBubble(t *testing.T, config Config, play func(c cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := must.Get(New(config))(t)
		// Snapshots that were asked for are built on, whoever has gone.
		defer time.Sleep(time.Minute)
		defer w.Close()
		play(cluster{w, t})
	})
}

// simulate fails the test if the play breaks one of the World's own checks.
func simulate(t *testing.T, config Config, play func(c cluster)) {
	t.Helper()
	inBubble(t, config, func(c cluster) {
		defer func() {
			if err := c.Violations(); err != nil {
				c.t.Error(err)
			}
			if c.t.Failed() {
				c.t.Log("\n" + c.Trace())
			}
		}()
		play(c)
	})
}

func simulateCase(t *testing.T, name string, config Config, play func(c cluster)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { simulate(t, config, play) })
}

func describe(t *testing.T, yaml string) framework.Descriptor {
	t.Helper()
	descriptor, _, err := framework.Decode[framework.Descriptor]([]byte(yaml), framework.YAML)
	must.Succeed(t, err)
	return descriptor
}

func (c cluster) put(name, yaml string) {
	c.t.Helper()
	must.Succeed(c.t, c.Put(name, describe(c.t, yaml)))
}

// start puts a descriptor as "the-job", and waits until all its workers run.
func (c cluster) start(yaml string) []framework.TaskStatus {
	c.t.Helper()
	c.put("the-job", yaml)
	return c.awaitRunning("the-job", "worker", describe(c.t, yaml).TaskRoles["worker"].TaskNumber)
}

// pollStep is the first pause of a wait, in simulated time.
const pollStep = 50 * time.Millisecond

func (c cluster) await(what string, condition func() bool) {
	c.t.Helper()
	if !must.Poll(10*time.Minute, pollStep, condition) {
		c.t.Fatalf("never saw %s", what)
	}
}

func (c cluster) status(name string) framework.Status {
	record, _ := c.Store.Record(c.ctx, name)
	return record.Status
}

func (c cluster) job(name string) framework.JobStatus {
	if job, _, _ := c.Store.Tasks(c.ctx, name); job.Status != nil {
		return *job.Status
	}
	return framework.JobStatus{}
}

func (c cluster) tasks(name, role string) []framework.TaskStatus {
	_, roles, _ := c.Store.Tasks(c.ctx, name)
	return roles[role]
}

func countIn(state framework.TaskState, tasks []framework.TaskStatus) int {
	return len(slices.DeleteFunc(slices.Clone(tasks), func(task framework.TaskStatus) bool { return task.TaskState != state }))
}

func (c cluster) awaitRunning(name, role string, count int) []framework.TaskStatus {
	c.t.Helper()
	c.await(name+" running", func() bool {
		tasks := c.tasks(name, role)
		return len(tasks) == count && countIn(framework.ContainerRunning, tasks) == count
	})
	return c.tasks(name, role)
}

func (c cluster) awaitExit(name string, code int) framework.Status {
	c.t.Helper()
	c.await(name+" completed", func() bool { return c.status(name).FrameworkState == framework.FrameworkCompleted })
	status := c.status(name)
	if *status.ExitCode != code {
		c.t.Fatalf("%s ended with %d, want %d: %s", name, *status.ExitCode, code, status.Diagnostics(4096))
	}
	return status
}

func first(int) int { return 0 }

// nodeOf picks the node that a task is on.
func (c cluster) nodeOf(task framework.TaskStatus) func(int) int {
	return func(int) int { return slices.IndexFunc(c.nodes, func(n *node) bool { return n.host == *task.Host }) }
}

// requireUpdated requires that so many tasks of "the-job" run version 2.
func (c cluster) requireUpdated(want int) {
	c.t.Helper()
	if running := c.Running("the-job"); running["worker@2"] != want {
		c.t.Errorf("it runs %v. %s", running, c.job("the-job").Roles["worker"].Rollout.Message)
	}
}
