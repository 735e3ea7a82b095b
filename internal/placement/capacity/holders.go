package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/base/text"
	"github.com/heddle/heddle/yarn"
)

// holders are some jobs and applications, each with how much of something it has.
type holders struct {
	// waiter is the job to whose user they are named.
	waiter  string
	amounts map[string]yarn.Resource
}

func (h *holders) add(name string, amount yarn.Resource) {
	if h.amounts == nil {
		h.amounts = map[string]yarn.Resource{}
	}
	h.amounts[name] = h.amounts[name].Plus(amount)
}

// addLeasedGPUs fills in the GPUs of Heddle's jobs, which only CapacityScheduler reports.
func (h *holders) addLeasedGPUs(s *Snapshot) {
	if s.Queues.Type == yarn.CapacityScheduler {
		return
	}
	for i := range s.Nodes {
		for _, lease := range s.Nodes[i].Leases {
			if _, named := h.amounts[lease.Framework]; named && lease.Held() {
				h.add(lease.Framework, yarn.Resource{GPUs: int64(lease.GPUs.Len())})
			}
		}
	}
}

// phrase names the largest holders after the given words. There is none if nobody holds.
func (h holders) phrase(opening string) []string {
	if len(h.amounts) == 0 {
		return nil
	}
	names := slices.SortedFunc(maps.Keys(h.amounts), func(a, b string) int {
		x, y := h.amounts[a], h.amounts[b]
		return cmp.Or(cmp.Compare(y.GPUs, x.GPUs), cmp.Compare(y.MemoryMB, x.MemoryMB), cmp.Compare(y.VCores, x.VCores), cmp.Compare(a, b))
	})
	for i, name := range names[:min(len(names), maxHoldersNamed)] {
		if name == h.waiter {
			names[i] = "this job"
		}
		names[i] += describeAmount(h.amounts[name])
	}
	return []string{opening + " " + enumerate(names)}
}

func (o *Occupant) name() string {
	return cmp.Or(o.Framework, fmt.Sprintf("%.64s's %.20s %s", o.User, cmp.Or(o.Type, "YARN"), o.Application))
}

// describeAmount reads like " (2 GPUs, 4GiB)", and is empty for nothing.
func describeAmount(amount yarn.Resource) string {
	var parts []string
	count := func(n int64, unit string) {
		if n == 1 {
			parts = append(parts, "1 "+unit)
		} else if n > 1 {
			parts = append(parts, fmt.Sprintf("%d %ss", n, unit))
		}
	}
	count(amount.GPUs, "GPU")
	count(amount.VCores, "CPU")
	if amount.MemoryMB > 0 {
		parts = append(parts, text.Size(amount.MemoryMB<<20))
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}

// enumerate reads like "a, b and c", or "a, b, c, d and 7 more".
func enumerate(items []string) string {
	if more := len(items) - maxHoldersNamed; more > 0 {
		items = append(slices.Clone(items[:maxHoldersNamed]), fmt.Sprintf("%d more", more))
	}
	last := len(items) - 1
	if last == 0 {
		return items[0]
	}
	return strings.Join(items[:last], ", ") + " and " + items[last]
}
