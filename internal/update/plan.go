package update

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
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
}

// Role is what a role's tasks are doing.
type Role struct {
	// Outdated says that some of them run, or ran, something else than the request says.
	Outdated bool
	Rollout  framework.RolloutState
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
		return start(nil, &request), nil
	}
	name, owner, user := request.FrameworkName, job.Request.Descriptor.User, &request.Descriptor.User
	if *user == framework.NewDescriptor().User && submitted.Caller == owner.Name {
		*user = owner
	}
	switch {
	case submitted.Replace, len(job.Request.Descriptor.TaskRoles) == 0: // The second has never had a valid request.
		return start(job, &request), nil
	case *user != owner:
		return refuse("job %s is %s's, and this one is %s's; choose another name, or replace that job with 'heddle submit --replace'", name, owner.Name, user.Name)
	case !job.Ended && !job.Ending:
		return updateLive(job, request)
	case request.Descriptor.ExecutionType == framework.Stop:
		return refuse("job %s has already ended or is stopping, and with executionType STOP it would not run again; remove that field", name)
	}
	request.Origin = cmp.Or(request.Origin, job.Request.Origin)
	return start(job, &request), nil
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
	return plan
}

// Amend returns next with what it keeps of an earlier request of the same run.
func Amend(earlier *framework.Request, next framework.Request) framework.Request {
	next.FirstRequestTimestamp = cmp.Or(earlier.FirstRequestTimestamp, next.FirstRequestTimestamp)
	next.Run = earlier.Run
	next.ResumedRun = earlier.ResumedRun
	next.Update = earlier.Update
	next.Origin = cmp.Or(next.Origin, earlier.Origin)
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
