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
	d := startDDP(t, startServer(t, harness.Embedded, harness.Options{}), torchrun, 1, func(descriptor *framework.Descriptor) {
		// The first run stays at its first checkpoint for as long as the standbys take.
		service := &descriptor.TaskRoles["worker"].TaskService
		service.EntryPoint = "torchrun train.py --save-every 1 --pause $((HEDDLE_RESTART_COUNT ? 0 : 20))"
		service.ProgressTimeoutSec = 0
	})
	for rank := range 2 {
		d.AwaitTask("worker", rank, "ready standbys", func(task framework.TaskStatus) bool { return task.Warmth.StandbyReady })
	}
	harness.Signal(t, d.pid(1), syscall.SIGKILL)
	d.generation++
	d.awaitSameWeights()
	for rank := range 2 {
		warmth := d.Task("worker", rank).Warmth
		must.Equal(t, "the warmth", framework.Warmth{StartedWarm: warmth.StartedWarm, ColdStart: warmth.ColdStart}, framework.Warmth{StartedWarm: true})
	}
}
