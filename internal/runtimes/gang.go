package runtimes

import (
	"slices"

	"github.com/heddle/heddle/framework"
)

// Roles is a list of role names, in the order of Plan.Roles.
type Roles []string

// Has reports whether the role is in the list.
func (r Roles) Has(role string) bool { return slices.Contains(r, role) }

// GangPolicy says what a job's roles do together. Three fields of the descriptor
// decide it: runtime, restartScope and gangAllocation.
type GangPolicy struct {
	// Members are the roles that form one group, in rank order. There are
	// none without a runtime or a gang restart scope.
	Members Roles
	// Ranked are the roles that get a runtime's variables: the Members, if the job has a runtime.
	Ranked Roles
	// Barrier are the roles whose tasks start only when all of them have containers.
	// The job is a gang if there are any.
	Barrier Roles
	// Progress are the roles in which one task's output shows that none is hung,
	// since often only rank 0 prints.
	Progress Roles
	// Restart are the roles whose tasks all restart when one of them fails.
	Restart Roles
	// Generations says that the job's restart scope is the gang, even while it has
	// no role to restart.
	Generations bool
	OnTimeout   OnTimeout
}

// OnTimeout is what becomes of a gang that holds some of its containers for too long.
type OnTimeout int

const (
	// Yield gives the containers back and waits on. Queueing is no failure.
	Yield OnTimeout = iota
	// Fail ends the job, as FrameworkLauncher's gangAllocation does.
	Fail
	// FailIfUnstarted ends a job that has never run. One that has may only have been
	// preempted, so it yields.
	FailIfUnstarted
)

func gangPolicy(descriptor *framework.Descriptor, roles, members Roles) GangPolicy {
	policy := GangPolicy{Members: members, Barrier: members, Progress: members, Generations: descriptor.RestartsAsGang()}
	if descriptor.Runtime != "" {
		policy.Ranked = members
	}
	if policy.Generations {
		policy.Restart = members
	}
	if !descriptor.Platform.GangAllocation {
		return policy
	}
	policy.Barrier = roles
	if len(members) == 0 {
		policy.Progress = roles
	}
	policy.OnTimeout = Fail
	if policy.Generations {
		policy.OnTimeout = FailIfUnstarted
	}
	return policy
}
