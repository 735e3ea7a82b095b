package service

import (
	"context"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/zkstore"
)

// tombstoneRate bounds the names that a sweep reads in a second.
const tombstoneRate = 100

func (c *controller) tombstoneSweepPeriod() time.Duration {
	return min(max(c.config.Settings.RetainCompleted, c.pollPeriod()), 24*time.Hour)
}

// sweepTombstones keeps the store from growing for ever. A tombstone stays for as long as it
// leads to outputs, and otherwise for as long as an ended job does.
func (c *controller) sweepTombstones(ctx context.Context) error {
	names, err := c.config.Store.UsedNames(ctx)
	if err != nil {
		return err
	}
	cutoff := time.Now().Add(-c.config.Settings.RetainCompleted)
	needless := func(trace zkstore.Trace) bool { return c.leftNothing(ctx, trace) }
	for i, name := range names {
		if i > 0 && i%tombstoneRate == 0 {
			pace.Pause(ctx, time.Second)
		}
		if err := c.leader.DropTombstones(ctx, name, cutoff, needless, c.index.hasRuns(name)); err != nil {
			return err
		}
	}
	return nil
}

func (c *controller) leftNothing(_ context.Context, trace zkstore.Trace) bool {
	return trace.Outputs == nil
}
