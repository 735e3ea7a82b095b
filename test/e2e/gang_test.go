package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

func pytorch(d *framework.Descriptor) { d.Runtime = framework.PyTorch }

// awaitGeneration waits until n tasks run after the given number of restarts.
func awaitGeneration(job *harness.Job, restarts, n int) client.Snapshot {
	return job.Await(fmt.Sprintf("%d tasks after %d restarts", n, restarts), func(s client.Snapshot) bool {
		return s.Status.RestartCount == restarts && len(harness.Running(s)) == n
	})
}

func TestRanksThatDieOneAfterAnotherCauseOneRestart(t *testing.T) {
	// Rank 17 fails. The others, deaf to SIGTERM as in a collective, follow over three seconds.
	const script = `
		echo "$HEDDLE_RESTART_COUNT $MASTER_PORT" >>$SCRATCH/starts
		[ $HEDDLE_RESTART_COUNT = 0 ] || exec test -e kept
		trap '' TERM; touch kept; echo ready
		until [ -e $SCRATCH/fail ]; do sleep 0.5; done
		[ $RANK = 17 ] && exit 9
		until [ -e $SCRATCH/follow ]; do sleep 0.2; done
		sleep $((RANK / 10)).$((RANK % 10)); exit 1`
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		job := submit(server, "ranks", workers(32, script, pytorch, retries(1)))
		before := awaitReady(job, 32)
		job.Touch("fail")
		harness.AwaitGone(t, before[17].PID)
		job.Touch("follow")

		final := job.AwaitExit(0)
		must.Equal(t, "the restarts", final.Status.RestartCount, 1)
		must.Contain(t, final.Status.RestartReason, "worker/17", "exit code 9")
		must.Equal(t, "the containers", harness.Containers(final.Tasks), harness.Containers(before))
		must.Equal(t, "the retries spent", harness.RetriesSpent(final.Tasks), 1)
		must.Equal(t, "those of rank 17", final.Tasks[17].RetryState.RetriedCount, 1)

		starts := strings.Split(strings.TrimSpace(job.File("starts")), "\n")
		must.Equal(t, "the starts", starts, slices.Concat(slices.Repeat(starts[:1], 32), slices.Repeat(starts[len(starts)-1:], 32)))
		differs(t, "the rendezvous port", strings.Fields(starts[63])[1], strings.Fields(starts[0])[1])
	})
}

func TestEveryPlannedStopGivesTheWholeGangItsGrace(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		job := submit(server, "polite", workers(3, "echo of $WORLD_SIZE; "+checkpointOnStop, pytorch))
		saves := func(what string, want int) {
			t.Helper()
			must.Equal(t, "the checkpoints after "+what, len(strings.Fields(job.File("saved"))), want)
		}
		first := awaitReady(job, 3)

		must.Succeed(t, server.Migrate(t.Context(), job.Name, *first[1].ContainerID, framework.AnyLevel))
		moved := awaitGeneration(job, 1, 3).Tasks
		saves("a migration", 3)
		differs(t, "the container of the task that moved", *moved[1].ContainerID, *first[1].ContainerID)
		must.Equal(t, "the others' containers", []string{*moved[0].ContainerID, *moved[2].ContainerID}, []string{*first[0].ContainerID, *first[2].ContainerID})

		awaitReady(job, 3)
		must.Succeed(t, server.Scale(t.Context(), job.Name, "worker", 2))
		must.Equal(t, "the containers", harness.Containers(awaitGeneration(job, 2, 2).Tasks), harness.Containers(moved[:2]))
		saves("scaling down", 6)
		job.AwaitLog("worker", 0, "of 2")

		awaitReady(job, 2)
		must.Succeed(t, server.Scale(t.Context(), job.Name, "worker", 4))
		must.Equal(t, "the containers", harness.Containers(awaitGeneration(job, 3, 4).Tasks[:2]), harness.Containers(moved[:2]))
		saves("scaling up", 8)
		job.AwaitLog("worker", 0, "of 4")

		awaitReady(job, 4)
		job.Stop()
		must.Equal(t, "the retries spent", harness.RetriesSpent(job.AwaitExit(framework.ExitAppStopFrameworkRequested).Tasks), 0)
		saves("a stop", 12)
	})
}

func progressTimeout(seconds, startupSeconds int) func(*framework.Descriptor) {
	return func(d *framework.Descriptor) {
		worker(d).TaskService.ProgressTimeoutSec = seconds
		worker(d).TaskService.StartupTimeoutSec = startupSeconds
	}
}

func TestAGangHangsOnlyWhenNoRankMakesProgress(t *testing.T) {
	// Only rank 0 ever shows progress. It outlasts the timeout in each of three ways, and then hangs.
	const script = `
		[ $HEDDLE_RESTART_COUNT = 0 ] || exit 0
		[ $TASK_INDEX = 0 ] || exec sleep 600
		sleep 4
		for step in {1..16}; do echo step $step; sleep 0.25; done
		for step in {1..16}; do : >$HEDDLE_PROGRESS_FILE; sleep 0.25; done
		echo yes >$SCRATCH/got-through; exec sleep 600`
	harness.In(t, harness.Clusters, func(t *testing.T, setup harness.Setup) {
		job := submit(harness.Start(t, setup, harness.Options{}), "stuck", workers(2, script, gangRestart, retries(1), progressTimeout(3, 8)))
		final := job.AwaitExit(0)
		must.Equal(t, "it was left alone while it worked", job.File("got-through"), "yes\n")
		must.Contain(t, final.Status.RestartReason, "hung", "since 20")
		must.Equal(t, "the restarts", final.Status.RestartCount, 1)
		must.Equal(t, "the retries spent", harness.RetriesSpent(final.Tasks), 1)
	})
}

func TestAHungPythonProgramPrintsItsStack(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		shareddata.Missing(t, err.Error())
	}
	server := startEmbedded(t, harness.Options{})
	script := server.WriteFile("train.py", `
		import time
		def wait_for_the_others() -> None:
		    time.sleep(600)
		print("step 1")
		wait_for_the_others()`)
	final := submit(server, "stuck", workers(1, "python3 "+script, progressTimeout(1, 60))).AwaitExit(framework.ExitTaskHung)
	must.Contain(t, *final.Status.ExitDiagnostics, "hung", "since 20", "wait_for_the_others")
}

func TestMaxRunTimeBoundsTheWholeJob(t *testing.T) {
	job := submit(startEmbedded(t, harness.Options{}), "endless", workers(2, "exec sleep 600", retries(-1), func(d *framework.Descriptor) {
		d.MaxRunTimeSec = 1
		d.RetryPolicy.MaxRetryCount = 5
	}))
	must.Equal(t, "the framework's counters", job.AwaitExit(framework.ExitMaxRunTimeExceeded).Status.RetryState, framework.RetryState{})
}
