package job

import (
	"fmt"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
)

// complete ends a task for good, and applies its role's completion policy.
func (j *Job) complete(t *task) {
	t.Detail.Ending = nil
	t.TaskCompletedTimestamp = j.timestamp()
	j.tasks.Transition(t, framework.TaskCompleted)
	j.loans.stale = true
	// A member that has succeeded keeps its container, since its gang may yet restart.
	if *t.ExitCode != framework.ExitSucceeded || !j.plan.Gang.Restart.Has(t.TaskRoleName) {
		j.deallocate(t)
	}
	j.applyCompletionPolicy(t)
}

func (j *Job) applyCompletionPolicy(t *task) {
	role := t.TaskRoleName
	failures, successes := j.tasks.Count(failed, role), j.tasks.Count(succeeded, role)
	switch {
	case *t.ExitCode == framework.ExitAMNonTransientException:
		j.endBecauseOf(t, fmt.Sprintf("Task %s cannot be started", name(t)))
	case *t.ExitCode == framework.ExitOutputsNotStored:
		j.endBecauseOf(t, fmt.Sprintf("Task %s could not store its outputs", name(t)))
	case !j.descriptor.TaskRoles[role].CompletionPolicy.Reached(*t.ExitType, failures, successes):
	case *t.ExitCode == framework.ExitSucceeded:
		j.endBecauseOf(t, fmt.Sprintf("Task %s succeeded, and role %s reached its minSucceededTaskCount with %d", name(t), role, successes))
	default:
		j.endBecauseOf(t, fmt.Sprintf("Task %s failed, and role %s reached its minFailedTaskCount with %d", nameWithRank(t), role, failures))
	}
}

// checkAllCompleted ends an application whose essential tasks have all completed.
func (j *Job) checkAllCompleted() {
	if essential := j.essentialRoles(); j.allCompleted(essential) {
		exit := j.exit(framework.ExitSucceeded, "")
		exit.TriggerMessage = new(fmt.Sprintf("All %d tasks completed, of which %d failed, and no role reached a threshold",
			j.size(essential...), j.tasks.Count(failed, essential...)))
		j.end(exit)
	}
}

func (j *Job) essentialRoles() []string {
	return slices.DeleteFunc(slices.Clone(j.plan.Roles), func(role string) bool { return !j.plan.Essential(role) })
}

func (j *Job) allCompleted(roles []string) bool {
	total := j.size(roles...)
	return total > 0 && j.tasks.Count(succeeded|failed, roles...) == total && j.state.Restarting == nil
}

// endIfComplete does not leave that to the end of the step, so that a helper's later failure,
// or the time limit, cannot fail a job whose work is done. An update may yet give it more.
func (j *Job) endIfComplete() {
	if j.status.Outcome == nil && j.allCompleted(j.essentialRoles()) {
		j.serveUpdate()
		j.advanceRollouts()
		j.checkAllCompleted()
	}
}

// timeLimit is when the application runs out of time, if it can.
func (j *Job) timeLimit() (at time.Time, limited bool) {
	limit, since := j.descriptor.MaxRunTimeSec, j.state.StartedAt
	at = since.Add(seconds(limit))
	doneInTime := j.exits.latest.Before(at) && j.onlySaving()
	return at, limit > 0 && !since.IsZero() && !doneInTime
}

// exitedTooLate reports whether a task's command outlasted the time limit.
func (j *Job) exitedTooLate(t *task) bool {
	limit, limited := j.timeLimit()
	return limited && !j.endOfRun(t).Before(limit)
}

// checkTimeLimit ends an application that had run out of time by a moment. All the exits
// before that must have been taken. One of those may be about to decide the result, once its
// outputs are saved or its gang has stopped, and the limit waits for that.
func (j *Job) checkTimeLimit(moment time.Time) {
	if limit, limited := j.timeLimit(); limited && !moment.Before(limit) && !j.resultIsBeingSaved() && !j.gangIsDoomed() {
		j.endIfComplete()
		j.end(j.exit(framework.ExitMaxRunTimeExceeded, fmt.Sprintf("The job ran for its maxRunTimeSec of %d.", j.descriptor.MaxRunTimeSec)))
	}
}

// successMayEnd reports whether a task's success may end the application while others run.
func (j *Job) successMayEnd(t *task) bool {
	hasHelpers := len(j.essentialRoles()) < len(j.plan.Roles)
	return hasHelpers || j.descriptor.TaskRoles[t.TaskRoleName].CompletionPolicy.MinSucceededTaskCount != nil
}

func (j *Job) exit(code int, diagnostics string) framework.ApplicationExit {
	return j.Settings.ExitSpec.ApplicationExit(code, diagnostics)
}

// endBecauseOf ends the application with a completed task's exit.
func (j *Job) endBecauseOf(t *task, message string) {
	j.noteFatalFailure(t)
	exit := j.exit(*t.ExitCode, "")
	exit.ExitDiagnostics = t.ExitDiagnostics
	exit.TriggerMessage = &message
	exit.TriggerTaskRoleName = new(t.TaskRoleName)
	exit.TriggerTaskIndex = new(t.TaskIndex)
	exit.TriggerRank = t.ExitRank
	j.explainHang(t, &exit)
	j.end(exit)
}

// end settles the application's outcome, unless it has one, and stops all tasks.
func (j *Job) end(exit framework.ApplicationExit) {
	if j.status.Outcome != nil {
		return
	}
	j.status.Outcome = &exit
	j.status.WaitingReason = ""
	j.status.Silence = nil
	j.changed = true
	j.Log.WithField("exitCode", *exit.ExitCode).Info("The application ends")
	for _, role := range j.plan.Roles {
		j.dropSpares(role)
	}
	for t := range j.tasks.In(unallocated|started, j.plan.Roles...) {
		j.withdraw(t)
		if hasStarted(t) {
			j.stop(t, stopOrder{Code: framework.ExitTaskStoppedOnAppCompletion, Grace: j.grace(t)})
		}
	}
}

// finishWhenStopped lets the executors go once no command runs. It leaves their leases
// for the service to free when the application is over, since until then the job's
// status shows those GPUs as its own.
func (j *Job) finishWhenStopped() {
	if j.finished || j.tasks.Count(started, j.plan.Roles...) > 0 || len(j.dropped) > 0 {
		return
	}
	// The AM ends with the application, so the ledger must have its verdicts first.
	j.closeSuspicions()
	if j.unrecordedVerdicts > 0 {
		return
	}
	j.finished = true
	j.ready.Finish = j.status.Outcome
	for container := range j.containers.owners {
		j.order(container, protocol.Order{})
	}
}
