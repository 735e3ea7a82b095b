package job

import (
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	// A job is flagged after silenceFactor times its longest pause, and at least shortestSilence.
	silenceFactor   = 5
	shortestSilence = time.Minute
	// lullJitter is how far two reports of one lull may differ, for the time that they were on their way.
	lullJitter = 5 * time.Second
)

// lull is a run's present spell without progress. It is zero while the run shows progress.
// Executors keep the habits, so an AM's successor has them from the first reports.
type lull struct {
	since time.Time
	// habit is the longest pause before it, or 0 if there is no habit.
	habit time.Duration
}

// silenceWatch spares the steps of a quiet job from going through its tasks.
type silenceWatch struct {
	// lull is that of all started tasks together. It holds while fresh is set.
	lull  lull
	fresh bool
	// started is their count at the last step, and changedAt when that last fell.
	started   int
	changedAt time.Time
}

func (j *Job) noteLull(t *task, reported protocol.Lull) {
	var next lull
	if reported.Age > 0 {
		next = lull{since: j.now.Add(-reported.Age), habit: reported.Habit}
	}
	if last := t.Detail.lull; next.habit != last.habit || next.since.Sub(last.since).Abs() > lullJitter {
		t.Detail.lull = next
		j.hangs.silence.fresh = false
	}
}

// flagSilence shows whether the gang, or else the whole job, has been silent far longer than its habit.
func (j *Job) flagSilence() {
	w, roles := &j.hangs.silence, j.plan.Gang.Progress
	if len(roles) == 0 {
		roles = j.plan.Roles
	}
	count := j.tasks.Count(started, roles...)
	if count < w.started { // The task that has ended may have been the one that printed.
		w.changedAt = j.now
		w.fresh = false
	}
	w.started = count
	if count == 0 || j.tasks.Count(quiet, roles...) < count {
		w.fresh = false
		if j.status.Silence != nil && !j.mayStillBeSilent(roles) {
			j.showSilence(nil)
		}
		return
	}
	if !w.fresh {
		w.lull = j.commonLull(roles)
		w.fresh = true
	}
	if w.lull.habit == 0 || !j.due(w.lull.since.Add(max(silenceFactor*w.lull.habit, shortestSilence))) {
		j.showSilence(nil)
		return
	}
	if shown := j.status.Silence; shown == nil || w.lull.since.Sub(time.UnixMilli(shown.SinceTimestamp)).Abs() > lullJitter {
		j.showSilence(&framework.Silence{SinceTimestamp: w.lull.since.UnixMilli(), HabitSec: w.lull.habit.Round(time.Millisecond).Seconds()})
	}
}

// mayStillBeSilent keeps an earlier AM's flag until the executors have told this one.
func (j *Job) mayStillBeSilent(roles []string) bool {
	for t := range j.tasks.In(started, roles...) {
		if t.Detail.Stop != nil || t.Detail.lull.since.IsZero() && !t.Detail.Allocation.awaitingReconnect() {
			return false
		}
	}
	return j.tasks.Count(started, roles...) > 0
}

// commonLull begins with the last progress of any task. Together they have never paused for
// longer than one of them alone, so the habit is the shortest of theirs. But a task that fell
// silent before the others, as after its greeting, counts that time as a pause.
func (j *Job) commonLull(roles []string) lull {
	common, lulls := lull{since: j.hangs.silence.changedAt}, j.lullsOf(roles)
	for _, own := range lulls {
		common.since = later(common.since, own.since)
	}
	for _, own := range lulls {
		if own.habit == 0 {
			continue
		}
		if habit := max(own.habit, common.since.Sub(own.since)); common.habit == 0 || habit < common.habit {
			common.habit = habit
		}
	}
	return common
}

// lullsOf includes the gang's tasks that have succeeded, since one may have printed for all.
func (j *Job) lullsOf(roles []string) (lulls []lull) {
	for t := range j.tasks.In(quiet, roles...) {
		own := t.Detail.lull
		// A service prints when it has callers, and its health check tells whether it hangs.
		if t.Detail.Probed && !j.plan.Gang.Progress.Has(t.TaskRoleName) {
			own.habit = 0
		}
		lulls = append(lulls, own)
	}
	for t := range j.tasks.In(succeeded, j.plan.Gang.Progress...) {
		lulls = append(lulls, lull{since: time.UnixMilli(ptr.Value(t.CompletedTimestamp)), habit: t.Detail.Habit})
	}
	return lulls
}

func (j *Job) showSilence(silence *framework.Silence) {
	if silence == nil && j.status.Silence == nil {
		return
	}
	if silence != nil {
		j.Log.Warnf("The job seems to hang: its longest pause before was %.1f s", silence.HabitSec)
	}
	j.status.Silence = silence
	j.changed = true
}
