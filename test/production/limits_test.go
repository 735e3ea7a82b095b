//go:build production

package production

import (
	"fmt"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// The cluster is as Hadoop ships: it counts only memory, and rounds it to 1024 MB.
func TestJobsRunWhereDefaultResourceCalculatorHasRoom(t *testing.T) {
	const queues = "yarn.scheduler.capacity.root."
	cluster := rig.Start(t, rig.Options{Nodes: 1, NoGPUs: true, Settings: map[string]string{
		"yarn.scheduler.minimum-allocation-mb": "1024",
		"yarn.nodemanager.resource.cpu-vcores": "8",

		queues + "queues": "default,small", queues + "default.capacity": "75", queues + "small.capacity": "25",
		queues + "default.user-limit-factor": "2", "yarn.scheduler.capacity.queue-mappings": "u:dave:small",
	}})
	server := harness.Start(t, harness.Hadoop, harness.Options{Cluster: cluster})
	gang := func(user string, tasks, memoryMB int) *framework.Descriptor {
		descriptor := harness.Descriptor(t, fmt.Sprintf(`
			runtime: pytorch
			platformSpecificParameters: {amResource: {cpuNumber: 1, memoryMB: 1024}}
			taskRoles:
			  worker: {taskNumber: %d, taskService: {entryPoint: "true", resource: {cpuNumber: 4, memoryMB: %d}}}`, tasks, memoryMB))
		descriptor.User.Name = user
		return descriptor
	}
	plan := func(descriptor *framework.Descriptor) client.Plan {
		return must.Get(server.DryRun(t.Context(), "tried", descriptor))(t)
	}

	t.Log("Three tasks of 4 CPUs run on a node of 8.")
	must.Equal(t, "whether they fit", plan(gang("alice", 3, 1024)).Fits, true)
	server.Job("cpus").Put(gang("alice", 3, 1024)).AwaitExit(0)

	t.Log("Eight tasks of 1100 MB take the whole node, and leave the AM no room.")
	rounded := plan(gang("alice", 8, 1100)).Unplaced[0]
	must.Equal(t, "never", rounded.Never, true)
	must.Contain(t, rounded.Reason, "has 16384 MB, and it needs 17408 at once, with the ApplicationMaster")

	t.Log("A mapping shows with the user's first job, which then waits without an AM.")
	server.Job("mapped").Put(gang("dave", 6, 1024)).Await("to be told of its user's limit", func(s client.Snapshot) bool {
		return s.Status.FrameworkState == framework.FrameworkWaiting && strings.Contains(s.Status.WaitingReason, "never start: queue root.small")
	})
	must.Contain(t, plan(gang("dave", 6, 1024)).Unplaced[0].Reason, "root.small", "user-limit-factor 1")

	t.Log("A gang of two sizes needs its largest task to be the one that goes over the limit.")
	mixed := gang("dave", 1, 6144)
	mixed.TaskRoles["zeta"] = gang("dave", 2, 1024).TaskRoles["worker"]
	must.Eventually(t, "the gang to fit", func() bool { return plan(mixed).Fits })
	server.Job("mixed").Put(mixed).AwaitExit(0)

	must.Contain(t, server.Output("queues"), "USER LIMIT", "counts only memory", "multiple of 1024 MB")
}
