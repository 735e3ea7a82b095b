package keptlogs

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/heddle/heddle/yarn"
)

// turn is one call of Copy.
type turn struct {
	*Keeper
	progress *progress
	origin   *originals
	run      Run
	now      time.Time

	next time.Time
	// err is the first failure.
	err error
}

func (t *turn) noteDebts() {
	owed, copies := map[string]bool{}, t.progress.all()
	note := func(id string, ended int64) {
		if state := cmp.Or(copies[id], &containerCopy{}).load(); !state.Final || state.Ended != ended {
			owed[id] = true
		}
	}
	for _, container := range t.run.Containers {
		note(container.ID, container.Ended)
	}
	for _, application := range t.run.Applications {
		note(application.ID, application.Ended)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.progress.owed = owed
	if t.run.Completed != 0 {
		t.grown.Store(true)
	}
}

func (t *turn) comeBack(at time.Time) {
	if t.next.IsZero() || at.Before(t.next) {
		t.next = at
	}
}

func (t *turn) copyAll(ctx context.Context) {
	var containers []Container
	allKnown := true
	for _, application := range t.run.Applications {
		masters, err := t.keepMasters(ctx, t.run.Owner, application)
		if err != nil {
			allKnown = false
			t.fail(application.ID, time.UnixMilli(application.Ended), err)
		}
		containers = append(containers, masters...)
	}
	listed, began := map[string]bool{}, time.Now()
	for _, container := range append(containers, t.run.Containers...) {
		listed[container.ID] = true
		if container.valid() && (!container.inProcess() || t.config.LocalDir != nil) {
			t.visit(ctx, container, ctx.Err() != nil || time.Since(began) > turnTime)
		}
	}
	if allKnown {
		t.dropUnlisted(ctx, listed)
	}
	t.err = cmp.Or(t.err, t.dropMasters(t.run))
}

// visit copies a container if that is due, unless the turn is out of time.
func (t *turn) visit(ctx context.Context, container Container, outOfTime bool) {
	kept := t.progress.of(container.ID)
	kept.Lock()
	defer kept.Unlock()
	if kept.state.Copied == 0 && container.Running && container.Ended == 0 {
		// The first copy comes early, since a job that loses its node often does so as it starts.
		kept.state = copyState{Copied: t.now.Add(settleTime - runningPeriod).UnixMilli(), Running: true}
	}
	due, ever := t.due(container, kept.state)
	if ever && !outOfTime && !due.After(t.now) {
		if !t.copy(ctx, container, &kept.state) {
			return
		}
		due, ever = t.due(container, kept.state)
	}
	if ever {
		t.comeBack(due)
	}
}

// dropUnlisted removes the copies that the history has dropped, so that a job that restarts for
// ever keeps a bounded number of logs. A container may offer its logs before it is listed, and
// an AM is listed only once its application has ended.
func (t *turn) dropUnlisted(ctx context.Context, listed map[string]bool) {
	for id, kept := range t.progress.all() {
		if listed[id] || t.isPresentMaster(id) {
			continue
		}
		state, dir := kept.load(), t.copyOf(t.run.UID, id)
		application, _ := applicationOf(id)
		age := t.now.Sub(time.UnixMilli(state.Copied))
		if state.Final || state.Whole && age > missingPatience || application != t.run.Present && age > failurePatience {
			t.progress.used.Add(-dir.storedBytes(ctx))
			t.err = cmp.Or(t.err, os.RemoveAll(string(dir)))
			t.progress.forget(id)
		}
	}
}

// isPresentMaster is true also of an AM that ended long ago, while the service had no way to learn
// of that. YARN nearly always gives an AM the first container of its attempt.
func (t *turn) isPresentMaster(id string) bool {
	container, err := yarn.ParseContainerID(id)
	return err == nil && container.Sequence == 1 && container.Attempt.Application.String() == t.run.Present
}

// due returns when a container is next to be copied, if ever.
func (t *turn) due(container Container, state copyState) (due time.Time, ever bool) {
	switch changed := state.Ended != container.Ended; {
	case state.Final && !changed:
		return time.Time{}, false
	case !t.progress.retryAt[container.ID].IsZero():
		return t.progress.retryAt[container.ID], true
	case changed || state.Running && !container.Running:
		return t.now, true
	case !container.Running:
		return time.UnixMilli(container.Ended).Add(settleTime), true
	}
	return time.UnixMilli(state.Copied).Add(runningPeriod), true
}

// copy reports whether it has changed the state. If not, it has set the time of another try.
func (t *turn) copy(ctx context.Context, container Container, kept *copyState) bool {
	ctx, cancel := context.WithTimeout(ctx, containerTimeout)
	defer cancel()
	state, ended := *kept, time.UnixMilli(container.Ended)
	state.Copied = t.now.UnixMilli()
	state.Ended = container.Ended
	state.Running = container.Running
	state.FirstRun = container.FirstRun
	state.Final = !container.Running && (state.Whole || t.now.Sub(ended) >= settleTime)
	container.Address = cmp.Or(container.Address, state.Address)
	c := t.newCopier(t.run.Owner, container, t.progress)
	var err error
	if state.Whole {
		err = c.prune(ctx)
	} else {
		err = t.origin.read(ctx, container, c.from(ctx))
		state.Cut = c.cut
	}
	if err == nil {
		err = writeJSON(c.to.path(stateFile), state)
	}
	delete(t.progress.retryAt, container.ID)
	switch {
	case err == nil, container.Running && isUnread(err):
	case container.Running: // It is not tried again early, and its failure must not put off the copy at its end.
		t.err = cmp.Or(t.err, err)
	case t.fail(container.ID, ended, err):
		return false
	}
	*kept = state
	return true
}

// fail notes a failure, and reports whether it is worth another try.
func (t *turn) fail(id string, ended time.Time, err error) (again bool) {
	age := t.now.Sub(ended)
	unread := isUnread(err)
	missing := unread && IsMissing(err)
	// A container that failed to start has no logs, which is nothing to report.
	if !missing {
		t.err = cmp.Or(t.err, fmt.Errorf("copy the logs of %s: %w", id, err))
	}
	if missing && age > missingPatience || unread && age > failurePatience {
		return false
	}
	retryAt := t.now.Add(min(max(age/4, time.Second), time.Hour))
	t.progress.retryAt[id] = retryAt
	t.comeBack(retryAt)
	return true
}
