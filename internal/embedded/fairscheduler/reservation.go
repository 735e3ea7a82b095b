package fairscheduler

import (
	"math"
	"slices"

	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
)

// reservation holds a node for an ask that does not fit yet, so that a stream
// of small containers cannot starve a large one.
type reservation struct {
	app *app
	ask *ask
}

// worthReserving is two steps of memory and of vcores.
var worthReserving = amount{MemoryMB: 2 * MemoryStepMB, VCores: 2}

func (n *node) reserve(a *app, k *ask) {
	n.reservation = &reservation{app: a, ask: k}
	a.reservations = append(a.reservations, n)
}

func (n *node) unreserve() {
	if r := n.reservation; r != nil {
		r.app.reservations = without(r.app.reservations, n)
		n.reservation = nil
	}
}

func (a *app) reserved() (sum amount) {
	for _, n := range a.reservations {
		sum = sum.plus(n.reservation.ask.size)
	}
	return sum
}

func (o *offer) mayReserve(a *app, k *ask) bool {
	n := o.node
	if n.reservation != nil || slices.ContainsFunc(n.promises, func(p *promise) bool { return p.app == a }) {
		return false
	}
	allowed := math.Ceil(float64(float32(len(o.nodes)) * float32(o.config.ReservableNodes)))
	if !k.names(n) && float64(len(a.reservations)) >= allowed {
		return false
	}
	deserving := o.below(a.leaf.policy, a.used, a.share) || !a.minStarved.isZero()
	return deserving && o.isLarge(a.leaf.policy, k.size)
}

func (s *Scheduler) isLarge(policy allocfile.Policy, size amount) bool {
	if policy != allocfile.DRF {
		return size.MemoryMB >= worthReserving.MemoryMB
	}
	var asked, threshold dominance
	asked.measure(size, s.cluster)
	threshold.measure(worthReserving, s.cluster)
	return slices.Compare(asked.parts[:], threshold.parts[:]) >= 0
}

// serveReservation grants, keeps or drops the node's reservation, and reports
// whether the offer goes on to the queues.
func (o *offer) serveReservation() bool {
	r := o.node.reservation
	if r == nil {
		return true
	}
	i, _ := r.app.findAsk(r.ask.order())
	if i >= len(r.app.servable()) || !o.eligible(r.app, r.ask) {
		o.node.unreserve()
		return true
	}
	if r.ask.size.fitsIn(o.node.roomFor(r.app)) {
		o.grant(r.app, i)
		return false
	}
	return o.config.Backfill
}
