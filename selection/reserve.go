package selection

import (
	"cmp"
	"slices"
)

// Eligible returns the nodes, sorted by name, that are open to the request and
// could hold it were they empty. An invalid request has none.
func (m *SelectionManager) Eligible(request Request) []Node {
	q, err := newQuery(request, m.defaultPorts)
	if err != nil {
		return nil
	}
	var nodes []Node
	for _, n := range m.eligible(q) {
		nodes = append(nodes, n.Node)
	}
	return nodes
}

func (m *SelectionManager) eligible(q *query) []*nodeState {
	var nodes []*nodeState
	for _, n := range m.nodes {
		if q.lastingObstacle(n) == none && q.barrier(n) == none {
			nodes = append(nodes, n)
		}
	}
	slices.SortFunc(nodes, func(a, b *nodeState) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

// NodesToReserve names a few eligible nodes that, once drained, hold the given
// number of copies of the request: those with the least to drain for each copy.
// Closing them to younger jobs ends a gang's starvation. A node that drains only
// moves up in that order, so repeated calls settle on the same nodes.
//
// It returns nil if even all the eligible nodes, empty, hold too few copies.
func (m *SelectionManager) NodesToReserve(request Request, copies int) []string {
	q, err := newQuery(request, m.defaultPorts)
	if err != nil || copies <= 0 {
		return nil
	}
	var drains []drain
	for _, n := range m.eligible(q) {
		drains = append(drains, q.drainOf(n, copies))
	}
	slices.SortStableFunc(drains, func(a, b drain) int {
		return cmp.Or(cmp.Compare(a.missing, b.missing), cmp.Compare(b.copies, a.copies))
	})
	var names []string
	machines := map[*machine]bool{}
	for _, d := range drains {
		if !q.FixedPorts.IsZero() && machines[d.node.machine] {
			continue
		}
		machines[d.node.machine] = true
		names = append(names, d.node.Name)
		copies -= d.copies
		if copies <= 0 {
			return names
		}
	}
	return nil
}

// drain is what emptying one node would give a request.
type drain struct {
	node   *nodeState
	copies int
	// missing is the part of the room for those copies that is now in use, from 0 to 1.
	missing float64
}

func (q *query) drainOf(n *nodeState, wanted int) drain {
	capacity := n.total()
	capacity.gpus = (n.allGPUs() &^ n.QuarantinedGPUs).Len()
	if q.DynamicPorts > 0 {
		wanted = min(wanted, q.allowedDynamicPorts(n).Len()/q.DynamicPorts)
	}
	d := drain{node: n, copies: q.copiesIn(capacity, wanted)}
	missing := func(free, need int64) float64 {
		if need == 0 {
			return 0
		}
		return max(0, 1-float64(free)/float64(need)/float64(d.copies))
	}
	free := n.free()
	d.missing = max(missing(int64(free.gpus), int64(q.need.gpus)), missing(free.milliCPU, q.MilliCPU), missing(free.memoryMB, q.MemoryMB))
	if d.missing == 0 && q.shortage(n) != none {
		// A port or a named GPU is held, by what may be the last task to leave.
		d.missing = 1
	}
	return d
}
