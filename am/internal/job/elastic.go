package job

import (
	"fmt"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
)

// An elastic role has as many tasks as it runs with, numbered from 0. So to all other rules its gang
// is an ordinary one, whose size happens to change between two generations:
//
//   - It shrinks when tasks have lost their containers. The highest tasks hand theirs to those.
//   - It grows with spares. A running gang is restarted for that, once they are all ready.
//   - A gang that has had to wait for containers, as at its start, first gathers all that are free.

const (
	// longestGathering bounds the wait of a gang that could start, from its last growth.
	longestGathering = 10 * time.Second
	// releaseTime is how long YARN may take to show the room of the job's own containers as free.
	releaseTime = 4 * time.Second
	// growthBatch is how long a running gang waits for further room, from its last spare's grant.
	growthBatch = 5 * time.Second
)

// elasticity follows the changes of a gang's size.
type elasticity struct {
	// resizedAt is when the gang began to run at its present size. resized says that it is about to.
	resizedAt time.Time
	resized   bool
	// growing is set from a restart for growth on. That counts as a change even if its spares are then lost.
	growing bool
	// waited is set while the gang lacks containers, and gatherUntil from then until it starts.
	waited      bool
	gatherUntil time.Time
}

// shelvedTask is what is kept of a task while its role is too small to have it. Otherwise a change of
// size would give it its retries back, and number its attempts from 0 again.
type shelvedTask struct {
	Attempt    int                  `json:"attempt,omitempty"`
	RetryState framework.RetryState `json:"retryState,omitzero"`
}

func (j *Job) sizes(role string) framework.Sizes {
	return j.plan.Sizes(role, j.descriptor.TaskRoles[role])
}

// leastParts are the tasks of the roles that the gang cannot do without.
func (j *Job) leastParts(roles []string) []GangPart {
	parts := j.gangParts(roles)
	for i := range parts {
		parts[i].Tasks = min(parts[i].Tasks, j.sizes(parts[i].Role).Least)
	}
	return parts
}

// gangIsIdle reports whether the gang is between two generations.
func (j *Job) gangIsIdle() bool {
	return j.state.Restarting == nil && len(j.dropped) == 0 && j.tasks.Count(started|succeeded|failed, j.plan.Gang.Restart...) == 0
}

func (j *Job) resizeGang() {
	roles := j.elasticRoles
	if len(roles) == 0 {
		return
	}
	if !j.gangIsIdle() {
		j.restartToGrow()
		return
	}
	for _, role := range roles {
		j.shrink(role)
	}
	e := &j.elasticity
	if j.tasks.Count(unallocated, j.plan.Gang.Barrier...) > 0 {
		e.waited = true
		return
	}
	if e.waited {
		e.waited = false
		for _, role := range roles {
			j.pool(role).askAt = j.now
			j.pool(role).pause = 0
		}
		e.gatherUntil = j.now.Add(longestGathering)
	}
	before := j.size(roles...)
	for _, role := range roles {
		j.grow(role)
	}
	if j.size(roles...) == before {
		return
	}
	e.resized = true
	if !e.gatherUntil.IsZero() {
		e.gatherUntil = j.now.Add(longestGathering)
	}
}

// shrink makes a role as small as its containers are few, as far as it may be.
func (j *Job) shrink(role string) {
	before := j.size(role)
	size := j.sizes(role).Fit(before - j.tasks.Count(unallocated, role))
	if size >= before {
		return
	}
	j.Log.WithField("role", role).Infof("Going on with %d tasks, of %d", size, before)
	gaps := slices.Collect(j.tasks.In(unallocated, role))
	for _, t := range gaps {
		j.shunLastHost(t)
	}
	for _, t := range slices.Backward(j.tasks.Resize(role, size, nil)) {
		j.shelve(t)
		j.withdraw(t)
		switch {
		case t.Detail.Allocation == nil:
		case len(gaps) > 0 && gaps[0].TaskIndex < size:
			j.moveContainer(t, gaps[0])
			gaps = gaps[1:]
		default:
			j.moveContainer(t, j.newSpare(role))
		}
	}
	j.elasticity.resized = true
}

// shunLastHost keeps a role from growing straight back onto the host that a task was moved from.
func (j *Job) shunLastHost(t *task) {
	switch avoid := t.Detail.Avoid; {
	case len(avoid.Hosts) == 0:
	case avoid.Firm || t.Detail.FailuresHere >= maxFailuresHere:
		j.shun(avoid.Hosts[len(avoid.Hosts)-1], longShun)
	default:
		j.shun(avoid.Hosts[len(avoid.Hosts)-1], shortShun)
	}
}

func (j *Job) shelve(t *task) {
	state := j.state.Roles[t.TaskRoleName]
	if state.Shelved == nil {
		state.Shelved = map[int]shelvedTask{}
	}
	shelved := shelvedTask{t.Attempt, t.RetryState}
	if t.LaunchedTimestamp != nil {
		shelved.Attempt++
	}
	state.Shelved[t.TaskIndex] = shelved
	j.changed = true
}

// unshelve gives a new task what was kept of the last with its index.
func (j *Job) unshelve(t *task) {
	shelved := j.state.Roles[t.TaskRoleName].Shelved
	t.Attempt = shelved[t.TaskIndex].Attempt
	t.RetryState = shelved[t.TaskIndex].RetryState
	delete(shelved, t.TaskIndex)
}

// grow turns an idle gang's spares into tasks. One that is still fetching its sources would hold up a restart.
func (j *Job) grow(role string) {
	gathering, before := !j.elasticity.gatherUntil.IsZero(), j.size(role)
	usable := slices.DeleteFunc(j.pool(role).held(), func(spare *task) bool {
		return !gathering && !spare.Detail.prepared || j.isSuspect(spare.Detail.Allocation.Host)
	})
	growth := j.growthWith(role, len(usable))
	if growth == 0 {
		return
	}
	j.Log.WithField("role", role).Infof("Growing from %d tasks to %d", before, before+growth)
	j.resize(role, before+growth)
	for i, t := range j.tasks.Tasks(role)[before:] {
		// A gang shares these counts, so a newcomer must not begin with none.
		t.Detail.ExecutorLosses = j.tasks.Task(role, 0).Detail.ExecutorLosses
		t.Detail.MachineFailures = j.tasks.Task(role, 0).Detail.MachineFailures
		j.moveContainer(usable[i], t)
		j.dropSpare(usable[i])
	}
}

// mayGrow reports whether a role has room in its sizes, and it is time to use that.
func (j *Job) mayGrow(role string) bool {
	e := &j.elasticity
	if j.size(role) >= j.sizes(role).Most || !j.state.Roles[role].Admitted || j.tasks.Count(succeeded|failed, j.plan.Gang.Restart...) > 0 {
		return false
	}
	return !e.gatherUntil.IsZero() || !e.resized && j.due(e.resizedAt.Add(j.descriptor.TaskRoles[role].GrowAfter()))
}

// growthWith is by how many tasks a role would grow now, given so many spares.
func (j *Job) growthWith(role string, spares int) int {
	if !j.mayGrow(role) {
		return 0
	}
	return j.sizes(role).Fit(j.size(role)+spares) - j.size(role)
}

// restartToGrow stops a running gang, with its full grace, once a batch of spares is ready.
func (j *Job) restartToGrow() {
	members := j.plan.Gang.Restart
	size := j.size(members...)
	if j.state.Restarting != nil || j.tasks.Count(ready, members...) < size {
		return
	}
	growth := 0
	for _, role := range j.elasticRoles {
		pool := j.pool(role)
		more := j.growthWith(role, len(pool.held()))
		if more > 0 && !j.batchIsComplete(role) {
			return
		}
		growth += more
	}
	if growth > 0 {
		j.elasticity.growing = true
		j.restartGang(fmt.Sprintf("the gang grew from %d to %d tasks", size, size+growth))
	}
}

func (j *Job) batchIsComplete(role string) bool {
	pool, window := j.pool(role), min(growthBatch, j.descriptor.TaskRoles[role].GrowAfter())
	return !pool.isAsking() && !slices.ContainsFunc(pool.all, func(spare *task) bool {
		alloc := spare.Detail.Allocation
		return alloc == nil || j.isSuspect(alloc.Host) || !j.due(alloc.grantedAt.Add(window)) || !j.isWarm(spare)
	})
}

// isGathering reports whether a gang that could start waits for more containers, for which there is room.
func (j *Job) isGathering() bool {
	if until := j.elasticity.gatherUntil; until.IsZero() || j.due(until) {
		return false
	}
	return slices.ContainsFunc(j.elasticRoles, func(role string) bool {
		pool := j.pool(role)
		awaitsOwnRoom := pool.lacksRoom && !j.due(j.containers.releasedAt.Add(releaseTime))
		return j.mayGrow(role) && (pool.isAsking() || j.mayAsk(pool) || awaitsOwnRoom)
	})
}

// noteSize is called as a generation begins.
func (j *Job) noteSize() {
	if e := j.elasticity; e.resized || e.growing || e.resizedAt.IsZero() {
		j.elasticity.resizedAt = j.now
	}
	j.elasticity = elasticity{resizedAt: j.elasticity.resizedAt}
}

// resumeSize is for a new attempt, which cannot know how long the gang has had its size.
func (j *Job) resumeSize() {
	j.elasticity.waited = j.state.StartedAt.IsZero()
	if j.state.Restarting == nil && !j.gangIsIdle() {
		j.elasticity.resizedAt = j.now
	}
}
