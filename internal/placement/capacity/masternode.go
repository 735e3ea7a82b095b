package capacity

import (
	"fmt"
	"math"

	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

// YARN, not Heddle, chooses the AM's node: any of its partition that has room.

// space is a part of one node, in the selector's units.
type space struct{ gpus, memoryMB, milliCPU int64 }

func wholeOf(n *selection.Node) space {
	return space{int64(n.TotalGPUs), n.TotalMemoryMB, n.TotalMilliCPU}
}

func freeOf(n *selection.Node) space {
	return space{int64(n.FreeGPUCount), n.FreeMemoryMB, n.FreeMilliCPU}
}

func (s *Snapshot) spaceFor(master Containers) space {
	size := s.Rounded(master.Each)
	if s.Queues.MemoryOnly {
		size.VCores = 0
	}
	return space{memoryMB: size.MemoryMB, milliCPU: size.VCores * milli}
}

func (p space) without(other space) space {
	return space{p.gpus - other.gpus, p.memoryMB - other.memoryMB, p.milliCPU - other.milliCPU}
}

func (p space) holds(other space) bool {
	left := p.without(other)
	return min(left.gpus, left.memoryMB, left.milliCPU) >= 0
}

// tasks is how many of a member's tasks fit.
func (p space) tasks(m *Member) int {
	r := &m.Request
	return min(timesIn(p.gpus, int64(r.GPUs), m.Tasks), timesIn(p.memoryMB, r.MemoryMB, m.Tasks), timesIn(p.milliCPU, r.MilliCPU, m.Tasks))
}

// takesNoNode reports whether an AM runs inside the server.
func takesNoNode(master Containers) bool { return master.Count == 0 || master.Each == yarn.Resource{} }

// mayHost ignores labels under a scheduler that does.
func (s *Snapshot) mayHost(n *selection.Node, master Containers) bool {
	return n.Label == master.Label || s.Queues.Type != yarn.CapacityScheduler
}

// CrowdedOut says why the nodes, even empty, could not hold a gang beside its AM, or is "".
// A gang that they could not hold by itself is left to [Gang.TooFewNodes].
func (s *Snapshot) CrowdedOut(gang Gang, master Containers, options selection.Options) string {
	nodes := s.ViewOf(noJob).SelectionNodes(noLease)
	if takesNoNode(master) || len(nodes) == 0 {
		return ""
	}
	need, hosts := s.spaceFor(master), map[string]bool{}
	for i := range nodes {
		if s.mayHost(&nodes[i], master) && wholeOf(&nodes[i]).holds(need) {
			hosts[nodes[i].Name] = true
		}
	}
	if len(hosts) == 0 {
		return fmt.Sprintf("no node of %s could hold its ApplicationMaster, of %d MB and %d CPUs (amResource)",
			s.nodesNamed(master.Label), master.Each.MemoryMB, master.Each.VCores)
	}
	manager := selection.New(nodes, options)
	for _, m := range gang {
		alone, besideMaster := roomFor(&m, manager.Eligible(m.Request), hosts, need)
		if alone >= m.Tasks && besideMaster < m.Tasks {
			return fmt.Sprintf("even empty, the nodes that are open to it hold only %d such tasks beside its ApplicationMaster of %d MB (amResource)",
				besideMaster, need.memoryMB)
		}
	}
	return ""
}

// roomFor counts the tasks that empty nodes hold, without the AM and with it on the best of its hosts.
func roomFor(m *Member, nodes []selection.Node, hosts map[string]bool, master space) (alone, besideMaster int) {
	leastLost, shared := math.MaxInt, 0
	for i := range nodes {
		whole := wholeOf(&nodes[i])
		alone += whole.tasks(m)
		if hosts[nodes[i].Name] {
			shared++
			leastLost = min(leastLost, whole.tasks(m)-whole.without(master).tasks(m))
		}
	}
	if shared < len(hosts) {
		return alone, alone
	}
	return alone, alone - leastLost
}

// masterHosts gives the indexes of the nodes where the AM would now take the room of the
// fewest tasks, and of the most. Both are -1 if no node has room for it.
func (s *Snapshot) masterHosts(nodes []selection.Node, master Containers, tasks Gang) (best, worst int) {
	need, lost := s.spaceFor(master), make([]int, len(nodes))
	best, worst = -1, -1
	for i := range nodes {
		free := freeOf(&nodes[i])
		if !s.mayHost(&nodes[i], master) || !free.holds(need) {
			continue
		}
		for _, m := range tasks {
			if m.Request.Label == nodes[i].Label {
				lost[i] += free.tasks(&m) - free.without(need).tasks(&m)
			}
		}
		if best < 0 || lost[i] < lost[best] {
			best = i
		}
		if worst < 0 || lost[i] > lost[worst] {
			worst = i
		}
	}
	return best, worst
}
