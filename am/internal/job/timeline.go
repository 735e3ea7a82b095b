package job

import (
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
)

// timeline keeps an outage from changing the job's result, by having the job take the ends
// of runs, and its time limit, in the order in which they happened.
//
// While reports are prompt that is the order in which they come, and only an exit that may
// decide the result waits. After a gap in the AM's hearing, executors call back one by one, and
// the first may tell of the last exit. So ends are queued until a roll call (rollcall.go) has
// brought all the news, and are then passed on by their dates (dating.go), as if the AM had
// been listening.
type timeline struct {
	// gapEnd is the last reason to suspect a gap, such as a late report or an executor that reconnected.
	gapEnd time.Time
	// heardUntil is when the last finished roll call began. All that happened before is known.
	heardUntil time.Time
	queue      []*runEnd
	call       *rollCall
	// inherited are the containers of earlier attempts, less some that need no more waiting for.
	inherited []*Allocation
	// reconnectedAt is when one of their executors last found this attempt.
	reconnectedAt time.Time
	// startUnsure says that the job's StartedAt is still by the clock of an earlier AM.
	startUnsure bool
}

// runEnd is an exit or the loss of a container.
type runEnd struct {
	task *task
	// It happened by latest, and counts as having happened at.
	at, latest time.Time
	// report is the executor's last word of an exit, and lose is set for a loss.
	report protocol.Report
	lose   func()
}

func (e *runEnd) succeeded() bool { return e.lose == nil && !isFailure(*e.report.Exit) }

// exitReported takes an executor's word that its command has ended.
func (j *Job) exitReported(t *task, report protocol.Report) {
	t.Detail.Habit = report.Exit.Habit
	switch d := &t.Detail; {
	case d.queued != nil:
		d.queued.report = report
	case d.exit != nil:
		j.noteExit(t, report)
	default:
		d.queued = &runEnd{task: t, at: d.endedAt, latest: d.endedAt, report: report}
		if j.mayDecide(t, *report.Exit) {
			// The first report after a gap may be a prompt one, and a result cannot be taken back.
			j.timeline.gapEnd = j.now
		}
		j.admit(d.queued, j.orderMatters(t, *report.Exit))
	}
}

// mayDecide reports whether an exit may end the job at once, while other tasks run. A gang's
// failure does not: all its members are stopped first, and so are heard anyway.
func (j *Job) mayDecide(t *task, exit protocol.Exit) bool {
	if t.Detail.Stop != nil || !j.tasks.Holds(t) || j.tasks.Count(started, j.plan.Roles...) < 2 {
		return false
	}
	if !isFailure(exit) {
		return j.successMayEnd(t)
	}
	hasThreshold := j.descriptor.TaskRoles[t.TaskRoleName].CompletionPolicy.MinFailedTaskCount != nil
	return hasThreshold && !j.plan.Gang.Restart.Has(t.TaskRoleName) && j.isLastTry(t, exit)
}

// orderMatters is false of an exit that has the same effect before and after any other.
func (j *Job) orderMatters(t *task, exit protocol.Exit) bool {
	if stop := t.Detail.Stop; exit.Cause == protocol.Stopped && stop != nil && stop.Code == framework.ExitGangRestarted {
		return false
	}
	return isFailure(exit) || j.descriptor.MaxRunTimeSec > 0 || !j.tasks.Holds(t) || j.successMayEnd(t)
}

// loseContainer ends whatever a task has in a container that is gone or given up.
func (j *Job) loseContainer(t *task, code int, diagnostics string) {
	if isSpare(t) {
		j.spareFailed(t, diagnostics)
		return
	}
	alloc := t.Detail.Allocation
	alloc.absent = true
	alloc.Leaving = true
	if alloc.awaitingReconnect() {
		j.timeline.gapEnd = j.now
	}
	// The loss of a lone task whose command had yet to start only makes it start elsewhere.
	orderMatters := t.Detail.queued != nil || hasStarted(t) && (t.PID != 0 || j.plan.Gang.Restart.Has(t.TaskRoleName))
	j.admit(&runEnd{task: t, at: alloc.answered, latest: j.now, lose: func() {
		if t.Detail.Allocation == alloc {
			j.endInLostContainer(t, code, diagnostics)
		}
	}}, orderMatters)
}

// admit passes an end on at once, unless an earlier one may be on its way.
func (j *Job) admit(e *runEnd, orderMatters bool) {
	l := &j.timeline
	if orderMatters && (len(l.queue) > 0 || !j.knowsAllBefore(e.latest)) {
		l.queue = append(l.queue, e)
		return
	}
	j.pass(e)
}

// knowsAllBefore reports whether no exit from before a moment can still be on its way.
func (j *Job) knowsAllBefore(moment time.Time) bool {
	l := &j.timeline
	if j.status.Outcome != nil || !l.heardUntil.Before(moment) {
		return true
	}
	if j.awaitsInherited() {
		return false
	}
	// A frozen AM may find its time limit past before it sees any sign of the gap.
	if limit, limited := j.timeLimit(); limited && !moment.Before(limit) && l.heardUntil.Before(limit) {
		return false
	}
	// Every executor that can call has done so within contactTimeout of the gap.
	gapEnd := later(l.gapEnd, j.stalls.resumedAt)
	return !l.heardUntil.Before(gapEnd) || moment.After(gapEnd.Add(contactTimeout))
}

func (j *Job) pass(e *runEnd) {
	if !e.succeeded() {
		j.endIfComplete()
	}
	switch d := &e.task.Detail; {
	case e.lose != nil:
		e.lose()
	case d.queued == e:
		d.queued = nil
		j.noteExit(e.task, e.report)
	}
}

// catchUp passes on, in order, all that has nothing earlier left to wait for.
func (j *Job) catchUp() {
	l := &j.timeline
	for j.status.Outcome != nil || j.rollIsCalled() {
		l.sort()
		for len(l.queue) > 0 && j.knowsAllBefore(l.queue[0].latest) {
			next := l.queue[0]
			l.queue = l.queue[1:]
			j.checkTimeLimit(next.at)
			j.pass(next)
			if j.status.Outcome == nil {
				j.concludeRestart()
			}
		}
		limit, limited := j.timeLimit()
		outOfTime := limited && j.status.Outcome == nil && j.due(limit)
		if len(l.queue) == 0 && (!outOfTime || j.knowsAllBefore(limit)) {
			l.queue = nil
			j.checkTimeLimit(j.now)
			return
		}
		if !j.callRoll() {
			return
		}
	}
}

// sort orders the queue. Nobody tells when a container was lost. A loss makes other tasks
// fail and makes none succeed, so it goes as early as it can after the successes.
func (l *timeline) sort() {
	var lastSuccess time.Time
	for _, e := range l.queue {
		if e.task.Detail.queued == e {
			e.at = e.task.Detail.endedAt
			e.latest = e.at
		}
		if e.succeeded() {
			lastSuccess = later(lastSuccess, e.at)
		}
	}
	for _, e := range l.queue {
		if e.lose != nil {
			e.at = later(e.at, later(lastSuccess, e.task.Detail.endedAt)).Add(time.Nanosecond)
		}
	}
	slices.SortStableFunc(l.queue, func(a, b *runEnd) int { return a.at.Compare(b.at) })
}
