package job

import (
	"time"

	"github.com/heddle/heddle/yarn"
)

// A task that there is no room for mostly has no ask, so YARN will not tell it when there is.
// It is deferred, and placed again at any sign of room: a lease that another job has ended,
// a container of its own that YARN has taken back, or a rise of YARN's headroom.
//
// That headroom is only a sign. CapacityScheduler adds up the partitions, leaves out the one
// container by which a user may pass the limit, and knows nothing of single nodes.
// FairScheduler's is the unused part of a share, which is no limit at all.

const (
	// firstDeferral is how long a deferred task waits if there is no sign. It doubles with
	// each further try, up to a limit in the settings.
	firstDeferral = 500 * time.Millisecond
	// grantTime is how long an ask that has room takes to be granted: one heartbeat of a node.
	grantTime = time.Second
)

// roomWatch is what the job knows of the room for its tasks between two snapshots.
type roomWatch struct {
	// deferral is how long deferred tasks last waited, and retryAt when they are next placed, or zero.
	deferral time.Duration
	retryAt  time.Time
	headroom yarn.Resource
	// These say what has happened since the allocator was given its batch.
	grantedMeanwhile, freedMeanwhile bool
}

// deferAsk leaves a task without an ask until there may be room.
func (j *Job) deferAsk(t *task) {
	t.Detail.deferred = true
	j.withdraw(t)
	j.tasks.Reindex(t)
	if room := &j.asks.room; room.retryAt.IsZero() {
		room.deferral = min(max(2*room.deferral, firstDeferral), j.between(j.Settings.SetupMinRetry, j.Settings.SetupMaxRetry))
		j.retryWithin(room.deferral)
	}
}

func (j *Job) retryWithin(delay time.Duration) {
	at, room := j.now.Add(delay), &j.asks.room
	if !room.retryAt.IsZero() && !at.Before(room.retryAt) {
		return
	}
	room.retryAt = at
	j.after(delay, func() {
		if room.retryAt.Equal(at) {
			room.retryAt = time.Time{}
			j.retryDeferred()
		}
	})
}

func (j *Job) retryDeferred() {
	for t := range j.tasks.In(deferred, j.plan.Roles...) {
		t.Detail.deferred = false
		j.tasks.Reindex(t)
	}
}

// roomFreed places the deferred tasks again, and those whose batch may have come too early.
func (j *Job) roomFreed() {
	j.asks.room.freedMeanwhile = true
	j.hastenSpares()
	j.retryDeferred()
}

// awaitsCapacity is true from the first ask that freed capacity could improve until
// no task waits. It stays true in between, because the watch fires each time that it
// is set anew, and the job would place its tasks again for nothing.
func (j *Job) awaitsCapacity() bool {
	j.asks.watching = j.status.Outcome == nil && j.tasks.Count(unallocated, j.plan.Roles...) > 0 &&
		(j.asks.watching || j.asks.incomplete > 0 || j.asks.room.deferral > 0)
	return j.asks.watching || j.status.Outcome == nil && (j.loans.listed || j.sparesLackRoom())
}

func (CapacityFreed) applyTo(j *Job) {
	j.loans.stale = true // A job that recalls a loan gives the same signal.
	if j.tasks.Count(deferred, j.plan.Roles...) > 0 {
		j.retryWithin(firstDeferral) // A lease may end a moment before YARN has the container back.
	}
	j.roomFreed()
	if j.asks.incomplete == 0 {
		return
	}
	for t := range j.tasks.In(asking, j.plan.Roles...) {
		if t.Detail.ask.incomplete {
			j.withdraw(t)
		}
	}
}

func (e HeadroomChanged) applyTo(j *Job) {
	before, now := j.asks.room.headroom, yarn.Resource(e)
	j.asks.room.headroom = now
	if now.MemoryMB > before.MemoryMB || now.VCores > before.VCores || now.GPUs > before.GPUs {
		j.roomFreed()
	}
	if now.MemoryMB < before.MemoryMB || now.VCores < before.VCores || now.GPUs < before.GPUs {
		j.recheckOutrun(before, now)
	}
}

// recheckOutrun finds the asks that have just lost their headroom, as when another AM has
// asked for the same. The job's own grants use it up too, so the asks have time for theirs.
func (j *Job) recheckOutrun(before, now yarn.Resource) {
	lost := func(need, before, now int64) bool { return now < need && need <= before }
	for _, role := range j.plan.Roles {
		for t := range j.tasks.In(asking, role) {
			need := j.service(t).Resource
			if !lost(int64(need.MemoryMB), before.MemoryMB, now.MemoryMB) && !lost(int64(need.CPUNumber), before.VCores, now.VCores) &&
				!lost(int64(need.GPUNumber), before.GPUs, now.GPUs) {
				break // The role's other tasks are of the same size.
			}
			if a := t.Detail.ask; a.provisional && !a.demand {
				j.recheckAfter(a, grantTime)
			}
		}
	}
}
