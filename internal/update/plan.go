package update

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
)

// Job is a run as it stands.
type Job struct {
	Request framework.Request
	Run     int
	// Ending says that it has not ended yet, but is sure to.
	Ended, Ending bool
	// Running says that some task runs.
	Running bool
	// Roles are those that its AM has reported.
	Roles map[string]Role
	// Application is the ApplicationFingerprint of what YARN was given, or empty.
	Application string
	// Inherited says that its AM is of a release that knows only versions, and no submitted updates.
	Inherited bool
	// RunTime is what counts against its maxRunTimeSec so far.
	RunTime time.Duration
}

// Role is what a role's tasks are doing.
type Role struct {
	// Outdated says that some of them run, or ran, something else than the request says.
	Outdated bool
	// Completed and Healthy say that some of them have completed, or pass the health check.
	Completed, Healthy bool
	Rollout            framework.RolloutState
	// Size is how many there are.
	Size int
}

// Submitted is a descriptor that should run as it is written.
type Submitted struct {
	Request framework.Request
	// Origin is where it came from, or empty.
	Origin string
	// Caller is the user who sent it.
	Caller string
	// Replace asks for a new run, whatever has the name.
	Replace bool
	// Resume asks that a new run have the outputs of the last.
	Resume bool
}

// User is who it runs as. A descriptor that names nobody leaves a job with its owner, if
// that is who sent it. The job may be nil.
func (s Submitted) User(job *Job) framework.User {
	user := s.Request.Descriptor.User
	if job != nil && user == framework.NewDescriptor().User && s.Caller == job.Request.Descriptor.User.Name {
		return job.Request.Descriptor.User
	}
	return user
}

// Plan is what to store, and what will come of it.
type Plan struct {
	// Request is nil if there is nothing to store.
	Request *framework.Request
	Action  client.Action
	Run     int
	// Changes and Restarts are as in [client.Submission].
	Changes  []string
	Restarts bool
}

func (p *Plan) say(format string, arguments ...any) {
	p.Changes = append(p.Changes, fmt.Sprintf(format, arguments...))
}

// Refusal says why a job, as it stands, cannot do what was asked.
type Refusal string

func (r Refusal) Error() string { return string(r) }

func refuse(format string, arguments ...any) (Plan, error) {
	return Plan{}, Refusal(fmt.Sprintf(format, arguments...))
}

// Decide plans a submission. The job is the latest run of its name, or nil. Neither
// argument is changed, and the error is a Refusal.
func Decide(job *Job, submitted Submitted) (Plan, error) {
	request := submitted.Request
	request.Descriptor = withOwnRoles(request.Descriptor)
	request.Origin = originOf(submitted.Origin, &request.Descriptor)
	if job == nil {
		plan := start(nil, &request)
		if submitted.Resume {
			plan.say("The name has no run to go on from.")
		}
		return plan, nil
	}
	name, owner, user := request.FrameworkName, job.Request.Descriptor.User, &request.Descriptor.User
	*user = submitted.User(job)
	keepAccount(&job.Request, &request)
	switch {
	case submitted.Replace && submitted.Resume && *user != owner:
		return refuse("job %s is %s's, so a run of %s cannot go on with its outputs", name, owner.Name, user.Name)
	case submitted.Replace && submitted.Resume:
		return runAnew(job, &request, true)
	case submitted.Replace, len(job.Request.Descriptor.TaskRoles) == 0: // The second has never had a valid request.
		return start(job, &request), nil
	case *user != owner:
		return refuse("job %s is %s's, and this one is %s's; choose another name, or replace that job with 'heddle submit --replace'", name, owner.Name, user.Name)
	case !job.Ended && !job.Ending:
		return updateOrHandOver(job, request)
	case request.Descriptor.ExecutionType == framework.Stop:
		return refuse("job %s has already ended or is stopping, and with executionType STOP it would not run again; remove that field", name)
	}
	// The versions of one job have always shared their outputs.
	sameOutputs := request.Descriptor.OutputDir == job.Request.Descriptor.OutputDir
	resume := submitted.Resume || sameOutputs && editsOf(job, &request).any()
	request.Origin = cmp.Or(request.Origin, job.Request.Origin)
	return runAnew(job, &request, resume)
}

func runAnew(job *Job, request *framework.Request, resume bool) (Plan, error) {
	if !resume {
		return start(job, request), nil
	}
	if was := job.Request.Descriptor.OutputDir; request.Descriptor.OutputDir != was {
		return refuse("the outputDir of run %d was %s, so a run with another cannot go on with its outputs", job.Run, cmp.Or(was, "not set"))
	}
	request.ResumedRun = job.Run
	return start(job, request), nil
}

// versionEdits are the versions that a user has changed by hand.
type versionEdits struct {
	job   bool
	roles []string
}

func (e versionEdits) any() bool { return e.job || len(e.roles) > 0 }

// editsOf finds them. A file's version is mostly missing, or behind the one that the server
// has raised, and then means nothing.
func editsOf(job *Job, written *framework.Request) versionEdits {
	old, next, last := &job.Request.Descriptor, &written.Descriptor, job.Request.Origin
	if last == nil || written.Origin == nil || last.Place != written.Origin.Place {
		last = nil
	}
	edited := func(stored, lastWritten, written int) bool {
		if last != nil {
			return written != 0 && written != lastWritten
		}
		return written != 0 && written > stored
	}
	return versionEdits{
		job: edited(old.Version, ptr.Value(last).Version, next.Version),
		roles: slices.DeleteFunc(commonRoles(old, next), func(name string) bool {
			return !edited(old.TaskRoles[name].TaskService.Version, ptr.Value(last).ServiceVersions[name], next.TaskRoles[name].TaskService.Version)
		}),
	}
}

// start plans a run that follows the given one, if any.
func start(job *Job, request *framework.Request) Plan {
	plan := Plan{Request: request, Action: client.Created, Run: 1}
	if job != nil {
		plan.Action = client.NewRun
		plan.Run = job.Run + 1
		request.Run = plan.Run
		kept := fmt.Sprintf("%s@%d", request.FrameworkName, job.Run)
		switch {
		case job.Ended:
			plan.say("Run %d has ended, and is kept as %s.", job.Run, kept)
		case job.Ending:
			plan.say("Run %d ends first, and is kept as %s.", job.Run, kept)
		default:
			plan.Restarts = true
			plan.say("Run %d stops first, and is kept as %s.", job.Run, kept)
		}
	}
	if request.Descriptor.ExecutionType == framework.Stop {
		plan.say("Nothing starts, since executionType is STOP.")
		return plan
	}
	subject := "The job"
	if job != nil {
		subject = fmt.Sprintf("Run %d", plan.Run)
	}
	total := 0
	for _, role := range request.Descriptor.TaskRoles {
		total += role.TaskNumber
	}
	plan.say("%s starts with %s.", subject, tasks(total))
	switch {
	case request.ResumedRun != 0:
		plan.say("It goes on with the outputs of run %d, and has a fresh retry budget and clock.", request.ResumedRun)
	case job == nil:
	case request.Descriptor.OutputDir != "":
		plan.say("Its outputs go to %s, beside whatever is there.", request.Descriptor.OutputDir)
	default:
		plan.say("Its outputs start empty; those of run %d are kept.", job.Run)
	}
	return plan
}

// Amend returns next with what it keeps of an earlier request of the same run.
func Amend(earlier *framework.Request, next framework.Request) framework.Request {
	next.FirstRequestTimestamp = cmp.Or(earlier.FirstRequestTimestamp, next.FirstRequestTimestamp)
	next.Run = earlier.Run
	next.ResumedRun = earlier.ResumedRun
	next.Update = earlier.Update
	next.Outright = maps.Clone(earlier.Outright)
	maps.DeleteFunc(next.Outright, func(name string, version int) bool {
		role := next.Descriptor.TaskRoles[name]
		return role == nil || role.TaskService.Version != version
	})
	next.Origin = cmp.Or(next.Origin, earlier.Origin)
	keepAccount(earlier, &next)
	return next
}

func originOf(place string, descriptor *framework.Descriptor) *framework.Origin {
	if place == "" {
		return nil
	}
	origin := &framework.Origin{Place: place, Version: descriptor.Version, ServiceVersions: map[string]int{}}
	for name, role := range descriptor.TaskRoles {
		if version := role.TaskService.Version; version != 0 {
			origin.ServiceVersions[name] = version
		}
	}
	return origin
}

// withOwnRoles returns a descriptor whose roles' plain fields may be changed.
func withOwnRoles(descriptor framework.Descriptor) framework.Descriptor {
	descriptor.TaskRoles = maps.Clone(descriptor.TaskRoles)
	for name, role := range descriptor.TaskRoles {
		descriptor.TaskRoles[name] = new(*role)
	}
	return descriptor
}

func tasks(n int) string {
	if n == 1 {
		return "1 task"
	}
	return fmt.Sprintf("%d tasks", n)
}
