package job

import (
	"fmt"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

const maxAvoidedHosts = 8

// rerun readies a task for its next run, in its container if that will do.
func (j *Job) rerun(t *task) {
	d := &t.Detail
	ran := d.Ending == nil || d.Ending.Ran
	if ran {
		t.Attempt++
	}
	if *t.ExitCode == framework.ExitRolledOver || j.plan.Gang.Restart.Has(t.TaskRoleName) || !d.UpdatingSince.IsZero() {
		t.TaskServiceStatus.ServiceVersion = j.wantedVersion(t.TaskRoleName)
	}
	if *t.ExitCode == framework.ExitRolledOver {
		j.renewCanaryTimeout(t) // The time that the old version took to stop says nothing of the new.
	}
	d.Ending = nil
	d.RunningSince = time.Time{}
	d.endedAt = time.Time{}
	t.TaskCompletedTimestamp = nil

	// FrameworkLauncher's scripts expect a new container. None of those is elastic.
	mayStay := !ran || !j.Settings.Compat || slices.Contains(j.elasticRoles, t.TaskRoleName)
	if alloc := d.Allocation; alloc != nil && !alloc.Leaving && alloc.Shape == j.shape(t) && mayStay {
		if ran && alloc.Rendezvous != 0 && j.plan.Gang.Restart.Has(t.TaskRoleName) {
			// A process of the last generation may still live. New ports keep it out of this one.
			alloc.StalePorts = alloc.StalePorts.Union(alloc.RendezvousPorts())
		}
		d.Want = ""
		j.resetStatus(t, t.Run+1)
		j.tasks.Transition(t, framework.ContainerAllocated)
		j.unpark(t)
		return
	}
	j.deallocate(t)
	t.ContainerStatus = framework.ContainerStatus{}
	j.tasks.Transition(t, framework.TaskWaiting)
	j.delayAsk(t)
}

// unpark begins the next run of a task that kept its container or took one over, once its
// lease is right for that run and its back-off is over.
func (j *Job) unpark(t *task) {
	alloc := t.Detail.Allocation
	switch {
	case alloc.replacing:
	case !alloc.StalePorts.IsZero() || alloc.Reassigned:
		alloc.replacing = true
		j.ready.Allocator.Replacements = append(j.ready.Allocator.Replacements, PortReplacement{j.taskRequest(t, 0), *alloc})
	case j.now.Before(t.Detail.NotBefore):
		run := t.Run
		j.after(t.Detail.NotBefore.Sub(j.now), func() {
			if t.Run == run && j.isParked(t, alloc) {
				j.beginRun(t)
			}
		})
	default:
		j.beginRun(t)
	}
}

func (j *Job) isParked(t *task, alloc *Allocation) bool {
	return t.Detail.Allocation == alloc && t.Detail.Want == "" && j.status.Outcome == nil
}

func (j *Job) delayAsk(t *task) {
	if !j.now.Before(t.Detail.NotBefore) {
		return
	}
	t.Detail.delayed = true
	j.tasks.Reindex(t)
	j.after(t.Detail.NotBefore.Sub(j.now), func() {
		t.Detail.delayed = false
		j.tasks.Reindex(t)
	})
}

func (results PortsReplaced) applyTo(j *Job) {
	for _, result := range results {
		t := j.containers.owners[result.Container]
		if t == nil { // It was given back meanwhile, and may have had no lease then.
			j.ready.Allocator.LeasesToFree = append(j.ready.Allocator.LeasesToFree, Allocation{Placement: result.Placement, Container: yarn.Container{ID: result.Container}})
			continue
		}
		alloc := t.Detail.Allocation
		alloc.replacing = false
		if !j.isParked(t, alloc) {
			continue
		}
		if !result.OK {
			j.abandon(t, framework.ExitContainerPortConflict)
			continue
		}
		alloc.Placement = result.Placement
		alloc.StalePorts = framework.PortSet{}
		alloc.Reassigned = result.Index != t.TaskIndex
		j.membership.invalidate()
		j.resetStatus(t, t.Run)
		j.tasks.Update(t)
		j.unpark(t)
	}
}

// giveUpPorts deals with ports that another program has bound: dynamic ones are
// replaced, and any other moves the task.
func (j *Job) giveUpPorts(t *task, taken framework.PortSet) {
	alloc := t.Detail.Allocation
	if !j.tasks.Holds(t) {
		return
	}
	request := j.taskRequest(t, 0)
	if request.SamePort && taken.Overlaps(alloc.Ports) || taken.Overlaps(request.Resource.PortDefinitions.Fixed()) {
		j.moveAway(t, "running another program on port "+taken.String())
		j.asks.reasons[t.TaskRoleName] = fmt.Sprintf("another program has port %s on %s", taken, alloc.Host)
		return
	}
	alloc.StalePorts = taken
}

// giveUpGPUs makes a task take a new container, since another server's job has one of its GPUs.
func (j *Job) giveUpGPUs(t *task, hold protocol.ForeignHold) {
	alloc := t.Detail.Allocation
	alloc.Leaving = true
	j.ready.Allocator.TakenGPUs = append(j.ready.Allocator.TakenGPUs, TakenGPU{alloc.Host, hold})
	if alloc.isolated {
		j.refuseGPUs(t, alloc.QuarantinedGPUs.Union(framework.GPUsOf(hold.GPU)))
	}
}

// moveAway makes a task's next run take a new container, on another node if one has
// room. The reason completes "3 nodes are …".
func (j *Job) moveAway(t *task, reason string) {
	alloc := t.Detail.Allocation
	if alloc == nil {
		return
	}
	alloc.Leaving = true
	avoid := &t.Detail.Avoid
	if j.ranLong(t) && !avoid.Firm {
		avoid.Hosts = nil
	}
	if !slices.Contains(avoid.Hosts, alloc.Host) {
		avoid.Hosts = append(avoid.Hosts[max(0, len(avoid.Hosts)+1-maxAvoidedHosts):], alloc.Host)
	}
	avoid.Reason = reason
}
