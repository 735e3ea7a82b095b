//go:build chaos

package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestAFrozenAMDoesNotTakeItsGangForHung(t *testing.T) {
	const script = `[ $TASK_INDEX = 0 ] || exec sleep 600; while echo step; do sleep 0.2; done`
	server := startEmbedded(t, harness.Options{})
	job := submit(server, "healthy", workers(2, script, gangRestart, retries(1), progressTimeout(3, 0)))
	before := job.AwaitRunning(2)
	time.Sleep(5 * time.Second) // Rank 1 is reported as silent.

	harness.Signal(t, server.PID(), syscall.SIGSTOP)
	time.Sleep(protocol.PollPeriod + 15*time.Second)
	harness.Signal(t, server.PID(), syscall.SIGCONT)
	time.Sleep(10 * time.Second)
	must.Equal(t, "the reason for a restart", job.Snapshot().Status.RestartReason, "")
	untouched(t, job.AwaitRunning(2), before)
}

func TestAFrozenAMDoesNotHaltAnUpdate(t *testing.T) {
	const script = `trap 'echo yes >$SCRATCH/stopping; sleep 2; exit' TERM; echo yes >$SCRATCH/up-$SERVICE_VERSION; sleep 600 & wait`
	server := startEmbedded(t, harness.Options{})
	descriptor := workers(1, script, func(d *framework.Descriptor) {
		worker(d).TaskService.Version = 1
		worker(d).TaskService.StopGraceSec = new(3)
		worker(d).RollingUpdate = &framework.RollingUpdate{MaxUnavailable: 1, TimeoutSec: 10}
	})
	job := submit(server, "service", descriptor)
	before := job.AwaitRunning(1)[0]
	job.AwaitFile("up-1")
	worker(descriptor).TaskService.Version = 2
	submit(server, "service", descriptor)
	job.AwaitFile("stopping")

	harness.Signal(t, server.PID(), syscall.SIGSTOP)
	time.Sleep(15 * time.Second)
	harness.Signal(t, server.PID(), syscall.SIGCONT)
	after := job.AwaitTask("worker", 0, "its next run", func(task framework.TaskStatus) bool { return harness.IsRunning(task) && task.Attempt > 0 })
	must.Equal(t, "its version", after.TaskServiceStatus.ServiceVersion, 2)
	must.Equal(t, "its container", *after.ContainerID, *before.ContainerID)
}
