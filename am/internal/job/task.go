package job

import (
	"fmt"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/statusmanager"
	"github.com/heddle/heddle/yarn"
)

type task = statusmanager.Task[detail]

// detail is what the AM knows of a task beyond its public status. The exported
// fields are stored, so their JSON is part of the store's format.
type detail struct {
	Allocation *Allocation `json:"seat,omitempty"`
	// Want is the order for the task's current run. It is empty while the task is parked:
	// it has kept its container after a run, and the next may not start yet.
	Want protocol.Want `json:"want,omitempty"`
	// Stop is set from the order to stop a run until the run has ended.
	Stop *stopOrder `json:"stop,omitempty"`
	// Ending is set from the end of a run until the decision on a retry.
	Ending *ending `json:"ending,omitempty"`
	// Probed says that the run began with a health check. A check that is added to the
	// descriptor later does not apply to it.
	Probed bool `json:"probed,omitempty"`
	// BeganWith is the update.Fingerprint of what the last run began with.
	BeganWith string `json:"beganWith,omitempty"`
	// SavesWithGang says that the run began as a gang's member, which a job that is ending
	// can no longer tell from its descriptor.
	SavesWithGang bool `json:"savesWithGang,omitempty"`
	// Halted marks a run that was stopped because the application ends.
	Halted bool `json:"halted,omitempty"`
	// Habit is that of the last run whose exit was reported.
	Habit time.Duration `json:"habit,omitempty"`

	// RunningSince is when the AM first heard that the run's command had started.
	RunningSince time.Time `json:"runningSince,omitzero"`
	// NotBefore delays the next run.
	NotBefore time.Time `json:"notBefore,omitzero"`
	// Streak counts the short runs in a row, FailuresHere those that failed in this
	// container, and MachineFailures those that were blamed on the machine.
	Streak          int       `json:"streak,omitempty"`
	FailuresHere    int       `json:"failuresHere,omitempty"`
	MachineFailures int       `json:"excused,omitempty"`
	Avoid           Avoidance `json:"avoid,omitzero"`
	// ExecutorLosses counts the free retries after the death of an executor or a keeper.
	ExecutorLosses int `json:"executorLosses,omitempty"`
	// UpdatingSince is set when a rolling update stops the task, and cleared once the
	// new version has been ready for long enough.
	UpdatingSince time.Time `json:"updatingSince,omitzero"`

	ask *ask
	// endedAt is when the run's command ended, and queued is set while that waits in the timeline.
	endedAt time.Time
	queued  *runEnd
	// exit is set while the command has ended and the run has not.
	exit *pendingExit
	// deferred means that no node could be asked for. delayed means that the ask must
	// wait, for NotBefore or for a dropped task of the same index to stop.
	deferred, delayed bool
	prepared          bool
	readySince        time.Time
	silentSince       time.Time
	lull              lull
	suspended         bool
	// faultText is the last protocol.Report.FaultText of the live run.
	faultText string
}

// Placement is a place for a task: a node, and the GPUs and ports leased on it.
type Placement struct {
	Host  string            `json:"host"`
	Rack  string            `json:"rack,omitempty"`
	GPUs  framework.GPUSet  `json:"gpus,omitempty"`
	Ports framework.PortSet `json:"ports,omitzero"`
	// NodeGPUs counts the node's GPUs, and QuarantinedGPUs are among them, at the time of the lease.
	NodeGPUs        int              `json:"nodeGpus,omitempty"`
	QuarantinedGPUs framework.GPUSet `json:"quarantinedGpus,omitempty"`
	// Rendezvous is the runtime's port, and MoreRendezvous those of the task's other
	// processes where each has one. They are not among the labelled Ports.
	Rendezvous     int               `json:"rendezvous,omitempty"`
	MoreRendezvous framework.PortSet `json:"moreRendezvous,omitzero"`
}

// RendezvousPorts are all the ports that are leased for the runtime.
func (p Placement) RendezvousPorts() framework.PortSet {
	if p.Rendezvous == 0 {
		return framework.PortSet{}
	}
	return p.MoreRendezvous.Union(framework.PortsOf(p.Rendezvous))
}

// SetRendezvous makes these the runtime's ports.
func (p *Placement) SetRendezvous(ports []int) {
	p.Rendezvous = 0
	p.MoreRendezvous = framework.PortSet{}
	if len(ports) > 0 {
		p.Rendezvous = ports[0]
		p.MoreRendezvous = framework.PortsOf(ports[1:]...)
	}
}

// AllPorts are the labelled ports and the runtime's.
func (p Placement) AllPorts() framework.PortSet { return p.Ports.Union(p.RendezvousPorts()) }

// Allocation is a container that a task holds, with what is leased to it.
type Allocation struct {
	Placement
	Container yarn.Container `json:"container"`
	IP        string         `json:"ip"`
	// Shape sums up the resources that the container was chosen for. A task whose
	// shape has since been edited needs another container.
	Shape string `json:"shape"`
	// Leaving forbids another run in this container.
	Leaving bool `json:"leaving,omitempty"`
	// StalePorts must be replaced before the next run.
	StalePorts framework.PortSet `json:"stalePorts,omitzero"`

	// Reassigned says that the lease is still that of the task or spare which had the container before.
	Reassigned bool `json:"reassigned,omitempty"`

	// grantedAt is zero for an inherited container.
	grantedAt time.Time
	// replacing says that the allocator has yet to answer a PortReplacement.
	replacing bool
	// inherited marks a container of an earlier attempt, and unlisted one of those
	// that the RM has not listed. heard says that its executor has called this attempt.
	inherited, unlisted bool
	heard               bool
	lastContact         time.Time
	// answered is how recent the executor's news is known to be. absent says that no more
	// is expected: the container is lost, or has missed a roll call.
	answered time.Time
	absent   bool
	// serial is that of the executor's last report. An older report is dropped.
	serial int64
	// listened is the job's listening time at the last contact.
	listened time.Duration
	// reportsTopology says that the executor is to report its node's GPU topology.
	reportsTopology bool
	// isolated says that the executor has told this attempt of GPUs that the NodeManager chose.
	isolated bool
	// ordered is the version of the last order handed to the gateway.
	ordered string
}

// awaitingReconnect reports whether the container was launched before the AM
// restarted, and its executor has not called the new AM yet.
func (a *Allocation) awaitingReconnect() bool { return a.inherited && !a.heard }

// missing reports whether neither the RM nor its executor has shown that an inherited container lives.
func (a *Allocation) missing() bool { return a.unlisted && !a.heard }

// stopOrder says why and how a run is being stopped.
type stopOrder struct {
	// Code becomes the run's exit code, whatever its command returns.
	Code       int           `json:"code"`
	Message    string        `json:"message,omitempty"`
	Grace      time.Duration `json:"grace"`
	DumpStacks bool          `json:"dumpStacks,omitempty"`
	// Rank is the process that a hang is laid to.
	Rank *int `json:"rank,omitempty"`
	// givenAt is zero for the order of an earlier attempt.
	givenAt time.Time
}

// ending is what the decision on a retry needs to know of the last run.
type ending struct {
	Blame blame `json:"blame"`
	// Ran is false if the command never started.
	Ran bool `json:"ran,omitempty"`
	// Lost means that the container went without a word from its executor.
	Lost   bool    `json:"lost,omitempty"`
	Excuse *excuse `json:"excuse,omitempty"`
	// JobAge is the job's when the run ended. Unlike a timestamp, it means the same on every host.
	JobAge time.Duration `json:"jobAge,omitempty"`
}

// excuse is why a run's end is blamed on the hardware.
type excuse struct {
	// Code is the exit code that the run has if all the Signs are refuted.
	Code  int      `json:"code"`
	Signs []string `json:"signs,omitempty"`
}

// Avoidance is where a task's next container should not be.
type Avoidance struct {
	Hosts []string `json:"hosts,omitempty"`
	Rack  string   `json:"rack,omitempty"`
	// Reason completes "3 nodes are …".
	Reason string `json:"reason,omitempty"`
	// Firm makes the task wait until there is room elsewhere. Otherwise it goes back
	// to an avoided node when no other has room.
	Firm bool `json:"firm,omitempty"`
}

// IsEmpty reports whether every node will do.
func (a Avoidance) IsEmpty() bool { return len(a.Hosts) == 0 && a.Rack == "" }

func name(t *task) string { return fmt.Sprintf("%s/%d", t.TaskRoleName, t.TaskIndex) }

// nameWithRank names a task whose run has ended, with the rank that failed if it has several.
func nameWithRank(t *task) string {
	if t.ExitRank != nil {
		return fmt.Sprintf("%s (rank %d)", name(t), *t.ExitRank)
	}
	return name(t)
}

// The classes that tasks are indexed by, so that no event needs a scan.
const (
	// Unallocated tasks need a container, and allocated ones hold one.
	unallocated statusmanager.Class = 1 << iota
	allocated
	// An unallocated task is placeable if an ask can be set up now, deferred if that
	// has failed, and asking while its ask is with the RM.
	placeable
	deferred
	asking
	// Tasks atBarrier are prepared to start, and wait for those that are behind.
	atBarrier
	behind
	// started tasks have been told to start, and their run has not ended.
	started
	stopping
	// saving tasks have started, and only their outputs keep their run from ending.
	saving
	ready
	// quiet tasks have shown no progress for a while, and silent ones for their whole timeout.
	quiet
	silent
	succeeded
	failed
	// Outdated tasks run another service version than their role wants.
	outdatedReady
	outdatedDown
	updating
	// offTarget tasks have something else than the descriptor says, and superseded ones
	// have completed with another service version than its.
	offTarget
	superseded
)

func (j *Job) classify(t *task) statusmanager.Class {
	var classes statusmanager.Class
	set := func(class statusmanager.Class, member bool) {
		if member {
			classes |= class
		}
	}
	d := &t.Detail
	waiting, done := t.TaskState == framework.TaskWaiting, t.TaskState == framework.TaskCompleted
	waitsAtBarrier := t.TaskState == framework.ContainerAllocated && d.prepared
	isReady := t.TaskState == framework.ContainerRunning && d.Stop == nil && !isSaving(t) &&
		(!d.Probed || j.healthCheck(t) == nil || t.Health == framework.Healthy)
	outdated := !done && t.TaskServiceStatus.ServiceVersion != j.wantedVersion(t.TaskRoleName)

	set(unallocated, waiting || t.TaskState == framework.ContainerRequested)
	set(allocated, d.Allocation != nil)
	set(placeable, waiting && d.ask == nil && !d.deferred && !d.delayed)
	set(deferred, d.deferred)
	set(asking, t.TaskState == framework.ContainerRequested && d.ask != nil && d.ask.grant == nil)
	set(atBarrier, waitsAtBarrier)
	set(behind, !done && !waitsAtBarrier && !hasStarted(t))
	set(started, hasStarted(t))
	set(stopping, d.Stop != nil)
	set(saving, isSaving(t))
	set(ready, isReady)
	set(quiet, hasStarted(t) && !d.lull.since.IsZero() && d.Stop == nil)
	set(silent, !d.silentSince.IsZero() && d.Stop == nil)
	set(succeeded, done && *t.ExitCode == 0)
	set(failed, done && *t.ExitCode != 0)
	set(outdatedReady, outdated && isReady)
	set(outdatedDown, outdated && !isReady && d.UpdatingSince.IsZero())
	set(updating, !done && !d.UpdatingSince.IsZero())
	set(offTarget, t.Outdated || !j.hasTargetVersion(t))
	set(superseded, done && !j.hasTargetVersion(t))

	if !isReady {
		d.readySince = time.Time{}
	} else if d.readySince.IsZero() {
		d.readySince = j.now
	}
	return classes
}

func hasStarted(t *task) bool {
	return (t.TaskState == framework.ContainerLaunched || t.TaskState == framework.ContainerRunning) && !t.Detail.Halted
}

// hasLiveRun reports whether the task's current run has yet to end.
func hasLiveRun(t *task) bool {
	return t.TaskState == framework.ContainerAllocated || hasStarted(t)
}
