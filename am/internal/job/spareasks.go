package job

import (
	"maps"
	"math"
	"slices"
	"time"
)

// Nothing waits for a spare, so its ask is modest. It is made only where there is room now, and
// never while a task of the job lacks a container. It keeps to every reservation, is never widened,
// and never asks YARN to make room.

const (
	// maxSpareAsks bounds a role's spares for one step of growth, since they are saved in one record.
	maxSpareAsks = 256
	// waitersFirst is the head start that waiting jobs have for room that has come free.
	waitersFirst = time.Second
	// holdOff is long enough for the job that has been given the room to take it.
	holdOff = 30 * time.Second
	// A host gets no spare for shortShun after one has come to nothing there, and for longShun
	// after a task was migrated from it or kept failing there.
	shortShun, longShun = 30 * time.Second, 10 * time.Minute
)

// SpareBatch asks for places for some spares of one role.
type SpareBatch struct {
	AskBatch
	// Useful are the numbers of the New that are worth having, in rising order.
	Useful []int
}

// SparesProposed answers a SpareBatch, with a proposal for each spare.
type SparesProposed []Proposal

func (j *Job) askForSpares() {
	if j.asks.placing || !j.wait.since.IsZero() {
		return
	}
	for _, role := range j.plan.Roles {
		if j.missingSpares(role) > 0 && j.mayAsk(j.pool(role)) {
			j.ready.Allocator.Spares = j.spareBatch(role)
			j.asks.placing = true
			return
		}
	}
}

func (j *Job) mayAsk(pool *sparePool) bool {
	return !pool.isAsking() && j.due(later(pool.askAt, pool.heldOffUntil))
}

// missingSpares is how many more a role wants now. Those for lost tasks wait until it runs.
func (j *Job) missingSpares(role string) int {
	wanted := j.growthWith(role, max(maxSpareAsks, j.sizes(role).Unit))
	if j.tasks.Count(started, role) > 0 {
		wanted += j.sparesToKeep(role)
	}
	if pool := j.spares.pools[role]; pool != nil {
		return wanted - len(pool.all)
	}
	return wanted
}

func (j *Job) spareBatch(role string) *SpareBatch {
	batch := &SpareBatch{AskBatch: AskBatch{Constraints: j.constraints(), Hosts: j.hostsByRole(), Closed: j.shunnedHosts()}}
	batch.Submitted = math.MaxInt64
	batch.Underway = false
	batch.Asking = j.askingParts(func(*ask) bool { return true })
	batch.Gang = j.mayGrow(role)
	avoid, pool := Avoidance{Reason: "running the job's tasks"}, j.pool(role)
	pool.lacksRoom = false
	switch {
	case batch.Gang: // They are about to be ranks, which are best close together.
	case j.descriptor.TaskRoles[role].SpareTaskNumber == 0:
		avoid.Hosts = []string{pool.doubtedHost}
		avoid.Firm = true
	default:
		for _, other := range j.plan.Roles {
			avoid.Hosts = append(avoid.Hosts, batch.Hosts[other]...)
		}
	}
	for range j.missingSpares(role) {
		spare := j.newSpare(role)
		spare.Detail.ask = &ask{task: spare, shape: j.shape(spare)}
		request := j.prepareAsk(spare.Detail.ask)
		request.Avoid = avoid
		batch.New = append(batch.New, request)
		if j.usefulSpares(role, len(pool.all)) == len(pool.all) {
			batch.Useful = append(batch.Useful, len(batch.New))
		}
	}
	return batch
}

func (proposals SparesProposed) applyTo(j *Job) {
	j.asks.placing = false
	for _, p := range proposals {
		a := j.asks.open[p.Ask]
		switch {
		case a == nil:
		case p.Viable && !p.Contested:
			j.sendSpareAsk(a, p)
		default:
			pool := j.pool(a.task.TaskRoleName)
			j.putOffAsking(pool, j.Settings.SetupMaxRetry)
			pool.lacksRoom = true
			j.dropSpare(a.task)
		}
	}
	if j.asks.nodes.reopenedMeanwhile {
		j.nodeReopened()
	}
}

func (j *Job) sendSpareAsk(a *ask, p Proposal) {
	j.submitAsk(a, p)
	patience := j.Settings.WidenAfter
	if p.TakesTurns {
		patience = max(patience, longestGathering)
	}
	j.expireSpareAsk(a, j.containers.onHost[p.Placement.Host], patience)
}

// expireSpareAsk withdraws an ask that its host does not serve. FairScheduler grants one container
// in a heartbeat of the node, so the ask stands while the job keeps getting others there.
func (j *Job) expireSpareAsk(a *ask, containers int, patience time.Duration) {
	host := a.placement.Host
	j.after(patience, func() {
		switch {
		case !a.isUnanswered():
		case j.containers.onHost[host] > containers:
			j.expireSpareAsk(a, j.containers.onHost[host], patience)
		default:
			j.shun(host, shortShun)
			j.spareFailed(a.task, "YARN has granted nothing on "+host)
		}
	})
}

// putOffAsking doubles the pause before a pool's next ask, once for all that fail together.
func (j *Job) putOffAsking(pool *sparePool, longest time.Duration) {
	if j.now.Before(pool.askAt) {
		return
	}
	pool.pause = min(max(2*pool.pause, firstDeferral), max(longest, firstDeferral))
	pool.askAt = j.now.Add(pool.pause)
}

// hastenSpares is called at a sign of room.
func (j *Job) hastenSpares() {
	soon := j.now.Add(waitersFirst)
	for _, pool := range j.spares.pools {
		if pool.lacksRoom && pool.askAt.After(soon) {
			pool.askAt = soon
		}
	}
}

// holdOff keeps a role from asking for the room that it is giving to another job.
func (j *Job) holdOff(role string) { j.pool(role).heldOffUntil = j.now.Add(holdOff) }

func (j *Job) shun(host string, length time.Duration) {
	j.spares.shunned[host] = later(j.spares.shunned[host], j.now.Add(length))
}

func (j *Job) shunnedHosts() Avoidance {
	maps.DeleteFunc(j.spares.shunned, func(_ string, until time.Time) bool { return !j.now.Before(until) })
	closed, _ := j.refusingNodes()
	return Avoidance{Hosts: append(slices.Sorted(maps.Keys(j.spares.shunned)), closed.Hosts...), Reason: "passed over for a while"}
}

func (j *Job) sparesLackRoom() bool {
	return j.anyPool(func(pool *sparePool) bool { return pool.lacksRoom })
}
