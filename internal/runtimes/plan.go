// Package runtimes decides which roles train together, ranks their tasks, and
// renders the variables by which PyTorch, TensorFlow and JAX find each other.
package runtimes

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
)

// The role names that the training libraries give a meaning, in any letter case.
const (
	chief           = "chief"
	master          = "master"
	worker          = "worker"
	parameterServer = "ps"
	evaluator       = "evaluator"
	tensorBoard     = "tensorboard"
)

var wellKnown = []string{chief, master, worker, parameterServer, evaluator}

// Plan says what part each role of a framework plays.
type Plan struct {
	runtime framework.Runtime
	// Roles are all the roles: a chief or master first, then workers, parameter
	// servers, evaluators, and the rest by name.
	Roles []string
	// Members are the roles that meet at the rendezvous and restart together, in
	// rank order. There are none without a runtime or a gang restart scope.
	Members []string
}

// NewPlan reads a descriptor.
func NewPlan(descriptor *framework.Descriptor) Plan {
	plan := Plan{runtime: descriptor.Runtime, Roles: slices.Collect(maps.Keys(descriptor.TaskRoles))}
	slices.SortFunc(plan.Roles, func(a, b string) int {
		return cmp.Or(cmp.Compare(precedence(a), precedence(b)), cmp.Compare(a, b))
	})
	if descriptor.Runtime == "" && !descriptor.RestartsAsGang() {
		return plan
	}
	hasWellKnown := slices.ContainsFunc(plan.Roles, isWellKnown)
	for _, name := range plan.Roles {
		if isMember(descriptor, name, hasWellKnown) {
			plan.Members = append(plan.Members, name)
		}
	}
	return plan
}

func isMember(descriptor *framework.Descriptor, name string, hasWellKnown bool) bool {
	switch {
	case descriptor.Runtime == "":
		return !isDependedOn(descriptor, name)
	case isWellKnown(name):
		return true
	case strings.EqualFold(name, tensorBoard), isDependedOn(descriptor, name):
		return false
	case hasWellKnown:
		return descriptor.Runtime != framework.TensorFlow && len(descriptor.TaskRoles[name].DependsOn) == 0
	}
	// With no well-known role at all, the others are the workers.
	return true
}

func isDependedOn(descriptor *framework.Descriptor, name string) bool {
	for _, role := range descriptor.TaskRoles {
		if slices.Contains(role.DependsOn, name) {
			return true
		}
	}
	return false
}

func isWellKnown(name string) bool { return precedence(name) < len(wellKnown) }

func precedence(name string) int {
	if i := slices.Index(wellKnown, strings.ToLower(name)); i >= 0 {
		return i
	}
	return len(wellKnown)
}

// IsMember reports whether a role is one of the Members.
func (p Plan) IsMember(role string) bool { return slices.Contains(p.Members, role) }

// Essential reports whether the job's success waits for a role's tasks. In a
// training job, parameter servers and sidecars run until they are stopped.
func (p Plan) Essential(role string) bool {
	if p.runtime == "" || len(p.Members) == 0 {
		return true
	}
	return p.IsMember(role) && (p.runtime != framework.TensorFlow || !strings.EqualFold(role, parameterServer))
}

// Ports is how many ports a task listens on at the rendezvous. In PyTorch and JAX
// only rank 0 has one, but any role's first task becomes that when the roles
// before it are scaled to nothing.
func (p Plan) Ports(role string, index, processes int) int {
	switch {
	case p.runtime == "" || !p.IsMember(role):
		return 0
	case p.runtime == framework.TensorFlow:
		return processes
	case index == 0:
		return 1
	default:
		return 0
	}
}
