package job

import (
	"fmt"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
)

const (
	// maxMachineFailures bounds the failures in a row that are put down to machines on
	// circumstantial evidence. A job that fails everywhere is itself the fault.
	maxMachineFailures = 3
	// maxFailuresHere is how many failures in a row move a task to another node.
	maxFailuresHere = 3
	maxAvoidedHosts = 8
)

// blame says who pays for the end of a run.
type blame string

const (
	// blameTask leaves the exit to the task's retry policy.
	blameTask blame = "task"
	// blameCluster retries whatever the policy says, and spends none of its retries.
	blameCluster blame = "cluster"
	// blameMachine does the same, up to maxExcuses times in a row.
	blameMachine blame = "machine"
	// blameNobody runs the task again and moves no counter.
	blameNobody blame = "nobody"
)

func (j *Job) blameFor(t *task, code int, ran bool) blame {
	switch code {
	case framework.ExitGangRestarted, framework.ExitRolledOver, framework.ExitContainerPortConflict,
		framework.ExitContainerAbortedOnAMRestart, framework.ExitContainerExpired:
		return blameNobody
	case framework.ExitContainerMigrateTaskRequested, framework.ExitContainerPreempted, framework.ExitNodeDrained,
		framework.ExitContainerNodeLost, framework.ExitContainerNodeDisksFailed, framework.ExitContainerRMResyncLost,
		framework.ExitContainerAborted, framework.ExitContainerKilledByRM:
		return blameCluster
	case framework.ExitAMNonTransientException:
		return blameTask
	}
	if code == framework.ExitMachineFault || !ran && t.Detail.MachineFailures < maxMachineFailures {
		return blameMachine
	}
	return blameTask
}

// retryOrComplete decides on a task whose run has ended outside a gang restart.
func (j *Job) retryOrComplete(t *task) {
	if j.haltsRollout(t) || j.chargeRetry(t) {
		j.rerun(t)
		return
	}
	j.complete(t)
}

// chargeRetry books a retry to whoever is to blame, or reports that the task has
// none left.
func (j *Job) chargeRetry(t *task) bool {
	d := &t.Detail
	if j.ranLong(t) {
		d.Streak = 0
		d.FailuresHere = 0
		d.MachineFailures = 0
	}
	switch d.Ending.Blame {
	case blameNobody:
		if *t.ExitCode == framework.ExitContainerPortConflict && d.Allocation != nil && d.Allocation.Leaving {
			j.backOff(t)
		}
		return true
	case blameCluster:
		t.RetryState = t.RetryState.Count(*t.ExitType)
		return true
	case blameMachine:
		t.RetryState = t.RetryState.Count(framework.TransientNormal)
		d.MachineFailures++
	default:
		next, retry := j.policy(t).Decide(t.RetryState, *t.ExitType)
		if !retry || *t.ExitCode == framework.ExitAMNonTransientException {
			return false
		}
		t.RetryState = next
		if *t.ExitCode != framework.ExitSucceeded {
			d.FailuresHere++
		}
		if d.FailuresHere >= maxFailuresHere {
			j.moveAway(t, "where it kept failing")
		}
	}
	j.backOff(t)
	return true
}

// ranLong reports whether a task's last run wipes out the failures before it.
func (j *Job) ranLong(t *task) bool {
	return t.LaunchedTimestamp != nil && j.now.Sub(time.UnixMilli(*t.LaunchedTimestamp)) > j.Settings.RetryMaxDelay
}

func (j *Job) policy(t *task) framework.RetryPolicy {
	return j.descriptor.TaskRoles[t.TaskRoleName].TaskRetryPolicy
}

// backOff delays every retry in a row but the first.
func (j *Job) backOff(t *task) {
	d := &t.Detail
	if d.Streak > 0 {
		delay := min(j.Settings.RetryMinDelay<<min(d.Streak-1, 20), j.Settings.RetryMaxDelay)
		d.NotBefore = j.now.Add(delay)
		if j.plan.Gang.Barrier.Has(t.TaskRoleName) {
			j.wait.backOffEnds = later(j.wait.backOffEnds, d.NotBefore)
		}
	}
	d.Streak++
}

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
	d.Ending = nil
	t.TaskCompletedTimestamp = nil

	if s := d.Allocation; s != nil && !s.Leaving && s.Shape == j.shape(t) && (!ran || !j.Settings.Compat) {
		if ran && s.Rendezvous != 0 && j.plan.Gang.Restart.Has(t.TaskRoleName) {
			// A straggler of the last generation must not reach this one.
			s.StalePorts = s.StalePorts.Union(s.RendezvousPorts())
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

// unpark begins the next run of a task that kept its container, once its stale
// ports are replaced and its back-off is over.
func (j *Job) unpark(t *task) {
	s := t.Detail.Allocation
	switch {
	case !s.StalePorts.IsZero():
		j.ready.Allocator.Replacements = append(j.ready.Allocator.Replacements, PortReplacement{j.taskRequest(t, 0), *s})
	case j.now.Before(t.Detail.NotBefore):
		run := t.Run
		j.after(t.Detail.NotBefore.Sub(j.now), func() {
			if t.Run == run && j.isParked(t, s) {
				j.beginRun(t)
			}
		})
	default:
		j.beginRun(t)
	}
}

func (j *Job) isParked(t *task, s *Allocation) bool {
	return t.Detail.Allocation == s && t.Detail.Want == "" && j.status.Outcome == nil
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
		if t == nil || !j.isParked(t, t.Detail.Allocation) {
			continue
		}
		if !result.OK {
			j.abandon(t, framework.ExitContainerPortConflict)
			continue
		}
		t.Detail.Allocation.Placement = result.Placement
		t.Detail.Allocation.StalePorts = framework.PortSet{}
		j.membership.stale = true
		j.resetStatus(t, t.Run)
		j.tasks.Update(t)
		j.unpark(t)
	}
}

// giveUpPorts deals with ports that another program has bound: dynamic ones are
// replaced, and any other moves the task.
func (j *Job) giveUpPorts(t *task, taken framework.PortSet) {
	s := t.Detail.Allocation
	if !j.tasks.Holds(t) {
		return
	}
	n := j.taskRequest(t, 0)
	if n.SamePort && taken.Overlaps(s.Ports) || taken.Overlaps(n.Resource.PortDefinitions.Fixed()) {
		j.moveAway(t, "running another program on port "+taken.String())
		j.asks.reasons[t.TaskRoleName] = fmt.Sprintf("another program has port %s on %s", taken, s.Host)
		return
	}
	s.StalePorts = taken
}

// moveAway makes a task's next run take a new container, on another node if one has
// room. The reason completes "3 nodes are …".
func (j *Job) moveAway(t *task, reason string) {
	s := t.Detail.Allocation
	if s == nil {
		return
	}
	s.Leaving = true
	avoid := &t.Detail.Avoid
	if j.ranLong(t) && !avoid.Firm {
		avoid.Hosts = nil
	}
	if !slices.Contains(avoid.Hosts, s.Host) {
		avoid.Hosts = append(avoid.Hosts[max(0, len(avoid.Hosts)+1-maxAvoidedHosts):], s.Host)
	}
	avoid.Reason = reason
}
