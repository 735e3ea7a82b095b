package update

import (
	"fmt"
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/runtimes"
)

// reasonToRestartJob completes "The whole job restarts, since", or is "".
func (u *liveUpdate) reasonToRestartJob() string {
	names := changedFields(u.old, u.next, newApplication)
	if u.byHand.job {
		names = append(names, "version")
	}
	switch {
	case len(names) > 0:
		return "its " + list(names) + " changed"
	case regrouped(u.old, u.next):
		return "other roles now form its gang"
	case u.job.Application != "" && u.job.Application != ApplicationFingerprint(u.next):
		return "it was started with other settings than these"
	case u.job.Inherited && len(u.next.Secrets) > 0:
		return "it has secrets, and an earlier release of Heddle started it"
	}
	for _, name := range commonRoles(u.old, u.next) {
		if role := u.next.TaskRoles[name]; u.job.Inherited && (role.MinTaskNumber > 0 || role.SpareTaskNumber > 0) {
			return fmt.Sprintf("role %s is elastic or has spares, and an earlier release of Heddle started the job", name)
		}
		if u.job.Inherited && u.isOutright(name) && u.reasonToRoll(name) != "" {
			return fmt.Sprintf("role %s changed, and an earlier release of Heddle started the job", name)
		}
		for _, needed := range u.next.TaskRoles[name].DependsOn {
			if u.unsettles(name, needed) {
				return fmt.Sprintf("role %s must wait again for role %s", name, needed)
			}
		}
	}
	return ""
}

// regrouped reports whether a role joins or leaves the gang, which a running task cannot.
func regrouped(old, next *framework.Descriptor) bool {
	before, after := runtimes.NewPlan(old).Gang.Members, runtimes.NewPlan(next).Gang.Members
	return slices.ContainsFunc(commonRoles(old, next), func(role string) bool { return before.Has(role) != after.Has(role) })
}

// unsettles reports whether a role would run ahead of one that it needs. An application holds
// a role back only once, at its start.
func (u *liveUpdate) unsettles(name, needed string) bool {
	old, next, held := u.old.TaskRoles[needed], u.next.TaskRoles[needed], u.job.Roles[needed]
	switch {
	case old == nil:
		return true
	case !slices.Contains(u.old.TaskRoles[name].DependsOn, needed) && u.reasonToRoll(name) != "":
		return true
	case held.Completed:
		return u.reasonToRoll(needed) != "" || next.TaskNumber > old.TaskNumber
	}
	// A health check is the whole job's, so it marks as a service only a role that passes it.
	serves := next.RollingUpdate != nil || held.Healthy || slices.Contains(u.byHand.roles, needed)
	return !serves && u.reasonToRoll(needed) != ""
}
