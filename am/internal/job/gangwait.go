package job

import (
	"cmp"
	"fmt"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/runtimes"
)

// A job that waits says so to the others after FirstPost, and again at
// intervals that grow with the wait up to LongestRepost.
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
	// backOffEnds holds the timeout back: a task that waits to be retried is not
	// one that the cluster has failed to place.
	backOffEnds time.Time
	checkedAt   time.Time
	posted      bool
	// A standing is answered only while the store and the RM are up. outage is the
	// time without answers since partialSince, which the timeout does not count.
	answeredAt time.Time
	outage     time.Duration
}

// answerOverdue is for how long a partial gang has lacked an answer to its standing.
func (j *Job) answerOverdue() time.Duration {
	patience := 2 * max(min(j.Settings.GangYieldAfter, LongestRepost), FirstPost)
	return max(j.now.Sub(j.wait.answeredAt)-patience, 0)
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
		j.due(j.now.Add(interval))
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

// postPending makes the wait known, if it is one that small jobs could prolong.
func (j *Job) postPending(roles []string) {
	s := PendingJob{Constraints: j.constraints(), Whole: j.gangParts(roles), Starved: j.now.Sub(j.wait.since) >= j.Settings.StarvedAfter}
	for _, role := range roles {
		for t := range j.tasks.In(unallocated, role) {
			n := j.taskRequest(t, 0)
			if cmp.Or(cmp.Compare(n.Resource.GPUNumber, s.Largest.Resource.GPUNumber),
				cmp.Compare(n.Resource.MemoryMB, s.Largest.Resource.MemoryMB)) > 0 {
				s.Largest = n
				s.Copies = j.tasks.Count(unallocated, role)
			}
			break
		}
	}
	if !s.Gang {
		if s.Largest.Resource.GPUNumber < 2 {
			return
		}
		s.Copies = 1
		s.Whole = []GangPart{{s.Largest, 1}}
	}
	j.wait.posted = true
	j.ready.Allocator.Pending = &s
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
	if !e.OlderGangWaits || j.status.Outcome != nil || since.IsZero() || j.now.Sub(since) < j.Settings.GangYieldAfter {
		return
	}
	j.yield(j.admitted(j.plan.Gang.Barrier), "an older gang waits, and goes first")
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
	pause := j.now.Add(j.between(j.Settings.GangYieldAfter, 2*j.Settings.GangYieldAfter))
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
	j.due(j.now.Add(FirstPost))
}
