package job

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
)

// hangWatch is what the job needs to tell that its tasks hang.
type hangWatch struct {
	// gangExitAt is when a run in the gang last ended, or this attempt began.
	gangExitAt time.Time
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
	j.tasks.Reindex(t)
}

func (j *Job) detectHangs() {
	// An exit that is still queued may explain the silence.
	if j.tasks.Count(silent, j.plan.Roles...) == 0 || len(j.timeline.queue) > 0 {
		return
	}
	group := j.plan.Gang.Progress
	for _, role := range j.plan.Roles {
		if !group.Has(role) {
			for t := range j.tasks.In(silent, role) {
				j.stopHung(t, framework.ExitTaskHung, t.Detail.silentSince)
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
	since := slices.MaxFunc(tasks, func(a, b *task) int { return a.Detail.silentSince.Compare(b.Detail.silentSince) }).Detail.silentSince
	if !j.plan.Gang.Generations {
		for _, t := range tasks {
			if watchesProgress(j.service(t)) {
				j.stopHung(t, framework.ExitTaskHung, since)
			}
		}
		return
	}
	// A rank that is cut off or suspended holds up the others. Failing that, no
	// rank is more to blame than the first.
	suspect := slices.MaxFunc(tasks, func(a, b *task) int { return cmp.Compare(hangCauseRank(a), hangCauseRank(b)) })
	j.setRestarting(new(blameAMember))
	for _, t := range tasks {
		if t == suspect && !t.Detail.silentSince.IsZero() {
			j.stopHung(t, framework.ExitTaskHung, since)
		} else {
			j.stopHung(t, framework.ExitGangRestarted, since)
		}
	}
}

func hangCauseRank(t *task) int {
	switch {
	case t.Detail.silentSince.IsZero():
		return 2
	case t.Detail.suspended:
		return 1
	}
	return 0
}

func (j *Job) stopHung(t *task, code int, since time.Time) {
	message := fmt.Sprintf("It hung: no output or progress since %s.", since.UTC().Format(time.RFC3339))
	j.stop(t, stopOrder{Code: code, Message: message, Grace: min(j.grace(t), protocol.FaultGrace), DumpStacks: true})
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}
