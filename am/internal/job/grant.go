package job

import (
	"fmt"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/yarn"
)

// YARN can grant a finished container's GPUs again before their lease is
// freed, so a refused claim is repeated for a while before the grant is lost.
const (
	claimRetryDelay = 20 * time.Millisecond
	claimRetries    = 8
)

func (reply RMReplied) applyTo(j *Job) {
	for _, container := range reply.Recovered {
		j.adopt(container)
	}
	for _, container := range reply.Granted {
		j.asks.room.grantedMeanwhile = true
		j.granted(container)
	}
	for _, refusal := range reply.Refused {
		j.askRefused(refusal)
	}
	for _, status := range reply.Completed {
		j.containerCompleted(status)
	}
	if len(reply.Completed) > 0 {
		j.roomFreed()
	}
	for _, container := range reply.Preempting {
		j.preempt(container)
	}
	for _, node := range reply.Nodes {
		if node.State == yarn.NodeDecommissioning {
			j.drain(node.Host)
		}
	}
	if slices.ContainsFunc(reply.Nodes, func(node yarn.NodeUpdate) bool { return node.State == yarn.NodeRunning }) {
		j.nodeReturned()
	}
}

func (j *Job) granted(container yarn.Container) {
	if j.containers.owners[container.ID] != nil || j.asks.granted[container.ID] != nil || j.takeAsPlug(container) {
		return
	}
	a := j.asks.open[container.AskID]
	if a == nil || a.grant != nil || a.task.TaskState != framework.ContainerRequested {
		j.Log.WithField("container", container.ID).Debug("Releasing a surplus container")
		j.release(container.ID)
		return
	}
	if last := a.sent[len(a.sent)-1]; last != container.AskID {
		j.ready.Allocate.Cancel = append(j.ready.Allocate.Cancel, last)
	}
	if a.placement == nil {
		j.passToLowestIndex(a)
	}
	a.grant = &container
	j.asks.granted[container.ID] = a
	j.tasks.Reindex(a.task)
	j.claim(a)
}

// passToLowestIndex gives a granted ask to the role's first waiting task, if the two
// tasks want the same. Tasks are meant to start in order of index, but asks time out
// at random and are made anew, so the RM grants them in another order.
func (j *Job) passToLowestIndex(a *ask) {
	t := a.task
	for first := range j.tasks.In(asking, t.TaskRoleName) {
		if first.TaskServiceStatus == t.TaskServiceStatus && first.Detail.Avoid.IsEmpty() && t.Detail.Avoid.IsEmpty() {
			other := first.Detail.ask
			a.assignTo(first)
			other.assignTo(t)
		}
		return
	}
}

func (j *Job) claim(a *ask) {
	j.ready.Allocator.Claims = append(j.ready.Allocator.Claims,
		Claim{TaskRequest: j.taskRequest(a.task, a.grant.AskID), Constraints: j.constraints(), Container: *a.grant, Wanted: a.placement})
}

func (results Leased) applyTo(j *Job) {
	for _, result := range results {
		a := j.asks.granted[result.Container.ID]
		held := Allocation{Placement: result.Placement, Container: result.Container, IP: result.IP}
		switch {
		case a == nil:
			// The ask was withdrawn, and its grant released, while the lease was made.
			j.ready.Allocator.LeasesToFree = append(j.ready.Allocator.LeasesToFree, held)
		case result.Refusal != "":
			j.claimRefused(a, result)
		case j.objection(a.task, held) != "":
			j.asks.reasons[a.task.TaskRoleName] = j.objection(a.task, held)
			j.ready.Allocator.LeasesToFree = append(j.ready.Allocator.LeasesToFree, held)
			j.withdraw(a.task)
		default:
			delete(j.asks.nodes.refusing, held.Host)
			j.closeAsk(a)
			j.allocate(a.task, &held)
		}
	}
}

func (j *Job) claimRefused(a *ask, result LeaseResult) {
	if !result.Lasting && a.refusals < claimRetries {
		j.after(claimRetryDelay<<a.refusals, func() {
			if a.isCurrent() {
				j.claim(a)
			}
		})
		a.refusals++
		return
	}
	j.asks.reasons[a.task.TaskRoleName] = fmt.Sprintf("YARN granted a container on %s, but %s", result.Container.Host, result.Refusal)
	if result.Outage {
		j.deferAsk(a.task)
		return
	}
	j.passOver(result.Container.Host, result.Refusal)
	j.withdraw(a.task)
}

// objection is why a task cannot take a container beside the job's other tasks, or "".
// Asks that name many hosts are granted without regard to each other, so a clash
// shows only at the grant.
func (j *Job) objection(t *task, alloc Allocation) string {
	if j.descriptor.Platform.AntiaffinityAllocation && j.containers.onHost[alloc.Host] > 0 {
		return "YARN granted a node that has a task of this job already"
	}
	if shared := j.sharedPorts(t); !shared.IsZero() && !shared.Equal(alloc.Ports) {
		return "its ports differ from those of the role's other tasks"
	}
	return ""
}
