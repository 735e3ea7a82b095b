package capacity

import (
	"fmt"
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

// Gang is the tasks that must all run at once, role by role.
type Gang []Member

// Member is one role of a Gang.
type Member struct {
	Request selection.Request
	Tasks   int
	// SamePort says that the tasks may share a port between nodes of one machine.
	SamePort bool
	// Alone says that each needs a node with no other task of the gang.
	Alone bool
}

// Containers is what YARN is asked for the gang.
func (g Gang) Containers() []Containers {
	all := make([]Containers, len(g))
	for i, m := range g {
		r := m.Request
		each := yarn.Resource{MemoryMB: r.MemoryMB, VCores: (r.MilliCPU + r.SoftMilliCPU) / milli, GPUs: int64(r.GPUs)}
		all[i] = Containers{Label: r.Label, Each: each, Count: m.Tasks}
	}
	return all
}

// Amount is what the whole gang asks for.
func (g Gang) Amount() (total yarn.Resource) {
	for _, containers := range g.Containers() {
		total = total.Plus(containers.Each.Times(containers.Count))
	}
	return total
}

// TooFewNodes says why the gang could not run even on empty nodes. It returns ""
// if the gang fits, and may also do so for one whose roles differ in size. A single
// task that no node could hold is left to the selector, which explains it better.
func (g Gang) TooFewNodes(manager *selection.SelectionManager) string {
	for _, m := range g {
		request, copies := m.Request, m.Tasks
		request.DynamicPorts = 0 // A role's tasks need not all have as many.
		if m.SamePort {
			request.FixedPorts = framework.PortSet{}
		}
		if request.FixedPorts.IsZero() && request.GPUMask == 0 {
			copies = g.tasksAtLeast(request)
		}
		if copies > 1 && manager.NodesToReserve(request, copies) == nil && len(manager.Eligible(request)) > 0 {
			return fmt.Sprintf("even empty, the nodes that are open to it hold fewer than %d such tasks", copies)
		}
	}
	return g.tooFewToSpread(manager)
}

func (g Gang) tooFewToSpread(manager *selection.SelectionManager) string {
	nodes, tasks := map[string]bool{}, 0
	for _, m := range g {
		if !m.Alone {
			continue
		}
		tasks += m.Tasks
		for _, node := range manager.Eligible(m.Request) {
			nodes[node.Name] = true
		}
	}
	if len(nodes) == 0 || len(nodes) >= tasks {
		return ""
	}
	return fmt.Sprintf("its %d tasks need a node each, and %d are open to them", tasks, len(nodes))
}

// tasksAtLeast counts the tasks that each take the room of such a request, or more.
func (g Gang) tasksAtLeast(least selection.Request) (tasks int) {
	for _, m := range g {
		r := m.Request
		sameNodes := r.Label == least.Label && (len(least.GPUTypes) == 0 || slices.Equal(r.GPUTypes, least.GPUTypes))
		if sameNodes && r.GPUs >= least.GPUs && r.MilliCPU >= least.MilliCPU && r.MemoryMB >= least.MemoryMB {
			tasks += m.Tasks
		}
	}
	return tasks
}
