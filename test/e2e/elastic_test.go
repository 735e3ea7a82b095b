package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func spares(n int) func(*framework.Descriptor) {
	return func(d *framework.Descriptor) { worker(d).SpareTaskNumber = n }
}

func elastic(least, growAfterSec int) func(*framework.Descriptor) {
	return func(d *framework.Descriptor) {
		worker(d).MinTaskNumber = least
		worker(d).GrowAfterSec = &growAfterSec
	}
}

// awaitSpare waits for a spare that is ready, and is none of the known ones.
func awaitSpare(job *harness.Job, known ...string) framework.Spare {
	return job.Await("a ready spare", func(s client.Snapshot) bool {
		return len(s.Status.Spares) == 1 && s.Status.Spares[0].Ready && !slices.Contains(known, s.Status.Spares[0].ContainerID)
	}).Status.Spares[0]
}

func TestASpareTakesALostTasksRank(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		job := submit(server, "insured", workers(2, `touch $HEDDLE_OUTPUT_DIR/began-$RANK-$HEDDLE_RESTART_COUNT
			echo "rank $RANK, restart $HEDDLE_RESTART_COUNT, port $MASTER_PORT: $(cd $HEDDLE_OUTPUT_DIR; echo began-*-0)"; `+untilDone, pytorch, spares(1)))
		before, spare := job.AwaitRunning(2), awaitSpare(job)
		awaitListed(t, server, job, "began-0-0")
		awaitListed(t, server, job, "began-1-0")

		harness.Kill(t, job.ExecutorPID(before[0]))
		after := awaitGeneration(job, 1, 2).Tasks
		must.Equal(t, "the containers", harness.Containers(after), []string{spare.ContainerID, *before[1].ContainerID})
		must.Contain(t, job.AwaitLog("worker", 0, "restart 1"), "rank 0", "began-0-0 began-1-0")
		job.AwaitLog("worker", 1, "rank 1, restart 1")
		awaitSpare(job, spare.ContainerID)
		must.Contain(t, server.Output("logs", job.Name, "worker/0", "--all-attempts"), "rank 0, restart 0", "rank 0, restart 1")

		job.Touch("done")
		must.Equal(t, "the retries spent", harness.RetriesSpent(job.AwaitExit(0).Tasks), 0)
	})
}

func TestAnElasticGangShrinksAfterALossAndSavesBeforeItGrows(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		command := "echo rank $RANK of $WORLD_SIZE; echo $RANK >$HEDDLE_OUTPUT_DIR/rank-$RANK-of-$WORLD_SIZE; " + checkpointOnStop
		job := submit(server, "elastic", workers(3, command, pytorch, elastic(1, 3600)))
		first := awaitReady(job, 3)
		must.Equal(t, "the restarts", job.Snapshot().Status.RestartCount, 0)

		harness.Kill(t, job.ExecutorPID(first[0]))
		small := awaitGeneration(job, 1, 2).Tasks
		must.Equal(t, "the containers", harness.Containers(small), []string{*first[2].ContainerID, *first[1].ContainerID})
		must.Equal(t, "the log of rank 0", job.AwaitLog("worker", 0, "ready"), "rank 0 of 2\nready\n")
		awaitReady(job, 2)

		saves := len(strings.Fields(job.File("saved")))
		job.Put(workers(3, command, pytorch, elastic(1, 0)))
		grown := awaitGeneration(job, 2, 3)
		must.Equal(t, "the reason", grown.Status.RestartReason, "the gang grew from 2 to 3 tasks")
		must.Equal(t, "the checkpoints before that", len(strings.Fields(job.File("saved")))-saves, 2)
		must.Equal(t, "the containers that stayed", harness.Containers(grown.Tasks[:2]), harness.Containers(small))
		must.Equal(t, "the retries spent", harness.RetriesSpent(grown.Tasks), 0)
		for rank := range 3 {
			job.AwaitLog("worker", rank, fmt.Sprintf("rank %d of 3", rank))
		}
		awaitListed(t, server, job, "rank-0-of-2")
		must.Equal(t, "the logs of rank 2", server.Output("logs", job.Name, "worker/2", "--all-attempts"), strings.Repeat("rank 2 of 3\nready\n", 2))
		fails(t, server.Run("scale", job.Name, "0"), "is 0", "at least 1", "minTaskNumber")
	})
}

func TestAnElasticGangMakesRoomForAJobThatWaits(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{GPUs: true}, func(t *testing.T, server *harness.Server) {
		job := submit(server, "elastic", workers(100, checkpointOnStop, pytorch, gpus(2), elastic(1, 3600)))
		size := len(job.Await("its start", func(s client.Snapshot) bool { return len(harness.Running(s)) > 0 }).Tasks)
		awaitReady(job, size)

		submit(server, "guest", workers(1, "true", gpus(4))).AwaitExit(0)
		small := awaitGeneration(job, 1, size-2)
		must.Contain(t, small.Status.RestartReason, "make room", "guest")
		must.Equal(t, "the checkpoints", len(strings.Fields(job.File("saved"))), size)
	})
}

func TestASpareIsTheFirstToGoUnderPreemption(t *testing.T) {
	server := startEmbedded(t, withQueues(t, `<allocations>
		<defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>
		<defaultFairSharePreemptionTimeout>1</defaultFairSharePreemptionTimeout>
		<defaultFairSharePreemptionThreshold>1</defaultFairSharePreemptionThreshold>
		<queue name="develop"/><queue name="sales"/>
	</allocations>`, ""))
	gpuCount := 0
	for _, node := range must.Get(server.Nodes(t.Context()))(t) {
		gpuCount += len(node.GPUs)
	}
	job := submit(server, "insured", workers(gpuCount-1, untilDone, pytorch, gpus(1), spares(1), queue("develop")))
	before := job.AwaitRunning(gpuCount - 1)
	awaitSpare(job)
	submit(server, "owed", workers(1, "true", gpus(1), queue("sales"))).AwaitExit(0)
	untouched(t, job.Snapshot().Tasks, before)
}
