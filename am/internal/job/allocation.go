package job

import (
	"fmt"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
)

// containerIndex finds tasks by the containers that they hold.
type containerIndex struct {
	// owners has each container's task, which may be one that was dropped.
	owners map[string]*task
	// onHost counts the containers on each host.
	onHost map[string]int
	// releasedAt is when the job last gave one up.
	releasedAt time.Time
	// topologyAsked are the hosts on which an executor was asked for the GPU topology.
	topologyAsked map[string]bool
}

// allocate gives a task its container and starts the executor there. A gang's
// executors wait at the barrier, since YARN takes back a container left unused.
func (j *Job) allocate(t *task, alloc *Allocation) {
	alloc.Shape = j.shape(t)
	alloc.grantedAt = j.now
	alloc.lastContact = j.now
	if state := j.state.Roles[t.TaskRoleName]; j.descriptor.TaskRoles[t.TaskRoleName].Platform.SamePortAllocation &&
		!state.SharedPorts.Equal(alloc.Ports) {
		state.SharedPorts = alloc.Ports
		j.changed = true
	}
	t.Detail.Allocation = alloc
	t.Detail.FailuresHere = 0
	if t.Detail.Avoid.Firm {
		t.Detail.Avoid = Avoidance{}
	}
	j.own(t)
	j.resetStatus(t, 0)
	j.tasks.Transition(t, framework.ContainerAllocated)
	j.beginRun(t)
	service := j.service(t)
	j.ready.Launches = append(j.ready.Launches, Launch{alloc.Container, !service.Resource.Defaulted, j.descriptorOf(t).ContainerRuntimeEnv(service)})
	j.logFor(t).Infof("Placed on %s with GPUs [%s] and ports [%s]", alloc.Host, alloc.GPUs, alloc.Ports)

	if !isSpare(t) && j.tasks.Count(asking, t.TaskRoleName) == 0 {
		j.asks.room.deferral = 0
		j.retryDeferred()
	}
}

func (j *Job) own(t *task) {
	j.containers.owners[t.Detail.Allocation.Container.ID] = t
	j.containers.onHost[t.Detail.Allocation.Host]++
	j.containersChanged()
}

func (j *Job) containersChanged() {
	j.membership.invalidate()
	j.loans.stale = true
}

// resetStatus resets the public status to that of a run about to begin.
func (j *Job) resetStatus(t *task, run int) {
	alloc := t.Detail.Allocation
	t.ContainerStatus = framework.ContainerStatus{
		ContainerID:         new(alloc.Container.ID),
		Host:                new(alloc.Host),
		IP:                  new(alloc.IP),
		Ports:               new(j.labelledPorts(t).String()),
		GPUs:                new(alloc.GPUs),
		LogHTTPAddress:      new(fmt.Sprintf("%s/node/containerlogs/%s/%s/", j.NodeWeb().URL(alloc.Container.HTTPAddress), alloc.Container.ID, j.descriptor.User.Name)),
		ConnectionLostCount: new(0),
		NodeHTTPAddress:     alloc.Container.HTTPAddress,
		Run:                 run,
	}
}

func (j *Job) labelledPorts(t *task) framework.LabelledPorts {
	return j.service(t).Resource.PortDefinitions.Assign(t.Detail.Allocation.Ports)
}

// deallocate gives up a task's container, if it has one, and what is leased to it.
func (j *Job) deallocate(t *task) {
	alloc := t.Detail.Allocation
	if alloc == nil {
		return
	}
	j.release(alloc.Container.ID)
	j.order(alloc.Container.ID, protocol.Order{})
	j.ready.Allocator.LeasesToFree = append(j.ready.Allocator.LeasesToFree, *alloc)
	j.containers.releasedAt = j.now
	delete(j.containers.owners, alloc.Container.ID)
	j.containers.onHost[alloc.Host]--
	if j.containers.onHost[alloc.Host] == 0 {
		delete(j.containers.onHost, alloc.Host)
	}
	t.Detail.Allocation = nil
	t.Detail.Want = ""
	j.containersChanged()
	j.tasks.Update(t)
}

func (j *Job) release(container string) {
	j.ready.Allocate.Release = append(j.ready.Allocate.Release, container)
}
