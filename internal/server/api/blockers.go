package api

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/runtimes"
	"github.com/heddle/heddle/yarn"
)

// masterStartTime is how long an AM may take to report before that needs explaining.
const masterStartTime = 2 * time.Second

// explainWait adds to the stored reason who is in the job's way. That is found anew for
// each reader: if it were stored, every job that ends would rewrite all that wait.
func (a *API) explainWait(ctx context.Context, v *view, roles map[string]framework.AggregatedRoleStatus) {
	if v.awaitsRoom(roles) {
		blockers := a.blockersOf(v, roles, a.occupancy.get(ctx, occupancyPatience))
		v.Status.WaitingReason = strings.Join(append(nonEmpty(v.Status.WaitingReason), blockers...), "; ")
	}
}

// awaitsRoom reports whether a job has met some obstacle. A job that only takes the usual
// steps of a start has not, and its readers cost the ResourceManager nothing.
func (v *view) awaitsRoom(roles map[string]framework.AggregatedRoleStatus) bool {
	launched := v.Status.ApplicationLaunchedTimestamp
	if v.live() && v.job == nil {
		return v.wantsRoom(roles) && launched != nil && time.Since(time.UnixMilli(*launched)) >= masterStartTime
	}
	return v.wantsRoom(roles) && v.Status.WaitingReason != ""
}

// wantsRoom reports whether a job would start more containers if it could.
func (v *view) wantsRoom(roles map[string]framework.AggregatedRoleStatus) bool {
	if v.Status.Deleting || v.Request.Descriptor.ExecutionType == framework.Stop || ptr.Value(v.job).Outcome != nil {
		return false
	}
	if !v.live() {
		return v.Current && v.Status.FrameworkState == framework.FrameworkWaiting
	}
	unplaced := 0
	for name, role := range v.Request.Descriptor.TaskRoles {
		unplaced += v.sizeOf(name, role)
	}
	for _, role := range roles {
		unplaced -= countPlaced(role.Tasks.Array)
	}
	return v.job == nil || unplaced > 0
}

// sizeOf is how many tasks a role needs before it can run. An elastic one does not wait for more.
func (v *view) sizeOf(name string, role *framework.TaskRole) int {
	return cmp.Or(v.Status.ElasticSizes[name], role.MinTaskNumber, role.TaskNumber)
}

func (a *API) blockersOf(v *view, roles map[string]framework.AggregatedRoleStatus, now occupancy) []string {
	if now.err != nil && v.live() && v.job == nil {
		return []string{now.err.Error()} // No AM can tell of it.
	}
	if now.snapshot == nil {
		return nil
	}
	snapshot := now.snapshot.Within(v.Request.Descriptor.AllowedGPUs())
	wait := a.waitOf(snapshot, v, roles)
	hasContainer := func(o capacity.Occupant) bool {
		return o.Application == wait.Job.Application && o.Used != yarn.Resource{}
	}
	if v.job == nil && !slices.ContainsFunc(now.occupants, hasContainer) {
		wait.Master = snapshot.MasterOf(&v.Request.Descriptor, wait.Job.Queue)
	}
	return snapshot.Blockers(wait, now.occupants)
}

// waitOf describes the tasks that have no container. It leaves the AM to its caller.
func (a *API) waitOf(snapshot *capacity.Snapshot, v *view, roles map[string]framework.AggregatedRoleStatus) capacity.Wait {
	descriptor := &v.Request.Descriptor
	queue := snapshot.TenantOf(descriptor).Queue
	if v.Status.Queue != "" {
		placed, _ := snapshot.Queues.Find(v.Status.Queue)
		queue = cmp.Or(placed.Name, v.Status.Queue)
	}
	wait := capacity.Wait{
		Job: ledger.PendingJob{
			Application: ptr.Value(v.Status.ApplicationID), Framework: v.Request.FrameworkName, Queue: queue, Submitted: v.Request.FirstRequestTimestamp,
			User: descriptor.User.Name, WantsGPUs: framework.Summarize(&v.Request, &v.Status).TotalGPUNumber > 0,
			Small: capacity.IsSmall(descriptor),
		},
		Activated: v.live() && strings.Contains(v.Status.WaitingReason, "is Activated"),
	}
	plan := runtimes.NewPlan(descriptor)
	for _, name := range plan.Roles {
		role := descriptor.TaskRoles[name]
		member := capacity.Member{
			Request:  snapshot.Request(role.TaskService.Resource, snapshot.Label(descriptor.NodeLabel(role), queue), snapshot.GPUType(descriptor.GPUType(role), a.config.Master)),
			Tasks:    v.sizeOf(name, role),
			SamePort: role.Platform.SamePortAllocation,
			Alone:    descriptor.Platform.AntiaffinityAllocation,
		}
		member.Request.NoGPUNodes = !wait.Job.WantsGPUs && !a.config.Master.AllowCPUJobOnGPUNode
		if plan.Gang.Barrier.Has(name) {
			wait.Whole = append(wait.Whole, member)
		}
		member.Tasks -= countPlaced(roles[name].Tasks.Array)
		if member.Tasks > 0 {
			wait.Tasks = append(wait.Tasks, member)
			wait.Job.Sweep = wait.Job.Sweep || len(plan.Gang.Barrier) == 0 && slices.ContainsFunc(roles[name].Tasks.Array, isCompleted)
		}
	}
	return wait
}

func isCompleted(task framework.TaskStatus) bool { return task.TaskState == framework.TaskCompleted }

// countPlaced counts the tasks that have a container, or need none.
func countPlaced(tasks []framework.TaskStatus) (placed int) {
	for i := range tasks {
		if state := tasks[i].TaskState; state != framework.TaskWaiting && state != framework.ContainerRequested {
			placed++
		}
	}
	return placed
}
