//go:build soak

package leak

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

var (
	restarts   = flag.Int("restarts", 10_000, "task restarts of one framework")
	frameworks = flag.Int("frameworks", 1_000, "frameworks that run to their end")
)

// How far usage may grow.
var (
	afterRestarts   = usage{HeapMiB: 8, ResidentMiB: 48, Goroutines: 20, Files: 20, ZNodes: 135, StoreMiB: 1, DiskMiB: 128}
	afterFrameworks = usage{HeapMiB: 16, ResidentMiB: 64, Goroutines: 20, Files: 20, ZNodes: 5, StoreMiB: 0.01, DiskMiB: 128}
)

const quickRetries = "am: {retry-min-delay: 1ms, retry-max-delay: 1ms}"

// start runs the AMs inside the server, so that one set of metrics covers both.
func start(t *testing.T) meter {
	server := harness.Start(t, harness.ZooKeeper, harness.Options{
		Config: "{" + quickRetries + ", service: {retain-completed: 1s, request-pull-interval: 2s}}",
	})
	return meter{t, server, server.ZooKeeper()}
}

// requireWithin waits, since idle connections and timers take a while to go.
func (m meter) requireWithin(before, growth usage) {
	m.Logf("before: %s", before)
	now := m.read()
	for deadline := time.Now().Add(must.Patience); !now.within(before, growth); now = m.read() {
		if time.Now().After(deadline) {
			m.Fatalf("after:  %s\nwhich has grown by more than: %s", now, growth)
		}
		time.Sleep(time.Second)
	}
	m.Logf("after:  %s", now)
}

const restlessTasks = 10

// submitRestless starts a job that waits before its first failure and after its
// last, so that both readings see the same job. One failure in 20 costs the container.
func submitRestless(server *harness.Server) *harness.Job {
	const restartsPerMove = 20
	job := server.Submit("restless", fmt.Sprintf(`
		taskRoles:
		  worker:
		    taskNumber: %d
		    taskRetryPolicy: {maxRetryCount: -1}
		    taskService:
		      resource: {cpuNumber: 1, memoryMB: 128, gpuNumber: 1, portDefinitions: {http: {start: 0, count: 1}}}
		      entryPoint: |
		        until [ -e $SCRATCH/go ]; do sleep 0.2; done
		        ((HEDDLE_RESTART_COUNT < %d)) || exec sleep 3600
		        echo "failure $HEDDLE_RESTART_COUNT" >&2
		        ((HEDDLE_RESTART_COUNT %% %d)) || kill -9 $(cut -d' ' -f4 /proc/$PPID/stat)
		        exit 1`, restlessTasks, *restarts/restlessTasks, restartsPerMove))
	job.AwaitRunning(restlessTasks)
	return job
}

func failRepeatedly(t *testing.T, job *harness.Job) {
	job.Touch("go")
	containers := map[string]bool{}
	for done := 0; done < *restarts/restlessTasks*restlessTasks; time.Sleep(time.Second) {
		seen := done
		job.Await("more restarts", func(now client.Snapshot) bool {
			done = 0
			for _, task := range now.Tasks {
				done += task.Attempt
				if task.ContainerID != nil {
					containers[*task.ContainerID] = true
				}
			}
			return done > seen
		})
	}
	job.AwaitRunning(restlessTasks)
	must.Equal(t, "some task lost its container", len(containers) != restlessTasks, true)
}

func TestTaskRestartsLeakNothing(t *testing.T) {
	m := start(t)
	job := submitRestless(m.server)
	before := m.read()
	failRepeatedly(t, job)
	m.requireWithin(before, afterRestarts)
}

func TestFinishedFrameworksLeakNothing(t *testing.T) {
	const batch = 10
	m := start(t)
	descriptor := harness.Descriptor(t, `
		taskRoles:
		  worker:
		    taskNumber: 1
		    taskService:
		      resource: {cpuNumber: 1, memoryMB: 128, gpuNumber: 1, portDefinitions: {http: {start: 0, count: 1}}}
		      entryPoint: echo $FRAMEWORK_NAME >>$SCRATCH/runs`)
	tally := m.server.Job("tally")
	descriptor.Env = map[string]string{"SCRATCH": tally.Dir}
	submitted := 0
	run := func(count int) {
		for range count {
			must.Get(m.server.Put(t.Context(), fmt.Sprintf("job-%05d", submitted), descriptor))(t)
			submitted++
			must.Eventually(t, "room for another job", func() bool { return runs(tally) > submitted-batch })
		}
		must.Eventually(t, "retention to remove every job", func() bool {
			list, err := m.server.List(t.Context(), client.ListOptions{Limit: 1})
			return err == nil && len(list.Summaries) == 0
		})
		must.Equal(t, "the jobs that ran", runs(tally), submitted)
	}
	run(batch)
	before := m.read()
	run(*frameworks)
	m.requireWithin(before, afterFrameworks)
	must.Equal(t, "the processes that are left", m.server.ContainerPIDs(), nil)
}

func runs(tally *harness.Job) int { return strings.Count(tally.File("runs"), "\n") }
