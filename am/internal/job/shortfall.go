package job

import (
	"slices"
	"time"
)

// Shortfall is the tasks for which the job finds no room. It may be borrowed, by other jobs or by this one.
type Shortfall struct {
	Constraints
	// Members are those that start together, and Loose the others.
	Members, Loose []GangPart
	// Hosts are where the job's other tasks are, by role.
	Hosts map[string][]string
}

// shortfall paces the search for loans. Both times are zero while no task lacks room.
type shortfall struct{ since, searchAt time.Time }

func (j *Job) recallLoans() {
	roles, s := j.admitted(j.plan.Roles), &j.shortfall
	if !slices.ContainsFunc(roles, func(role string) bool { return j.asks.reasons[role] != "" && j.tasks.Count(unallocated, role) > 0 }) {
		*s = shortfall{}
		return
	}
	if s.since.IsZero() { // The room may be that of a container which is just being released.
		*s = shortfall{since: j.now, searchAt: j.now.Add(FirstPost)}
	}
	if !j.due(s.searchAt) {
		return
	}
	s.searchAt = j.now.Add(repostInterval(j.now.Sub(s.since)))
	j.wakeBy(s.searchAt)
	work := &Shortfall{Constraints: j.constraints()}
	for _, part := range j.partsIn(unallocated, roles) {
		if j.plan.Gang.Barrier.Has(part.Role) {
			work.Members = append(work.Members, part)
		} else {
			work.Loose = append(work.Loose, part)
		}
	}
	if work.AntiAffinity {
		work.Hosts = j.hostsByRole()
	}
	j.ready.Allocator.Shortfall = work
}
