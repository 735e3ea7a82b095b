package capacity

import (
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func TestADryRunCountsTheQueueAndTheWholeGang(t *testing.T) {
	cluster := yarn.Resource{MemoryMB: 64 << 10, VCores: 32, GPUs: 8}
	capped := func(name string, gpus, used int64) yarn.Queue {
		return yarn.Queue{Name: name, Max: yarn.Resource{MemoryMB: cluster.MemoryMB, VCores: cluster.VCores, GPUs: gpus}, Used: yarn.Resource{GPUs: used}}
	}
	snapshot := &Snapshot{
		Nodes: []Node{{Node: yarn.Node{Host: "a", State: yarn.NodeRunning, Total: cluster}, GPUs: 8}},
		Queues: yarn.Scheduler{Type: yarn.FairScheduler, Root: yarn.Queue{Name: "root", Max: cluster, Children: []yarn.Queue{
			capped("root.open", 8, 0), capped("root.narrow", 3, 1), capped("root.no-gpus", 0, 0), capped("root.ann_dot_lee", 1, 0),
		}}},
	}
	for _, test := range []struct {
		name, queue   string
		runtime       framework.Runtime
		tasks, placed int
		never         bool
		reason        string
	}{
		{"room for all", "open", framework.PyTorch, 8, 8, false, ""},
		{"more tasks than GPUs", "open", "", 9, 8, false, "1 lacks 1 free GPU"},
		{"a gang larger than the cluster", "open", framework.PyTorch, 9, 0, true, "hold fewer than 9"},
		{"tasks beyond the queue", "narrow", "", 4, 2, false, "root.narrow uses 3 of its maximum of 3 GPUs"},
		{"a gang that waits for the queue", "narrow", framework.PyTorch, 3, 2, false, "root.narrow uses 3 of its maximum of 3 GPUs"},
		{"a gang larger than the queue", "narrow", framework.PyTorch, 4, 0, true, "maximum of 3 GPUs, and it needs 4"},
		{"a queue that forbids GPUs", "no-gpus", "", 1, 0, true, "maximum of 0 GPUs"},
		{"the user's own queue", "default", "", 2, 1, false, "root.ann_dot_lee"},
	} {
		t.Run(test.name, func(t *testing.T) {
			descriptor, role := framework.NewDescriptor(), framework.NewTaskRole(test.tasks, "true")
			role.TaskService.Resource.GPUNumber = 1
			descriptor.TaskRoles = map[string]*framework.TaskRole{"worker": role}
			descriptor.User.Name = "ann.lee"
			descriptor.Platform.Queue = test.queue
			descriptor.Runtime = test.runtime
			got := DryRun(snapshot, &descriptor, protocol.DefaultSettings())[0]
			must.Equal(t, "placed, waiting, never", []any{len(got.Placed), got.Waiting, got.Never}, []any{test.placed, test.tasks - test.placed, test.never})
			must.Contain(t, got.Reason, test.reason)
		})
	}
}

func TestAGangThatOnlyAQuarantineBlocksMayStillStart(t *testing.T) {
	size := yarn.Resource{MemoryMB: 64 << 10, VCores: 32, GPUs: 2}
	snapshot := &Snapshot{Nodes: []Node{
		{Node: yarn.Node{Host: "a", State: yarn.NodeRunning, Total: size}, GPUs: 2, Quarantines: []ledger.Quarantine{{Node: "a", GPUs: 1}}},
	}}
	descriptor, role := framework.NewDescriptor(), framework.NewTaskRole(2, "true")
	role.TaskService.Resource.GPUNumber = 1
	descriptor.TaskRoles = map[string]*framework.TaskRole{"worker": role}
	descriptor.Runtime = framework.PyTorch
	got := DryRun(snapshot, &descriptor, protocol.DefaultSettings())[0]
	must.Equal(t, "never", got.Never, false)
	must.Contain(t, got.Reason, "until a quarantine ends (GPU 0 of a)")
}

func TestTheUserRootIsNotTakenForTheRootQueue(t *testing.T) {
	descriptor := framework.NewDescriptor()
	descriptor.User.Name = "root"
	must.Equal(t, "the queue", expectedQueue(yarn.Scheduler{Type: yarn.FairScheduler, Root: yarn.Queue{Name: "root"}}, &descriptor), "root.root")
}
