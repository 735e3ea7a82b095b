package doctor

import (
	"slices"

	"github.com/heddle/heddle/yarn"
)

// checkPreemption reports whether a queue gets back the share that others have borrowed.
func (c *checker) checkPreemption(s site, scheduler yarn.Scheduler, nodes []yarn.Node) {
	const check, roundKey = "preemption", "yarn.resourcemanager.monitor.capacity.preemption.total_preemption_per_round"
	leaves := slices.DeleteFunc(slices.Collect(scheduler.Root.All()), func(queue *yarn.Queue) bool { return len(queue.Children) > 0 })
	if len(leaves) < 2 {
		return
	}
	if !slices.ContainsFunc(leaves, func(queue *yarn.Queue) bool { return queue.Preemptable }) {
		key := "yarn.resourcemanager.scheduler.monitor.enable"
		if scheduler.Type == yarn.FairScheduler {
			key = "yarn.scheduler.fair.preemption"
		}
		c.note(check, "YARN preempts no queue, so one that is below its share waits until other queues' tasks end").
			fix("To have shares taken back, set %s=true.", key)
		return
	}
	var gpus, largest int64
	for _, node := range nodes {
		gpus += node.Total.GPUs
		largest = max(largest, node.Total.GPUs)
	}
	// CapacityScheduler passes over a container that is larger than all that it may take in one round.
	perRound := int64(s.number(roundKey, 0.1) * float64(gpus))
	if scheduler.Type == yarn.CapacityScheduler && perRound < largest {
		c.warn(check, "YARN never preempts a task with more than %d GPUs, so a job may ask it for room in vain, and slow down its queue", perRound).
			fix("Set %s to at least %.2f.", roundKey, float64((100*largest+gpus-1)/gpus)/100)
		return
	}
	c.ok(check, "YARN may take back what queues have borrowed")
}
