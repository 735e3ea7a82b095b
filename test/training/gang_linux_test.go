package training

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// The deaths last longer than the grace that a broken gang gets.
func TestStaggeredDeathsMakeOneGeneration(t *testing.T) {
	harness.In(t, harness.Clusters, func(t *testing.T, setup harness.Setup) {
		job := harness.Start(t, setup, harness.Options{}).Submit("staggered", `
			runtime: pytorch
			taskRoles:
			  worker:
			    taskNumber: 32
			    taskRetryPolicy: {maxRetryCount: 5}
			    taskService:
			      resource: {cpuNumber: 1, memoryMB: 128}
			      entryPoint: |
			        echo $HEDDLE_RESTART_COUNT $MASTER_PORT >>$SCRATCH/starts
			        [ $HEDDLE_RESTART_COUNT = 0 ] || exit 0
			        trap '' TERM
			        sleep $((RANK / 10 + 1)).$((RANK % 10))
			        exit 1`)
		end := job.AwaitExit(0)
		must.Equal(t, "the restarts", end.Status.RestartCount, 1)
		must.Equal(t, "the retries spent", harness.RetriesSpent(end.Tasks), 1)
		for _, task := range end.Tasks {
			must.Equal(t, fmt.Sprint("the last run in the container of rank ", task.TaskIndex), task.Run, 1)
		}
		starts := strings.Split(strings.TrimSpace(job.File("starts")), "\n")
		generations := slices.Compact(slices.Clone(starts))
		if len(generations) != 2 || generations[0][1:] == generations[1][1:] || len(starts)-slices.Index(starts, generations[1]) != 32 {
			t.Errorf("want all of a second generation, on a new port, after the first; got %q", starts)
		}
	})
}
