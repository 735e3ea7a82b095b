package doctor

import (
	"fmt"
	"strings"

	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/yarn"
)

// checkQueueLimits reports the scheduler's settings that decide how large a job can be.
func (c *checker) checkQueueLimits(scheduler yarn.Scheduler) {
	c.checkRounding(scheduler)
	if scheduler.Type != yarn.CapacityScheduler {
		return
	}
	c.checkUserLimits(scheduler)
	if scheduler.MemoryOnly {
		c.note("calculator", "the scheduler counts only memory, so a node may be given more tasks than it has CPUs for").
			fix("To have CPUs counted, set yarn.scheduler.capacity.resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator.")
	} else {
		c.ok("calculator", "the scheduler counts every resource")
	}
}

func (c *checker) checkRounding(scheduler yarn.Scheduler) {
	rounding := scheduler.Rounding
	if rounding == (yarn.Rounding{}) {
		c.warn("rounding", "the ResourceManager does not tell how it rounds containers, so a job may be told that it fits when it does not").
			fix("Let this user read the ResourceManager's /conf, or give tasks a multiple of yarn.scheduler.minimum-allocation-mb.")
		return
	}
	c.ok("rounding", "a container has at least %d MB, and a multiple of %d MB", rounding.Minimum.MemoryMB, rounding.Step.MemoryMB)
}

// checkUserLimits finds the queues in which one user cannot use all that the queue may.
func (c *checker) checkUserLimits(scheduler yarn.Scheduler) {
	var tight []string
	for queue := range scheduler.Root.All() {
		for _, partition := range queue.Partitions {
			limit, limited := capacity.UserCeiling(scheduler, queue.Name, partition.Label)
			if !limited || !queue.MayUse(partition.Label) || limit.MemoryMB+scheduler.Rounding.Step.MemoryMB >= partition.Max.MemoryMB {
				continue
			}
			name := strings.TrimSuffix(queue.Name+" in partition "+partition.Label, " in partition ")
			tight = append(tight, fmt.Sprintf("%s (%d%%)", name, 100*limit.MemoryMB/partition.Max.MemoryMB))
		}
	}
	if len(tight) == 0 {
		c.ok("user-limit", "one user may use all that their queue may")
		return
	}
	c.note("user-limit", "even on an idle cluster one user gets only a part of the maximum of %.300s, and a larger gang never starts", strings.Join(tight, ", ")).
		fix("If that is not meant, raise the queue's user-limit-factor. 'heddle queues' shows each limit.")
}
