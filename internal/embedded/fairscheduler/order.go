package fairscheduler

import (
	"math"
	"slices"

	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
)

// schedulable is what a queue and an application have in common: a place in their
// parent's order and a part of its share.
type schedulable struct {
	name string
	// started is 0 for a queue.
	started int64
	weight  float32
	min     amount
	max     amount
	used    amount
	// demand is usage plus open asks, and for a queue at most max.
	demand amount
	// share is the instantaneous fair share.
	share amount

	// listed says that the schedulable is in its parent's waiting list, under rank.
	listed bool
	rank   rank

	// One of these leads back to the owner.
	queue *queue
	app   *app
}

// rank is a policy's view of a schedulable. Ranks compare element by element, and
// the smaller is served first. Keeping the rank, where Hadoop recomputes it in
// a comparator, is what lets a schedulable be placed by binary search.
type rank [5]float64

func (c *schedulable) precedes(other *schedulable) bool {
	for i := range c.rank {
		if a, b := c.rank[i], other.rank[i]; a != b {
			return a < b
		}
	}
	if c.started != other.started {
		return c.started < other.started
	}
	return c.name < other.name
}

// rankUnder has the rank filled in place, as a dominance is too. Returning those arrays
// from call to call took a tenth of the scheduler's time.
func (c *schedulable) rankUnder(policy allocfile.Policy, cluster amount) (r rank) {
	switch policy {
	case allocfile.Fair:
		c.fairRank(&r)
	case allocfile.DRF:
		c.drfRank(&r, cluster)
	}
	return r
}

func (c *schedulable) fairRank(r *rank) {
	const (
		noDemand = iota
		notNeedy
		partOfMin
		noWeight
		perWeight
	)
	used := float64(c.used.MemoryMB)
	if c.demand.MemoryMB == 0 {
		r[noDemand] = 1
	}
	if owed := min(c.min.MemoryMB, c.demand.MemoryMB); c.used.MemoryMB < owed {
		r[partOfMin] = used / float64(owed)
	} else {
		r[notNeedy] = 1
	}
	if c.weight > 0 {
		r[perWeight] = used / float64(c.weight)
	} else {
		r[noWeight] = 1
		r[perWeight] = used
	}
}

// drfRank puts first those below their minimum ("needy"), then those with a
// weight, then the rest. Hadoop divides by a zero weight or minimum and gets NaN,
// which orders nothing.
func (c *schedulable) drfRank(r *rank, cluster amount) {
	const (
		needy = iota
		weighted
		weightless
	)
	var d dominance
	d.measure(c.used, cluster)
	switch {
	case c.used.of(d.kinds[0]) < c.min.of(d.kinds[0]):
		r[0] = needy
		for i, k := range &d.kinds {
			r[1+i] = quotient(float64(c.used.of(k)), float64(c.min.of(k)), cluster)
		}
	case c.weight > 0:
		r[0] = weighted
		for i, part := range &d.parts {
			r[1+i] = quotient(part, float64(c.weight), cluster)
		}
	default:
		r[0] = weightless
		copy(r[1:], d.parts[:])
	}
}

// dominance orders the types by how much of the cluster is used, with those fractions
// in the same order. Memory wins a tie.
type dominance struct {
	kinds [kindCount]kind
	parts [kindCount]float64
}

func (d *dominance) measure(used, cluster amount) {
	kinds, parts := &d.kinds, &d.parts
	for k := range kindCount {
		part := 0.0
		if cluster.of(k) > 0 {
			part = quotient(float64(used.of(k)), float64(cluster.of(k)), cluster)
		}
		i := k
		for ; i > 0 && parts[i-1] < part; i-- {
			kinds[i] = kinds[i-1]
			parts[i] = parts[i-1]
		}
		kinds[i] = k
		parts[i] = part
	}
}

// quotient divides with Hadoop's precision, which is single once there is a
// third resource type.
func quotient(a, b float64, cluster amount) float64 {
	switch {
	case a == 0:
		return 0
	case b == 0:
		return math.Inf(1)
	case cluster.GPUs > 0:
		return float64(float32(a) / float32(b))
	default:
		return a / b
	}
}

// waitingList holds, in order of service, a queue's children that have an open
// ask of a runnable application beneath them.
type waitingList []*schedulable

// search returns where c belongs.
func (w waitingList) search(c *schedulable) int {
	low, high := 0, len(w)
	for low < high {
		if middle := int(uint(low+high) >> 1); w[middle].precedes(c) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

func (w *waitingList) add(c *schedulable, r rank) {
	c.rank = r
	c.listed = true
	*w = slices.Insert(*w, w.search(c), c)
}

func (w *waitingList) remove(c *schedulable) {
	*w = without(*w, c)
	c.listed = false
}

// move shifts only the schedulables between c's old place and its new one. It finds
// the old one by a scan, which for pointers is quicker than comparing ranks.
func (w waitingList) move(c *schedulable, r rank) {
	from := slices.Index(w, c)
	c.rank = r
	to := from
	if from > 0 && c.precedes(w[from-1]) {
		to = w[:from-1].search(c)
		copy(w[to+1:], w[to:from])
	} else if from+1 < len(w) && w[from+1].precedes(c) {
		to = from + 1 + w[from+2:].search(c)
		copy(w[from:to], w[from+1:])
	}
	w[to] = c
}

// relist gives a child the place in q's order that its usage and demand call for.
func (s *Scheduler) relist(q *queue, child *schedulable, waits bool) {
	if !waits {
		if child.listed {
			q.waiting.remove(child)
		}
		return
	}
	if r := child.rankUnder(q.policy, s.cluster); !child.listed {
		q.waiting.add(child, r)
	} else if r != child.rank {
		q.waiting.move(child, r)
	}
}

// below reports whether usage falls short of a share: in memory, or under drf
// in the usage's dominant type.
//
// Hadoop compares with the share's own dominant type. But shares are rounded up,
// so half of a machine with nine cores is five of them, and an application that
// holds its half of the GPUs would count as below that.
func (s *Scheduler) below(policy allocfile.Policy, used, share amount) bool {
	if policy != allocfile.DRF {
		return used.MemoryMB < share.MemoryMB
	}
	if used.isZero() {
		return !share.isZero()
	}
	var d dominance
	d.measure(used, s.cluster)
	return used.of(d.kinds[0]) < share.of(d.kinds[0])
}
