package training

import (
	"syscall"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// Under torchrun both the launcher and its workers must start warm, with all that they import.
func TestWarmRestartEndsWithTheSameWeights(t *testing.T) {
	t.Parallel()
	d := startDDP(t, startServer(t, harness.Hadoop, harness.Options{}), torchrun, 1, func(descriptor *framework.Descriptor) {
		service := &descriptor.TaskRoles["worker"].TaskService
		service.ProgressTimeoutSec = 0
		service.Resource.MemoryMB = 4096 // The nodes limit virtual memory too.
	})
	// The training waits for as long as the standbys take.
	harness.Signal(t, d.pid(1), syscall.SIGSTOP)
	for rank := range 2 {
		d.AwaitTask("worker", rank, "ready standbys", func(task framework.TaskStatus) bool { return task.Warmth.StandbyReady })
	}
	harness.Signal(t, d.pid(1), syscall.SIGKILL)
	d.generation++
	d.awaitSameWeights()
	for rank := range 2 {
		warmth := d.Task("worker", rank).Warmth
		must.Equal(t, "the start is warm", warmth.StartedWarm, true)
		must.Equal(t, "what was cold", warmth.ColdStart, "")
	}
}
