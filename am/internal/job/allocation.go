package job

import (
	"fmt"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
)

// containerIndex finds tasks by the containers that they hold.
type containerIndex struct {
	// owners has each container's task, which may be one that was dropped.
	owners map[string]*task
	// onHost counts the containers on each host.
	onHost map[string]int
	// topologyAsked are the hosts on which an executor was asked for the GPU topology.
	topologyAsked map[string]bool
}

// allocate gives a task its container and starts the executor there. A gang's
// executors wait at the barrier, since YARN takes back a container left unused.
func (j *Job) allocate(t *task, s *Allocation) {
	s.Shape = j.shape(t)
	s.lastContact = j.now
	if state := j.state.Roles[t.TaskRoleName]; j.descriptor.TaskRoles[t.TaskRoleName].Platform.SamePortAllocation &&
		!state.SharedPorts.Equal(s.Ports) {
		state.SharedPorts = s.Ports
		j.changed = true
	}
	t.Detail.Allocation = s
	t.Detail.FailuresHere = 0
	if t.Detail.Avoid.Firm {
		t.Detail.Avoid = Avoidance{}
	}
	j.own(t)
	j.resetStatus(t, 0)
	j.tasks.Transition(t, framework.ContainerAllocated)
	j.beginRun(t)
	service := j.service(t)
	j.ready.Launches = append(j.ready.Launches, Launch{s.Container, !service.Resource.Defaulted, j.descriptor.ContainerRuntimeEnv(service)})
	j.logFor(t).Infof("Placed on %s with GPUs [%s] and ports [%s]", s.Host, s.GPUs, s.Ports)

	if j.tasks.Count(asking, t.TaskRoleName) == 0 {
		j.asks.deferral = 0
		j.retryDeferred()
	}
}

func (j *Job) own(t *task) {
	j.containers.owners[t.Detail.Allocation.Container.ID] = t
	j.containers.onHost[t.Detail.Allocation.Host]++
	j.membership.stale = true
}

// resetStatus resets the public status to that of a run about to begin.
func (j *Job) resetStatus(t *task, run int) {
	s := t.Detail.Allocation
	t.ContainerStatus = framework.ContainerStatus{
		ContainerID:         new(s.Container.ID),
		Host:                new(s.Host),
		IP:                  new(s.IP),
		Ports:               new(j.labelledPorts(t).String()),
		GPUs:                new(s.GPUs),
		LogHTTPAddress:      new(fmt.Sprintf("http://%s/node/containerlogs/%s/%s/", s.Container.HTTPAddress, s.Container.ID, j.descriptor.User.Name)),
		ConnectionLostCount: new(0),
		NodeHTTPAddress:     s.Container.HTTPAddress,
		Run:                 run,
	}
}

func (j *Job) labelledPorts(t *task) framework.LabelledPorts {
	return j.service(t).Resource.PortDefinitions.Assign(t.Detail.Allocation.Ports)
}

// deallocate gives up a task's container, if it has one, and what is leased to it.
func (j *Job) deallocate(t *task) {
	s := t.Detail.Allocation
	if s == nil {
		return
	}
	j.release(s.Container.ID)
	j.order(s.Container.ID, protocol.Order{})
	j.ready.Allocator.Frees = append(j.ready.Allocator.Frees, *s)
	delete(j.containers.owners, s.Container.ID)
	j.containers.onHost[s.Host]--
	if j.containers.onHost[s.Host] == 0 {
		delete(j.containers.onHost, s.Host)
	}
	t.Detail.Allocation = nil
	t.Detail.Want = ""
	j.membership.stale = true
	j.tasks.Update(t)
}

func (j *Job) release(container string) {
	j.ready.Allocate.Release = append(j.ready.Allocate.Release, container)
}
