//go:build production

package production

import (
	"fmt"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// inQueue describes a job of small tasks. The header is one more line of its descriptor.
func inQueue(queue, header string, tasks, gpus int, command string) string {
	return fmt.Sprintf(`
		%s
		platformSpecificParameters: {queue: %s}
		taskRoles:
		  worker:
		    taskNumber: %d
		    taskService:
		      entryPoint: %s
		      resource: {cpuNumber: 1, memoryMB: 256, gpuNumber: %d}`, header, queue, tasks, command, gpus)
}

func awaitRunningOf(job *harness.Job, want int) {
	job.Await(fmt.Sprint(want, " running tasks"), func(s client.Snapshot) bool { return len(harness.Running(s)) == want })
}

// checkPreemption needs eight GPUs, of which the queues default and lab are each due four.
func checkPreemption(t *testing.T, options rig.Options) {
	const idle = "exec sleep 600"
	options.Nodes = 2
	server := harness.Start(t, harness.Hadoop, harness.Options{Cluster: rig.Start(t, options)})
	borrower := server.Submit("borrower", inQueue("default", "", 8, 1, idle))
	borrower.AwaitRunning(8)

	for _, claim := range []struct {
		name, header string
		tasks        int
	}{{"single", "", 1}, {"gang", "restartScope: gang", 4}} {
		job := server.Submit(claim.name, inQueue("lab", claim.header, claim.tasks, 1, idle))
		job.AwaitRunning(claim.tasks)
		awaitRunningOf(borrower, 8-claim.tasks)

		// The tasks that now wait must not be in anybody's way.
		server.Submit("after-"+claim.name, inQueue("default", "", 1, 0, "echo hi")).AwaitExit(framework.ExitSucceeded)
		job.Stop()
		awaitRunningOf(borrower, 8)
	}
	must.Equal(t, "the retries spent", harness.RetriesSpent(borrower.Snapshot().Tasks), 0)
}

func TestCapacitySchedulerPreemptsForAQueueBelowItsGuarantee(t *testing.T) {
	const queues, policy = "yarn.scheduler.capacity.root.", "yarn.resourcemanager.monitor.capacity.preemption."
	checkPreemption(t, rig.Options{Settings: map[string]string{
		queues + "queues":                    "default,lab",
		queues + "default.capacity":          "50",
		queues + "default.user-limit-factor": "2",
		queues + "lab.capacity":              "50",
		queues + "lab.user-limit-factor":     "2",

		"yarn.resourcemanager.scheduler.monitor.enable": "true",
		policy + "max_wait_before_kill":                 "3000",
		policy + "total_preemption_per_round":           "1",
		policy + "natural_termination_factor":           "1",
	}})
}

func TestFairSchedulerPreemptsForAQueueBelowItsShare(t *testing.T) {
	checkPreemption(t, rig.Options{
		Allocations: `<allocations>
			<defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>
			<defaultFairSharePreemptionTimeout>1</defaultFairSharePreemptionTimeout>
			<defaultFairSharePreemptionThreshold>1</defaultFairSharePreemptionThreshold>
			<queue name="default"/><queue name="lab"/>
		</allocations>`,
		Settings: map[string]string{
			"yarn.scheduler.fair.preemption":                               "true",
			"yarn.scheduler.fair.preemption.cluster-utilization-threshold": "0",
			"yarn.scheduler.fair.user-as-default-queue":                    "false",
			"yarn.scheduler.fair.waitTimeBeforeKill":                       "3000",
			"yarn.scheduler.fair.waitTimeBeforeNextStarvationCheck":        "1000",
		},
	})
}
