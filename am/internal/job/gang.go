package job

import (
	"fmt"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
)

// blameAMember is the reason for a restart that a member's exit has caused. When all
// have stopped, concludeRestart finds that member and charges it the retry.
const blameAMember = ""

// openBarrier starts the prepared tasks once none of their gang is behind.
func (j *Job) openBarrier() {
	if j.state.Restarting != nil || j.tasks.Count(atBarrier, j.plan.Roles...) == 0 || j.tasks.Count(behind, j.admitted(j.plan.Gang.Barrier)...) > 0 {
		return
	}
	if j.isGathering() {
		return
	}
	roles := j.plan.Gang.Restart
	switch underWay := j.tasks.Count(started|succeeded, roles...) > 0; {
	case !underWay:
		j.beginGeneration()
	case j.tasks.Count(atBarrier, roles...) > 0:
		// The gang kept working while its new members got their containers. They cannot meet
		// without the others, so even those that have succeeded meanwhile run again.
		j.stopMembers("the gang was scaled up", j.grace)
		return
	}
	j.membership.urgent = true
	for t := range j.tasks.In(atBarrier, j.plan.Roles...) {
		j.startRun(t)
	}
}

// restartGang stops a running gang, with full grace, to start it again.
func (j *Job) restartGang(reason string) {
	if j.tasks.Count(started, j.plan.Gang.Restart...) > 0 {
		j.stopMembers(reason, j.grace)
	}
}

// shrinkGang restarts a gang after members were scaled away. It does so even if none
// is left, so that members added later start as a new generation. If a restart is
// under way already, the member that caused it may be gone, so nobody pays for it.
func (j *Job) shrinkGang() {
	const reason = "the gang was scaled down"
	j.stopMembers(reason, j.grace)
	if *j.state.Restarting == blameAMember {
		j.setRestarting(new(reason))
	}
}

// hasRunInGeneration reports whether a member runs, or has ended and waits for the others.
func hasRunInGeneration(t *task) bool {
	return hasStarted(t) || t.TaskState == framework.ContainerCompleted
}

func (j *Job) setRestarting(reason *string) {
	j.state.Restarting = reason
	j.changed = true
}

func (j *Job) stopMembers(reason string, grace func(*task) time.Duration) {
	if j.state.Restarting != nil {
		return
	}
	j.setRestarting(&reason)
	j.stopStartedMembers(grace)
}

func (j *Job) stopStartedMembers(grace func(*task) time.Duration) {
	for t := range j.tasks.In(started, j.plan.Gang.Members...) {
		if t.Detail.Stop == nil {
			j.stop(t, stopOrder{Code: framework.ExitGangRestarted, Grace: grace(t)})
		}
	}
}

// memberEnded is called when a member's run has ended. When one rank fails, the others
// soon fail too, and often report first. So all are stopped, and concludeRestart
// looks for the cause once all have ended.
func (j *Job) memberEnded(t *task) {
	_, again := j.policy(t).Decide(t.RetryState, *t.ExitType) // Some policies rerun even a success.
	if done := *t.ExitCode == 0 && !again; done && j.state.Restarting == nil {
		j.complete(t)
		return
	}
	j.stopAfterFault()
}

func (j *Job) stopAfterFault() {
	j.stopMembers(blameAMember, func(t *task) time.Duration { return min(j.grace(t), protocol.FaultGrace) })
}

// concludeRestart begins the next generation once the last has stopped. However
// many members failed, only the one that caused it pays.
func (j *Job) concludeRestart() {
	if j.state.Restarting == nil || j.tasks.Count(started, j.plan.Gang.Members...) > 0 || len(j.dropped) > 0 {
		return
	}
	var ended []*task
	for _, role := range j.plan.Roles {
		for _, t := range j.tasks.Tasks(role) {
			if t.TaskState == framework.ContainerCompleted {
				ended = append(ended, t)
			}
		}
	}
	for _, t := range ended {
		j.forgive(t)
	}
	reason := *j.state.Restarting
	j.setRestarting(nil)
	j.setTorn(false)
	if reason == blameAMember && len(ended) > 0 {
		cause := slices.MinFunc(ended, moreLikelyCause)
		reason = describeEnd(cause)
		if !j.chargeRetry(cause) {
			j.giveUpMember(cause)
		}
		// The members share one count. Otherwise a job that fails on every machine
		// would get the free retries once for each rank.
		for _, t := range ended {
			t.Detail.MachineFailures = cause.Detail.MachineFailures
		}
	}
	if j.status.Outcome != nil {
		return
	}
	j.status.RestartCount++
	j.status.RestartReason = reason
	j.noteRestart(reason)
	j.Log.Infof("Restarting the gang (restart %d): %s", j.status.RestartCount, reason)
	for t := range j.tasks.In(succeeded, j.plan.Gang.Members...) {
		j.tasks.Transition(t, framework.ContainerCompleted)
		j.rerun(t)
	}
	for _, t := range ended {
		if t.TaskState == framework.ContainerCompleted {
			j.rerun(t)
		}
	}
}

// giveUpMember completes a member that has no retry left. A runtime's ranks
// cannot meet without it, whatever the completion policy tolerates.
func (j *Job) giveUpMember(t *task) {
	j.complete(t)
	if len(j.plan.Gang.Ranked) > 0 && *t.ExitCode != 0 {
		j.endBecauseOf(t, fmt.Sprintf("Task %s failed, and the other ranks cannot run without it", nameWithRank(t)))
	}
}
