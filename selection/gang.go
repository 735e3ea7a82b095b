package selection

import "cmp"

// distance is how far a node is from the rest of a gang.
type distance int

const (
	sameNode distance = iota
	sameRack
	elsewhere
)

// rackIndex files the open nodes by rack.
type rackIndex struct {
	// racks are in order of first appearance, so that no decision depends on map order.
	racks  []*rack
	byName map[string]*rack
}

type rack struct{ nodes []*nodeState }

func (x *rackIndex) add(n *nodeState) {
	if n.rack == nil {
		n.rack = x.byName[n.Rack]
		if n.rack == nil {
			n.rack = &rack{}
			x.racks = append(x.racks, n.rack)
			x.byName[n.Rack] = n.rack
		}
	}
	n.rackSlot = len(n.rack.nodes)
	n.rack.nodes = append(n.rack.nodes, n)
}

func (x *rackIndex) remove(n *nodeState) {
	nodes := n.rack.nodes
	last := nodes[len(nodes)-1]
	nodes[n.rackSlot] = last
	last.rackSlot = n.rackSlot
	n.rack.nodes = nodes[:len(nodes)-1]
}

// searchNearGang looks at the gang's nodes, then at its racks, then for a new rack.
func (s *search) searchNearGang() {
	hosts := s.gangHosts()
	s.distance = sameNode
	s.offerAll(hosts)
	if s.settled() || len(s.racks.racks) < 2 {
		return
	}
	s.distance = sameRack
	seen := map[*rack]bool{}
	for _, n := range hosts {
		if n.rack != nil && !seen[n.rack] {
			seen[n.rack] = true
			s.offerAll(n.rack.nodes)
		}
	}
	if s.best.node != nil || s.Gang.Remaining < 2 {
		return
	}
	s.distance = elsewhere
	if r := s.bestNewRack(); r != nil {
		s.offerAll(r.nodes)
	}
}

func (s *search) gangHosts() []*nodeState {
	hosts := make([]*nodeState, 0, len(s.Gang.Hosts))
	for _, name := range s.Gang.Hosts {
		if n := s.byName[name]; n != nil {
			hosts = append(hosts, n)
		}
	}
	return hosts
}

// rackOffer is what a rack could do for the rest of a gang.
type rackOffer struct {
	rack *rack
	// copies counts the remaining tasks that it holds, and mostOnOneNode those that its roomiest node does.
	copies, mostOnOneNode int
	// cost is that of starting on that node.
	cost float64
}

// bestNewRack returns the rack that holds most of the rest of the gang, on the
// fewest nodes, at the least cost. It visits every node, but a gang calls it
// only once for each rack that it comes to use.
func (s *search) bestNewRack() *rack {
	var best rackOffer
	for _, r := range s.racks.racks {
		offer := s.offerOf(r)
		order := cmp.Or(cmp.Compare(best.copies, offer.copies), cmp.Compare(best.mostOnOneNode, offer.mostOnOneNode), cmp.Compare(offer.cost, best.cost))
		if offer.copies > 0 && order < 0 {
			best = offer
		}
	}
	return best.rack
}

func (s *search) offerOf(r *rack) rackOffer {
	offer := rackOffer{rack: r}
	var roomiest *nodeState
	for _, n := range r.nodes {
		if !s.fits(n) {
			continue
		}
		copies := s.copiesIn(n.free(), s.Gang.Remaining)
		offer.copies = min(offer.copies+copies, s.Gang.Remaining)
		if copies > offer.mostOnOneNode {
			offer.mostOnOneNode = copies
			roomiest = n
		}
	}
	if roomiest != nil {
		offer.cost = s.fragmentation.onNode(roomiest, s.need)
	}
	return offer
}
