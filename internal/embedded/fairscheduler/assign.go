package fairscheduler

import "math"

// outcome is a schedulable's answer to an offer.
type outcome int

const (
	declined outcome = iota
	granted
	reserved
)

// offer is one node's heartbeat, and collects what it grants.
type offer struct {
	*Scheduler
	node   *node
	grants []Container
}

// Offer is one heartbeat of a node. It returns the containers granted.
func (s *Scheduler) Offer(node string) []Container {
	n := s.nodes[node]
	if n == nil {
		return nil
	}
	s.offered = s.offerNode(n, s.offered[:0])
	return append([]Container(nil), s.offered...)
}

// OfferAll offers the nodes in turn until none grants anything more.
func (s *Scheduler) OfferAll() []Container {
	var grants []Container
	for before := -1; before < len(grants); {
		before = len(grants)
		for _, n := range s.nodeOrder {
			grants = s.offerNode(n, grants)
		}
	}
	return grants
}

// offerNode serves those whom space was preempted for, then the reservation,
// then the queues. It appends to grants.
func (s *Scheduler) offerNode(n *node, grants []Container) []Container {
	if n.Draining || len(s.root.waiting) == 0 {
		return grants
	}
	s.refreshShares()
	o := offer{Scheduler: s, node: n, grants: grants}
	o.keepPromises()
	if o.serveReservation() {
		o.fill()
	}
	return o.grants
}

// fill offers the node to root until the limit for one heartbeat is reached.
func (o *offer) fill() {
	half := o.node.free().scaled(0.5, math.Floor)
	usedBefore := o.node.used
	for count := 1; o.grantOne() && o.config.AssignMultiple; count++ {
		if o.config.DynamicMaxAssign {
			if !o.node.used.minus(usedBefore).fitsIn(half) {
				return
			}
		} else if count == o.config.MaxAssign {
			return
		}
	}
}

// grantOne offers the node to the queues. If one answers by reserving the node,
// backfill lets the others try for what the reservation leaves.
func (o *offer) grantOne() bool {
	answer := o.toQueue(o.root)
	if answer == reserved && o.config.Backfill {
		answer = o.toQueue(o.root)
	}
	return answer == granted
}

// toQueue offers the node to a queue's children in order. It stops at the first
// that takes it, since a grant reorders the list.
func (o *offer) toQueue(q *queue) outcome {
	if !q.used.fitsIn(q.max) {
		return declined
	}
	for _, child := range q.waiting {
		var answer outcome
		if child.queue != nil {
			answer = o.toQueue(child.queue)
		} else {
			answer = o.toApp(child.app)
		}
		if answer != declined {
			return answer
		}
	}
	return declined
}

// toApp offers the node to an application's first eligible ask, and to no later one.
func (o *offer) toApp(a *app) outcome {
	n := o.node
	for i, k := range a.servable() {
		if !o.eligible(a, k) {
			continue
		}
		if k.size.fitsIn(o.roomFor(a)) {
			o.grant(a, i)
			return granted
		}
		if o.mayReserve(a, k) {
			n.reserve(a, k)
			return reserved
		}
		break
	}
	return declined
}

// roomFor is the node's roomFor, less the application's own reservation, which its
// later asks must not use up.
func (o *offer) roomFor(a *app) amount {
	room := o.node.roomFor(a)
	if r := o.node.reservation; r != nil && r.app == a {
		return room.beyond(r.ask.size)
	}
	return room
}

// eligible reports whether the node and the queues' limits allow an ask.
func (o *offer) eligible(a *app, k *ask) bool {
	return a.suits(k, o.node) && a.leaf.overMax(k.size) == nil && (!k.am || o.withinAMShare(a.leaf, k.size))
}

func (o *offer) grant(a *app, askIndex int) {
	k := a.closeAsk(askIndex)
	o.granted++
	c := Container{
		ID: o.config.NameContainer(a.name), AppID: a.name, AskID: k.id,
		Node: o.node.Name, Resource: k.size.resource(), AM: k.am,
	}
	o.track(c, a, o.node)
	o.account(a, k.size, amount{})
	o.grants = append(o.grants, c)
	if len(a.asks) == 0 && a.promised > 0 {
		o.dropPromises(func(p *promise) bool { return p.app == a })
	}
}
