// Package capacity joins YARN's node reports, the ledger and the admins'
// configuration into one snapshot of the cluster, and turns that into what the
// selector works on. It also models the limits of YARN's schedulers: a [Budget] says
// what they allow now, and [Snapshot.Ceiling] what they never will.
//
// A server builds snapshots for all AMs, so the RM and the store see the same
// load from a thousand AMs as from one. A snapshot only guides choices: leases
// are checked again when they are written.
package capacity

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

// Source gives snapshots. They may be shared, and must not be changed.
type Source interface {
	Snapshot(ctx context.Context) (*Snapshot, error)
}

// Snapshot is the cluster at one moment. Servers send it to AMs of earlier
// releases, so its JSON may gain fields but not change.
type Snapshot struct {
	Taken time.Time `json:"taken"`
	// Nodes are sorted by host, and are in any state.
	Nodes []Node `json:"nodes"`
	// Topologies holds each distinct text once, since most nodes are alike.
	Topologies  []string            `json:"topologies,omitempty"`
	PendingJobs []ledger.PendingJob `json:"waiters,omitempty"`
	Borrowers   []ledger.Borrower   `json:"borrowers,omitempty"`
	Demand      selection.Demand    `json:"demand"`
	Queues      yarn.Scheduler      `json:"queues"`
	// Lapsed are the quarantines that bind only the applications that made them. Nodes lack them.
	Lapsed []ledger.Quarantine `json:"lapsed,omitempty"`

	// LargestNode has the most of each resource that any running node has.
	LargestNode yarn.Resource `json:"largestNode,omitzero"`

	// routes are for the server that built the snapshot. An AM knows its queue.
	routes map[Tenant]route
	// allowed is set by Within.
	allowed map[string]framework.GPUSet
}

// Within returns the snapshot for a job that may have only these GPUs of each node.
// Nil allows all.
func (s *Snapshot) Within(allowed map[string]framework.GPUSet) *Snapshot {
	limited := *s
	limited.allowed = allowed
	return &limited
}

// Node is all that is known of one node.
type Node struct {
	yarn.Node
	GPUType string `json:"gpuType,omitempty"`
	// GPUs is the configured count, or else YARN's.
	GPUs int `json:"gpus,omitempty"`
	// Topology counts from 1 in the snapshot's Topologies. It is 0 if unknown.
	Topology    int                 `json:"topology,omitempty"`
	PortRanges  framework.PortSet   `json:"portRanges,omitzero"`
	Leases      []ledger.Lease      `json:"leases,omitempty"`
	Quarantines []ledger.Quarantine `json:"quarantines,omitempty"`
	// ForeignHolds are the GPUs that other servers on the machine have. YARN counts them as free.
	ForeignHolds []protocol.ForeignHold `json:"foreignHolds,omitempty"`
}

// Label is the node's partition.
func (n *Node) Label() string {
	if len(n.Labels) == 0 {
		return ""
	}
	return n.Labels[0]
}

// Node finds a node by host.
func (s *Snapshot) Node(host string) (*Node, bool) {
	i, found := slices.BinarySearchFunc(s.Nodes, host, func(n Node, host string) int { return strings.Compare(n.Host, host) })
	if !found {
		return nil, false
	}
	return &s.Nodes[i], true
}

// Label is the partition of a task in a queue: its own, or else the queue's default.
func (s *Snapshot) Label(own *string, queue string) string {
	found, _ := s.Queues.Find(queue)
	return ptr.Or(own, found.DefaultLabel)
}

// GPUType returns the wanted type, or nil if placement must ignore it. FrameworkLauncher
// ignored it while no node had a type, so --launcher-compat does too.
func (s *Snapshot) GPUType(wanted *string, settings protocol.Settings) *string {
	if wanted != nil && settings.Compat && !slices.ContainsFunc(s.Nodes, func(node Node) bool { return node.GPUType != "" }) {
		return nil
	}
	return wanted
}

// With returns the snapshot as it would be with one more quarantine.
func (s *Snapshot) With(added ledger.Quarantine) *Snapshot {
	changed := *s
	changed.Nodes = slices.Clone(s.Nodes)
	if node, found := changed.Node(added.Node); found {
		node.Quarantines = append(slices.Clone(node.Quarantines), added)
	}
	return &changed
}

// For returns the snapshot as one application must see it, with its own lapsed quarantines in force.
func (s *Snapshot) For(application string) *Snapshot {
	own := s
	for _, q := range s.Lapsed {
		if q.OnTrialIn == application {
			own = own.With(q)
		}
	}
	return own
}

// AdmitsQuarantine reports whether a job's failure may add a quarantine. One broken
// job must not close the cluster, so all quarantines together may cover only the
// given share of the GPUs and of the nodes. The first may cover up to half, or a
// small cluster could have none. One that closes nothing more is always admitted,
// since it must stand if the other is lifted.
func (s *Snapshot) AdmitsQuarantine(added ledger.Quarantine, inForce []ledger.Quarantine, share float64) bool {
	if slices.ContainsFunc(inForce, func(q ledger.Quarantine) bool {
		return q.Node == added.Node && (q.GPUs == 0) == (added.GPUs == 0) && q.GPUs.Contains(added.GPUs)
	}) {
		return true
	}
	if len(inForce) == 0 && share > 0 {
		share = max(share, 0.5)
	}
	var nodes, gpus, closedNodes, closedGPUs int
	all := append(slices.Clone(inForce), added)
	for _, node := range s.Nodes {
		if node.State != yarn.NodeRunning {
			continue
		}
		node.Quarantines = slices.DeleteFunc(slices.Clone(all), func(q ledger.Quarantine) bool { return q.Node != node.Host })
		aside, whole := node.Quarantined()
		nodes++
		gpus += node.GPUs
		closedGPUs += aside.Len()
		if whole {
			closedNodes++
		}
	}
	return float64(closedNodes) <= share*float64(nodes) && float64(closedGPUs) <= share*float64(gpus)
}

// Quarantined returns the node's GPUs that are set aside, and whether the whole
// node is.
func (n *Node) Quarantined() (gpus framework.GPUSet, whole bool) {
	for _, q := range n.Quarantines {
		if q.GPUs == 0 {
			return framework.FirstGPUs(n.GPUs), true
		}
		gpus = gpus.Union(q.GPUs)
	}
	return gpus, false
}
