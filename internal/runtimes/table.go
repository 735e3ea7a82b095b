package runtimes

import (
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/heddle/heddle/framework"
)

// Member is one task of a Plan's member roles.
type Member struct {
	Role string
	IP   string
	// Ports are as many as the Plan says that the task needs.
	Ports     []int
	GPUs      int
	Processes int
}

// port is 0 for a member that has lost its container.
func (m Member) port(local int) string {
	if local >= len(m.Ports) {
		return "0"
	}
	return strconv.Itoa(m.Ports[local])
}

func (m Member) address(local int) string { return net.JoinHostPort(m.IP, m.port(local)) }

// Table is one generation of a gang. Its processes are ranked member by member.
type Table struct {
	id      string
	members []Member
	// firstRanks has the rank of each member's first process.
	firstRanks []int
	size       int
	library    library
}

// library is what one runtime tells its processes.
type library interface {
	// variables are those by which a process finds the others.
	variables(p place) map[string]string
	// defaults are the variables of a task that its user may override.
	defaults(member int) map[string]string
}

// place is a process's position: its task's among the members, its own within
// that task, and its rank.
type place struct{ member, local, rank int }

// Table returns the table of the members, which must be in rank order. The id
// tells this generation from others. The Plan must have a runtime.
func (p Plan) Table(id string, members []Member) *Table {
	t := &Table{id: id, members: members}
	for _, member := range members {
		t.firstRanks = append(t.firstRanks, t.size)
		t.size += member.Processes
	}
	switch p.runtime {
	case framework.PyTorch:
		t.library = pyTorch{t}
	case framework.JAX:
		t.library = jax{t}
	case framework.TensorFlow:
		t.library = newTensorFlow(members)
	}
	return t
}

// Size is the number of processes.
func (t *Table) Size() int { return t.size }

// FirstRank is the rank of a member's first process.
func (t *Table) FirstRank(member int) int { return t.firstRanks[member] }

// Defaults are the variables of a member that its user may override.
func (t *Table) Defaults(member int) map[string]string { return t.library.defaults(member) }

// Variables are those by which one of a member's processes finds the others.
func (t *Table) Variables(member, local int) map[string]string {
	return t.library.variables(place{member, local, t.firstRanks[member] + local})
}

// VariableNames names the Variables of a task with so many GPUs and processes.
func VariableNames(runtime framework.Runtime, gpus, processes int) []string {
	table := Plan{runtime: runtime}.Table("", []Member{{GPUs: gpus, Processes: processes}})
	return slices.Sorted(maps.Keys(table.Variables(0, 0)))
}

// VariableNames names the Variables of a role's tasks.
func (p Plan) VariableNames(role string, service *framework.TaskService) []string {
	if p.runtime == "" || !p.IsMember(role) {
		return nil
	}
	return VariableNames(p.runtime, service.Resource.GPUNumber, service.ProcessCount())
}

// Devices are the GPUs of one of a task's processes, numbered from 0 among the
// task's own. Processes share a GPU only when they outnumber the GPUs.
func Devices(gpus, processes, local int) framework.GPUSet {
	first, next := local*gpus/processes, (local+1)*gpus/processes
	return framework.FirstGPUs(min(max(next, first+1), gpus)).Without(framework.FirstGPUs(first))
}

// PicksDevices reports whether a runtime's processes see all their task's GPUs,
// and choose among them by their local rank.
func PicksDevices(runtime framework.Runtime) bool {
	return runtime == framework.PyTorch || runtime == framework.JAX
}
