package cli

import (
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
