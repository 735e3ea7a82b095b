package job

import (
	"fmt"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/yarn"
)

func (allocation RMReplied) applyTo(j *Job) {
	for _, container := range allocation.Recovered {
		j.adopt(container)
	}
	for _, container := range allocation.Granted {
		j.granted(container)
	}
	for _, refusal := range allocation.Refused {
		j.askRefused(refusal)
	}
	for _, status := range allocation.Completed {
		j.containerCompleted(status)
	}
	for _, container := range allocation.Preempting {
		j.preempt(container)
	}
	for _, node := range allocation.Nodes {
		if node.State == yarn.NodeDecommissioning {
			j.drain(node.Host)
		}
	}
}

func (j *Job) granted(container yarn.Container) {
	if j.containers.owners[container.ID] != nil || j.asks.granted[container.ID] != nil {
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

// passToLowestIndex swaps a granted ask with that of the role's first waiting
// task, if either would do for both. Asks time out at random and are made anew,
// so the RM's order is not the tasks'.
func (j *Job) passToLowestIndex(a *ask) {
	t := a.task
	for first := range j.tasks.In(asking, t.TaskRoleName) {
		if first.TaskServiceStatus == t.TaskServiceStatus && first.Detail.Avoid.IsEmpty() && t.Detail.Avoid.IsEmpty() {
			other := first.Detail.ask
			a.task, first.Detail.ask = first, a
			other.task, t.Detail.ask = t, other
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
			j.ready.Allocator.Frees = append(j.ready.Allocator.Frees, held)
		case result.Refusal != "":
			j.claimRefused(a, result)
		case j.objection(a.task, held) != "":
			j.asks.reasons[a.task.TaskRoleName] = j.objection(a.task, held)
			j.ready.Allocator.Frees = append(j.ready.Allocator.Frees, held)
			j.withdraw(a.task)
		default:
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
	j.deferAsk(a.task)
}

// objection is why a task cannot take a seat beside the job's other tasks, or "".
// Asks for many hosts are granted independently, so only here is it certain.
func (j *Job) objection(t *task, s Allocation) string {
	if j.descriptor.Platform.AntiaffinityAllocation && j.containers.onHost[s.Host] > 0 {
		return "YARN granted a node that has a task of this framework already"
	}
	if shared := j.sharedPorts(t); !shared.IsZero() && !shared.Equal(s.Ports) {
		return "its ports differ from those of the role's other tasks"
	}
	return ""
}
