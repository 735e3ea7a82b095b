package api

import (
	"context"
	"sync"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/placement/capacity"
)

const (
	// occupancyPatience is how long a status may be held up by a ResourceManager that is slow to answer.
	occupancyPatience = time.Second
	// A reading is reused for occupancyDuty times as long as it took, from cacheLife up to
	// maxOccupancyAge. The list of a large cluster's applications has megabytes.
	occupancyDuty   = 10
	maxOccupancyAge = 10 * time.Second
)

// occupancy is the cluster, with who has what in it.
type occupancy struct {
	snapshot *capacity.Snapshot
	// occupants are nil if the ResourceManager does not list its applications.
	occupants []capacity.Occupant
	err       error
}

// occupancyCache reads the occupancy only while somebody asks, and once for all who do.
type occupancyCache struct {
	read func(context.Context) occupancy

	mutex  sync.Mutex
	latest *occupancyReading
}

type occupancyReading struct {
	began time.Time
	done  chan struct{}
	// These are set once it is done.
	result  occupancy
	expires time.Time
}

// get gives up, with no snapshot and no error, once the reading has taken longer than patience.
func (c *occupancyCache) get(ctx context.Context, patience time.Duration) occupancy {
	reading := c.current(ctx)
	ctx, cancel := context.WithDeadline(ctx, reading.began.Add(patience))
	defer cancel()
	select {
	case <-reading.done:
	case <-ctx.Done():
	}
	if !pace.Closed(reading.done) {
		return occupancy{}
	}
	return reading.result
}

func (c *occupancyCache) current(ctx context.Context) *occupancyReading {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.latest != nil && (!pace.Closed(c.latest.done) || time.Now().Before(c.latest.expires)) {
		return c.latest
	}
	reading := &occupancyReading{began: time.Now(), done: make(chan struct{})}
	c.latest = reading
	go func() {
		defer close(reading.done)
		// Others will get this reading too, so it must not end if this caller leaves.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), workTimeout)
		defer cancel()
		reading.result = c.read(ctx)
		reading.expires = time.Now().Add(min(max(occupancyDuty*time.Since(reading.began), cacheLife), maxOccupancyAge))
	}()
	return reading
}

func (a *API) readOccupancy(ctx context.Context) occupancy {
	snapshot, err := a.config.Capacity.Snapshot(ctx)
	if err != nil {
		return occupancy{err: err}
	}
	result := occupancy{snapshot: snapshot}
	if a.config.YARN == nil {
		return result
	}
	usages, _ := a.config.YARN.Usages(ctx) // The leases and reservations are worth having without them.
	for _, usage := range usages {
		result.occupants = append(result.occupants, capacity.Occupant{Usage: usage, Framework: a.index.Owner(usage.Application)})
	}
	return result
}
