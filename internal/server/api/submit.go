package api

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/server/blob"
	"github.com/heddle/heddle/internal/server/service"
	"github.com/heddle/heddle/internal/update"
	"github.com/heddle/heddle/zkstore"
)

var dryRunParameter = choiceParameter("DryRun", []string{"true", "false"}, "Give the same answer, but change nothing")

const maxOriginBytes = 8 << 10

func (c *call) isDryRun() bool { return c.query["DryRun"] == "true" }

func (a *API) submit(c *call, descriptor framework.Descriptor) (client.Submission, error) {
	origin := c.query["Origin"]
	if len(origin) > maxOriginBytes || !utf8.ValidString(origin) {
		return client.Submission{}, badRequest.errorf("query parameter Origin: must be UTF-8 of at most %d bytes", maxOriginBytes)
	}
	request, err := a.newRequest(c, descriptor)
	if err != nil {
		return client.Submission{}, err
	}
	if request.Descriptor.ExecutionType != descriptor.ExecutionType {
		return client.Submission{}, parentIsStopped(&descriptor)
	}
	if !c.isDryRun() {
		if err := a.keepUploads(c, &descriptor); err != nil {
			return client.Submission{}, err
		}
		defer a.noteUploads(c, &descriptor)
	}
	submitted := update.Submitted{
		Request: request, Origin: origin, Caller: c.user,
		Replace: c.query["Replace"] == "true", Resume: c.query["Resume"] == "true",
	}
	return a.carryOut(c, c.name(), func(present *update.Job) (update.Plan, error) {
		sealed := submitted
		sealed.Request.Descriptor.User = submitted.User(present)
		if err := a.seal(c, &sealed.Request, secretsSource(present, submitted)); err != nil {
			return update.Plan{}, err
		}
		plan, err := update.Decide(present, sealed)
		if err == nil && plan.Action == client.Updated && plan.Restarts {
			err = a.checkFit(c, present, &plan.Request.Descriptor)
		}
		return plan, err
	})
}

func parentIsStopped(child *framework.Descriptor) error {
	return conflict.errorf("the job would not run: its parent %s is stopped, and stopOnParentStopped is set", child.ParentFramework.ParentFrameworkName)
}

// fitTimeout keeps an update from waiting on a ResourceManager that does not answer.
const fitTimeout = 2 * time.Second

// checkFit keeps running tasks from being stopped for ones that could never start.
func (a *API) checkFit(c *call, present *update.Job, next *framework.Descriptor) error {
	if !present.Running || next.ExecutionType == framework.Stop {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, fitTimeout)
	defer cancel()
	snapshot, err := a.config.Capacity.Snapshot(ctx)
	if err != nil {
		return nil //nolint:nilerr // the job's status will tell
	}
	old := &present.Request.Descriptor
	closed := snapshot.Ceiling(snapshot.TenantOf(next), capacity.Containers{Count: 1})
	if closed.Limit == capacity.QueueClosed && next.Platform.Queue != old.Platform.Queue {
		return conflict.errorf("the job runs on as it was, since %s", closed.Reason)
	}
	stuck := map[string]bool{} // These roles lose nothing by the update.
	for _, outcome := range capacity.DryRun(snapshot, old, a.config.Master) {
		stuck[outcome.Role] = outcome.Never
	}
	for _, outcome := range capacity.DryRun(snapshot, next, a.config.Master) {
		if outcome.Never && len(outcome.Placed) == 0 && !stuck[outcome.Role] {
			return conflict.errorf("the job runs on as it was, since the tasks of role %s could never start: %s", outcome.Role, outcome.Reason)
		}
	}
	return nil
}

func decodeResumption(c *call) (resumption client.Resumption, err error) {
	if c.request.ContentLength != 0 {
		err = c.decodeStrictly(&resumption, `{"maxRunTimeSec": 3600, "retries": 3, "taskNumber": 4}`)
	}
	return resumption, err
}

func (a *API) resume(c *call, resumption client.Resumption) (client.Submission, error) {
	name, _, named := strings.Cut(c.name(), "@")
	var earlier *update.Job
	if named {
		view, err := a.requested(c.ctx, c.name())
		if err != nil {
			return client.Submission{}, err
		}
		earlier = jobOf(view, nil)
	}
	return a.carryOut(c, name, func(present *update.Job) (update.Plan, error) {
		resumed := cmp.Or(earlier, present)
		if resumed == nil {
			return update.Plan{}, unknownFramework(name)
		}
		request, err := a.resumedRequest(c, resumed.Request.Descriptor, resumption)
		if err != nil {
			return update.Plan{}, err
		}
		request.FrameworkName = name
		request.Account = resumed.Request.Account
		if err := a.assignAccount(c, &request); err != nil {
			return update.Plan{}, err
		}
		return update.Resume(present, resumed, request)
	})
}

// resumedRequest checks what may have changed since a descriptor was first accepted.
func (a *API) resumedRequest(c *call, earlier framework.Descriptor, resumption client.Resumption) (framework.Request, error) {
	descriptor, err := update.Adjust(earlier, resumption)
	if err != nil {
		return framework.Request{}, badRequest.errorf("%v", err)
	}
	if err := a.followParent(c, &descriptor); err != nil {
		return framework.Request{}, err
	}
	if descriptor.ExecutionType == framework.Stop {
		return framework.Request{}, parentIsStopped(&descriptor)
	}
	for hash, name := range service.Uploads(&descriptor) {
		err := a.noteUpload(c, hash)
		if errors.Is(err, blob.ErrNotFound) {
			return framework.Request{}, conflict.errorf("the job cannot be resumed, since its %s is no longer kept; submit it again", name)
		}
		if err != nil {
			return framework.Request{}, err
		}
	}
	return c.stamp(descriptor)
}

// carryOut stores the plan that decide makes for a name, and describes it.
func (a *API) carryOut(c *call, name string, decide func(present *update.Job) (update.Plan, error)) (client.Submission, error) {
	claim := a.quota.begin()
	defer claim.end()
	var plan update.Plan
	err := a.revise(c, name, func(present *view) (*zkstore.Revision, error) {
		job, err := a.readJob(c, name, present)
		if err != nil {
			return nil, err
		}
		plan, err = decide(job)
		if err != nil || plan.Request == nil {
			return nil, err
		}
		added := taskCount(&plan.Request.Descriptor)
		if job != nil && !job.Ended {
			added -= taskCount(&job.Request.Descriptor)
		}
		if err := claim.add(added); err != nil || c.isDryRun() {
			return nil, err
		}
		return &zkstore.Revision{Request: *plan.Request, NewLife: plan.Action == client.NewRun}, nil
	})
	if refusal, ok := errors.AsType[update.Refusal](err); ok {
		err = conflict.errorf("%v", refusal)
	}
	if err != nil {
		return client.Submission{}, err
	}
	if plan.Action == client.Created { // Its number follows those of any deleted runs.
		if view, err := a.requested(c.ctx, name); err == nil && view.Request.Run == 0 {
			plan.Run = max(plan.Run, view.Status.Run)
		}
	}
	return client.Submission{FrameworkName: name, Run: plan.Run, Action: plan.Action, Changes: plan.Changes, Restarts: plan.Restarts}, nil
}

// readJob adds to a view, which may be nil, what its tasks are doing.
func (a *API) readJob(c *call, name string, present *view) (*update.Job, error) {
	if present == nil {
		return nil, nil
	}
	if !present.live() {
		return jobOf(present, nil), nil
	}
	stored, tasks, err := a.store.Tasks(c.ctx, name)
	if err != nil && !errors.Is(err, zkstore.ErrNotFound) {
		return nil, err
	}
	if stored.UID != present.Record.UID || stored.Attempt != present.Record.Attempt {
		tasks = nil
	}
	return jobOf(present, tasks), nil
}

func jobOf(v *view, tasks map[string][]framework.TaskStatus) *update.Job {
	job := &update.Job{
		Request:     v.Request,
		Run:         max(v.Status.Run, v.Request.Run, 1),
		Ended:       v.Status.FrameworkState == framework.FrameworkCompleted,
		Ending:      v.Ending(v.job),
		Running:     anyRunning(tasks),
		Application: v.Application(),
		Inherited:   v.Inherited(),
		Roles:       map[string]update.Role{},
	}
	if started := ptr.Value(v.job).StartedTimestamp; started != 0 {
		job.RunTime = time.Since(time.UnixMilli(started))
	}
	for name, statuses := range tasks {
		role := update.Role{Rollout: ptr.Value(v.job).Roles[name].Rollout.OverallStatus, Size: len(statuses)}
		for i := range statuses {
			role.Outdated = role.Outdated || statuses[i].Outdated
			role.Completed = role.Completed || statuses[i].TaskState == framework.TaskCompleted
			role.Healthy = role.Healthy || statuses[i].Health == framework.Healthy
		}
		job.Roles[name] = role
	}
	return job
}
