package job

import (
	"cmp"
	"slices"

	"github.com/heddle/heddle/internal/protocol"
)

// exitOrder keeps the time that a task takes to save from changing the job's result. A chief
// may succeed and save for a minute, while its workers fail for lack of it and have nothing
// to save. So an exit is held back while an earlier one, which may end the job, is on its way.
type exitOrder struct {
	count int
	// successes and failures are the exits that may end the job, and held those that wait
	// for them. Each is in order, and may begin with some whose run has ended.
	successes, failures, held []*pendingExit
}

// pendingExit is the end of a command whose run has not ended.
type pendingExit struct {
	protocol.Exit
	task   *task
	number int
	// saved says that its executor has reported Exited.
	saved bool
}

func (e *pendingExit) failed() bool { return e.Cause != protocol.Finished || e.Code != 0 }

func (e *pendingExit) over() bool { return e.task.Detail.exit != e }

// noteExit takes word that a command has ended, and whether its outputs are dealt with.
func (j *Job) noteExit(t *task, report protocol.Report) {
	e, saved := t.Detail.exit, report.Phase == protocol.Exited
	if e == nil {
		j.exits.count++
		e = &pendingExit{task: t, number: j.exits.count}
	}
	e.Exit = *report.Exit
	waits := hasStarted(t) && j.mustWait(e)
	if saved && !waits {
		j.runExited(t, e.Exit, report.PID)
		return
	}
	if !hasStarted(t) {
		return
	}
	if saved && !e.saved { // Those that it waits for must not wait for it in turn.
		e.saved = true
		j.endSaving(t, result{unsaved: e.Unsaved})
	}
	if t.Detail.exit == nil {
		t.Detail.exit = e
		j.noteSaving(t, report)
		j.lineUp(e)
	}
	at, listed := slices.BinarySearchFunc(j.exits.held, e, func(a, b *pendingExit) int { return cmp.Compare(a.number, b.number) })
	switch {
	case !waits:
		j.stopGangAfter(e)
	case !listed:
		j.exits.held = slices.Insert(j.exits.held, at, e)
	}
}

func (j *Job) lineUp(e *pendingExit) {
	t := e.task
	if !j.tasks.Holds(t) || t.Detail.Stop != nil || j.status.Outcome != nil {
		return
	}
	if e.failed() {
		if _, again := j.policy(t).Decide(t.RetryState, j.Settings.ExitSpec.Lookup(e.Code).Type); !again {
			j.exits.failures = append(j.exits.failures, e)
		}
		return
	}
	hasHelpers := slices.ContainsFunc(j.plan.Roles, func(role string) bool { return !j.plan.Essential(role) })
	if hasHelpers || j.descriptor.TaskRoles[t.TaskRoleName].CompletionPolicy.MinSucceededTaskCount != nil {
		j.exits.successes = append(j.exits.successes, e)
	}
}

func (j *Job) mustWait(e *pendingExit) bool {
	follows := func(line *[]*pendingExit) bool {
		for len(*line) > 0 && (*line)[0].over() {
			*line = (*line)[1:]
		}
		return len(*line) > 0 && (*line)[0].number < e.number
	}
	return j.status.Outcome == nil && (follows(&j.exits.failures) || e.failed() && follows(&j.exits.successes))
}

// stopGangAfter stops a gang as soon as a member has failed, though that still saves.
func (j *Job) stopGangAfter(e *pendingExit) {
	if t := e.task; e.failed() && j.status.Outcome == nil && j.plan.Gang.Restart.Has(t.TaskRoleName) && j.tasks.Holds(t) {
		j.stopAfterFault()
	}
}

// releaseExits applies, in order, the exits that have nothing left to wait for.
func (j *Job) releaseExits() {
	for len(j.exits.held) > 0 {
		e := j.exits.held[0]
		if !e.over() && j.mustWait(e) {
			return
		}
		j.exits.held = j.exits.held[1:]
		switch {
		case e.over():
		case e.saved:
			j.runExited(e.task, e.Exit, e.task.PID)
		default:
			j.stopGangAfter(e)
		}
		if j.status.Outcome == nil {
			j.concludeRestart()
			j.checkAllCompleted()
		}
	}
}
