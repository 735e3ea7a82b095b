package job

import (
	"fmt"
	"maps"
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/runtimes"
)

func (change RequestChanged) applyTo(j *Job) {
	if change.Withdrawn != "" {
		j.limitGrace(change.GraceLimit)
		j.end(j.exit(framework.ExitAppStopFrameworkRequested, ""))
		j.Log.Info("Stopping: " + change.Withdrawn)
	}
	if j.status.Outcome != nil {
		return
	}
	j.override = change.Progress
	if change.Request != nil {
		j.submitted = change.Request.FirstRequestTimestamp
		j.update = change.Request.Update
		j.outright = change.Request.Outright
		j.follow(&change.Request.Descriptor)
	}
	for _, role := range slices.Sorted(maps.Keys(change.TaskNumbers)) {
		j.Log.WithField("role", role).Infof("The task number is %d", change.TaskNumbers[role])
	}
	for _, container := range slices.Sorted(maps.Keys(change.Migrations)) {
		j.migrate(container, change.Migrations[container])
	}
}

// follow brings the roles and their sizes in line with a descriptor.
func (j *Job) follow(descriptor *framework.Descriptor) {
	formerMembers := j.plan.Gang.Members
	lostMember := false
	drop := func(role string, tasks []*task) {
		lostMember = lostMember || formerMembers.Has(role) && slices.ContainsFunc(tasks, hasRunInGeneration)
		j.dropAll(tasks)
	}
	for _, role := range slices.Sorted(maps.Keys(j.state.Roles)) {
		if descriptor.TaskRoles[role] == nil {
			drop(role, j.tasks.RemoveRole(role))
			j.dropSpares(role)
			delete(j.state.Roles, role)
			delete(j.status.Roles, role)
		}
	}
	j.descriptor = descriptor
	j.state.Descriptor = encode(descriptor)
	j.plan = runtimes.NewPlan(descriptor)
	j.elasticRoles = slices.DeleteFunc(slices.Clone(j.plan.Roles), func(role string) bool { return !j.sizes(role).Elastic() })
	j.fingerprints = nil
	j.loans.stale = true
	j.changed = true
	shared := j.noteSharedSurroundings()
	for _, role := range j.plan.Roles {
		j.followService(role, shared)
		surplus := j.resize(role, j.sizes(role).Fit(j.size(role)))
		if descriptor.TaskRoles[role].MinTaskNumber > 0 {
			for _, t := range surplus {
				j.shelve(t)
			}
		}
		drop(role, surplus)
		// A new health check or service version changes which tasks are ready or outdated.
		for _, t := range j.tasks.Tasks(role) {
			j.markIfOutdated(t)
			j.tasks.Reindex(t)
		}
	}
	j.forgetUnusedSurroundings()
	for _, role := range j.plan.Roles {
		j.updateUnstarted(role)
		j.dropOutdatedShapes(role)
		if pool := j.spares.pools[role]; pool != nil {
			for _, spare := range slices.Clone(pool.all) {
				j.updateSpare(spare)
			}
		}
	}
	if lostMember && j.plan.Gang.Generations {
		j.shrinkGang()
	}
	if j.state.Restarting != nil {
		j.stopStartedMembers(j.grace) // The edit may have made a running role a member.
	}
	j.retryDeferred()
}

// dropOutdatedShapes gives up the asks, and the containers not yet in use, that an edit has
// left unsuited to their tasks.
func (j *Job) dropOutdatedShapes(role string) {
	for _, t := range j.tasks.Tasks(role) {
		switch d := &t.Detail; {
		case d.ask != nil && d.ask.shape != j.shape(t):
			j.withdraw(t)
		case t.TaskState == framework.ContainerAllocated && d.Allocation.Shape != j.shape(t):
			j.abandon(t, framework.ExitGangRestarted)
		}
	}
}

// resize adds tasks to a role, or takes away those of highest index and returns them.
func (j *Job) resize(role string, size int) []*task {
	return j.tasks.Resize(role, size, func(index int) *task {
		t := j.newTask(role, index)
		j.unshelve(t)
		return t
	})
}

func (j *Job) newTask(role string, index int) *task {
	t := &task{TaskStatus: framework.TaskStatus{
		TaskIndex:            index,
		TaskRoleName:         role,
		TaskState:            framework.TaskWaiting,
		TaskCreatedTimestamp: j.now.UnixMilli(),
		TaskServiceStatus:    framework.TaskServiceStatus{ServiceVersion: j.wantedVersion(role)},
	}}
	// After a scale down and up, the old task of this index may still be stopping.
	// The new one waits for it, so that a task never has two live copies.
	t.Detail.delayed = j.dropped[name(t)] != nil
	return t
}

// admitRoles lets roles start whose dependencies are met.
func (j *Job) admitRoles() {
	for _, role := range j.plan.Roles {
		state := j.state.Roles[role]
		if state.Admitted {
			continue
		}
		awaited := j.awaitedRole(role)
		if awaited == "" {
			state.Admitted = true
			j.changed = true
			continue
		}
		for t := range j.tasks.In(failed, awaited) {
			j.endBecauseOf(t, fmt.Sprintf("Task %s failed, so role %s, which depends on it, can never start", name(t), role))
			return
		}
	}
}

// awaitedRole is a role that must get ready before the given one starts, or "".
func (j *Job) awaitedRole(role string) string {
	for _, other := range j.dependencies(role) {
		if j.tasks.Count(ready|succeeded, other) < j.size(other) {
			return other
		}
	}
	return ""
}

// dependencies are the roles that a role waits for. Members start at one barrier,
// so none can wait for another, and all wait for what any of them needs.
func (j *Job) dependencies(role string) []string {
	if !j.plan.Gang.Members.Has(role) {
		return j.descriptor.TaskRoles[role].DependsOn
	}
	var needed []string
	for _, member := range j.plan.Gang.Members {
		needed = append(needed, j.descriptor.TaskRoles[member].DependsOn...)
	}
	return slices.DeleteFunc(needed, j.plan.Gang.Members.Has)
}

func (j *Job) admitted(roles []string) []string {
	return slices.DeleteFunc(slices.Clone(roles), func(role string) bool { return !j.state.Roles[role].Admitted })
}
