package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// withQueues gives the embedded cluster an allocation file and a config file.
func withQueues(t *testing.T, allocations, config string) harness.Options {
	path := filepath.Join(t.TempDir(), "fair-scheduler.xml")
	must.Succeed(t, os.WriteFile(path, []byte(allocations), 0o644))
	return harness.Options{Flags: []string{"--fair-scheduler", path}, Config: config}
}

// checkpointOnStop takes a moment to save its work, which only a grace period allows.
const checkpointOnStop = `trap 'sleep 0.5; echo $TASK_INDEX >>$SCRATCH/saved; exit 143' TERM; echo ready; sleep 600 & wait`

func awaitReady(job *harness.Job, n int) []framework.TaskStatus {
	tasks := job.AwaitRunning(n)
	for _, task := range tasks {
		job.AwaitLog(task.TaskRoleName, task.TaskIndex, "ready")
	}
	return tasks
}

func TestAnIdleQueuesShareIsLentAndTakenBack(t *testing.T) {
	server := startEmbedded(t, withQueues(t, `<allocations>
		<defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>
		<defaultFairSharePreemptionTimeout>1</defaultFairSharePreemptionTimeout>
		<defaultFairSharePreemptionThreshold>1</defaultFairSharePreemptionThreshold>
		<queue name="develop"><weight>2</weight></queue><queue name="sales"/><queue name="qa"/>
	</allocations>`, "scheduler: {wait-before-next-starvation-check: 1s}"))
	join := func(name string) *harness.Job {
		return submit(server, name, workers(12, checkpointOnStop, gpus(1), queue(name)))
	}

	sales := join("sales")
	borrowed := awaitReady(sales, 12)
	develop, qa := join("develop"), join("qa")
	jobs := []*harness.Job{develop, sales, qa}
	awaitShares(t, jobs, 6, 3, 3)

	final := sales.Snapshot()
	for _, task := range harness.Running(final) {
		untouched(t, []framework.TaskStatus{task}, borrowed[task.TaskIndex:][:1])
	}
	must.Equal(t, "the retries spent", harness.RetriesSpent(final.Tasks), 0)
	for _, attempt := range history(t, server, sales, 9) {
		must.Equal(t, "a victim's exit code", *attempt.ExitCode, framework.ExitContainerPreempted)
		must.Equal(t, "it saved its work", slices.Contains(strings.Fields(sales.File("saved")), fmt.Sprint(attempt.TaskIndex)), true)
	}
	must.Contain(t, server.Output("queues"), "develop", "sales", "qa")

	// What one queue gives up goes to the others by their weights.
	qa.Stop()
	awaitShares(t, jobs, 8, 4, 0)
}

func awaitShares(t *testing.T, jobs []*harness.Job, want ...int) {
	t.Helper()
	must.Eventually(t, fmt.Sprint("these numbers of running tasks: ", want), func() bool {
		return slices.Equal(each(jobs, func(job *harness.Job) int { return len(harness.Running(job.Snapshot())) }), want)
	})
}

func TestAGangGetsItsFairTurnBesideASweep(t *testing.T) {
	// Bob's queue is owed the GPUs, so his gang need not starve first.
	for user, starvedAfter := range map[string]string{"alice": "100ms", "bob": "1h"} {
		t.Run("of "+user, func(t *testing.T) {
			server := startEmbedded(t, harness.Options{Flags: []string{"--nodes", "1"}, Config: "am: {starved-after: " + starvedAfter + "}"})
			by := func(user string) func(*framework.Descriptor) {
				return func(d *framework.Descriptor) { d.User.Name = user }
			}
			// The tasks end one by one, so two GPUs are never free by chance.
			sweep := submit(server, "sweep", workers(1000, "sleep 1.$((TASK_INDEX % 4 * 2))", gpus(1), by("alice")))
			sweep.AwaitRunning(4)
			submit(server, "gang", workers(2, "true", gpus(1), gangAllocation, by(user))).AwaitExit(0)
			must.Contain(t, sweep.Snapshot().Status.WaitingReason, "of 1000 tasks wait")
		})
	}
}
