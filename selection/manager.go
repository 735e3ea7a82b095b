package selection

import (
	"cmp"
	"slices"

	"github.com/heddle/heddle/framework"
)

// SelectionManager places tasks on a set of nodes and counts what it has
// placed. It is not safe for concurrent use.
type SelectionManager struct { //nolint:revive // FrameworkLauncher's name for this part
	defaultPorts framework.PortSet
	policy       policy

	nodes  []*nodeState
	byName map[string]*nodeState
}

// policy chooses among nodes. It may keep an index, so a node changes only
// between a call of remove and one of add.
type policy interface {
	add(n *nodeState)
	remove(n *nodeState)
	// choose returns a node that fits, or nil if and only if none of nodes does.
	choose(q *query, nodes []*nodeState) *nodeState
	pickGPUs(n *nodeState, count int) framework.GPUSet
	pickPorts(free framework.PortSet, count int) []int
}

// New returns a manager of the nodes, whose names must differ.
func New(nodes []Node, options Options) *SelectionManager {
	options = options.withDefaults()
	m := &SelectionManager{defaultPorts: options.dynamicPorts(), byName: make(map[string]*nodeState, len(nodes))}
	if options.Policy == PolicyLauncher {
		m.policy = &launcherPolicy{options: options}
	} else {
		m.policy = newHeddlePolicy(options, m.byName)
	}
	machines := make(map[string]*machine, len(nodes))
	for _, node := range nodes {
		name := cmp.Or(node.Machine, node.Name)
		if machines[name] == nil {
			machines[name] = &machine{stale: true}
		}
		n := &nodeState{Node: node, foldedType: foldType(node.GPUType), machine: machines[name]}
		n.machine.nodes = append(n.machine.nodes, n)
		m.nodes = append(m.nodes, n)
		m.byName[n.Name] = n
		m.policy.add(n)
	}
	return m
}

// SelectSingleNode places one task and counts its CPU, memory, GPUs and ports
// as taken at once. When no node fits the error is a *NoFitError.
func (m *SelectionManager) SelectSingleNode(request Request) (Placement, error) {
	if request.SoftMilliCPU > 0 {
		roomy := request
		roomy.MilliCPU += request.SoftMilliCPU
		roomy.SoftMilliCPU = 0
		placement, err := m.SelectSingleNode(roomy)
		if err == nil {
			return placement, nil
		}
	}
	q, err := newQuery(request, m.defaultPorts)
	if err != nil {
		return Placement{}, err
	}
	n := m.policy.choose(q, m.nodes)
	if n == nil {
		return Placement{}, explain(q, m.nodes)
	}
	placement := m.pick(q, n)
	m.count(n, &placement)
	return placement, nil
}

// PickOnNode picks GPUs and ports for a container that YARN has already granted
// on the node, and counts nothing. YARN has charged the container by then, so
// CPU, memory and FreeGPUCount are ignored, and so is the label. A wrong GPU
// type, a closed or avoided node, and too few GPUs or ports give a *NoFitError.
// The node's TakenPorts must include those of its whole machine.
func PickOnNode(node Node, request Request, options Options) (Placement, error) {
	request.MilliCPU = 0
	request.MemoryMB = 0
	request.Label = node.Label
	request.Gang = Gang{}
	node.FreeGPUCount = node.TotalGPUs
	options.Demand = nil
	return New([]Node{node}, options).SelectSingleNode(request)
}

// Release gives a placement back. It does nothing the second time.
func (m *SelectionManager) Release(placement Placement) {
	n := m.byName[placement.Node]
	if n == nil {
		return
	}
	i := slices.Index(n.placements, placement.id)
	if i < 0 {
		return
	}
	m.policy.remove(n)
	n.placements = slices.Delete(n.placements, i, i+1)
	n.FreeMilliCPU += placement.used.milliCPU
	n.FreeMemoryMB += placement.used.memoryMB
	n.FreeGPUCount += placement.used.gpus
	n.FreeGPUs |= placement.GPUs
	n.releasePorts(placement.Ports)
	m.policy.add(n)
}

// Node returns a node as it stands, with this manager's placements counted.
func (m *SelectionManager) Node(name string) (Node, bool) {
	n := m.byName[name]
	if n == nil {
		return Node{}, false
	}
	return n.Node, true
}

func (m *SelectionManager) pick(q *query, n *nodeState) Placement {
	placement := Placement{Node: n.Name, Rack: n.Rack, GPUs: q.GPUMask, Ports: q.FixedPorts, used: q.need}
	if q.GPUMask == 0 && q.GPUs > 0 {
		placement.GPUs = m.policy.pickGPUs(n, q.GPUs)
	}
	placement.Score = n.Topology.Score(placement.GPUs)
	if q.DynamicPorts > 0 {
		dynamic := m.policy.pickPorts(q.freeDynamicPorts(n), q.DynamicPorts)
		placement.Ports = q.FixedPorts.Union(framework.PortsOf(dynamic...))
	}
	return placement
}

func (m *SelectionManager) count(n *nodeState, placement *Placement) {
	placement.id = new(placementID)
	m.policy.remove(n)
	n.placements = append(n.placements, placement.id)
	n.FreeMilliCPU -= placement.used.milliCPU
	n.FreeMemoryMB -= placement.used.memoryMB
	n.FreeGPUCount -= placement.used.gpus
	n.FreeGPUs &^= placement.GPUs
	n.takePorts(placement.Ports)
	m.policy.add(n)
}
