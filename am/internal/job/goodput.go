package job

import (
	"fmt"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
)

// silentStartLimit is how long a start-up may be silent. A job whose first output comes later
// was at work meanwhile, as far as anyone can tell.
const silentStartLimit = 2 * time.Minute

// goodputWatch is what the account of the job's time needs beyond JobStatus.Goodput. None of it
// is stored: a new AM goes on in the last span, and dates changes by its executors' reports.
type goodputWatch struct {
	// commanded says that a command has started since the last step, and progressed that one
	// has shown progress since the last restart.
	commanded, progressed bool
	// silentStart says that the job counts as running though it has shown no progress yet.
	silentStart bool
	// commandsStarted is set while the first progress has put off the start of the last span.
	// It is when that began before.
	commandsStarted int64
	// firstStop and lastStop are when the first and the last of the runs that ended since the
	// last step stopped doing useful work, and failed says that one did not succeed.
	firstStop, lastStop time.Time
	failed              bool
	// hungSince is the last progress of the task that was last found to hang, and deadSince
	// is when the last machine that was given up had died.
	hungSince, deadSince time.Time
	// restart is the reason for one that was decided since the last step.
	restart string
}

// workingRoles are those whose tasks decide the job's phase.
func (j *Job) workingRoles() []string {
	if len(j.plan.Gang.Restart) > 0 {
		return j.plan.Gang.Restart
	}
	return j.essentialRoles()
}

func (j *Job) decidesPhase(t *task) bool {
	if len(j.plan.Gang.Restart) > 0 {
		return j.plan.Gang.Restart.Has(t.TaskRoleName)
	}
	return j.plan.Essential(t.TaskRoleName)
}

// noteCommand takes a report of a command that runs.
func (j *Job) noteCommand(t *task, report protocol.Report) {
	if j.decidesPhase(t) && t.Detail.Stop == nil {
		j.goodput.commanded = true
		j.goodput.progressed = j.goodput.progressed || report.Progressed
	}
}

// noteHang is called before tasks are stopped for having made no progress since then.
func (j *Job) noteHang(since time.Time) {
	j.goodput.hungSince = since
	j.goodput.noteStop(since, framework.ExitTaskHung) // A gang's restart begins now, before any run has ended.
}

// noteUnheard is called before a task is given up with its machine, which has been dead since then.
func (j *Job) noteUnheard(t *task, since time.Time) {
	if hasStarted(t) && j.decidesPhase(t) {
		j.goodput.deadSince = since
	}
}

// noteEnd is called as a run ends, while the task still has its details.
func (j *Job) noteEnd(t *task, r result) {
	if !hasStarted(t) || !j.decidesPhase(t) {
		return
	}
	w, at := &j.goodput, j.endOfRun(t)
	if stop := t.Detail.Stop; stop != nil && !stop.givenAt.IsZero() {
		at = earlier(at, stop.givenAt)
	}
	if r.code == framework.ExitTaskHung && !w.hungSince.IsZero() {
		at = earlier(at, w.hungSince)
	}
	if r.lost && !w.deadSince.IsZero() {
		at = earlier(at, w.deadSince)
	}
	w.noteStop(at, r.code)
}

func (w *goodputWatch) noteStop(at time.Time, code int) {
	if w.firstStop.IsZero() || at.Before(w.firstStop) {
		w.firstStop = at
	}
	w.lastStop = later(w.lastStop, at)
	w.failed = w.failed || code != framework.ExitSucceeded
}

// noteRestart is called when the gang has stopped, and is to start again.
func (j *Job) noteRestart(reason string) {
	j.goodput.restart = reason
	j.goodput.progressed = false
}

// noteRetry is called before a task runs again on its own. The job loses time to that only
// if it is left with no other that runs.
func (j *Job) noteRetry(t *task) {
	if len(j.plan.Gang.Restart) > 0 || !j.decidesPhase(t) || !t.Detail.Ending.Ran || j.isWorking() {
		return
	}
	reason := fmt.Sprintf("task %s on %s ended with exit code %d", nameWithRank(t), *t.Host, *t.ExitCode)
	if *t.ExitCode < 0 && t.ExitDescription != nil {
		reason += ": " + *t.ExitDescription
	}
	j.noteRestart(reason)
}

// isWorking reports whether some task runs and is not being stopped, or in a gang all that have started.
func (j *Job) isWorking() bool {
	roles := j.workingRoles()
	working := j.tasks.Count(ready, roles...)
	if len(j.plan.Gang.Restart) == 0 {
		return working > 0
	}
	return working > 0 && j.state.Restarting == nil && working+j.tasks.Count(saving, roles...) == j.tasks.Count(started, roles...)
}

// accountTime is the last rule of a step. The account changes only when the phase does, and
// readers add the time since. So a job at work costs no write.
func (j *Job) accountTime() {
	w, before := &j.goodput, j.status.Goodput
	account := j.accountForRestart(before)
	switch {
	case j.status.Outcome != nil:
		account = j.accountForEnd(account)
	case j.isWorking():
		account = j.accountForWork(account)
	case account.Last().Phase != framework.PhaseLost:
		account = j.accountForPause(account)
	}
	if account.Last() != before.Last() || account.RestartCount != before.RestartCount {
		j.status.Goodput = account
		j.changed = true
	}
	if account.Last().Phase != framework.PhaseRunning {
		w.silentStart = false
		w.commandsStarted = 0
		w.deadSince = time.Time{}
	}
	w.commanded = false
	w.firstStop = time.Time{}
	w.lastStop = time.Time{}
	w.failed = false
	w.restart = ""
}

// onAccountClock turns a time into a timestamp by the clock of the AM that started the job.
// A later AM's may be minutes from that, and it learns the job's age from its executors.
func (j *Job) onAccountClock(at time.Time) int64 {
	if j.status.StartedTimestamp == 0 {
		return at.UnixMilli()
	}
	return j.status.StartedTimestamp + at.UnixMilli() - j.state.StartedAt.UnixMilli()
}

// stoppedAt is when the job's work stopped: a gang's with its first member's, unless all went well.
func (j *Job) stoppedAt() int64 {
	switch w := &j.goodput; {
	case w.lastStop.IsZero():
		return j.onAccountClock(j.now)
	case w.failed && len(j.plan.Gang.Restart) > 0:
		return j.onAccountClock(w.firstStop)
	default:
		return j.onAccountClock(w.lastStop)
	}
}

// isUndecided reports whether the gang is stopping, so that nobody knows yet if it restarts, and why.
func isUndecided(account framework.Goodput) bool {
	return account.Last().Phase == framework.PhaseLost && account.Last().Reason == ""
}

func (j *Job) accountForRestart(account framework.Goodput) framework.Goodput {
	reason := j.goodput.restart
	if (j.state.Restarting != nil || reason != "") && !isUndecided(account) && j.status.Outcome == nil {
		account = account.Enter(framework.PhaseLost, j.stoppedAt(), "")
	}
	if reason != "" && isUndecided(account) {
		account = account.Recast(framework.PhaseLost, reason)
	}
	return account
}

func (j *Job) accountForEnd(account framework.Goodput) framework.Goodput {
	w, at := &j.goodput, j.stoppedAt()
	switch running := account.Last().StartTimestamp; {
	case account.Last().Phase == framework.PhaseEnding:
		return account
	case isUndecided(account):
		return account.Recast(framework.PhaseEnding, "")
	case w.commandsStarted != 0 && *j.status.Outcome.ExitCode == framework.ExitSucceeded && at-running < running-w.commandsStarted:
		// It was silent for most of its time, and then succeeded. That was its work, not a start-up.
		account = account.Undo().Enter(framework.PhaseRunning, w.commandsStarted, "")
	}
	return account.Enter(framework.PhaseEnding, at, "")
}

// accountForWork counts a job as running once its commands have started, since it may never
// print. If its first progress follows soon, the time until then turns out to be a start-up.
func (j *Job) accountForWork(account framework.Goodput) framework.Goodput {
	w, now := &j.goodput, j.onAccountClock(j.now)
	if account.Last().Phase != framework.PhaseRunning {
		w.silentStart = !w.progressed
		return account.Enter(framework.PhaseRunning, j.onAccountClock(j.workingSince()), "")
	}
	if !w.silentStart || !w.progressed {
		return account
	}
	w.silentStart = false
	since := account.Last().StartTimestamp
	if now-since > silentStartLimit.Milliseconds() {
		return account
	}
	w.commandsStarted = since
	account = account.Undo()
	if account.Last().Phase != framework.PhaseLost {
		account = account.Enter(framework.PhaseStarting, since, "")
	}
	return account.Enter(framework.PhaseRunning, now, "")
}

// workingSince is earlier than now if the commands started while no AM listened.
func (j *Job) workingSince() time.Time {
	var since time.Time
	for t := range j.tasks.In(ready, j.workingRoles()...) {
		if t.Detail.Probed || t.Detail.RunningSince.IsZero() {
			return j.now
		}
		since = later(since, t.Detail.RunningSince)
	}
	return earlier(since, j.now)
}

// accountForPause is for a job that neither works nor restarts.
func (j *Job) accountForPause(account framework.Goodput) framework.Goodput {
	roles, last := j.workingRoles(), account.Last().Phase
	hasStarted := j.tasks.Count(started, roles...) > 0
	phase := framework.PhaseFetching
	switch gang := j.admitted(j.plan.Gang.Barrier); {
	case last == framework.PhaseRunning && hasStarted && (len(j.plan.Gang.Restart) > 0 || j.tasks.Count(stopping|saving, roles...) > 0):
		return account // What follows, and since when, is known once a run has ended.
	case hasStarted && (len(gang) > 0 || j.goodput.commanded || last == framework.PhaseStarting):
		phase = framework.PhaseStarting
	case j.tasks.Count(unallocated, gang...) > 0, j.tasks.Count(allocated, roles...) == 0:
		phase = framework.PhaseWaiting
	}
	if phase == last {
		return account
	}
	return account.Enter(phase, j.stoppedAt(), "")
}
