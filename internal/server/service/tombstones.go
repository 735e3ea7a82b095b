package service

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/internal/server/places"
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

// leftNothing is true only if that is certain. A place that cannot be read may hold anything.
func (c *controller) leftNothing(ctx context.Context, trace zkstore.Trace) bool {
	if trace.Outputs == nil {
		return true
	}
	if files := c.config.Files; files != nil {
		for _, dir := range []string{hdfs.FrameworkDir(files.root, trace.Name), files.asideDir(trace.Name, trace.User)} {
			if holder, err := files.keptFor(ctx, dir); err != nil || holder == trace.User {
				return false // Only the tombstone lets its user delete the UserStore.
			}
		}
	}
	tree, err := c.places.Open(trace.Outputs, places.Operator)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	defer tree.Close()
	entries, err := tree.ReadDir(ctx, ".")
	return (err == nil || errors.Is(err, fs.ErrNotExist)) && len(entries) == 0
}
