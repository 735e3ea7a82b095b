//go:build chaos

package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

const forever = "sleep 3600"

// scenario is what one fault is tried on: servers of its own, and a job with no retries
// whose two tasks run on two nodes.
type scenario struct {
	*testing.T
	cluster *rig.Cluster
	rm      *yarn.Client
	servers []*harness.Server
	// witness is the folder in which testdata/witness.sh writes.
	witness *harness.Job

	steady *harness.Job
	// before is the steady job's status, as the fault must leave it.
	before client.Snapshot
	// starts counts how often each task should have started.
	starts map[string]int
	jobs   []*harness.Job
}

func newScenario(t *testing.T, cluster *rig.Cluster, options harness.Options) *scenario {
	must.Succeed(t, cluster.Ready(t.Context()))
	rm := must.Get(yarn.NewClient(yarn.Config{URLs: cluster.RMURLs()}))(t)
	t.Cleanup(func() {
		if t.Failed() {
			killApplications(t, rm)
		}
		must.Succeed(t, rm.Close())
	})
	// The mark of a deleted framework stays for one or two of these intervals.
	options.Cluster = cluster
	options.Env = []string{"HEDDLE_SERVICE_REQUEST_PULL_INTERVAL=3s"}
	server := harness.Start(t, harness.Hadoop, options)
	return &scenario{T: t, cluster: cluster, rm: rm, servers: []*harness.Server{server}, witness: server.Job("witness"), starts: map[string]int{}}
}

// killApplications frees the GPUs that a failed scenario holds, or every later one would fail too.
func killApplications(t *testing.T, rm *yarn.Client) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, application := range must.Get(rm.Applications(ctx, yarn.ApplicationFilter{}))(t) {
		if !application.State.Ended() {
			must.Succeed(t, rm.Kill(ctx, application.ID, "its test has failed"))
		}
	}
}

// open starts the steady job.
func (s *scenario) open(edits ...func(*framework.Descriptor)) *scenario {
	descriptor := s.describe(2, 3, forever, edits...)
	descriptor.TaskRoles["extra"] = s.role(0, 1, forever)
	s.steady = s.submit("steady", descriptor)
	s.steady.AwaitRunning(2)
	s.before = s.steady.Await("the application", func(now client.Snapshot) bool {
		return now.Status.FrameworkState == framework.ApplicationRunning
	})
	s.steady.AwaitReported()
	return s
}

// describe gives sizes that pass the virtual-memory check.
func (s *scenario) describe(tasks, gpus int, command string, edits ...func(*framework.Descriptor)) *framework.Descriptor {
	descriptor := framework.NewDescriptor()
	descriptor.Platform.AMResource.MemoryMB = 1024
	descriptor.TaskRoles["worker"] = s.role(tasks, gpus, command)
	for _, edit := range edits {
		edit(&descriptor)
	}
	return &descriptor
}

func (s *scenario) role(tasks, gpus int, command string) *framework.TaskRole {
	role := framework.NewTaskRole(tasks, fmt.Sprintf("exec %s %s %s", must.Get(filepath.Abs("testdata/witness.sh"))(s), s.witness.Dir, command))
	resource := &role.TaskService.Resource
	resource.GPUNumber = gpus
	resource.Defaulted = false
	resource.PortDefinitions = framework.PortDefinitions{{Label: "main", Count: 1}}
	return role
}

func (s *scenario) submit(name string, descriptor *framework.Descriptor) *harness.Job {
	job := s.servers[0].Job(name).Put(descriptor)
	s.jobs = append(s.jobs, job)
	for index := range descriptor.TaskRoles["worker"].TaskNumber {
		s.starts[fmt.Sprint(name, "-worker-", index)]++
	}
	return job
}

func (s *scenario) api() *harness.Server {
	return s.servers[slices.IndexFunc(s.servers, (*harness.Server).Running)]
}

// survive submits a job just before the fault, which must then run once, as if
// there had been none. The fault returns the moment from which recovery is timed.
func (s *scenario) survive(fault func() time.Time) {
	acknowledged := s.submit("acknowledged", s.describe(1, 1, "true"))
	s.awaitControl(fault())
	s.requireFree(acknowledged.AwaitExit(0))
	s.close()
}

// awaitControl adds a task and takes it away again. That it runs shows a server,
// ZooKeeper, the AM, the ResourceManager and a node at work together.
func (s *scenario) awaitControl(since time.Time) {
	s.scale(1)
	extra := s.steady.AwaitTask("extra", 0, "its start", harness.IsRunning)
	s.recovered("a new task ran", since)
	s.starts["steady-extra-0"]++
	s.awaitStarts("steady-extra-0")
	s.scale(0)
	harness.AwaitGone(s, extra.PID)
	s.steady.Await("two tasks", func(now client.Snapshot) bool { return len(now.Tasks) == 2 })
}

func (s *scenario) recovered(what string, since time.Time) {
	s.Helper()
	s.Logf("recovery: %s after %.1f s", what, time.Since(since).Seconds())
}

func (s *scenario) scale(extra int) {
	must.Eventually(s, "a server to take the request", func() bool {
		ctx, cancel := context.WithTimeout(s.Context(), 30*time.Second)
		defer cancel()
		return s.api().Scale(ctx, s.steady.Name, "extra", extra) == nil
	})
}

func (s *scenario) awaitStarts(task string) {
	must.Eventually(s, task+" to start", func() bool { return strings.Count(s.witness.File("starts"), task+"\n") >= s.starts[task] })
}

// awaitRerun waits for the steady tasks that the fault must restart, and takes
// their new runs as the ones to be left alone.
func (s *scenario) awaitRerun(since time.Time, lost ...framework.TaskStatus) {
	for _, old := range lost {
		s.before.Tasks[old.TaskIndex] = s.steady.AwaitTask("worker", old.TaskIndex, "its next run", func(task framework.TaskStatus) bool {
			return harness.IsRunning(task) && *task.ContainerID != *old.ContainerID
		})
	}
	s.recovered("the lost tasks ran again", since)
	for _, old := range lost {
		harness.AwaitGone(s, old.PID)
		name := fmt.Sprint("steady-worker-", old.TaskIndex)
		s.starts[name]++
		s.awaitStarts(name)
	}
}

// awaitResubmission expects the steady job to get exactly one more application.
func (s *scenario) awaitResubmission(since time.Time) {
	s.awaitRerun(since, slices.Clone(s.before.Tasks)...)
	s.before.FrameworkAttempt++
}

// killMaster returns when the AM's process is gone.
func (s *scenario) killMaster() time.Time {
	master, killed := s.steady.MasterPID(), time.Now()
	harness.Kill(s, master)
	return killed
}

// bystander returns a steady task that is not on the AM's node, and its NodeManager.
func (s *scenario) bystander() (framework.TaskStatus, rig.Daemon) {
	attempts := must.Get(s.rm.Attempts(s.Context(), *s.before.Status.ApplicationID))(s)
	master := attempts[len(attempts)-1].NodeHTTPAddress
	task := s.before.Tasks[slices.IndexFunc(s.before.Tasks, func(task framework.TaskStatus) bool { return task.NodeHTTPAddress != master })]
	return task, s.nodeManager(*task.Host)
}

func (s *scenario) nodeManager(host string) rig.Daemon {
	return rig.NodeManager(slices.Index(s.cluster.NodeHosts(), host) + 1)
}

// crash kills a daemon, which is started again when the test ends, if not before.
func (s *scenario) crash(daemon rig.Daemon) time.Time {
	killed := time.Now()
	must.Succeed(s, s.cluster.Kill(daemon))
	s.Cleanup(func() {
		if !s.cluster.Running(daemon) {
			must.Succeed(s, s.cluster.Start(daemon))
		}
	})
	return killed
}

func (s *scenario) restart(daemon rig.Daemon) time.Time {
	must.Succeed(s, s.cluster.Start(daemon))
	return time.Now()
}

// freeze pauses a daemon until thaw is called, or the test ends.
func (s *scenario) freeze(daemon rig.Daemon) (thaw func()) {
	must.Succeed(s, s.cluster.Pause(daemon))
	thaw = func() { must.Succeed(s, s.cluster.Resume(daemon)) }
	s.Cleanup(thaw)
	return thaw
}
