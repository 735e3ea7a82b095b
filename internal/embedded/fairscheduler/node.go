package fairscheduler

import (
	"cmp"
	"slices"
)

type node struct {
	Node
	used        amount
	containers  containerSet
	reservation *reservation
	// promises are for space that is being preempted here, oldest first.
	promises []*promise
}

func (n *node) capacity() amount { return amount(n.Capacity) }

func (n *node) free() amount { return n.capacity().beyond(n.used) }

// roomFor is the free space that is not set aside for another application.
func (n *node) roomFor(a *app) amount {
	room := n.free()
	for _, p := range n.promises {
		if p.app != a {
			room = room.beyond(p.size)
		}
	}
	if r := n.reservation; r != nil && r.app != a {
		room = room.beyond(r.ask.size)
	}
	return room
}

// SetNode adds a node, or changes a known one. Its containers stay, even if
// they no longer fit.
func (s *Scheduler) SetNode(described Node) {
	described.Capacity = amount(described.Capacity).atLeast(amount{}).atMost(amount{maxQuantity, maxQuantity, maxQuantity}).resource()
	n := s.nodes[described.Name]
	if n == nil {
		n = &node{}
		i, _ := slices.BinarySearchFunc(s.nodeOrder, described.Name, func(n *node, name string) int { return cmp.Compare(n.Name, name) })
		s.nodes[described.Name] = n
		s.nodeOrder = slices.Insert(s.nodeOrder, i, n)
	}
	growth := amount(described.Capacity).minus(n.capacity())
	n.Node = described
	s.largest = s.largest.atLeast(n.capacity())
	if n.Draining {
		s.clearClaims(n)
	}
	s.resize(growth)
}

// RemoveNode forgets a node and its containers.
func (s *Scheduler) RemoveNode(name string) {
	n := s.nodes[name]
	if n == nil {
		return
	}
	s.clearClaims(n)
	for len(n.containers) > 0 {
		s.Vacate(n.containers[0].ID)
	}
	delete(s.nodes, name)
	s.nodeOrder = without(s.nodeOrder, n)
	s.resize(n.capacity().negated())
}

func (s *Scheduler) clearClaims(n *node) {
	n.unreserve()
	s.dropPromises(func(p *promise) bool { return p.node == n })
}

// resize follows a change in the cluster's size, on which percentages, shares
// and the drf order all depend.
func (s *Scheduler) resize(growth amount) {
	if !growth.isZero() {
		s.cluster = s.cluster.plus(growth)
		s.root.walk(s.configure)
		s.recount(s.root)
	}
}

// Node returns a node's current state, which is zero if it is unknown.
func (s *Scheduler) Node(name string) NodeInfo {
	n := s.nodes[name]
	if n == nil {
		return NodeInfo{}
	}
	info := NodeInfo{Node: n.Node, Used: n.used.resource(), Free: n.free().resource()}
	if n.reservation != nil {
		info.Reserved = n.reservation.ask.size.resource()
	}
	return info
}
