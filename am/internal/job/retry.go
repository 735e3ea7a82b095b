package job

import (
	"time"

	"github.com/heddle/heddle/framework"
)

const (
	// maxMachineFailures bounds the failures in a row that are blamed on machines. A job
	// that fails on every machine is itself at fault.
	maxMachineFailures = 3
	// maxFailuresHere is how many failures in a row move a task to another node.
	maxFailuresHere = 3
	// healthySpell is the length of a run after which its failure is no part of a crash loop.
	healthySpell = 10 * time.Second
)

// blame says who pays for the end of a run.
type blame string

const (
	// blameTask leaves the exit to the task's retry policy.
	blameTask blame = "task"
	// blameCluster retries whatever the policy says, and spends none of its retries.
	blameCluster blame = "cluster"
	// blameMachine does the same, up to maxMachineFailures times in a row.
	blameMachine blame = "machine"
	// blameExecutor does the same, up to maxExecutorLosses times.
	blameExecutor blame = "executor"
	// blameNobody runs the task again and moves no counter.
	blameNobody blame = "nobody"
)

// blameFor says who pays for an exit code. ran is false if the command never started.
func (j *Job) blameFor(t *task, code int, ran bool) blame {
	switch code {
	case framework.ExitGangRestarted, framework.ExitRolledOver, framework.ExitContainerPortConflict,
		framework.ExitContainerAbortedOnAMRestart, framework.ExitContainerExpired:
		return blameNobody
	case framework.ExitContainerMigrateTaskRequested, framework.ExitContainerPreempted, framework.ExitNodeDrained,
		framework.ExitContainerNodeLost, framework.ExitContainerNodeDisksFailed, framework.ExitContainerRMResyncLost,
		framework.ExitContainerAborted, framework.ExitContainerKilledByRM, framework.ExitContainerKilledByNode,
		framework.ExitContainerKilledOnAppCompletion:
		return blameCluster
	case framework.ExitExecutorLost:
		if j.executorLosses(t) < maxExecutorLosses {
			return blameExecutor
		}
		return blameTask
	case framework.ExitAMNonTransientException:
		return blameTask
	}
	if code == framework.ExitMachineFault || !ran && t.Detail.MachineFailures < maxMachineFailures {
		return blameMachine
	}
	return blameTask
}

// retryOrComplete decides whether a task runs again. For the members of a gang that
// restarts as one, concludeRestart decides instead.
func (j *Job) retryOrComplete(t *task) {
	if j.haltsRollout(t) || j.chargeRetry(t) {
		j.noteRetry(t)
		j.rerun(t)
		return
	}
	j.complete(t)
}

// chargeRetry counts a retry against whoever is to blame, or reports false if the
// task has none left.
func (j *Job) chargeRetry(t *task) bool {
	d := &t.Detail
	j.forgive(t)
	d.ExecutorLosses = j.executorLosses(t)
	switch d.Ending.Blame {
	case blameNobody:
		if *t.ExitCode != framework.ExitContainerPortConflict {
			return true
		}
		j.countFailureHere(t, "where its ports kept being taken")
	case blameCluster:
		t.RetryState = t.RetryState.Count(*t.ExitType)
		if !mayRecurAtOnce(*t.ExitCode) {
			return true
		}
	case blameMachine:
		t.RetryState = t.RetryState.Count(framework.TransientNormal)
		d.MachineFailures++
	case blameExecutor:
		t.RetryState = t.RetryState.Count(framework.TransientNormal)
		j.countExecutorLoss(t)
	default:
		next, retry := j.policy(t).Decide(t.RetryState, *t.ExitType)
		if !retry || *t.ExitCode == framework.ExitAMNonTransientException {
			return false
		}
		t.RetryState = next
		if *t.ExitCode != framework.ExitSucceeded {
			j.countFailureHere(t, "where it kept failing")
		}
	}
	j.backOff(t)
	return true
}

// forgive forgets the failures that a task's last run has outlasted.
func (j *Job) forgive(t *task) {
	if j.ranHealthy(t) {
		t.Detail.Streak = 0
	}
	if j.ranLong(t) {
		t.Detail.FailuresHere = 0
		t.Detail.MachineFailures = 0
	}
}

// mayRecurAtOnce is true of the cluster's faults that the next container can meet as soon
// as it starts. Their retries are free and have no limit, so they must not come at full speed.
func mayRecurAtOnce(code int) bool {
	switch code {
	case framework.ExitContainerAborted, framework.ExitContainerKilledByRM, framework.ExitContainerKilledByNode,
		framework.ExitContainerKilledOnAppCompletion, framework.ExitContainerNodeDisksFailed:
		return true
	}
	return false
}

func (j *Job) countFailureHere(t *task, reason string) {
	t.Detail.FailuresHere++
	switch failures := t.Detail.FailuresHere; {
	case j.ranHealthy(t) && j.descriptor.RestartsWarm():
		if failures >= maxFailuresHere-1 {
			j.doubtHost(t, reason)
		}
	case failures >= maxFailuresHere:
		j.moveAway(t, reason)
	}
}

// ranHealthy reports whether a task's last run lasted long enough that its retry need not wait.
func (j *Job) ranHealthy(t *task) bool {
	return j.runLength(t) > min(healthySpell, j.Settings.RetryMaxDelay)
}

// ranLong reports whether a task's last run lasted long enough that the failures
// before it no longer count against its machine.
func (j *Job) ranLong(t *task) bool { return j.runLength(t) > j.Settings.RetryMaxDelay }

// runLength is how long the command has run. The set-up before it does not count, or one
// that is slow to fail would end every streak, and be excused for ever.
func (j *Job) runLength(t *task) time.Duration {
	if t.Detail.RunningSince.IsZero() {
		return 0
	}
	return j.endOfRun(t).Sub(t.Detail.RunningSince)
}

func (j *Job) policy(t *task) framework.RetryPolicy {
	return j.descriptor.TaskRoles[t.TaskRoleName].TaskRetryPolicy
}

// backOff delays every retry in a row but the first.
func (j *Job) backOff(t *task) {
	d := &t.Detail
	if d.Streak > 0 {
		delay := min(j.Settings.RetryMinDelay<<min(d.Streak-1, 20), j.Settings.RetryMaxDelay)
		d.NotBefore = j.now.Add(delay)
		if j.plan.Gang.Barrier.Has(t.TaskRoleName) {
			j.wait.backOffEnds = later(j.wait.backOffEnds, d.NotBefore)
		}
	}
	d.Streak++
}
