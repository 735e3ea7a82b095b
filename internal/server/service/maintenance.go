package service

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/zkstore"
)

const (
	blobSweepPeriod = 10 * time.Minute
	// BlobGrace covers the time between an upload and the request that names it.
	BlobGrace = time.Hour
	// packsPerRound keeps a store full of unpacked jobs, as an earlier release leaves it,
	// from delaying the steps of live ones.
	packsPerRound = 200
	// keptClientType marks frameworks that retention leaves alone.
	keptClientType = "DATA_DEPLOYMENT"
)

// maintain does the leader's periodic work until ctx ends.
func (c *controller) maintain(ctx context.Context, steps *queue) {
	var running sync.WaitGroup
	defer running.Wait()
	repeat := func(what string, period time.Duration, work func(context.Context) error) {
		trying := outage{log: c.log, what: what}
		running.Go(func() { every(ctx, period, func(ctx context.Context) { trying.note(ctx, work(ctx)) }) })
	}
	running.Go(func() { c.freeLeases(ctx) })
	if c.config.Store.Secured() {
		repeat("close the ZooKeeper root", accessPeriod, c.tendAccess)
	}
	if c.config.Files != nil && !c.config.InProcess {
		// Upload the binary now, so that the first submission need not wait for it. If this
		// fails, that submission tries again.
		running.Go(func() { c.publicBinary(ctx) })
	}
	if c.config.Files != nil && !c.config.Files.Open {
		repeat("close the jobs' folders on HDFS", blobSweepPeriod, c.config.Files.CloseFolders)
	}
	if await(ctx, c.index.activeRead) != nil {
		return
	}
	repeat("free the leases of ended applications", leaseSweepPeriod, c.sweepLeases)
	repeat("look for applications that no framework wants", orphanSweepPeriod, c.killOrphans)
	if await(ctx, c.index.allRead) != nil {
		return
	}
	repeat("collect unused blobs", blobSweepPeriod, c.collectBlobs)
	repeat("drop the tombstones of runs that left nothing", c.tombstoneSweepPeriod(), c.sweepTombstones)
	repeat("tidy finished frameworks", c.pollPeriod(), func(ctx context.Context) error { return c.tidy(ctx, steps) })
}

// tidy deletes what has been kept long enough, packs and stops watching what has come to
// rest, and finds the cascades that happened while no server looked.
func (c *controller) tidy(ctx context.Context, steps *queue) error {
	now := time.Now()
	// A name stays active for a period, so that every server sees that it was.
	restedSince := now.Add(-c.pollPeriod())
	var unpacked []*entry
	due := c.index.filter(func(e *entry) bool {
		if e.unpacked && e.restingSince.Before(restedSince) && len(unpacked) < packsPerRound {
			unpacked = append(unpacked, e)
		}
		if e.parent != nil && cascade(e.parent, e.cascadeState(), c.index.entries[e.parent.ParentFrameworkName].cascadeState()) != rest {
			steps.add(e.name)
		}
		return e.trigger.atRest && (e.active() && e.restingSince.Before(restedSince) ||
			c.expired(e.name, e.clientType, e.summary.FrameworkCompletedTimestamp, now))
	})
	if err := c.queuePacking(ctx, steps, unpacked); err != nil {
		return err
	}
	for _, e := range due {
		if err := c.tidyOne(ctx, e.name, now); err != nil && !errors.Is(err, zkstore.ErrConflict) && !isUnreadable(err) {
			return err
		}
	}
	return c.removeDamaged(ctx)
}

// removeDamaged completes the deletion of frameworks whose records cannot be read,
// which no step can do. Their applications are then found to be orphans.
func (c *controller) removeDamaged(ctx context.Context) error {
	for _, name := range c.index.unreadableNames() {
		_, recordErr := c.config.Store.Record(ctx, name)
		_, requestErr := c.config.Store.Request(ctx, name)
		if errors.Is(recordErr, zkstore.ErrDamaged) && errors.Is(requestErr, zkstore.ErrNotFound) {
			if err := c.removeStored(ctx, name, ""); err != nil {
				return err
			}
		}
	}
	return nil
}

// tidyOne deletes or retires one framework. The Index may lag, so it reads the store
// again, and its write fails if the framework changes meanwhile.
func (c *controller) tidyOne(ctx context.Context, name string, now time.Time) error {
	snapshot, err := c.config.Store.Snapshot(ctx, name, nil)
	if err != nil || !atRest(&snapshot) {
		return err
	}
	view, _ := ViewOf(snapshot)
	switch {
	case view.Status.FrameworkState == framework.FrameworkCompleted &&
		c.expired(name, view.Request.LaunchClientType, view.Status.FrameworkCompletedTimestamp, now):
		c.log.WithField("framework", name).Info("Deleting the framework, which has been kept long enough")
		return c.leader.DeleteRequest(ctx, snapshot)
	case snapshot.Invalid != nil:
		// Its author is about to mend it, and active names are polled more often.
		return nil
	}
	return c.leader.Retire(ctx, snapshot)
}

func (c *controller) expired(name, clientType string, completed *int64, now time.Time) bool {
	exempt := clientType == keptClientType && !zkstore.IsEarlierRun(name)
	return completed != nil && !exempt && now.Sub(time.UnixMilli(*completed)) >= c.config.Settings.RetainCompleted
}

func (c *controller) collectBlobs(ctx context.Context) error {
	cutoff := time.Now().Add(-BlobGrace)
	inUse, complete := c.index.blobsInUse()
	if !complete {
		return errors.New("some framework cannot be read, and may need them")
	}
	if err := c.leader.Confirm(ctx); err != nil {
		return err
	}
	referenced := func(hash string) bool { return inUse[hash] || hash == c.config.Binary.SHA256 }
	var blobsErr, filesErr error
	if c.config.Blobs != nil {
		_, blobsErr = c.config.Blobs.Collect(referenced, cutoff)
	}
	if c.config.Files != nil {
		filesErr = c.config.Files.CollectBinaries(ctx, referenced, cutoff)
	}
	return errors.Join(blobsErr, filesErr)
}
