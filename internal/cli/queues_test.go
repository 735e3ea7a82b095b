package cli

import (
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func TestOnlyAQueueThatIsOwedMoreWaitsBelowItsShare(t *testing.T) {
	tasks := func(n int64) yarn.Resource { return yarn.Resource{MemoryMB: 256 * n, VCores: n, GPUs: n} }
	share, memoryOnly := yarn.Resource{MemoryMB: 8192, VCores: 8, GPUs: 2}, yarn.Resource{MemoryMB: 8192}
	for name, test := range map[string]struct {
		queue yarn.Queue
		want  bool
	}{
		"it has all that it wants":  {yarn.Queue{Used: tasks(1), Demand: tasks(1), Share: share}, false},
		"it is owed a GPU":          {yarn.Queue{Used: tasks(1), Demand: tasks(3), Share: share}, true},
		"it has its GPUs":           {yarn.Queue{Used: tasks(2), Demand: tasks(3), Share: share}, false},
		"only memory is shared out": {yarn.Queue{Used: tasks(2), Demand: tasks(3), Share: memoryOnly}, true},
		"it is at its maximum":      {yarn.Queue{Used: tasks(2), Demand: tasks(3), Share: memoryOnly, Max: share}, false},
	} {
		must.Equal(t, name, waitsBelowShare(test.queue), test.want)
	}
}

func TestCapacityQueuesShowEachPartitionAndTheUsersLimit(t *testing.T) {
	nodes := func(n int64) yarn.Resource { return yarn.Resource{MemoryMB: 16384 * n, VCores: 8 * n, GPUs: 4 * n} }
	leaf := func(name string, labels ...string) yarn.Queue {
		return yarn.Queue{
			Name: name, Labels: labels, UserLimits: &yarn.UserLimits{Factor: 2},
			Partitions: []yarn.Partition{{Min: nodes(1), Max: nodes(4)}, {Label: "x", Min: nodes(1), Max: nodes(1)}},
		}
	}
	root := yarn.Queue{
		Name: "root", Partitions: []yarn.Partition{{Max: nodes(4)}, {Label: "x", Max: nodes(2)}},
		Children: []yarn.Queue{leaf("root.a", "x"), leaf("root.b")},
	}
	var rows []string
	for line := range strings.Lines(describeQueues(yarn.Scheduler{Type: yarn.CapacityScheduler, Root: root}, &stream{})) {
		if strings.HasPrefix(line, "  root.") {
			rows = append(rows, strings.Join(strings.Fields(line), " "))
		}
	}
	must.Equal(t, "the leaves", rows, []string{
		"root.a default 0 0 16GiB/8/4 64GiB/32/16 32GiB/16/8 0+0 -",
		"root.a x 0 0 16GiB/8/4 16GiB/8/4 16GiB/8/4 - -",
		"root.b default 0 0 16GiB/8/4 64GiB/32/16 32GiB/16/8 0+0 -",
	})
}
