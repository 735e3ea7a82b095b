package service

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server/keptlogs"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

const (
	logWorkers = 8
	// logPollPeriod is how soon the logs of a task are copied if its job goes on.
	logPollPeriod = 10 * time.Second
	// A deletion starts a sweep at once, but at most one in each logSweepPause.
	logSweepPeriod = 10 * time.Minute
	logSweepPause  = time.Second
)

// logCopier has the logs of every run copied, for one term as leader. It runs beside the
// steps and delays none. The store is its list of work: a run that is kept, and not marked
// as done, gets a turn, whenever it ended and whoever led then.
type logCopier struct {
	*controller
	turns *queue
	// listed is set once every run has been queued.
	listed atomic.Bool
	// sweepDue is signalled when a run has gone.
	sweepDue chan struct{}
	departed departures
	// unchanged holds a lastTurn for each name that has not ended.
	unchanged sync.Map
	// warned is the time of the latest warning, in epoch milliseconds. One node that is down
	// fails many runs again and again.
	warned atomic.Int64
}

// lastTurn lets a poll skip a run with one small read.
type lastTurn struct {
	of   runRevision
	next time.Time
}

type runRevision struct {
	uid, applicationID string
	state              framework.State
	tasks              int64
}

// Logs reads containers' logs. It is nil unless Config.Logs was set.
func (s *Service) Logs() *keptlogs.Keeper { return s.logs }

// LogsCopied reports whether this server leads, and has copied what it can of the logs so far.
func (s *Service) LogsCopied() bool {
	l := s.logCopier.Load()
	return l != nil && l.listed.Load() && !l.turns.busy()
}

// TakeLogs copies the logs that a container offers, if this server leads.
func (s *Service) TakeLogs(ctx context.Context, caller protocol.Caller, offer protocol.LogsOffer) protocol.LogsTaken {
	l := s.logCopier.Load()
	name, _ := s.index.owner(caller.ApplicationID)
	e := s.index.entry(name)
	container, err := yarn.ParseContainerID(caller.ContainerID)
	if l == nil || e == nil || err != nil || container.Attempt.Application.String() != caller.ApplicationID || e.ended() && s.logs.Done(e.uid, e.completed()) {
		return protocol.LogsTaken{}
	}
	pause, err := s.logs.Take(ctx, keptlogs.Owner{UID: e.uid, User: e.user}, caller.ContainerID, offer, time.Now())
	l.warn(ctx, e.name, err)
	if ptr.Value(s.index.entry(name)).uid != e.uid {
		pace.Nudge(l.sweepDue) // The run has gone meanwhile, and its sweep may have come before this copy.
	}
	return protocol.LogsTaken{Copied: err == nil, Pause: pause}
}

func (l *logCopier) warn(ctx context.Context, name string, err error) {
	if err != nil && ctx.Err() == nil && time.Since(time.UnixMilli(l.warned.Load())) > time.Minute {
		l.warned.Store(time.Now().UnixMilli())
		l.log.WithField("framework", name).WithError(err).Warn("Cannot keep some of the job's logs yet")
	}
}

// onChange runs with the Index locked.
func (l *logCopier) onChange(old, next *entry) {
	was, is := ptr.Value(old), ptr.Value(next)
	if old != nil && was.uid != is.uid {
		l.unchanged.Delete(was.name)
		l.departed.add(old)
		pace.Nudge(l.sweepDue)
	}
	state := is.summary.FrameworkState
	justEnded := was.uid != is.uid || was.summary.FrameworkState != state || was.completed() != is.completed()
	if justEnded && (state == framework.ApplicationCompleted || state == framework.FrameworkCompleted) {
		l.turns.add(is.name)
	}
}

// completed is when the run ended, or 0.
func (e *entry) completed() int64 { return ptr.Value(e.summary.FrameworkCompletedTimestamp) }

func (l *logCopier) run(ctx context.Context) {
	l.logs.Reset()
	l.logCopier.Store(l)
	defer l.logCopier.Store(nil)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { l.turns.run(ctx, logWorkers, l.work) })
	running.Go(func() {
		every(ctx, logPollPeriod, func(context.Context) { l.queue(func(e *entry) bool { return !e.ended() }) })
	})
	if await(ctx, l.index.allRead) != nil {
		return
	}
	l.queue(func(*entry) bool { return true })
	l.listed.Store(true)
	running.Go(func() {
		trimming := outage{log: l.log, what: "drop the oldest kept logs"}
		every(ctx, logPollPeriod, func(ctx context.Context) { trimming.note(ctx, l.trim(ctx)) })
	})

	sweeping := outage{log: l.log, what: "remove the logs of runs that have gone"}
	for ctx.Err() == nil {
		sweeping.note(ctx, l.sweep(ctx))
		pace.Pause(ctx, logSweepPause)
		wait, cancel := context.WithTimeout(ctx, logSweepPeriod)
		_ = await(wait, l.sweepDue)
		cancel()
	}
}

func (l *logCopier) queue(wanted func(*entry) bool) {
	for _, e := range l.index.filter(wanted) {
		l.turns.add(e.name)
	}
}

func (l *logCopier) trim(ctx context.Context) error {
	dropped, err := l.logs.Trim(ctx, func() (runs []keptlogs.Run) {
		for _, e := range l.index.filter(func(e *entry) bool { return e.listed && e.ended() }) {
			runs = append(runs, keptlogs.Run{Owner: keptlogs.Owner{UID: e.uid, User: e.summary.UserName}, Completed: e.completed()})
		}
		return runs
	})
	if len(dropped) > 0 {
		l.log.WithField("runs", len(dropped)).Info("Dropped the logs of old runs, since the disk is nearly full")
	}
	return err
}

func (l *logCopier) keptRuns(ctx context.Context) (map[string]bool, error) {
	uids, complete := l.index.KeptUIDs()
	if !complete {
		return nil, errors.New("some run cannot be read, and they may be its logs")
	}
	if err := l.leader.Confirm(ctx); err != nil {
		return nil, err
	}
	return uids, nil
}

func (l *logCopier) work(ctx context.Context, name string, _ int) requeue {
	e := l.index.entry(name)
	if e == nil || !e.listed || e.ended() && l.logs.Done(e.uid, e.completed()) {
		return requeue{}
	}
	next, err := l.takeTurn(ctx, e)
	switch {
	case isUnreadable(err) || errors.Is(err, zkstore.ErrDetailsLost):
		return requeue{}
	case err != nil:
		return afterFailure
	case next.IsZero():
		return requeue{}
	case !next.After(time.Now()):
		l.turns.add(name) // With no timer in between, the queue stays busy.
	}
	return after(time.Until(next))
}

// takeTurn returns when the next is due. Its error is the store's.
func (l *logCopier) takeTurn(ctx context.Context, e *entry) (next time.Time, err error) {
	revision := runRevision{uid: e.uid, applicationID: e.applicationID, state: e.summary.FrameworkState}
	if e.live && !e.earlier {
		revision.tasks, err = l.config.Store.TasksRevision(ctx, e.name)
		if err != nil {
			return next, err
		}
	}
	stored, _ := l.unchanged.Load(e.name)
	if last, _ := stored.(lastTurn); last.of == revision && (last.next.IsZero() || last.next.After(time.Now())) {
		return last.next, nil
	}
	run, err := l.readRun(ctx, e)
	if err != nil {
		return next, err
	}
	if run.Completed != 0 || len(run.Containers)+len(run.Applications) > 0 {
		next, err = l.logs.Copy(ctx, run, time.Now())
	}
	l.warn(ctx, e.name, err)
	l.unchanged.Delete(e.name)
	if !e.ended() {
		l.unchanged.Store(e.name, lastTurn{revision, next})
	}
	return next, nil
}

var errRunChanged = errors.New("the run changed while it was read")

// readRun is empty for a run that the service has yet to adopt.
func (l *logCopier) readRun(ctx context.Context, e *entry) (keptlogs.Run, error) {
	store := l.config.Store
	snapshot, err := store.Snapshot(ctx, e.name, nil)
	record := snapshot.Record
	if err != nil || record == nil || record.Request == nil || record.UID != e.uid {
		return keptlogs.Run{}, err
	}
	expandErr := store.Expand(&snapshot)
	job, tasks, tasksErr := store.Tasks(ctx, e.name)
	history, historyErr := store.TaskHistory(ctx, e.name)
	// Those reads go by name, and the name may have had a new run or attempt since.
	after, err := store.Snapshot(ctx, e.name, nil)
	if now := ptr.Value(after.Record); err == nil && (now.UID != record.UID || now.Attempt != record.Attempt) {
		err = errRunChanged
	}
	if err := cmp.Or(err, expandErr, tasksErr, historyErr); err != nil {
		return keptlogs.Run{}, err
	}
	if job.UID != record.UID || job.Attempt != record.Attempt {
		tasks = nil
	}
	return runOf(record, tasks, history), nil
}

// runOf lists every container whose logs the API can be asked for.
func runOf(record *zkstore.Record, tasks map[string][]framework.TaskStatus, history []framework.TaskAttempt) keptlogs.Run {
	run := keptlogs.Run{
		Owner:     keptlogs.Owner{UID: record.UID, User: record.Request.Descriptor.User.Name},
		Present:   ptr.Value(record.Status.ApplicationID),
		Completed: ptr.Value(record.Status.FrameworkCompletedTimestamp),
	}
	for _, attempt := range record.History {
		if attempt.ApplicationID != nil && attempt.LaunchedTimestamp != nil {
			run.Applications = append(run.Applications, keptlogs.Application{
				ID: *attempt.ApplicationID, Ended: ptr.Value(attempt.CompletedTimestamp), MasterLogURL: attempt.MasterLogURL,
			})
		}
	}
	containers := map[string]keptlogs.Container{}
	add := func(status framework.ContainerStatus, ended int64) {
		if status.ContainerID == nil || status.LaunchedTimestamp == nil {
			return
		}
		c, known := containers[*status.ContainerID]
		if !known {
			c = keptlogs.Container{ID: *status.ContainerID, Node: status.NodeHTTPAddress, FirstRun: status.Run}
		}
		c.Address = cmp.Or(keptlogs.AddressOf(status), c.Address)
		c.Ended = max(c.Ended, ended)
		c.Running = ended == 0
		containers[c.ID] = c
	}
	for _, attempt := range history {
		add(attempt.ContainerStatus, ptr.Value(cmp.Or(attempt.CompletedTimestamp, attempt.LaunchedTimestamp)))
	}
	for _, role := range tasks {
		for _, task := range role {
			add(task.ContainerStatus, ptr.Value(cmp.Or(task.CompletedTimestamp, record.Status.ApplicationCompletedTime)))
		}
	}
	// Those that ended first come first: they are the likeliest to explain a failure.
	run.Containers = slices.SortedFunc(maps.Values(containers), func(a, b keptlogs.Container) int {
		return cmp.Or(cmp.Compare(a.Ended, b.Ended), cmp.Compare(a.ID, b.ID))
	})
	return run
}
