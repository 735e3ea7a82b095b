package update

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/runtimes"
)

// liveUpdate is the plan for a live job, while it is being made.
type liveUpdate struct {
	Plan
	job *Job
	// written is the descriptor as it was submitted. next starts with the versions of old.
	old, written, next *framework.Descriptor
	byHand             versionEdits
	// newWork says that some task will run which otherwise would not.
	newWork bool
}

func updateLive(job *Job, request framework.Request) (Plan, error) {
	old, written := &job.Request.Descriptor, withOwnRoles(request.Descriptor)
	if names := changedFields(old, &written, newRun); len(names) > 0 {
		return refuse("%s cannot change while job %s is live; stop it first, or start a new run with 'heddle submit --replace'", list(names), request.FrameworkName)
	}
	u := &liveUpdate{Plan: Plan{Action: client.Updated, Run: job.Run}, job: job, old: old, written: &written, byHand: editsOf(job, &request)}
	u.next = &request.Descriptor
	u.keepVersions()
	request = Amend(&job.Request, request)
	u.Request = &request
	u.next.Caller = cmp.Or(u.next.Caller, old.Caller)

	u.plan()
	if u.endsAtOnce() {
		return refuse("job %s has already run for %v, so a time limit of %v would end it at once; give a longer one, or stop the job",
			request.FrameworkName, job.RunTime.Truncate(time.Second), timeLimit(u.next))
	}
	if u.newWork && !job.Inherited {
		request.Update++
	}
	if len(u.Changes) == 0 {
		u.Action = client.Unchanged
		u.say("Nothing has changed, so nothing restarts.")
		u.noteUnseen()
	}
	if !sameJSON(shellOf(old), shellOf(u.next)) && !u.Restarts {
		u.say("Tasks that start from now on get this shell's environment and GPUs; running ones keep theirs, unless you give --replace.")
	}
	if u.Action == client.Unchanged && sameJSON(old, u.next) && sameJSON(job.Request.Origin, request.Origin) {
		u.Request = nil
	}
	return u.Plan, nil
}

func timeLimit(descriptor *framework.Descriptor) time.Duration {
	return time.Duration(descriptor.MaxRunTimeSec) * time.Second
}

// endsAtOnce reports whether a new time limit has passed. A new application has a new clock.
func (u *liveUpdate) endsAtOnce() bool {
	limit := timeLimit(u.next)
	runsOn := u.next.Version == u.old.Version && u.next.ExecutionType != framework.Stop
	return runsOn && limit != timeLimit(u.old) && limit > 0 && limit <= u.job.RunTime
}

func shellOf(descriptor *framework.Descriptor) framework.Caller {
	shell := ptr.Value(descriptor.Caller)
	shell.Files = nil
	return shell
}

func sameJSON(a, b any) bool {
	first, _ := json.Marshal(a) // Both are parts of a request, which always encodes.
	second, _ := json.Marshal(b)
	return slices.Equal(first, second)
}

func (u *liveUpdate) keepVersions() {
	u.next.Version = u.old.Version
	for _, name := range commonRoles(u.old, u.next) {
		u.next.TaskRoles[name].TaskService.Version = u.old.TaskRoles[name].TaskService.Version
	}
}

func (u *liveUpdate) plan() {
	if u.next.ExecutionType == framework.Stop {
		u.Restarts = true
		u.say("The job stops, since executionType is STOP.")
		return
	}
	if reason := u.reasonToRestartJob(); reason != "" {
		u.next.Version = raised(u.old.Version, u.written.Version)
		for name, role := range u.next.TaskRoles {
			role.TaskService.Version = max(role.TaskService.Version, u.written.TaskRoles[name].TaskService.Version)
		}
		u.Restarts = true
		u.newWork = true
		u.say("The whole job restarts, since %s.", reason)
		return
	}
	u.planRoles()
	if names := changedFields(u.old, u.next, nothing); len(names) > 0 {
		u.say("The change of %s needs no restart.", list(names))
	}
}

// raised is the version that follows the stored one.
func raised(stored, written int) int {
	if stored == math.MaxInt32 {
		return 0 // Any other will do.
	}
	return max(stored+1, written)
}

func (u *liveUpdate) planRoles() {
	before, after := runtimes.NewPlan(u.old).Gang.Restart, runtimes.NewPlan(u.next).Gang.Restart
	var shaken []string // These members of the gang gain, lose or restart tasks.
	for _, name := range distinct(slices.Concat(roleNames(u.old), roleNames(u.next))) {
		resized := u.resize(name)
		rolled := u.roll(name, after.Has(name))
		if (resized || rolled) && (before.Has(name) || after.Has(name)) {
			shaken = append(shaken, name)
		}
	}
	if len(shaken) > 0 && len(after) > 0 {
		u.Restarts = true
		u.say("All tasks of the gang (%s) restart together.", list(after))
	}
}

func (u *liveUpdate) resize(name string) (resized bool) {
	old, next := u.old.TaskRoles[name], u.next.TaskRoles[name]
	from, to := ptr.Value(old).TaskNumber, ptr.Value(next).TaskNumber
	switch {
	case old == nil:
		u.say("Role %s is new, and starts with %s.", name, tasks(to))
	case next == nil:
		u.say("Role %s is removed, which stops %s.", name, tasks(from))
	case old.MinTaskNumber > 0 || next.MinTaskNumber > 0:
		return u.resizeElastic(name, old.Sizes(), next.Sizes())
	case to > from:
		u.say("Role %s grows from %d to %s.", name, from, tasks(to))
	case to < from:
		u.say("Role %s shrinks from %d to %s, which stops the highest %d.", name, from, tasks(to), from-to)
	}
	u.newWork = u.newWork || to > from
	u.Restarts = u.Restarts || to < from
	return to != from
}

// resizeElastic is for a role that is or was elastic. It keeps its size, if that is still allowed.
func (u *liveUpdate) resizeElastic(name string, old, next framework.Sizes) (resized bool) {
	if old == next {
		return false
	}
	allowed := tasks(next.Most)
	if next.Elastic() {
		allowed = fmt.Sprintf("from %d to %s", next.Least, allowed)
	}
	from := u.job.Roles[name].Size
	to := next.Fit(from)
	u.newWork = u.newWork || next.Most > old.Most || to > from
	switch from {
	case 0:
		u.say("Role %s will have %s.", name, allowed)
	case to:
		u.say("Role %s may have %s, and goes on with %d.", name, allowed, from)
	default:
		u.say("Role %s may have %s, and goes from %d to %d.", name, allowed, from, to)
	}
	return from > 0 && to != from
}

func (u *liveUpdate) roll(name string, inGang bool) (rolled bool) {
	old, next := u.old.TaskRoles[name], u.next.TaskRoles[name]
	if old == nil || next == nil {
		return false
	}
	reason := u.reasonToRoll(name)
	if reason == "" {
		return false
	}
	next.TaskService.Version = raised(old.TaskService.Version, u.written.TaskRoles[name].TaskService.Version)
	u.newWork = true
	outright := u.isOutright(name)
	if outright {
		if u.Request.Outright == nil {
			u.Request.Outright = map[string]int{}
		}
		u.Request.Outright[name] = next.TaskService.Version
	}
	kept := min(old.TaskNumber, next.TaskNumber)
	if kept == 0 {
		u.say("Role %s has no task to restart, though %s.", name, reason)
		return false
	}
	pace := ""
	if most := next.Rollout().MaxUnavailable; !inGang && !outright && most < kept {
		pace = fmt.Sprintf(", %d at a time", most)
	}
	u.Restarts = true
	u.say("Role %s restarts %s%s, since %s.", name, tasks(kept), pace, reason)
	return true
}

// isService reports whether a role is to stay available while it is updated.
func (u *liveUpdate) isService(name string) bool {
	return u.next.TaskRoles[name].RollingUpdate != nil || HealthCheck(u.next) != nil
}

// isOutright reports whether a role's update takes the place of what it ran. Batch work has
// nothing to keep available, and a command that was withdrawn must not run again.
func (u *liveUpdate) isOutright(name string) bool {
	return !u.isService(name) && !slices.Contains(u.byHand.roles, name)
}

func (u *liveUpdate) reasonToRoll(name string) string {
	names, held := changedForTasks(u.old, u.next, name), u.job.Roles[name]
	names = append(names, editedFiles(u.old, u.next, name)...)
	if slices.Contains(u.byHand.roles, name) {
		names = append(names, "version")
	}
	switch {
	case len(names) > 0:
		return "its " + list(names) + " changed"
	case held.Rollout == framework.RolloutFailed:
		return "its last update halted"
	case held.Outdated && held.Rollout != framework.RolloutInProgress:
		return "it runs something else than this"
	}
	return ""
}

// noteUnseen tells what an unchanged descriptor does not show.
func (u *liveUpdate) noteUnseen() {
	fetches := false
	for _, name := range roleNames(u.next) {
		if u.job.Roles[name].Rollout == framework.RolloutInProgress {
			u.say("The last update of role %s is still rolling out.", name)
		}
		fetches = fetches || slices.ContainsFunc(u.next.TaskRoles[name].TaskService.SourceLocations, func(location string) bool {
			source, err := framework.ParseSource(location)
			return err == nil && source.SHA256 == ""
		})
	}
	if fetches {
		u.say("Sources on HDFS or the web are compared by their addresses; 'heddle submit --replace' fetches them again.")
	}
	u.say("If you have edited a file that is neither shipped nor a script that the command names, 'heddle submit --replace' starts over, " +
		"and with --resume keeps the outputs.")
}
