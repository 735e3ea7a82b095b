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
	// adapter is nil, and traits are zero, for a job with no runtime.
	adapter adapter
	traits  traits
	// launched caches LaunchedProcesses, which the AM asks for with every order.
	launched map[command]int

	// Roles are all the roles: a chief or master first, then workers, parameter
	// servers, evaluators, and the rest by name.
	Roles []string
	Gang  GangPolicy
}

type command struct {
	entryPoint string
	gpus       int
}

// NewPlan reads a descriptor.
func NewPlan(descriptor *framework.Descriptor) Plan {
	plan := Plan{adapter: adapters[descriptor.Runtime], launched: map[command]int{}, Roles: slices.Collect(maps.Keys(descriptor.TaskRoles))}
	if plan.adapter != nil {
		plan.traits = plan.adapter.traits()
	}
	slices.SortFunc(plan.Roles, func(a, b string) int {
		return cmp.Or(cmp.Compare(precedence(a), precedence(b)), cmp.Compare(a, b))
	})
	var members Roles
	if descriptor.Runtime != "" || descriptor.RestartsAsGang() {
		hasWellKnown := slices.ContainsFunc(plan.Roles, isWellKnown)
		members = slices.DeleteFunc(slices.Clone(plan.Roles), func(name string) bool { return !plan.admits(descriptor, name, hasWellKnown) })
	}
	plan.Gang = gangPolicy(descriptor, plan.Roles, members)
	return plan
}

// admits decides whether a role is one of the gang's members. Sidecars, and the roles
// that others wait for, are not.
func (p Plan) admits(descriptor *framework.Descriptor, name string, hasWellKnown bool) bool {
	switch {
	case descriptor.Runtime == "":
		return !isDependedOn(descriptor, name)
	case isWellKnown(name):
		return true
	case strings.EqualFold(name, tensorBoard), isDependedOn(descriptor, name):
		return false
	case hasWellKnown:
		return !p.traits.onlyWellKnownRoles && len(descriptor.TaskRoles[name].DependsOn) == 0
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

// Essential reports whether the job's success waits for a role's tasks. In a
// training job, parameter servers and sidecars run until they are stopped.
func (p Plan) Essential(role string) bool {
	if len(p.Gang.Ranked) == 0 {
		return true
	}
	return p.Gang.Members.Has(role) && !strings.EqualFold(role, p.traits.serverRole)
}

// Sizes are the numbers of tasks that a role may run with. Only one that restarts with the gang can be elastic.
func (p Plan) Sizes(name string, role *framework.TaskRole) framework.Sizes {
	if !p.Gang.Restart.Has(name) {
		return framework.FixedSize(role.TaskNumber)
	}
	return role.Sizes()
}

// Ports is how many ports a task listens on at the rendezvous. Where only rank 0
// listens, each role's first task gets a port, since it becomes rank 0 when the roles
// before it are scaled to nothing.
func (p Plan) Ports(role string, index, processes int) int {
	switch {
	case !p.Gang.Ranked.Has(role):
		return 0
	case p.traits.allListen:
		return processes
	case index == 0:
		return 1
	default:
		return 0
	}
}

// Variables names the variables that the runtime sets in a role's tasks, each
// with the setting that decides it.
func (p Plan) Variables(role string, service *framework.TaskService) map[string]Setting {
	if !p.Gang.Ranked.Has(role) {
		return nil
	}
	settings := map[string]Setting{}
	for name := range sampleVariables(p.adapter, Member{GPUs: service.Resource.GPUNumber, Processes: service.ProcessCount()}) {
		settings[name] = p.traits.decidedBy[name]
	}
	return settings
}

// Hint is the runtime's advice on a role that will probably waste resources, or "".
func (p Plan) Hint(role string, service *framework.TaskService) string {
	if p.traits.hint == nil || !p.Gang.Members.Has(role) {
		return ""
	}
	return p.traits.hint(service)
}

// LaunchedProcesses estimates how many processes a service starts through a launcher
// such as torchrun, or is 0 if it names none. It is not safe for concurrent use.
func (p Plan) LaunchedProcesses(service *framework.TaskService) int {
	key := command{service.EntryPoint, service.Resource.GPUNumber}
	if _, known := p.launched[key]; !known {
		p.launched[key] = launchedProcesses(service)
	}
	return p.launched[key]
}
