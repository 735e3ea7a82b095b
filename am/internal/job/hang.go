package job

import (
	"cmp"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/stacks"
)

// hangWatch is what the job needs to tell that its tasks hang.
type hangWatch struct {
	// gangExitAt is when a run in the gang last ended, or this attempt began.
	gangExitAt time.Time
	readings   stackReadings
	silence    silenceWatch
}

// silenceLimits are the progress and startup timeouts that a task's executor
// watches. One with none of its own borrows those of its gang, so that the AM
// hears whether it makes progress.
func (j *Job) silenceLimits(t *task) (progress, startup time.Duration) {
	service := j.service(t)
	if group := j.plan.Gang.Progress; !watchesProgress(service) && group.Has(t.TaskRoleName) {
		for _, role := range group {
			if other := j.descriptor.TaskRoles[role].TaskService; watchesProgress(other) {
				service = other
				break
			}
		}
	}
	return seconds(service.ProgressTimeoutSec), seconds(service.StartupTimeoutSec)
}

func watchesProgress(service framework.TaskService) bool {
	return service.ProgressTimeoutSec > 0 || service.StartupTimeoutSec > 0
}

// noteProgress takes what a running task's report says of its progress.
func (j *Job) noteProgress(t *task, report protocol.Report) {
	if report.SilentSince != 0 && t.Detail.silentSince.IsZero() {
		j.logFor(t).Debug("The task shows no progress")
	}
	t.Detail.silentSince = time.Time{}
	t.Detail.suspended = report.Suspended
	if report.SilentSince != 0 {
		t.Detail.silentSince = time.UnixMilli(report.SilentSince)
	}
	j.noteLull(t, report.Lull)
	j.tasks.Reindex(t)
}

func (j *Job) detectHangs() {
	j.flagSilence()
	defer j.hangs.readings.dropAnswered()
	// An exit that is still queued may explain the silence.
	if j.tasks.Count(silent, j.plan.Roles...) == 0 || len(j.timeline.queue) > 0 {
		return
	}
	group := j.plan.Gang.Progress
	for _, role := range j.plan.Roles {
		if !group.Has(role) {
			for t := range j.tasks.In(silent, role) {
				j.taskHung(t)
			}
		}
	}
	if j.state.Restarting == nil && j.allSilent(group) && j.exitIsOld(group) {
		j.gangHung(slices.Collect(j.tasks.In(started, group...)))
	}
}

// exitIsOld reports whether a whole progress timeout has passed since a member last
// exited. That member may have been the only one that printed, so the silence of the
// others before its exit proves nothing.
func (j *Job) exitIsOld(roles []string) bool {
	for t := range j.tasks.In(silent, roles...) {
		return j.due(j.hangs.gangExitAt.Add(cmp.Or(j.silenceLimits(t))))
	}
	return false
}

// allSilent reports whether no task makes progress that the AM can hear of.
func (j *Job) allSilent(roles []string) bool {
	for t := range j.tasks.In(started, roles...) {
		if t.Detail.silentSince.IsZero() && !j.isCutOff(t.Detail.Allocation) {
			return false
		}
	}
	return true
}

func (j *Job) gangHung(tasks []*task) {
	victims := tasks
	if !j.plan.Gang.Generations {
		victims = slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return !watchesProgress(j.service(t)) || t.Detail.Stop != nil })
	}
	if len(victims) == 0 {
		return
	}
	since := slices.MaxFunc(tasks, func(a, b *task) int { return a.Detail.silentSince.Compare(b.Detail.silentSince) }).Detail.silentSince
	found := j.stacksOf(tasks, since)
	if found == nil {
		return
	}
	if j.plan.Gang.Generations {
		j.setRestarting(new(blameAMember))
	}
	j.stopHung(hang{tasks: tasks, since: since, stacks: j.withExitedMembers(*found), isGang: true}, victims)
}

// withExitedMembers adds the gang's tasks that have succeeded, since the rest may be waiting for them.
func (j *Job) withExitedMembers(found framework.Stacks) framework.Stacks {
	exited := framework.UnreadGroup{Reason: stacks.Ended + " with exit code 0"}
	for t := range j.tasks.In(succeeded, j.plan.Gang.Progress...) {
		exited.Processes = append(exited.Processes, framework.Process{TaskRoleName: t.TaskRoleName, TaskIndex: t.TaskIndex})
	}
	if len(exited.Processes) > 0 {
		found.Unread = append(slices.Clip(found.Unread), exited)
	}
	return found
}

func (j *Job) taskHung(t *task) {
	tasks := []*task{t}
	if found := j.stacksOf(tasks, t.Detail.silentSince); found != nil {
		j.stopHung(hang{tasks: tasks, since: t.Detail.silentSince, stacks: *found}, tasks)
	}
}
