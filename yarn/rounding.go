package yarn

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"
)

// Rounding is how a scheduler sizes containers: it raises an ask to Minimum, and then
// to a multiple of Step.
type Rounding struct {
	Minimum Resource `json:"minimum"`
	Step    Resource `json:"step"`
}

// roundingAge is how long the settings are reused. They change only when the RM restarts.
const roundingAge = time.Minute

type datedRounding struct {
	Rounding
	// noFairPreemption is read from the same settings. FairScheduler calls its queues preemptable even then.
	noFairPreemption bool
	at               time.Time
}

func (c *Client) recentRounding(ctx context.Context, kind SchedulerType) (datedRounding, error) {
	last := c.rounding.Load()
	if last != nil && time.Since(last.at) < roundingAge {
		return *last, nil
	}
	found := datedRounding{at: time.Now()}
	site, err := c.Settings(ctx) // That is one call rather than ten.
	if err == nil && len(site) > 0 {
		found.Rounding = settings(site).rounding(kind)
		found.noFairPreemption = kind == FairScheduler && !strings.EqualFold(site["yarn.scheduler.fair.preemption"], "true")
	} else if !errors.Is(err, ErrUnreachable) && kind == CapacityScheduler {
		found.Rounding, err = c.roundingInOverview(ctx)
	}
	if errors.Is(err, ErrUnreachable) || ctx.Err() != nil {
		return datedRounding{}, cmp.Or(err, ctx.Err())
	}
	// An RM may keep its settings to its admins. The queues are of use without them.
	c.rounding.Store(&found)
	return found, nil
}

// roundingInOverview uses a route that Hadoop has had since 3.4.
func (c *Client) roundingInOverview(ctx context.Context) (Rounding, error) {
	var reply struct {
		MinimumAllocation resourceJSON
		Scheduler         struct{ MinimumAllocation resourceJSON }
	}
	err := c.get(ctx, "/scheduler-overview", nil, &reply)
	minimum := cmp.Or(reply.MinimumAllocation.resource(), reply.Scheduler.MinimumAllocation.resource())
	return Rounding{Minimum: minimum, Step: minimum}, err
}

type settings map[string]string

func (s settings) rounding(kind SchedulerType) Rounding {
	const scheduler, types = "yarn.scheduler.", "yarn.resource-types."
	minimum := Resource{MemoryMB: s.amount(1024, scheduler+"minimum-allocation-mb"), VCores: s.amount(1, scheduler+"minimum-allocation-vcores")}
	if kind == FairScheduler {
		return Rounding{Minimum: minimum, Step: Resource{
			MemoryMB: s.amount(1024, types+"memory-mb.increment-allocation", scheduler+"increment-allocation-mb"),
			VCores:   s.amount(1, types+"vcores.increment-allocation", scheduler+"increment-allocation-vcores"),
			GPUs:     s.amount(0, types+gpuResource+".increment-allocation"),
		}}
	}
	minimum = Resource{
		MemoryMB: s.amount(minimum.MemoryMB, types+"memory-mb.minimum-allocation"),
		VCores:   s.amount(minimum.VCores, types+"vcores.minimum-allocation"),
		GPUs:     s.amount(0, types+gpuResource+".minimum-allocation"),
	}
	return Rounding{Minimum: minimum, Step: minimum}
}

// bytesIn gives the units that FairScheduler's increment of memory may have.
var bytesIn = map[string]int64{"": 1 << 20, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "k": 1e3, "M": 1e6, "G": 1e9}

// amount is the first of the keys that has a number, or else the fallback.
func (s settings) amount(fallback int64, keys ...string) int64 {
	for _, key := range keys {
		text := s[key]
		unit := strings.TrimLeft(text, "0123456789")
		number, err := strconv.ParseInt(strings.TrimSuffix(text, unit), 10, 32)
		size, known := bytesIn[strings.TrimSpace(unit)]
		if err == nil && known {
			return number * size >> 20
		}
	}
	return fallback
}
