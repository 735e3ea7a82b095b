package fairscheduler

import "slices"

// promise sets preempted space aside for the application that it was taken
// for. Victims leave one by one and every departure is offered at once, so
// without it their own application would win the space back piece by piece.
//
// It is made to an application and not to an ask, because an AM withdraws and widens
// the asks that go unanswered.
type promise struct {
	app     *app
	node    *node
	size    amount
	victims []*container
}

func (s *Scheduler) promise(a *app, size amount, n *node, victims []*container) {
	// Promises are served before a reservation, which would only count the same
	// space a second time.
	n.unreserve()
	p := &promise{app: a, node: n, size: size, victims: victims}
	s.promises = append(s.promises, p)
	n.promises = append(n.promises, p)
	a.promised++
}

func (s *Scheduler) dropPromises(drop func(*promise) bool) {
	s.promises = slices.DeleteFunc(s.promises, func(p *promise) bool {
		if !drop(p) {
			return false
		}
		p.node.promises = without(p.node.promises, p)
		p.app.promised--
		return true
	})
}

// expirePromises drops those that are no longer wanted, and those still unused
// when the victims have gone and the application's next check is due.
func (s *Scheduler) expirePromises() {
	s.dropPromises(func(p *promise) bool {
		leaving := slices.ContainsFunc(p.victims, func(c *container) bool { return c.node != nil })
		return len(p.app.asks) == 0 || !leaving && !s.now.Before(p.app.nextCheck)
	})
}

// keepPromises grants the node's promised space, oldest promise first. Free space
// that an older promise is still gathering is not given to a younger one.
func (o *offer) keepPromises() {
	var gathering amount
	for _, p := range slices.Clone(o.node.promises) {
		if !slices.Contains(o.node.promises, p) {
			continue
		}
		room := o.node.free().beyond(gathering).atMost(p.size)
		i := slices.IndexFunc(p.app.servable(), func(k *ask) bool { return k.size.fitsIn(room) && o.eligible(p.app, k) })
		if i < 0 || room != p.size {
			gathering = gathering.plus(p.size)
			continue
		}
		o.dropPromises(func(other *promise) bool { return other == p })
		o.grant(p.app, i)
	}
}
