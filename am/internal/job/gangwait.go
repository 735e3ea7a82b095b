package job

import (
	"cmp"
	"fmt"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/runtimes"
)

// A job that waits tells other AMs so after FirstPost, and again at intervals that
// grow with the wait up to LongestRepost.
const (
	FirstPost     = time.Second
	LongestRepost = 30 * time.Second
)

// gangWait follows a job that lacks containers.
//
// YARN grants a gang piece by piece, so two gangs can each hold half of what
// both need. All but the oldest give their pieces back after a while.
type gangWait struct {
	since time.Time
	// partialSince is set while a gang has some of its containers but not all.
	partialSince time.Time
	// backOffEnds is when the last retry delay is over. The timeout starts then at the
	// earliest, since a task that waits to be retried is not one that lacks room.
	backOffEnds time.Time
	checkedAt   time.Time
	posted      bool
	// The allocator answers a PendingJob only while the store and the RM are up. outage
	// is the time without answers since partialSince, which the timeout leaves out.
	answeredAt time.Time
	outage     time.Duration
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
	if !gang || j.tasks.Count(allocated, roles...) == 0 {
		w.partialSince = time.Time{}
	} else if w.partialSince.IsZero() {
		w.partialSince = j.now
		w.answeredAt = j.now
		w.outage = 0
	}
	interval := min(max(j.now.Sub(w.since)/4, FirstPost), LongestRepost)
	if !w.partialSince.IsZero() {
		interval = min(interval, j.Settings.GangYieldAfter)
		if j.answerOverdue() == 0 && j.due(later(w.partialSince, w.backOffEnds).Add(j.Settings.GangTimeout+w.outage)) {
			j.gangTimedOut(roles)
			return
		}
	}
	if j.due(w.checkedAt.Add(interval)) {
		w.checkedAt = j.now
		j.wakeBy(j.now.Add(interval))
		j.postPending(roles)
	}
}

// gangParts lists the tasks of the roles that have a container or wait for one.
func (j *Job) gangParts(roles []string) (parts []GangPart) {
	for _, role := range roles {
		for t := range j.tasks.In(unallocated|allocated, role) {
			parts = append(parts, GangPart{j.taskRequest(t, 0), j.tasks.Count(unallocated|allocated, role)})
			break
		}
	}
	return parts
}

// postPending tells other AMs that the job waits, if it is one that a stream of small
// jobs could starve: a gang, or a job whose task needs several GPUs.
func (j *Job) postPending(roles []string) {
	pending := PendingJob{Constraints: j.constraints(), Whole: j.gangParts(roles), Starved: j.now.Sub(j.wait.since) >= j.Settings.StarvedAfter}
	for _, role := range roles {
		for t := range j.tasks.In(unallocated, role) {
			request := j.taskRequest(t, 0)
			if cmp.Or(cmp.Compare(request.Resource.GPUNumber, pending.Largest.Resource.GPUNumber),
				cmp.Compare(request.Resource.MemoryMB, pending.Largest.Resource.MemoryMB)) > 0 {
				pending.Largest = request
				pending.Copies = j.tasks.Count(unallocated, role)
			}
			break
		}
	}
	if !pending.Gang {
		if pending.Largest.Resource.GPUNumber < 2 {
			return
		}
		pending.Copies = 1
		pending.Whole = []GangPart{{pending.Largest, 1}}
	}
	j.wait.posted = true
	j.ready.Allocator.Pending = &pending
}

func (e PendingChecked) applyTo(j *Job) {
	if e.NeverFits != "" {
		j.asks.reasons[e.Role] = e.NeverFits
	}
	since := j.wait.partialSince
	if !since.IsZero() {
		j.wait.outage += j.answerOverdue()
		j.wait.answeredAt = j.now
	}
	switch {
	case j.status.Outcome != nil || since.IsZero():
	case e.AwaitsOthers != "":
		// It needs no pause, since the allocator asks for nothing until those jobs have ended.
		j.yieldUntil(j.now, j.admitted(j.plan.Gang.Barrier), e.AwaitsOthers)
	case e.OlderGangWaits && j.now.Sub(since) >= j.Settings.GangYieldAfter:
		j.yield(j.admitted(j.plan.Gang.Barrier), "an older gang waits, and goes first")
	}
}

func (j *Job) gangTimedOut(roles []string) {
	if action := j.plan.Gang.OnTimeout; action == runtimes.Fail || action == runtimes.FailIfUnstarted && j.state.StartedAt.IsZero() {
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
		t.Detail.NotBefore = pause
		if t.TaskState == framework.ContainerAllocated {
			j.abandon(t, framework.ExitGangRestarted)
		} else {
			j.withdraw(t)
			j.delayAsk(t)
		}
		j.asks.reasons[t.TaskRoleName] = reason
	}
	if j.tasks.Count(allocated, roles...) == 0 || j.plan.Gang.OnTimeout != runtimes.Fail {
		j.wait.partialSince = time.Time{}
	}
	j.wakeBy(j.now.Add(FirstPost))
}
