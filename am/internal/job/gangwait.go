package job

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/runtimes"
	"github.com/heddle/heddle/statusmanager"
)

// A job that waits tells other AMs so after FirstPost, and again at intervals that
// grow with the wait up to LongestRepost.
const (
	FirstPost     = time.Second
	LongestRepost = 30 * time.Second
)

func repostInterval(waited time.Duration) time.Duration {
	return min(max(waited/4, FirstPost), LongestRepost)
}

// gangWait follows a job that lacks containers.
//
// A gang asks only when there is room for all that it lacks. But YARN grants piece by
// piece, and others ask for the same room, so it can still end up with a part. It gives
// that back once the allocator has refused it for a while, or to an older gang.
type gangWait struct {
	since time.Time
	// timedSince is set while the gang timeout runs.
	timedSince time.Time
	refusal    gangRefusal
	turns      sweepTurns
	// postOutdated says that other jobs have yet to hear of a change, such as in what this one asks for in vain.
	postOutdated bool
	// demanded says that it has asked in vain since the last timeout, though it may stand aside now.
	demanded bool
	// backOffEnds is when the last retry delay is over. The timeout starts then at the
	// earliest, since a task that waits to be retried is not one that lacks room.
	backOffEnds time.Time
	checkedAt   time.Time
	posted      bool
	// The allocator answers a PendingJob only while the store and the RM are up. outage
	// is the time without answers since timedSince, which the timeout leaves out.
	answeredAt time.Time
	outage     time.Duration
}

// gangRefusal is set while the allocator finds that the gang cannot be completed.
type gangRefusal struct {
	verdict GangVerdict
	since   time.Time
}

func (j *Job) waited() time.Duration { return j.now.Sub(cmp.Or(j.wait.since, j.now)) }

func (j *Job) isStarved() bool { return j.waited() >= j.Settings.StarvedAfter }

// timeoutRuns reports whether a gang's wait counts towards am.gang-timeout. Queueing with
// nothing held is no failure, except to FrameworkLauncher's clients.
func (j *Job) timeoutRuns(roles []string) bool {
	return j.tasks.Count(allocated, roles...) > 0 ||
		j.plan.Gang.OnTimeout != runtimes.Yield && (j.wait.refusal.verdict == Never || j.Settings.Compat)
}

// answerOverdue is by how much the answer to the last PendingJob is late.
func (j *Job) answerOverdue() time.Duration {
	expected := 2 * max(min(j.Settings.GangYieldAfter, LongestRepost), FirstPost)
	return max(j.now.Sub(j.wait.answeredAt)-expected, 0)
}

func (j *Job) watchGangWait() {
	roles := j.admitted(j.plan.Roles)
	gang := len(j.plan.Gang.Barrier) > 0
	if gang {
		roles = j.admitted(j.plan.Gang.Barrier)
	}
	w := &j.wait
	if j.tasks.Count(unallocated, roles...) == 0 {
		if w.posted {
			j.ready.Allocator.Pending = &PendingJob{}
		}
		*w = gangWait{}
		return
	}
	if w.since.IsZero() {
		w.since = j.now
		w.checkedAt = j.now
	}
	j.watchSweep()
	if !gang || !j.timeoutRuns(roles) {
		w.timedSince = time.Time{}
	} else if w.timedSince.IsZero() {
		w.timedSince = j.now
		w.answeredAt = j.now
		w.outage = 0
	}
	interval := repostInterval(j.waited())
	if !w.timedSince.IsZero() {
		interval = min(interval, j.Settings.GangYieldAfter)
		if j.answerOverdue() == 0 && j.due(later(w.timedSince, w.backOffEnds).Add(j.Settings.GangTimeout+w.outage)) {
			j.gangTimedOut(roles)
			return
		}
	}
	if w.postOutdated || j.due(w.checkedAt.Add(interval)) {
		w.checkedAt = j.now
		j.wakeBy(j.now.Add(interval))
		j.postPending(roles)
	}
}

// gangParts lists the tasks of the roles that have a container or wait for one.
func (j *Job) gangParts(roles []string) []GangPart { return j.partsIn(unallocated|allocated, roles) }

func (j *Job) partsIn(class statusmanager.Class, roles []string) (parts []GangPart) {
	for _, role := range roles {
		for t := range j.tasks.In(class, role) {
			parts = append(parts, GangPart{j.taskRequest(t, 0), j.tasks.Count(class, role)})
			break
		}
	}
	return parts
}

// LargestFirst orders tasks by their GPUs, and then by their memory.
func LargestFirst(a, b TaskRequest) int {
	return cmp.Or(cmp.Compare(b.Resource.GPUNumber, a.Resource.GPUNumber), cmp.Compare(b.Resource.MemoryMB, a.Resource.MemoryMB))
}

// postPending tells other AMs that the job waits, if a stream of other jobs could starve
// it: it is a gang, its task needs several GPUs, or it has no ask to keep its place in line.
func (j *Job) postPending(roles []string) {
	pending := PendingJob{
		Constraints: j.constraints(), Missing: j.partsIn(unallocated, roles), Whole: j.gangParts(roles),
		Demand: j.askingParts(func(a *ask) bool { return a.demand }), Holds: j.tasks.Count(allocated, roles...) > 0,
		Waited: j.waited(), MovesOn: j.sweepMovesOn(),
	}
	slices.SortStableFunc(pending.Missing, func(a, b GangPart) int { return LargestFirst(a.TaskRequest, b.TaskRequest) })
	j.wait.postOutdated = false
	if !pending.Gang {
		largest := pending.Missing[0].TaskRequest
		outOfLine := pending.Starved && j.tasks.Count(deferred, roles...) > 0
		if largest.Resource.GPUNumber < 2 && !outOfLine && len(pending.Demand) == 0 && !j.wait.posted {
			return
		}
		pending.Missing = []GangPart{{largest, 1}}
		pending.Whole = pending.Missing
		if pending.Sweep {
			pending.Holds = j.tasks.Count(allocated, largest.Role) > 0
		}
	}
	j.wait.posted = true
	j.ready.Allocator.Pending = &pending
}

func (e PendingChecked) applyTo(j *Job) {
	w := &j.wait
	if w.timedSince.IsZero() || j.status.Outcome != nil {
		return
	}
	w.outage += j.answerOverdue()
	w.answeredAt = j.now
	roles := j.admitted(j.plan.Gang.Barrier)
	// A new gang has nothing to lose. One that restarts keeps its place a while, for its files and its speed.
	lostTheRace := w.refusal.verdict != 0 && j.state.StartedAt.IsZero()
	if e.OlderGangWaits && j.holdsIdle(roles) && (lostTheRace || j.now.Sub(w.timedSince) >= j.Settings.GangYieldAfter) {
		j.yield(roles, "an older gang waits, and goes first")
	}
}

// gangRefused withdraws all that a gang asks for. Its containers go only if a later verdict
// agrees, since the room that it lacks may be that of a container which it has just released.
func (j *Job) gangRefused(p Proposal) {
	roles, refusal := j.admitted(j.plan.Roles), &j.wait.refusal
	for t := range j.tasks.In(asking, roles...) {
		j.deferAsk(t)
	}
	if refusal.verdict == 0 {
		refusal.since = j.now
	}
	refusal.verdict = p.Gang
	if !j.holdsIdle(roles) {
		return
	}
	if left := refusal.since.Add(j.Settings.GangYieldAfter).Sub(j.now); left > 0 {
		j.retryWithin(left)
		return
	}
	j.yieldUntil(j.now, roles, p.Reason)
}

// holdsIdle reports whether some task has a container, and cannot start in it yet.
func (j *Job) holdsIdle(roles []string) bool {
	for t := range j.tasks.In(atBarrier|behind, roles...) {
		if t.TaskState == framework.ContainerAllocated {
			return true
		}
	}
	return false
}

func (j *Job) gangTimedOut(roles []string) {
	action := j.plan.Gang.OnTimeout
	// A gang that has asked YARN to make room only queues, whatever it has been granted so far.
	queues := !j.Settings.Compat && j.wait.demanded
	j.wait.demanded = false
	if !queues && (action == runtimes.Fail || action == runtimes.FailIfUnstarted && j.state.StartedAt.IsZero()) {
		j.end(j.exit(framework.ExitAMGangAllocationTimeout, fmt.Sprintf("%d of %d tasks still had no container after %s. %s",
			j.tasks.Count(unallocated, roles...), j.size(roles...), j.Settings.GangTimeout, j.status.WaitingReason)))
		return
	}
	j.yield(roles, "the gang could not get all its containers, and gave back the rest")
}

// yield gives back the containers of the tasks that have not started, and holds
// their asks back long enough for another gang to get them.
func (j *Job) yield(roles []string, reason string) {
	j.yieldUntil(j.now.Add(j.between(j.Settings.GangYieldAfter, 2*j.Settings.GangYieldAfter)), roles, reason)
}

func (j *Job) yieldUntil(pause time.Time, roles []string, reason string) {
	for t := range j.tasks.In(atBarrier|behind, roles...) {
		if t.TaskState == framework.ContainerCompleted || t.Detail.delayed {
			continue
		}
		t.Detail.NotBefore = later(t.Detail.NotBefore, pause)
		if t.TaskState == framework.ContainerAllocated {
			j.abandon(t, framework.ExitGangRestarted)
		} else {
			j.withdraw(t)
			j.delayAsk(t)
		}
		j.asks.reasons[t.TaskRoleName] = reason
	}
	if j.plan.Gang.OnTimeout != runtimes.Fail {
		j.wait.timedSince = time.Time{}
	}
	j.wakeBy(j.now.Add(FirstPost))
}
