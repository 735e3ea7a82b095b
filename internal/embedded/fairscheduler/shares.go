package fairscheduler

import (
	"math"

	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
)

// claim is a schedulable's terms in one resource type.
type claim struct {
	weight   float32
	min, max int64
}

// fixed returns the share of a claim that does not depend on the others.
func (c claim) fixed() (int64, bool) {
	switch {
	case c.max <= 0:
		return 0, true
	case c.weight <= 0:
		return c.min, true
	}
	return 0, false
}

func (c claim) at(ratio float64) int64 {
	share := float64(c.weight) * ratio
	if share < float64(c.min) || ratio == 0 {
		share = float64(c.min)
	}
	return saturate(min(share, float64(c.max)))
}

func addSaturating(a, b int64) int64 { return min(a, math.MaxInt64-b) + b }

// divide shares out a total with Hadoop's rounding: it searches, for a fixed
// number of steps, for the least amount per unit of weight that uses the total
// up. The shares can add up to more than the total.
func divide(total int64, claims []claim) []int64 {
	const steps = 25
	var flexible []claim
	var taken, capacity int64
	for _, c := range claims {
		if share, ok := c.fixed(); ok {
			taken = addSaturating(taken, share)
		} else {
			flexible = append(flexible, c)
			capacity = addSaturating(capacity, c.max)
		}
	}
	target := min(max(total-taken, 0), capacity)
	sumAt := func(ratio float64) (sum int64) {
		for _, c := range flexible {
			sum = addSaturating(sum, c.at(ratio))
		}
		return sum
	}

	low, high := 0.0, 1.0
	for sumAt(high) < target && !math.IsInf(high, 1) {
		high *= 2
	}
	for range steps {
		middle := (low + high) / 2
		sum := sumAt(middle)
		if sum < target {
			low = middle
			continue
		}
		high = middle
		if sum == target {
			break
		}
	}

	shares := make([]int64, len(claims))
	for i, c := range claims {
		var ok bool
		shares[i], ok = c.fixed()
		if !ok {
			shares[i] = c.at(high)
		}
	}
	return shares
}

// divideAmong shares out the types that a policy divides.
func divideAmong(policy allocfile.Policy, total amount, among []*schedulable) []amount {
	shares := make([]amount, len(among))
	if len(among) == 0 {
		return shares
	}
	if policy == allocfile.FIFO {
		shares[oldest(among)] = total
		return shares
	}
	claims := make([]claim, len(among))
	for k := range kindCount {
		if k != memory && policy != allocfile.DRF {
			break
		}
		for i, c := range among {
			claims[i] = claim{weight: c.weight, min: c.min.of(k), max: c.max.of(k)}
		}
		for i, share := range divide(total.of(k), claims) {
			shares[i].set(k, share)
		}
	}
	return shares
}

// oldest returns the position of the one that started first. Under fifo all ranks
// are equal, so precedes compares the start times.
func oldest(among []*schedulable) int {
	first := 0
	for i, c := range among {
		if c.precedes(among[first]) {
			first = i
		}
	}
	return first
}

// refreshShares brings the instantaneous shares up to date. They depend on who
// is active and not on usage, so most calls find nothing to do.
func (s *Scheduler) refreshShares() {
	if s.root.sharesStale {
		s.root.setShare(s.cluster)
	}
}

// setShare divides a queue's share downward, skipping subtrees that neither
// changed nor got a different share.
func (q *queue) setShare(share amount) {
	if share == q.share && !q.sharesStale {
		return
	}
	q.share = share
	q.sharesStale = false
	var active []*schedulable
	for _, child := range q.children {
		if child.runnable > 0 {
			active = append(active, &child.schedulable)
		} else {
			child.setShare(amount{})
		}
	}
	for a := range q.apps {
		if a.runnable {
			active = append(active, &a.schedulable)
		}
	}
	for i, part := range divideAmong(q.policy, share, active) {
		if child := active[i]; child.queue != nil {
			child.queue.setShare(part)
		} else {
			child.share = part
		}
	}
}

// markSharesStale asks for the shares beneath q to be divided again.
func (q *queue) markSharesStale() {
	for ; q != nil; q = q.parent {
		q.sharesStale = true
	}
}

// reweigh applies Config.SizeBasedWeight to the applications whose demand changed.
func (s *Scheduler) reweigh() {
	for a := range s.resized {
		a.weight = float32(math.Log1p(float64(a.demand.MemoryMB)) / math.Ln2)
		s.relist(a.leaf, &a.schedulable, a.waits())
		a.leaf.markSharesStale()
	}
	clear(s.resized)
}
