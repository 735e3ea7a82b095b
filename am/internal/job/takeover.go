package job

import (
	"cmp"
	"slices"

	"github.com/heddle/heddle/framework"
)

// useSpares gives spares to the tasks that have no container. A task keeps its index, and so its rank.
func (j *Job) useSpares() {
	for _, role := range j.plan.Roles {
		pool := j.spares.pools[role]
		if pool == nil {
			continue
		}
		for t := range j.tasks.In(unallocated, role) {
			if len(pool.all) == 0 {
				break
			}
			if spare := j.spareFor(t); spare != nil {
				j.logFor(t).Infof("Taking over the spare on %s", spare.Detail.Allocation.Host)
				j.moveContainer(spare, t)
				j.dropSpare(spare)
			}
		}
	}
}

// spareFor picks the spare in which a task would start soonest, or nil. Of equals it picks the
// oldest, since YARN preempts the youngest containers first, and those should be spares.
func (j *Job) spareFor(t *task) *task {
	if j.dropped[name(t)] != nil {
		return nil // An earlier copy of the task is still stopping.
	}
	standIn := *t
	standIn.TaskIndex = -1
	shape, avoid := j.shape(&standIn), t.Detail.Avoid
	suitable := slices.DeleteFunc(j.pool(t.TaskRoleName).held(), func(spare *task) bool {
		alloc := spare.Detail.Allocation
		return alloc.Shape != shape || avoid.Firm && avoid.covers(alloc) || j.isSuspect(alloc.Host)
	})
	if len(suitable) == 0 {
		return nil
	}
	drawback := func(spare *task) int {
		switch {
		case avoid.covers(spare.Detail.Allocation):
			return 3
		case !spare.Detail.prepared:
			return 2
		case !spare.Warmth.StandbyReady:
			return 1
		}
		return 0
	}
	return slices.MinFunc(suitable, func(a, b *task) int { return cmp.Compare(drawback(a), drawback(b)) })
}

func (a Avoidance) covers(alloc *Allocation) bool {
	return slices.Contains(a.Hosts, alloc.Host) || a.Rack != "" && a.Rack == alloc.Rack
}

// isSuspect reports whether a host has stopped answering, or the job has set all of it aside.
func (j *Job) isSuspect(host string) bool {
	return j.probes.misses[host] > 0 || slices.ContainsFunc(j.lasting.Suspicions, func(s suspicion) bool {
		return s.Host == host && s.GPUs == 0 && s.Verdict == stillOpen
	})
}

// moveContainer gives the container of a spare, or of a task that has not started, to a task that has none.
func (j *Job) moveContainer(from, to *task) {
	alloc, run := from.Detail.Allocation, from.Run
	if from.Detail.Want != "" {
		run++ // Its executor has been told of that one.
	}
	from.Detail.Allocation = nil
	from.Detail.Want = ""
	j.withdraw(to)

	alloc.Shape = j.shape(to)
	alloc.Reassigned = true
	j.containers.owners[alloc.Container.ID] = to
	j.containersChanged()
	j.changed = true

	d := &to.Detail
	d.Allocation = alloc
	d.Want = ""
	d.FailuresHere = 0
	d.deferred = false
	d.delayed = false
	if d.Avoid.Firm {
		d.Avoid = Avoidance{}
	}
	j.resetStatus(to, run)
	j.tasks.Transition(to, framework.ContainerRequested)
	j.tasks.Transition(to, framework.ContainerAllocated)
	j.unpark(to)
}

// doubtHost is for a task that keeps failing in one container, each time after a healthy spell. A move
// to a new container would cost it a cold start, and its node may well be innocent. So it gets a spare
// on another node first, and moves only once that is warm.
func (j *Job) doubtHost(t *task, reason string) {
	alloc, pool := t.Detail.Allocation, j.pool(t.TaskRoleName)
	if alloc == nil {
		return
	}
	isRefuge := func(spare *task) bool { return spare.Detail.Allocation.Host != alloc.Host && j.isWarm(spare) }
	if t.Detail.FailuresHere >= maxFailuresHere && slices.ContainsFunc(pool.held(), isRefuge) {
		j.moveAway(t, reason)
		return
	}
	pool.doubtedHost = alloc.Host
	pool.doubtedUntil = j.now.Add(j.Settings.RetryMaxDelay + healthySpell)
}
