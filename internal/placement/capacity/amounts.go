package capacity

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/yarn"
)

// Kind is one of the resources that YARN counts.
type Kind int

// The scarcest comes first, so that it is the one that a reason names.
const (
	GPUs Kind = iota + 1
	Memory
	CPUs
)

var allKinds, onlyMemory = []Kind{GPUs, Memory, CPUs}, []Kind{Memory}

func (k Kind) of(r yarn.Resource) int64 {
	return [...]int64{GPUs: r.GPUs, Memory: r.MemoryMB, CPUs: r.VCores}[k]
}

func (k Kind) format(r yarn.Resource) string {
	return fmt.Sprintf("%d %s", k.of(r), [...]string{GPUs: "GPUs", Memory: "MB", CPUs: "CPUs"}[k])
}

// counted lists the resources that the scheduler limits.
func (s *Snapshot) counted() []Kind {
	if s.Queues.MemoryOnly {
		return onlyMemory
	}
	return allKinds
}

// Amount is what so many tasks ask for.
func Amount(each framework.Resource, tasks int) yarn.Resource {
	return yarn.Resource{MemoryMB: int64(each.MemoryMB), VCores: int64(each.CPUNumber), GPUs: int64(each.GPUNumber)}.Times(tasks)
}

// Rounded is what YARN grants and counts for a container that asks for this much.
func (s *Snapshot) Rounded(each yarn.Resource) yarn.Resource {
	rounding := s.Queues.Rounding
	rounded := roundUp(combine(each, rounding.Minimum, func(a, b int64) int64 { return max(a, b) }), rounding.Step)
	if s.Queues.MemoryOnly {
		rounded.VCores = 1
	}
	return capped(capped(rounded, each, s.Queues.Root.Largest), each, s.LargestNode)
}

// capped keeps rounding from taking a container past a maximum that its ask respects.
func capped(rounded, asked, maximum yarn.Resource) yarn.Resource {
	limit := combine(asked, maximum, func(asked, maximum int64) int64 {
		if maximum == 0 || asked > maximum {
			return math.MaxInt64
		}
		return maximum
	})
	return combine(rounded, limit, func(a, b int64) int64 { return min(a, b) })
}

// calculator orders amounts as CapacityScheduler does. DominantResourceCalculator takes
// each resource as a share of a whole, and compares the largest shares first, whichever
// resources they are of. So a limit on one resource also limits the others.
type calculator struct {
	kinds []Kind
	whole yarn.Resource
}

func (c calculator) compare(a, b yarn.Resource) int {
	left, right := c.shares(a), c.shares(b)
	return slices.Compare(left[:], right[:])
}

// shares are in falling order.
func (c calculator) shares(r yarn.Resource) (shares [3]float64) {
	for i, k := range c.kinds {
		shares[i] = c.share(k, r)
	}
	slices.SortFunc(shares[:], func(a, b float64) int { return cmp.Compare(b, a) })
	return shares
}

func (c calculator) share(k Kind, r yarn.Resource) float64 {
	if k.of(c.whole) == 0 {
		return 0
	}
	return float64(k.of(r)) / float64(k.of(c.whole))
}

func (c calculator) lesser(a, b yarn.Resource) yarn.Resource {
	if c.compare(a, b) <= 0 {
		return a
	}
	return b
}

func (c calculator) greater(a, b yarn.Resource) yarn.Resource {
	if c.compare(a, b) >= 0 {
		return a
	}
	return b
}

// excess is the resource with the largest share among those of which there is more than the limit.
func (c calculator) excess(used, limit yarn.Resource) (most Kind, found bool) {
	for _, k := range c.kinds {
		if k.of(used) > k.of(limit) && (!found || c.share(k, used) > c.share(most, used)) {
			most = k
			found = true
		}
	}
	return most, found
}

func combine(a, b yarn.Resource, f func(a, b int64) int64) yarn.Resource {
	return yarn.Resource{MemoryMB: f(a.MemoryMB, b.MemoryMB), VCores: f(a.VCores, b.VCores), GPUs: f(a.GPUs, b.GPUs)}
}

func apply(r yarn.Resource, f func(int64) int64) yarn.Resource {
	return yarn.Resource{MemoryMB: f(r.MemoryMB), VCores: f(r.VCores), GPUs: f(r.GPUs)}
}

// scaledDown and scaledUp keep the precision of Hadoop's settings, since it decides how they round.
func scaledDown(r yarn.Resource, by float32) yarn.Resource {
	return apply(r, func(n int64) int64 { return int64(float64(n) * float64(by)) })
}

func scaledUp(r yarn.Resource, by float32) yarn.Resource {
	return apply(r, func(n int64) int64 { return int64(math.Ceil(float64(float32(float64(n) * float64(by))))) })
}

func dividedUp(r yarn.Resource, by float32) yarn.Resource {
	return apply(r, func(n int64) int64 { return int64(math.Ceil(float64(float32(n) / by))) })
}

func roundUp(r, step yarn.Resource) yarn.Resource {
	return combine(r, step, func(n, step int64) int64 { return (n + max(step, 1) - 1) / max(step, 1) * max(step, 1) })
}

func roundDown(r, step yarn.Resource) yarn.Resource {
	return combine(r, step, func(n, step int64) int64 { return n - n%max(step, 1) })
}
