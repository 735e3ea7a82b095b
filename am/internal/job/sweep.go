package job

import (
	"cmp"
	"slices"
	"time"
)

// sweepTurns follows a sweep: a job that is no gang, and whose tasks take turns.
type sweepTurns struct {
	waiting, completed int
	// skippedSince is set from the end of a task until another gets a container.
	skippedSince time.Time
	movesOn      bool
}

func (j *Job) isSweep() bool {
	return len(j.plan.Gang.Barrier) == 0 && slices.ContainsFunc(j.plan.Roles, func(role string) bool {
		return j.tasks.Count(succeeded|failed, role) > 0 && j.tasks.Count(unallocated, role) > 0
	})
}

// sweepMovesOn is false once the room that its own task left has gone to other jobs.
func (j *Job) sweepMovesOn() bool {
	return j.isSweep() && j.now.Sub(cmp.Or(j.wait.turns.skippedSince, j.now)) < j.Settings.StarvedAfter
}

func (j *Job) watchSweep() {
	turns := &j.wait.turns
	waiting, completed := j.tasks.Count(unallocated, j.plan.Roles...), j.tasks.Count(succeeded|failed, j.plan.Roles...)
	if completed > turns.completed {
		turns.skippedSince = cmp.Or(turns.skippedSince, j.now)
	}
	if waiting < turns.waiting {
		turns.skippedSince = time.Time{}
	}
	turns.waiting = waiting
	turns.completed = completed
	movesOn := j.sweepMovesOn()
	if movesOn && !turns.movesOn && j.wait.posted {
		j.wait.postOutdated = true // Any reservation that it has made ends.
	}
	turns.movesOn = movesOn
}
