package capacity

import (
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

const milli = 1000

// View is a snapshot as one job sees it. It is not safe for concurrent use.
type View struct {
	*Snapshot
	// reservedFor is what a reason calls the job that has reserved each node.
	reservedFor map[string]string
	topologies  map[int]*selection.Topology
}

// ViewOf returns the view of a job that gives way to the pending jobs older than it.
func (s *Snapshot) ViewOf(job ledger.PendingJob) *View {
	view := &View{Snapshot: s, reservedFor: map[string]string{}, topologies: map[int]*selection.Topology{}}
	for _, older := range s.OlderThan(job) {
		for _, host := range older.ReservedNodes {
			view.reservedFor[host] = older.NameFor(job)
		}
	}
	return view
}

// ManagerFor returns a selector of the nodes as a job sees them.
func (s *Snapshot) ManagerFor(job ledger.PendingJob, options selection.Options) *selection.SelectionManager {
	return selection.New(s.ViewOf(job).SelectionNodes(noLease), options)
}

// SelectionNodes lists the running nodes for the selector, as they would be
// without the leases that ignore matches.
func (v *View) SelectionNodes(ignore func(ledger.Lease) bool) []selection.Node {
	nodes := make([]selection.Node, 0, len(v.Nodes))
	for i := range v.Nodes {
		if node := &v.Nodes[i]; node.State == yarn.NodeRunning {
			nodes = append(nodes, v.SelectionNode(node, slices.DeleteFunc(slices.Clone(node.Leases), ignore)))
		}
	}
	return nodes
}

// SelectionNode is one node under the given leases, which may be those of its
// whole machine.
func (v *View) SelectionNode(node *Node, leases []ledger.Lease) selection.Node {
	result := selection.Node{
		Name:          node.Host,
		Rack:          node.Rack,
		Machine:       ledger.MachineOf(node.Host),
		Label:         node.Label(),
		GPUType:       node.GPUType,
		Topology:      v.topology(node.Topology),
		TotalMilliCPU: node.Total.VCores * milli,
		TotalMemoryMB: node.Total.MemoryMB,
		TotalGPUs:     node.GPUs,
		FreeGPUs:      framework.FirstGPUs(node.GPUs),
		PortRanges:    node.PortRanges,
	}
	if v.allowed != nil {
		result.HiddenGPUs = result.FreeGPUs.Without(v.allowed[node.Host])
	}
	used := node.Used
	var taken []framework.PortRange
	for _, lease := range leases {
		taken = append(taken, lease.Ports.Ranges()...)
		if lease.Node != node.Host {
			continue
		}
		result.FreeGPUs = result.FreeGPUs.Without(lease.GPUs)
		if !lease.Held() { // YARN does not count an intent yet.
			used = used.Plus(v.Rounded(yarn.Resource{MemoryMB: lease.MemoryMB, VCores: lease.CPUs, GPUs: int64(lease.GPUs.Len())}))
		}
	}
	result.TakenPorts = framework.PortsIn(taken...)
	result.FreeMilliCPU = max(0, node.Total.VCores-used.VCores) * milli
	result.FreeMemoryMB = max(0, node.Total.MemoryMB-used.MemoryMB)
	result.FreeGPUs = result.FreeGPUs.Without(node.ForeignGPUs())
	result.FreeGPUCount = result.FreeGPUs.Len()
	if node.Total.GPUs > 0 {
		result.FreeGPUCount = min(result.FreeGPUCount, int(max(0, node.Total.GPUs-used.GPUs)))
	}

	var whole bool
	result.QuarantinedGPUs, whole = node.Quarantined()
	if whole {
		result.Closed = "quarantined"
	} else if older := v.reservedFor[node.Host]; older != "" {
		result.Closed = "kept for " + older
	}
	return result
}

// topology parses each text once. One that cannot be parsed counts as unknown.
func (v *View) topology(number int) *selection.Topology {
	topology, parsed := v.topologies[number]
	if !parsed && number > 0 && number <= len(v.Topologies) {
		// A store written by 9baf83d may hold a topology with NULs, from UTF-16 pasted into JSON.
		topology, _ = selection.ParseTopology(strings.ReplaceAll(v.Topologies[number-1], "\x00", ""))
		v.topologies[number] = topology
	}
	return topology
}

// Request is what the selector is asked for a task, apart from its neighbours.
func (s *Snapshot) Request(resource framework.Resource, label string, gpuType *string) selection.Request {
	size := s.Rounded(Amount(resource, 1))
	request := selection.Request{
		MilliCPU:     size.VCores * milli,
		MemoryMB:     size.MemoryMB,
		GPUs:         resource.GPUNumber,
		GPUMask:      resource.GPUAttribute,
		GPUTypes:     strings.FieldsFunc(ptr.Value(gpuType), func(r rune) bool { return r == ',' }),
		Label:        label,
		FixedPorts:   resource.PortDefinitions.Fixed(),
		DynamicPorts: resource.PortDefinitions.DynamicCount(),
	}
	if s.Queues.MemoryOnly {
		request.MilliCPU = 0
		request.SoftMilliCPU = int64(resource.CPUNumber) * milli
	}
	return request
}

// Options are the selector's options under the admin's settings.
func (s *Snapshot) Options(settings protocol.Settings) selection.Options {
	return selection.Options{
		Policy:               selection.Policy(settings.Policy),
		Demand:               new(s.Demand.Clone()),
		MinPort:              settings.MinPort,
		CandidateNodesFactor: settings.CandidateNodesFactor,
	}
}
