package capacity

import (
	"fmt"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/yarn"
)

// ExpectedQueue is where a framework is likely to go, before YARN has placed it.
// FairScheduler's default rules take "default" to mean the user's own queue.
func ExpectedQueue(queues yarn.Scheduler, descriptor *framework.Descriptor) string {
	name := descriptor.Platform.Queue
	if _, found := queues.Find(name); !found && name == "default" && queues.Type == yarn.FairScheduler {
		return "root." + strings.ReplaceAll(descriptor.User.Name, ".", "_dot_")
	}
	return name
}

// Amount is what YARN counts for so many tasks.
func Amount(each framework.Resource, tasks int) yarn.Resource {
	n := int64(tasks)
	return yarn.Resource{MemoryMB: n * int64(each.MemoryMB), VCores: n * int64(each.CPUNumber), GPUs: n * int64(each.GPUNumber)}
}

// QueueLimit says which queue's maximum leaves no room for an amount, or returns "".
func (s *Snapshot) QueueLimit(queue string, ask yarn.Resource) string {
	return s.queueLimitAfter(queue, yarn.Resource{}, ask)
}

// queueLimitAfter is QueueLimit once the queue has been granted some more.
func (s *Snapshot) queueLimitAfter(queue string, granted, ask yarn.Resource) string {
	over, found := s.exceeded(queue, ask, func(q yarn.Queue) yarn.Resource { return sum(q.Used, granted) })
	if !found {
		return ""
	}
	return fmt.Sprintf("queue %s uses %d of its maximum of %d %s, and the task needs %d", over.queue, over.used, over.max, over.unit, over.ask)
}

// QueueCeiling says which queue's maximum is too small for an amount even when
// nothing else runs, or returns "".
func (s *Snapshot) QueueCeiling(queue string, ask yarn.Resource) string {
	over, found := s.exceeded(queue, ask, func(yarn.Queue) yarn.Resource { return yarn.Resource{} })
	if !found {
		return ""
	}
	return fmt.Sprintf("queue %s has a maximum of %d %s, and it needs %d at once", over.queue, over.max, over.unit, over.ask)
}

type limit struct {
	queue                   string
	used, ask, max, cluster int64
	unit                    string
}

// exceeded finds the first maximum that an ask would pass, from the queue upwards.
// YARN reports the whole cluster as the maximum of a queue that has none. Such a
// maximum is skipped, since it is then the nodes that are too few.
func (s *Snapshot) exceeded(queue string, ask yarn.Resource, usedBy func(yarn.Queue) yarn.Resource) (limit, bool) {
	root, _ := s.Queues.Find("root")
	current, found := s.Queues.Find(queue)
	for ; found && strings.Contains(current.Name, "."); current, found = s.Queues.Find(current.Name[:strings.LastIndex(current.Name, ".")]) {
		used := usedBy(current)
		for _, l := range []limit{
			{current.Name, used.GPUs, ask.GPUs, current.Max.GPUs, root.Max.GPUs, "GPUs"},
			{current.Name, used.MemoryMB, ask.MemoryMB, current.Max.MemoryMB, root.Max.MemoryMB, "MB"},
			{current.Name, used.VCores, ask.VCores, current.Max.VCores, root.Max.VCores, "CPUs"},
		} {
			// CapacityScheduler gives 0 for a resource that it does not limit.
			binds := l.max != l.cluster && (l.max > 0 || s.Queues.Type == yarn.FairScheduler)
			if binds && l.ask > 0 && l.used+l.ask > l.max {
				return l, true
			}
		}
	}
	return limit{}, false
}

func sum(a, b yarn.Resource) yarn.Resource {
	return yarn.Resource{MemoryMB: a.MemoryMB + b.MemoryMB, VCores: a.VCores + b.VCores, GPUs: a.GPUs + b.GPUs}
}
