package job

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/runtimes"
	"github.com/heddle/heddle/requestmanager"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// reconnectTimeout is how long an executor of an earlier attempt has to find this one,
// when nothing else shows that it lives.
const reconnectTimeout = 30 * time.Second

const unlaunched = "The last attempt ended before the container's executor had reported."

// Saved is what an attempt starts from. The first has only a Request.
type Saved struct {
	Request requestmanager.Change
	Job     zkstore.Job
	Tasks   []zkstore.Task
	// Containers are those that the RM has kept for the application.
	Containers []yarn.Container
	// ListsAll says that the RM knows of every container that runs.
	ListsAll bool
	// Quarantines are all of the cluster's.
	Quarantines []ledger.Quarantine
}

// Recover takes over from the earlier attempts, and announces this one's address. It first
// becomes what the last one was, down to its descriptor, and only then hears of the request.
// So an edit made while no AM ran takes the same path as any other.
func (j *Job) Recover(now time.Time, from Saved, masterURL string) error {
	j.now = now
	j.hangs.gangExitAt = now
	if err := j.restore(from); err != nil {
		return fmt.Errorf("read what the last attempt saved: %w", err)
	}
	j.inheritTimes()
	j.status.Epoch = j.Epoch()
	j.status.ApplicationID = j.Attempt.Application.String()
	j.noteLastMaster(j.status.MasterURL)
	j.status.MasterURL = masterURL
	j.showOutputWarning()
	j.changed = true
	j.resumeSuspicions()
	j.inheritSuspicions(from.Quarantines)

	for _, container := range from.Containers {
		j.adopt(container)
	}
	if j.Attempt.Number > 1 {
		j.ready.Allocator.Inherited = map[string]bool{}
		for container := range j.containers.owners {
			j.ready.Allocator.Inherited[container] = true
		}
	}
	for _, role := range j.plan.Roles {
		for _, t := range j.tasks.Tasks(role) {
			j.resume(t)
			if from.ListsAll {
				j.loseIfUnlaunched(t)
			}
		}
	}
	for _, spare := range j.heldSpares() {
		j.resume(spare)
		if from.ListsAll {
			j.loseIfUnlaunched(spare)
		}
	}
	j.resumeSize()
	j.loans.listed = j.Attempt.Number > 1
	j.after(j.Settings.ResyncInterval, j.resync)
	j.Step(now, RequestChanged(from.Request))
	j.Log.Infof("Listening at %s, with %d containers of earlier attempts", masterURL, len(j.containers.owners))
	return nil
}

func (j *Job) restore(from Saved) error {
	if from.Job.Status != nil {
		j.status = *from.Job.Status
		if err := json.Unmarshal(from.Job.Private, &j.state); err != nil {
			return err
		}
	}
	if from.Job.Lasting != nil {
		if err := json.Unmarshal(from.Job.Lasting, &j.lasting); err != nil {
			return err
		}
	}
	if j.status.Roles == nil {
		j.status.Roles = map[string]framework.TaskRoleStatus{}
	}
	descriptor, err := j.lastDescriptor(from)
	if err != nil {
		return err
	}
	j.descriptor = &descriptor
	j.plan = runtimes.NewPlan(j.descriptor)

	// If a large save of an earlier release was cut short, some tasks are missing.
	fill := func(role string, size int) {
		for index := len(j.tasks.Tasks(role)); index < size; index++ {
			t := j.newTask(role, index)
			j.tasks.Restore(t)
			j.tasks.Update(t)
		}
	}
	for _, saved := range from.Tasks {
		t := &task{TaskStatus: saved.Status}
		if err := json.Unmarshal(saved.Private, &t.Detail); err != nil {
			return fmt.Errorf("task %s: %w", name(t), err)
		}
		fill(t.TaskRoleName, t.TaskIndex)
		j.tasks.Restore(t)
		j.inheritAllocation(t)
	}
	for _, role := range slices.Sorted(maps.Keys(from.Job.RoleSizes)) {
		fill(role, from.Job.RoleSizes[role])
	}
	j.restoreDropped()
	j.restoreSpares()
	if j.state.Descriptor == nil {
		j.state.Generation = j.nextGeneration() // Earlier releases ranked tasks by their positions.
	}
	return nil
}

func (j *Job) inheritAllocation(t *task) {
	if alloc := t.Detail.Allocation; alloc != nil {
		alloc.inherited = true
		alloc.unlisted = true
		alloc.lastContact = j.now
		j.timeline.inherited = append(j.timeline.inherited, alloc)
		j.own(t)
	}
}

// lastDescriptor is the one that the last attempt followed. If none was saved, because this is the
// first attempt or an earlier release ran the last, it is the request's with the saved roles.
func (j *Job) lastDescriptor(from Saved) (descriptor framework.Descriptor, err error) {
	if j.state.Descriptor != nil {
		err = json.Unmarshal(j.state.Descriptor, &descriptor)
		return descriptor, err
	}
	descriptor = ptr.Value(from.Request.Request).Descriptor
	requested := descriptor.TaskRoles
	descriptor.TaskRoles = map[string]*framework.TaskRole{}
	for name, state := range j.state.Roles {
		role := ptr.Value(requested[name])
		role.TaskNumber = from.Job.RoleSizes[name]
		role.TaskService = state.Services[state.Target]
		descriptor.TaskRoles[name] = &role
	}
	return descriptor, nil
}

// adopt takes the RM's word that a container lives. If no task holds it, the last
// attempt died before it saved the grant or sent the release, so it is released now.
func (j *Job) adopt(container yarn.Container) {
	if t := j.containers.owners[container.ID]; t != nil {
		t.Detail.Allocation.unlisted = false
	} else if j.asks.granted[container.ID] == nil {
		j.release(container.ID)
	}
}

// resume sets the alarms, and takes the steps, that a task's saved state implies.
func (j *Job) resume(t *task) {
	d := &t.Detail
	if t.TaskState == framework.ContainerRequested {
		j.tasks.Transition(t, framework.TaskWaiting)
	}
	j.renewCanaryTimeout(t)
	if d.Allocation != nil {
		j.awaitReconnect(t)
	}
	if hasStarted(t) {
		j.beginSaving(t)
	}
	if d.Stop != nil {
		j.awaitStop(t)
	}
	if j.status.Outcome != nil {
		if hasStarted(t) {
			j.stop(t, stopOrder{Code: framework.ExitTaskStoppedOnAppCompletion, Grace: j.grace(t)})
		}
	} else {
		j.resumeWait(t)
		if j.state.Descriptor == nil {
			j.finishDecision(t)
		}
	}
	j.gatherOrder(t)
}

// resumeWait goes on with a task's back-off, or the replacement of its ports.
func (j *Job) resumeWait(t *task) {
	switch {
	case t.TaskState == framework.TaskWaiting:
		j.delayAsk(t)
	case t.TaskState == framework.ContainerAllocated && t.Detail.Want == "":
		j.unpark(t)
	}
}

// finishDecision takes the step that a task's saved state calls for. It is for the state of an
// earlier release, which saved no descriptor, and could die with only a part of a decision saved.
func (j *Job) finishDecision(t *task) {
	restarting := j.state.Restarting != nil && j.plan.Gang.Restart.Has(t.TaskRoleName)
	switch {
	case t.TaskState == framework.TaskCompleted:
		j.applyCompletionPolicy(t)
	case restarting && hasStarted(t):
		j.stop(t, stopOrder{Code: framework.ExitGangRestarted, Grace: j.grace(t)})
	case restarting || t.TaskState != framework.ContainerCompleted:
	case j.plan.Gang.Restart.Has(t.TaskRoleName):
		j.rerun(t)
	default:
		j.retryOrComplete(t)
	}
}

// loseIfUnlaunched gives up a container that the last attempt saved and did not live to launch.
// Hadoop's RM reports the end of such a one. The embedded RM dies with its AMs, and forgets it.
func (j *Job) loseIfUnlaunched(t *task) {
	alloc := t.Detail.Allocation
	if alloc == nil || !alloc.missing() || t.TaskState == framework.ContainerRunning {
		return
	}
	j.after(0, func() { // By then the job knows the request, and so what the next run is to be.
		if t.Detail.Allocation == alloc {
			j.loseContainer(t, framework.ExitContainerAbortedOnAMRestart, unlaunched)
		}
	})
}

// awaitReconnect gives up an inherited container if the RM does not list it and its
// executor does not call. One that the RM lists is waited for without end, since its
// executor cannot find this AM while no server is up.
func (j *Job) awaitReconnect(t *task) {
	alloc := t.Detail.Allocation
	j.deadline(reconnectTimeout, func() {
		switch {
		case t.Detail.Allocation != alloc || !alloc.missing():
		case t.TaskState != framework.ContainerRunning:
			j.loseContainer(t, framework.ExitContainerAbortedOnAMRestart, unlaunched)
		default:
			j.loseContainer(t, framework.ExitContainerRMResyncLost, "YARN no longer lists the container, and its executor does not call.")
		}
	})
}
