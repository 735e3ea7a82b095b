package capacity

import (
	"fmt"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/selection"
)

// maxHoldersNamed bounds the holders that a reason for waiting names.
const maxHoldersNamed = 4

// WithForeignHolds returns the snapshot with these holds, by node, added.
func (s *Snapshot) WithForeignHolds(holds map[string][]protocol.ForeignHold) *Snapshot {
	if len(holds) == 0 {
		return s
	}
	joined := *s
	joined.Nodes = slices.Clone(s.Nodes)
	for i := range joined.Nodes {
		node := &joined.Nodes[i]
		node.ForeignHolds = slices.Clone(node.ForeignHolds)
		for _, hold := range holds[node.Host] {
			// A holder that gives no name may be this cluster's own task.
			leased := slices.ContainsFunc(node.Leases, func(l ledger.Lease) bool { return l.Held() && l.GPUs.Overlaps(framework.GPUsOf(hold.GPU)) })
			if !leased && framework.FirstGPUs(node.GPUs).Without(node.ForeignGPUs()).Overlaps(framework.GPUsOf(hold.GPU)) {
				node.ForeignHolds = append(node.ForeignHolds, hold)
			}
		}
	}
	return &joined
}

// ForeignGPUs are the node's GPUs that other servers' jobs hold.
func (n *Node) ForeignGPUs() (gpus framework.GPUSet) {
	for _, hold := range n.ForeignHolds {
		gpus = gpus.Union(framework.GPUsOf(hold.GPU))
	}
	return gpus
}

// usableGPUs are the node's GPUs that the job may have.
func (s *Snapshot) usableGPUs(node *Node) framework.GPUSet {
	if s.allowed == nil {
		return framework.FirstGPUs(node.GPUs)
	}
	return framework.FirstGPUs(node.GPUs) & s.allowed[node.Host]
}

// DescribeForeignHolds says who has the GPUs that the job could otherwise use, or is "".
func (s *Snapshot) DescribeForeignHolds() string {
	var phrases []string
	for i := range s.Nodes {
		node := &s.Nodes[i]
		var holders []string
		held := map[string]framework.GPUSet{}
		for _, hold := range node.ForeignHolds {
			gpu := framework.GPUsOf(hold.GPU) & s.usableGPUs(node)
			if gpu != 0 && held[hold.Holder()] == 0 {
				holders = append(holders, hold.Holder())
			}
			held[hold.Holder()] |= gpu
		}
		for _, holder := range holders {
			phrases = append(phrases, fmt.Sprintf("GPU %s of %s is held by %s", held[holder], node.Host, holder))
		}
	}
	if len(phrases) > maxHoldersNamed {
		phrases = append(phrases[:maxHoldersNamed], fmt.Sprintf("%d more such jobs hold others", len(phrases)-maxHoldersNamed))
	}
	return strings.Join(phrases, "; ")
}

// ExplainNoFit words the selector's refusal of a request. The selector knows only that
// GPUs are busy, and a user would look in vain for the jobs that have them.
func (s *Snapshot) ExplainNoFit(request selection.Request, refusal error) string {
	holders := s.DescribeForeignHolds()
	if request.GPUs == 0 || holders == "" {
		return refusal.Error()
	}
	return refusal.Error() + "; " + holders
}

// NeedsForeignGPUs reports whether a gang cannot be whole, even if all of this cluster's
// other jobs end, until another server's job does.
func (s *Snapshot) NeedsForeignGPUs(gang Gang, options selection.Options) bool {
	if gang.Amount().GPUs == 0 || s.DescribeForeignHolds() == "" {
		return false
	}
	left := map[string]framework.GPUSet{}
	for i := range s.Nodes {
		node := &s.Nodes[i]
		left[node.Host] = s.usableGPUs(node).Without(node.ForeignGPUs())
	}
	return s.Within(left).cannotHold(gang, options)
}
