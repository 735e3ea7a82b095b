package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/heddle/heddle/internal/base/pace"
)

const (
	// readers is how many names are read at once, by each of the Index's loops.
	readers = 16
	// pollRate bounds the names that each poll reads in a
	// second, so that its cost does not grow with the store.
	pollRate = 50
	// waitingPollRate is that of the jobs that wait for admission. They may be thousands,
	// for days, and their poll only makes up for a lost watch.
	waitingPollRate = 10
	// listingDuty keeps the listing of all requests to a tenth of the time. Every
	// submission wakes that listing, but it is needed only to find the requests that other
	// ZooKeeper clients write.
	listingDuty = 10
	retryPause  = 250 * time.Millisecond
)

// follow keeps the Index in step with the store until ctx ends.
//
// Only active names are watched, and whatever Heddle writes becomes active. So a
// finished framework costs no watch, yet a change to it is seen at once. What
// other ZooKeeper clients create or delete shows in the list of requests, and
// what they edit is found by the poll.
func (x *Index) follow(ctx context.Context, pollPeriod time.Duration) {
	missed := make(chan struct{}, 1)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { x.stale.run(ctx, readers, x.refreshStale) })
	running.Go(func() { x.followActive(ctx, missed) })
	if await(ctx, x.activeRead) != nil {
		return
	}
	running.Go(func() { x.poll(ctx, pollPeriod, pollRate, func(e *entry) bool { return e.active() && !e.waits() }) })
	running.Go(func() {
		x.poll(ctx, pollPeriod, waitingPollRate, func(e *entry) bool { return e.active() && e.waits() })
	})
	x.readAll(ctx)
	if ctx.Err() != nil {
		return
	}
	close(x.allRead)
	// Jobs that ended lately are the likeliest to be edited, and have a round of their own,
	// which a month of older ones does not slow. Only Heddle writes earlier runs.
	running.Go(func() {
		x.poll(ctx, pollPeriod, pollRate, func(e *entry) bool { return !e.active() && !e.earlier && !endedLongAgo(e) })
	})
	running.Go(func() {
		x.poll(ctx, pollPeriod, pollRate, func(e *entry) bool { return !e.active() && !e.earlier && endedLongAgo(e) })
	})
	running.Go(func() { x.followRequests(ctx) })
	for await(ctx, missed) == nil {
		x.readAll(ctx)
	}
}

func endedLongAgo(e *entry) bool {
	return e.ended() && time.Since(time.UnixMilli(e.endedAt)) > 12*time.Hour
}

func (x *Index) refreshStale(ctx context.Context, name string, _ int) requeue {
	if _, err := x.Refresh(ctx, name); err != nil {
		return afterFailure
	}
	return requeue{}
}

// refreshAll reads names in order. It leaves unreadable ones to be retried apart.
func (x *Index) refreshAll(ctx context.Context, names []string) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	for i := 0; i < len(names) && groupCtx.Err() == nil; i++ {
		group.Go(func() error {
			_, err := x.Refresh(groupCtx, names[i])
			if isUnreadable(err) {
				x.stale.add(names[i])
				return nil
			}
			return err
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// followActive reads each name that becomes active; its own watch does the rest.
// It signals missed if a name has come and gone unseen.
func (x *Index) followActive(ctx context.Context, missed chan<- struct{}) {
	watcher, woken := watcherOf(ctx)
	listing := outage{log: x.log, what: "read the active frameworks"}
	var known []string
	var knownChanges int32
	for ctx.Err() == nil {
		names, changes, err := x.store.ActiveNames(ctx, watcher)
		first := !pace.Closed(x.activeRead)
		if err == nil && first {
			err = x.refreshAll(ctx, names)
		}
		listing.note(ctx, err)
		if err != nil {
			pace.Pause(ctx, retryPause)
			continue
		}
		if first {
			close(x.activeRead)
		} else {
			differing := symmetricDifference(known, names)
			if changes-knownChanges != int32(len(differing)) {
				differing = append(differing, names...)
				pace.Nudge(missed)
			}
			for _, name := range differing {
				x.stale.add(name)
			}
		}
		known = names
		knownChanges = changes
		_ = await(ctx, woken)
	}
}

// followRequests finds the requests that other clients create and delete.
func (x *Index) followRequests(ctx context.Context) {
	watcher, woken := watcherOf(ctx)
	for ctx.Err() == nil {
		began := time.Now()
		names, err := x.store.RequestNames(ctx, watcher)
		if err != nil {
			pace.Pause(ctx, retryPause)
			continue
		}
		var listed []string
		for _, e := range x.filter(func(e *entry) bool { return e.listed && !e.earlier }) {
			listed = append(listed, e.name)
		}
		for _, name := range symmetricDifference(listed, names) {
			x.stale.add(name)
		}
		pace.Pause(ctx, min(listingDuty*time.Since(began), 5*time.Second))
		_ = await(ctx, woken)
	}
}

// readAll reads every name that is not watched, and returns when it has or ctx ends.
func (x *Index) readAll(ctx context.Context) {
	reading := outage{log: x.log, what: "read the finished frameworks"}
	for ctx.Err() == nil {
		names, err := x.unwatchedNames(ctx)
		if err == nil {
			err = x.refreshAll(ctx, names)
		}
		reading.note(ctx, err)
		if err == nil {
			return
		}
		pace.Pause(ctx, retryPause)
	}
}

func (x *Index) unwatchedNames(ctx context.Context) ([]string, error) {
	requests, err := x.store.RequestNames(ctx, nil)
	if err != nil {
		return nil, err
	}
	records, err := x.store.RecordNames(ctx)
	if err != nil {
		return nil, err
	}
	earlier, err := x.store.EarlierRunNames(ctx)
	if err != nil {
		return nil, err
	}
	x.mu.RLock()
	names := slices.AppendSeq(slices.Concat(requests, records, earlier), maps.Keys(x.entries))
	x.mu.RUnlock()
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		e := x.entry(name)
		return e != nil && e.active()
	}), nil
}

// poll checks the chosen names round and round, at most once in a period.
func (x *Index) poll(ctx context.Context, period time.Duration, rate int, chosen func(*entry) bool) {
	for pace.Pause(ctx, period); ctx.Err() == nil; pace.Pause(ctx, period) {
		for i, e := range x.filter(chosen) {
			if i > 0 && i%rate == 0 {
				pace.Pause(ctx, time.Second)
			}
			if ctx.Err() != nil {
				return
			}
			if changed, _ := x.store.Changed(ctx, e.name, e.stamp); changed { // After an error the next round will tell.
				x.stale.add(e.name)
			}
		}
	}
}

// symmetricDifference returns what is in just one of two sorted lists.
func symmetricDifference(a, b []string) []string {
	var only []string
	for len(a) > 0 && len(b) > 0 {
		switch {
		case a[0] < b[0]:
			only = append(only, a[0])
			a = a[1:]
		case a[0] > b[0]:
			only = append(only, b[0])
			b = b[1:]
		default:
			a = a[1:]
			b = b[1:]
		}
	}
	return slices.Concat(only, a, b)
}
