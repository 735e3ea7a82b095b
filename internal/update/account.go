package update

import (
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
)

// A run has one Unix account for all its life. Its AM and its containers follow every change of
// its request, and they cannot change users. So a request for another account starts a new run.

// keepAccount leaves a user's job in that user's account when an admin edits it or runs it again,
// since most of what it runs may still be the user's. A run in such an account inherits only from
// that user's own shell: an admin's may hold what the user must not see.
func keepAccount(earlier, next *framework.Request) {
	if earlier.Descriptor.User != next.Descriptor.User {
		return
	}
	before, given := ptr.Value(earlier.Descriptor.Caller), ptr.Value(next.Descriptor.Caller)
	switch {
	case earlier.Account != "" && next.Account == "":
		next.Account = earlier.Account
		inherit(&next.Descriptor, before)
	case earlier.Account == "" && next.Account != "" && given.Env == before.Env:
		inherit(&next.Descriptor, framework.Caller{})
	}
}

// inherit gives a descriptor that has a shell the variables of another.
func inherit(descriptor *framework.Descriptor, from framework.Caller) {
	if descriptor.Caller == nil {
		return
	}
	descriptor.Caller = new(*descriptor.Caller)
	descriptor.Caller.Env = from.Env
	descriptor.Caller.Key = from.Key
}

func updateOrHandOver(job *Job, request framework.Request) (Plan, error) {
	plan, err := updateLive(job, request)
	if err != nil || plan.Request == nil {
		return plan, err
	}
	handover, needed := Handover(job, plan.Request)
	if !needed {
		return plan, nil
	}
	// An update keeps the shell of the job's first submitter, which a new run has no business with.
	handover.Request.Descriptor.Caller = request.Descriptor.Caller
	return handover, nil
}

// Handover returns the new run that must take a job's place if next, the amended request, is for
// another account. A next that changes nothing of the job is instead given the job's account.
func Handover(job *Job, next *framework.Request) (Plan, bool) {
	old := &job.Request
	sameUser := old.Descriptor.User == next.Descriptor.User
	if old.Account == next.Account && (sameUser || next.Account == "") {
		return Plan{}, false
	}
	if next.Account != "" && old.Account == "" && sameJSON(old.Descriptor, next.Descriptor) {
		next.Account = ""
		return Plan{}, false
	}
	fresh := *next
	fresh.FirstRequestTimestamp = next.LastRequestTimestamp
	fresh.Update = 0
	fresh.Outright = nil
	fresh.ResumedRun = 0
	if sameUser && old.Descriptor.OutputDir == next.Descriptor.OutputDir {
		fresh.ResumedRun = job.Run
	}
	plan := start(job, &fresh)
	plan.Changes = slices.Insert(plan.Changes, 0, "The job passes to another user or Unix account, which takes a new run.")
	return plan, true
}
