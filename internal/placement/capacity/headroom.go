package capacity

import (
	"cmp"

	"github.com/heddle/heddle/yarn"
)

// headroom applies every limit in turn. Of those that stop at the same count, it names
// the one that waiting for the cluster to empty would not lift.
func (at *standing) headroom(want Containers) (int, Obstacle) {
	if want.Count <= 0 {
		return 0, Obstacle{}
	}
	if refusal := at.refusal(want); refusal.Blocks() {
		return 0, refusal
	}
	size, count, tightest := at.size(want.Each), want.Count, Obstacle{}
	if size == (yarn.Resource{}) {
		return count, tightest
	}
	for _, queue := range at.path {
		allowed, obstacle := at.belowMaximum(queue, size, count)
		count = allowed
		tightest = cmp.Or(obstacle, tightest)
	}
	tried := count
	if tightest.Limit == ClusterFull {
		tried++
	}
	allowed, obstacle := at.belowUserLimit(size, tried)
	if obstacle.Blocks() {
		return allowed, obstacle
	}
	return count, tightest
}

// binds reports whether a queue's maximum of a resource is a limit of its own. YARN
// reports the whole partition for a queue that has none, and 0 for a resource that
// the partition lacks.
func (at *standing) binds(k Kind, queue *yarn.Queue) bool {
	maximum, total := k.of(queue.In(at.label).Max), k.of(at.total)
	if queue == &at.snapshot.Queues.Root {
		return total > 0
	}
	return maximum != total
}

// belowMaximum is how many containers, of those wanted, stay within one queue's maximum.
// Both schedulers hold each resource to it, whether or not the container needs that one.
func (at *standing) belowMaximum(queue *yarn.Queue, size yarn.Resource, wanted int) (int, Obstacle) {
	used, maximum := at.usedBy(queue), queue.In(at.label).Max
	count, scarce := wanted, GPUs
	for _, k := range at.snapshot.counted() {
		if !at.binds(k, queue) {
			continue
		}
		allowed := timesIn(k.of(maximum)-k.of(used), k.of(size), count)
		if allowed < count {
			count = allowed
			scarce = k
		}
	}
	if count == wanted {
		return count, Obstacle{}
	}
	held := scarce.of(used.Plus(size.Times(count)))
	if queue == &at.snapshot.Queues.Root {
		return count, scarce.lacking(ClusterFull, queue.Name, "%s has %d of its %s in use, and the task needs %d",
			at.snapshot.nodesNamed(at.label), held, scarce.format(maximum), scarce.of(size))
	}
	return count, scarce.lacking(QueueMaximum, queue.Name, "%s uses %d of its maximum of %s, and the task needs %d (%s)",
		at.named(queue), held, scarce.format(maximum), scarce.of(size), at.setting("maximum-capacity", "maxResources"))
}

func (s *Snapshot) nodesNamed(label string) string {
	switch {
	case label != "":
		return "partition " + label
	case len(s.Queues.Root.Partitions) > 1:
		return "the default partition"
	}
	return "the cluster"
}

// timesIn is how often a need fits into what is left, up to a limit.
func timesIn(left, need int64, limit int) int {
	switch {
	case left < 0:
		return 0
	case need == 0:
		return limit
	}
	return int(min(left/need, int64(limit)))
}
