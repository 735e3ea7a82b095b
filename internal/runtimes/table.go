package runtimes

import (
	"net"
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
	adapter    adapter
	render     func(position) map[string]string
}

// position says which process is meant: by its task's index among the members,
// its own within that task, and its rank.
type position struct{ member, local, rank int }

// Table returns the table of the members, which must be in rank order. The id
// tells this generation from others. The Plan must have a runtime.
func (p Plan) Table(id string, members []Member) *Table {
	t := &Table{id: id, members: members, adapter: p.adapter}
	for _, member := range members {
		t.firstRanks = append(t.firstRanks, t.size)
		t.size += member.Processes
	}
	t.render = p.adapter.variables(t)
	return t
}

// Size is the number of processes.
func (t *Table) Size() int { return t.size }

// FirstRank is the rank of a member's first process.
func (t *Table) FirstRank(member int) int { return t.firstRanks[member] }

// Defaults are the variables of a member that its user may override.
func (t *Table) Defaults(member int) map[string]string {
	return t.adapter.defaults(t, t.members[member])
}

// PicksDevices reports whether the processes see all their task's GPUs, and choose
// among them by their local rank.
func (t *Table) PicksDevices() bool { return t.adapter.traits().picksDevices }

// Variables are those by which one of a member's processes finds the others.
func (t *Table) Variables(member, local int) map[string]string {
	return t.render(position{member, local, t.firstRanks[member] + local})
}

// Devices are the GPUs of one of a task's processes, numbered from 0 among the
// task's own. Processes share a GPU only when they outnumber the GPUs.
func Devices(gpus, processes, local int) framework.GPUSet {
	first, next := local*gpus/processes, (local+1)*gpus/processes
	return framework.FirstGPUs(min(max(next, first+1), gpus)).Without(framework.FirstGPUs(first))
}
