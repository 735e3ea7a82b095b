//go:build chaos

package training

import (
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestTorchrunSurvivesOnHadoop(t *testing.T) { surviveFaults(t, harness.Hadoop, torchrun) }

func TestPackedPythonSurvivesOnTheEmbeddedCluster(t *testing.T) {
	surviveFaults(t, harness.Embedded, packedPython)
}

func apart(d *framework.Descriptor) { d.Platform.AntiaffinityAllocation = true }

// bystander returns a rank that is not on the AM's node, and its NodeManager.
func bystander(t *testing.T, job *harness.Job, cluster *rig.Cluster) (int, rig.Daemon) {
	environment := must.Get(os.ReadFile(fmt.Sprintf("/proc/%d/environ", job.MasterPID())))(t)
	masterHost := find(t, "\x00NM_HOST=([^\x00]+)", "\x00"+string(environment))
	tasks := job.Snapshot().Tasks
	rank := slices.IndexFunc(tasks, func(task framework.TaskStatus) bool { return *task.Host != masterHost })
	return rank, rig.NodeManager(slices.Index(cluster.NodeHosts(), *tasks[rank].Host) + 1)
}

func TestShardedCheckpointsOutliveANode(t *testing.T) {
	pytorch(t)
	for name, hdfs := range map[string]bool{"in HDFS": true, "in the blob folder": false} {
		t.Run(name, func(t *testing.T) {
			cluster := rig.Start(t, rig.Options{Settings: map[string]string{"yarn.nm.liveness-monitor.expiry-interval-ms": "20000"}})
			trainSharded(t, harness.Start(t, harness.Hadoop, harness.Options{Cluster: cluster, HDFS: hdfs}), func(job *harness.Job) {
				rank, node := bystander(t, job, cluster)
				executor := job.ExecutorPID(job.Task("worker", rank))
				must.Succeed(t, cluster.Kill(node))
				harness.Signal(t, executor, syscall.SIGKILL)
			})
		})
	}
}

func TestLossOfANodeManager(t *testing.T) {
	pytorch(t)
	cluster := rig.Start(t, rig.Options{Settings: map[string]string{"yarn.nm.liveness-monitor.expiry-interval-ms": "20000"}})
	d := startDDP(t, startServer(t, harness.Hadoop, harness.Options{Cluster: cluster}), packedPython, 1, apart)
	rank, node := bystander(t, d.Job, cluster)
	lost := d.before.Tasks[rank]

	// The machine takes its container with it, and nobody is left to say so.
	executor := d.ExecutorPID(lost)
	must.Succeed(t, cluster.Kill(node))
	harness.Signal(t, executor, syscall.SIGKILL)

	d.awaitRecovery(outcome{kept: []int{1 - rank}, reason: []string{*lost.Host}})
	if host := *d.before.Tasks[rank].Host; host == *lost.Host {
		t.Errorf("rank %d is still on %s", rank, host)
	}
	d.awaitSameWeights()
}

func TestPreemptionByFairScheduler(t *testing.T) {
	pytorch(t)
	// The node holds two AMs and two tasks. Hadoop preempts only for a container that
	// fits within the threshold's part of a share.
	const nodeMB, taskMB = 8192, 3584
	cluster := rig.Start(t, rig.Options{
		Nodes: 1,
		Allocations: `<allocations>
			<defaultFairSharePreemptionTimeout>1</defaultFairSharePreemptionTimeout>
			<defaultFairSharePreemptionThreshold>1</defaultFairSharePreemptionThreshold>
			<queueMaxAMShareDefault>-1</queueMaxAMShareDefault>
			<queue name="default"/>
			<queue name="urgent"><weight>9</weight></queue>
		</allocations>`,
		Settings: map[string]string{"yarn.scheduler.fair.preemption": "true", "yarn.nodemanager.resource.memory-mb": fmt.Sprint(nodeMB)},
	})
	server := startServer(t, harness.Hadoop, harness.Options{Cluster: cluster})
	d := startDDP(t, server, torchrun, 1, func(d *framework.Descriptor) {
		d.TaskRoles["worker"].TaskService.Resource.MemoryMB = taskMB
	})

	urgent := server.Submit("urgent", fmt.Sprintf(`
		platformSpecificParameters: {queue: urgent}
		taskRoles:
		  main: {taskNumber: 1, taskService: {entryPoint: sleep 600, resource: {cpuNumber: 1, memoryMB: %d}}}`, taskMB))
	urgent.AwaitRunning(1)
	d.Await("a wait for room", func(s client.Snapshot) bool { return s.Status.RestartCount == 1 && len(harness.Running(s)) == 0 })
	urgent.Stop()

	d.awaitRecovery(outcome{graceful: true, reason: []string{fmt.Sprint(framework.ExitContainerPreempted)}})
	d.awaitSameWeights()
}
