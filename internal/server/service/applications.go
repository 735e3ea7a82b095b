package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// sharedReadTimeout bounds a read that outlives the caller who began it.
const sharedReadTimeout = 10 * time.Second

// orphanSweepPeriod is the longest that an application runs with no framework.
const orphanSweepPeriod = 30 * time.Second

// ErrNoApplication means that an application has ended or was never Heddle's.
var ErrNoApplication = errors.New("no live framework has this application")

// Application returns a fresh snapshot of the framework that an application is
// live in; its Record and Job are not nil. Executors stop their tasks on
// ErrNoApplication, so that answer comes from the store and never from memory.
func (x *Index) Application(ctx context.Context, id string) (zkstore.Snapshot, error) {
	name, known := x.owner(id)
	if !known {
		if err := x.recheckActive(ctx); err != nil {
			return zkstore.Snapshot{}, err
		}
		name, known = x.owner(id)
	}
	if known {
		snapshot, err := x.sharedSnapshot(ctx, name)
		if err != nil || snapshot.Job != nil && ptr.Value(snapshot.Record.Status.ApplicationID) == id {
			return snapshot, err
		}
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	if !known && len(x.unreadable) > 0 {
		return zkstore.Snapshot{}, fmt.Errorf("application %s may be that of a framework whose records cannot be read", id)
	}
	return zkstore.Snapshot{}, ErrNoApplication
}

// sharedSnapshot lets concurrent callers share one read: when an AM dies, all its
// executors ask at once, just as the next AM needs the store. The read began after the
// call, and callers must not change the result.
func (x *Index) sharedSnapshot(ctx context.Context, name string) (zkstore.Snapshot, error) {
	type reading struct {
		snapshot zkstore.Snapshot
		began    time.Time
	}
	read := func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sharedReadTimeout)
		defer cancel()
		began := time.Now()
		snapshot, err := x.store.Snapshot(ctx, name, nil)
		return reading{snapshot, began}, err
	}
	for asked := time.Now(); ; {
		select {
		case <-ctx.Done():
			return zkstore.Snapshot{}, ctx.Err()
		case result := <-x.reads.DoChan(name, read):
			if r, _ := result.Val.(reading); result.Err != nil || !r.began.Before(asked) {
				return r.snapshot, result.Err
			}
		}
	}
}

// recheckActive reads every active name. Callers that arrive together share a pass.
func (x *Index) recheckActive(ctx context.Context) error {
	asked := time.Now()
	select {
	case x.recheck <- struct{}{}:
		defer func() { <-x.recheck }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if x.recheckedAt.After(asked) {
		return nil
	}
	began := time.Now()
	names, _, err := x.store.ActiveNames(ctx, nil)
	if err == nil {
		err = x.refreshAll(ctx, names)
	}
	if err == nil {
		x.recheckedAt = began
	}
	return err
}

func (x *Index) owner(applicationID string) (name string, known bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	name, known = x.byApplication[applicationID]
	return name, known
}

// isLive answers from memory, which may lag a submission. Before acting on false, ask
// the store or the RM.
func (x *Index) isLive(applicationID string) bool {
	name, _ := x.owner(applicationID)
	e := x.entry(name)
	return e != nil && e.live && e.applicationID == applicationID
}

// killOrphans ends this store's applications that no framework wants. One comes
// about when a submission is delayed past its framework's stop or deletion, or
// when an RM brings back what it had denied.
func (c *controller) killOrphans(ctx context.Context) error {
	reports, err := c.unfinishedApplications(ctx)
	for _, report := range reports {
		if c.index.isLive(report.ID) || (&appReport{Application: report}).ended() {
			continue
		}
		if _, err := c.index.Application(ctx, report.ID); !errors.Is(err, ErrNoApplication) {
			continue
		}
		if err := c.leader.Confirm(ctx); err != nil {
			return err
		}
		c.log.WithField("application", report.ID).Warn("Killing an application that no framework wants")
		if killErr := c.rmAs(report.User).Kill(ctx, report.ID, "Killed by Heddle: no job wants it"); !errors.Is(killErr, yarn.ErrNotFound) {
			err = errors.Join(err, killErr)
		}
	}
	return err
}
