package api

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/zkstore"
)

// view is a framework as the API shows it.
type view struct {
	service.View
	// show is what made the View.
	show func(zkstore.Snapshot) (service.View, bool)
	// job is nil unless the current application's AM has reported.
	job  *framework.JobStatus
	etag etag
	// detailsLost says that the tasks and history went to a blob that this server lacks.
	detailsLost bool
}

func newView(snapshot zkstore.Snapshot) (*view, error) {
	return newViewBy(service.ViewOf, snapshot)
}

func newViewBy(show func(zkstore.Snapshot) (service.View, bool), snapshot zkstore.Snapshot) (*view, error) {
	shown, exists := show(snapshot)
	if !exists {
		return nil, unknownFramework(snapshot.Name)
	}
	v := &view{View: shown, show: show, etag: etagOf(snapshot.UID, &shown.Request)}
	if v.Current && snapshot.Job != nil {
		v.job = snapshot.Job.Status
	}
	return v, nil
}

func unknownFramework(name string) error {
	return notFound.errorf("there is no job named %s", name)
}

func (v *view) attempt() int { return ptr.Value(v.Record).Attempt }

func (v *view) live() bool { return v.Current && v.Record.Live() }

// upToNow brings the account of a job's time up to the present. A view's ends at the last change of phase.
func upToNow(status framework.Status) framework.Status {
	if status.FrameworkState != framework.FrameworkCompleted {
		status.Goodput = status.Goodput.Until(time.Now().UnixMilli())
	}
	return status
}

func (v *view) ended() bool {
	return v.Status.FrameworkState == framework.ApplicationCompleted || v.Status.FrameworkState == framework.FrameworkCompleted
}

func (c *call) warnIfLost(v *view) {
	if v.detailsLost {
		c.warn("the job's tasks and history are not in this server's blob folder, so only its result is shown")
	}
}

// findRun reads NAME or NAME@N. A run whose details are lost still shows its result.
func (a *API) findRun(ctx context.Context, name string) (*view, zkstore.Snapshot, error) {
	snapshot, err := a.store.Find(ctx, name)
	if err != nil {
		return nil, snapshot, err
	}
	err = a.store.Expand(&snapshot)
	lost := errors.Is(err, zkstore.ErrDetailsLost)
	if err != nil && !lost {
		return nil, snapshot, err
	}
	v, err := newView(snapshot)
	if err != nil {
		return a.findDeletedRun(ctx, name, snapshot)
	}
	v.detailsLost = lost
	if v.Current {
		v.Status.WaitingReason = cmp.Or(a.config.Service.WaitingReason(v.Record), v.Status.WaitingReason)
	}
	return v, snapshot, a.nameOutputs(ctx, v, &snapshot)
}

// findDeletedRun is findRun for a run whose tasks may still be ending. The snapshot has no request.
func (a *API) findDeletedRun(ctx context.Context, text string, snapshot zkstore.Snapshot) (_ *view, _ zkstore.Snapshot, err error) {
	name, run := framework.SplitRun(text)
	if run != 0 {
		snapshot, err = a.store.Snapshot(ctx, name, nil)
		if err != nil {
			return nil, snapshot, err
		}
	}
	v, err := newViewBy(service.DeletedViewOf, snapshot)
	if err != nil || run != 0 && run != v.Status.Run {
		return nil, snapshot, a.unknownRun(text)
	}
	return v, snapshot, nil
}

// requested is view for those to whom a job is gone once it is deleted: whoever writes a
// request, and FrameworkLauncher's routes.
func (a *API) requested(ctx context.Context, name string) (*view, error) {
	v, err := a.view(ctx, name)
	if err == nil && v.Status.Deleting {
		return nil, unknownFramework(name)
	}
	return v, err
}

func (a *API) requestedWithTasks(c *call) (*view, map[string]framework.AggregatedRoleStatus, error) {
	v, roles, err := a.viewWithTasks(c)
	if err == nil && v.Status.Deleting {
		return nil, nil, unknownFramework(c.name())
	}
	return v, roles, err
}

// nameOutputs has the first status name the place already, though the service has not stored it.
func (a *API) nameOutputs(ctx context.Context, v *view, snapshot *zkstore.Snapshot) error {
	if v.Status.Deleting {
		return nil // The name's request, if it has one, is another run's.
	}
	place, err := a.config.Service.PlaceOf(ctx, snapshot)
	v.Status.OutputDir = cmp.Or(v.Status.OutputDir, a.config.Service.Places().Name(place))
	return err
}

// unknownRun is unknownFramework with what is known of the name's other runs.
func (a *API) unknownRun(text string) error {
	name, run := framework.SplitRun(text)
	if run != 0 {
		return notFound.errorf("job %s has no run %d, or that run was deleted or has expired", name, run)
	}
	if earlier := a.index.EarlierRun(name); earlier != "" {
		return notFound.errorf("the latest run of job %s was deleted; name an earlier one, such as %s", name, earlier)
	}
	return unknownFramework(name)
}

// view reads a framework without its tasks.
func (a *API) view(ctx context.Context, name string) (*view, error) {
	v, _, err := a.findRun(ctx, name)
	return v, err
}

func (a *API) viewWithTasks(c *call) (*view, map[string]framework.AggregatedRoleStatus, error) {
	v, roles, err := a.readTasks(c)
	if err == nil {
		a.explainWait(c.ctx, v, roles)
	}
	return v, roles, err
}

// readTasks is viewWithTasks without the names of those that the job waits for.
func (a *API) readTasks(c *call) (*view, map[string]framework.AggregatedRoleStatus, error) {
	roles := map[string]framework.AggregatedRoleStatus{}
	v, snapshot, err := a.findRun(c.ctx, c.name())
	if err != nil || !v.Current {
		return v, roles, err
	}
	tasksAsked := taskCount(&v.Request.Descriptor)
	if tasksAsked >= smallItems {
		if err := c.awaitTurn(tasksAsked); err != nil {
			return nil, nil, err
		}
		// Reading it again spares each call that waits its copy of the descriptor.
		v, snapshot, err = a.findRun(c.ctx, c.name())
		if err != nil || !v.Current {
			return v, roles, err
		}
	}
	job, tasks, err := a.store.Tasks(c.ctx, snapshot.Name)
	if err != nil && !errors.Is(err, zkstore.ErrNotFound) {
		return nil, nil, err
	}
	if job.UID == v.Record.UID && job.Attempt == v.Record.Attempt {
		if v.live() { // The framework's state must agree with the tasks beside it, which were read later.
			job.TasksRunning = anyRunning(tasks)
			snapshot.Job = &job
			v.View, _ = v.show(snapshot)
		}
		v.job = job.Status
		for role, stored := range tasks {
			roles[role] = v.showRole(role, job.RoleSizes[role], stored)
		}
	}
	if v.awaitsAdmission() {
		roles = v.waitingRoles()
	}
	explainActivity(v, roles)
	return v, roles, a.nameOutputs(c.ctx, v, &snapshot)
}

func anyRunning(roles map[string][]framework.TaskStatus) bool {
	for _, tasks := range roles {
		if slices.ContainsFunc(tasks, func(t framework.TaskStatus) bool { return t.TaskState == framework.ContainerRunning }) {
			return true
		}
	}
	return false
}

func (v *view) showRole(name string, size int, stored []framework.TaskStatus) framework.AggregatedRoleStatus {
	version := v.Status.FrameworkVersion
	status := framework.TaskRoleStatus{TaskRoleName: name, FrameworkVersion: version}
	status.Rollout = ptr.Value(v.job).Roles[name].Rollout
	status.Rollout.OverallStatus = cmp.Or(status.Rollout.OverallStatus, framework.RolloutUnknown)
	status.Rollout.CurrentStatus = cmp.Or(status.Rollout.CurrentStatus, framework.RolloutUnknown)

	tasks := atTheirIndexes(name, size, stored)
	if v.ended() {
		for i := range tasks {
			stopWithApplication(&tasks[i], v.Status.ApplicationCompletedTime)
		}
	}
	return framework.AggregatedRoleStatus{
		Status: status,
		Tasks:  framework.TaskStatuses{TaskRoleName: name, FrameworkVersion: version, Array: tasks},
	}
}

// atTheirIndexes returns one status for each index of a role. While a large save is
// under way some tasks are not stored yet, and those are shown as waiting.
func atTheirIndexes(role string, size int, stored []framework.TaskStatus) []framework.TaskStatus {
	if stored != nil && len(stored) >= size {
		return stored
	}
	tasks := make([]framework.TaskStatus, size)
	for i := range tasks {
		tasks[i] = framework.TaskStatus{TaskIndex: i, TaskRoleName: role, TaskState: framework.TaskWaiting}
		if len(stored) > 0 && stored[0].TaskIndex == i {
			tasks[i] = stored[0]
			stored = stored[1:]
		}
	}
	return tasks
}

var stoppedWithApplication = framework.ExitSpec(nil).Lookup(framework.ExitTaskStoppedOnAppCompletion)

// stopWithApplication shows a task as stopped if its application has ended before the AM
// could save its end.
func stopWithApplication(task *framework.TaskStatus, ended *int64) {
	if task.TaskState == framework.TaskCompleted {
		return
	}
	task.Activity = ""
	task.ActivitySource = ""
	task.TaskState = framework.TaskCompleted
	task.TaskCompletedTimestamp = ended
	task.ExitCode = &stoppedWithApplication.Code
	task.ExitType = &stoppedWithApplication.Type
	task.ExitDescription = &stoppedWithApplication.Description
	task.ExitDiagnostics = nil
	if task.ContainerID != nil {
		task.CompletedTimestamp = ended
	}
}
