package job

import (
	"fmt"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
)

// stopMargin is how long after a grace period an executor may take to report the
// exit, before its container is given up.
const stopMargin = 5 * time.Second

// stop orders the end of a run that has started. If the run is being stopped already,
// the first cause stands, unless that was only its gang's restart.
func (j *Job) stop(t *task, order stopOrder) {
	if earlier := t.Detail.Stop; earlier != nil {
		if earlier.Code == framework.ExitGangRestarted {
			earlier.Code = order.Code
			earlier.Message = order.Message
			j.tasks.Update(t)
		}
		return
	}
	order.givenAt = j.now
	t.Detail.Stop = &order
	t.Detail.Want = protocol.Stop
	j.tasks.Update(t)
	j.gatherOrder(t)
	if alloc := t.Detail.Allocation; !alloc.heard && !alloc.inherited {
		// The executor is not up yet, so nothing runs that deserves a grace period.
		j.runEnded(t, result{code: order.Code, diagnostics: order.Message, lost: true})
		return
	}
	j.awaitStop(t)
}

// awaitStop gives up the container if its executor does not report the exit in time.
func (j *Job) awaitStop(t *task) {
	order, timeout := t.Detail.Stop, t.Detail.Stop.Grace+stopMargin
	if !t.Detail.Allocation.heard {
		timeout += reconnectTimeout
	}
	var check func()
	began, stopping := j.now, func() bool { return t.Detail.Stop == order }
	check = func() {
		if j.stillSaving(t) || t.Detail.queued != nil || t.Detail.Allocation.awaitingReconnect() && j.moreMayReconnect(began) {
			j.awaitAnswer(stopMargin, stopping, check)
			return
		}
		j.moveAway(t, "where its executor fell silent")
		j.loseContainer(t, framework.ExitContainerRMResyncLost,
			fmt.Sprintf("The executor on %s did not answer the order to stop within %s.", t.Detail.Allocation.Host, timeout))
	}
	j.awaitAnswer(timeout, stopping, check)
}

// abandon gives up the container of a task whose run has not started.
func (j *Job) abandon(t *task, code int) {
	if isSpare(t) {
		j.dropSpare(t)
		return
	}
	j.runEnded(t, result{code: code, lost: true})
}

// evict moves a task out of its container. If that interrupts a gang, all its
// members get their grace period together, since a checkpoint may need them all.
func (j *Job) evict(t *task, code int, message string) {
	t.Detail.Allocation.Leaving = true
	j.tasks.Update(t)
	switch {
	case hasStarted(t):
		j.stop(t, stopOrder{Code: code, Message: message, Grace: j.grace(t)})
		if j.plan.Gang.Restart.Has(t.TaskRoleName) {
			j.restartGang(blameAMember)
		}
	case hasLiveRun(t):
		j.abandon(t, code)
	default:
		j.deallocate(t)
	}
}

// evictable returns the task that a container belongs to, if it is still wanted there.
func (j *Job) evictable(container string) *task {
	t := j.containers.owners[container]
	if t == nil || !j.tasks.Holds(t) && !isSpare(t) || t.Detail.Allocation.Leaving || j.status.Outcome != nil {
		return nil
	}
	return t
}

func (j *Job) migrate(container string, migration framework.Migration) {
	// The request may be deleted whatever follows, since a stop is saved with its task.
	j.ready.ServedMigrations = append(j.ready.ServedMigrations, container)
	t := j.evictable(container)
	if t == nil {
		return
	}
	if level, alloc := migration.AntiAffinityLevel, t.Detail.Allocation; level != nil && *level != framework.AnyLevel {
		t.Detail.Avoid = Avoidance{Hosts: []string{alloc.Host}, Reason: "being migrated from", Firm: true}
		if *level == framework.RackLevel {
			t.Detail.Avoid.Rack = alloc.Rack
		}
	}
	j.evict(t, framework.ExitContainerMigrateTaskRequested, "")
}

func (j *Job) preempt(container string) {
	if t := j.evictable(container); t != nil {
		j.holdOff(t.TaskRoleName)
		j.evict(t, framework.ExitContainerPreempted, "The scheduler gave notice that it needs the container for another queue.")
	}
}

func (j *Job) drain(host string) {
	for _, t := range j.holders(j.plan.Roles...) {
		if alloc := t.Detail.Allocation; alloc != nil && alloc.Host == host && j.evictable(alloc.Container.ID) != nil {
			t.IsDecommissioning = new(true)
			j.evict(t, framework.ExitNodeDrained, "Node "+host+" is being decommissioned.")
		}
	}
}
