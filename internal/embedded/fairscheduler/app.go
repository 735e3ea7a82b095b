package fairscheduler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
	"github.com/heddle/heddle/yarn"
)

type app struct {
	schedulable
	leaf     *queue
	user     string
	label    *string
	runnable bool
	// served says that it has had a container.
	served bool

	// asks are the open ones, in order of service.
	asks []*ask
	// containers are those not yet released.
	containers containerSet
	// reservations are the nodes that it has reserved.
	reservations []*node
	starvation
}

func (a *app) waits() bool { return a.runnable && len(a.asks) > 0 }

func (a *app) unmet() amount { return a.demand.minus(a.used) }

// AddApp places an application and returns its queue. An error rejects it.
func (s *Scheduler) AddApp(submitted App, now time.Time) (queue string, err error) {
	if s.apps[submitted.ID] != nil {
		return "", fmt.Errorf("application %s is already scheduled", submitted.ID)
	}
	s.now = now
	leaf, err := s.leafFor(submitted)
	if err != nil {
		return "", err
	}
	a := &app{leaf: leaf, user: submitted.User.Name, label: submitted.Label}
	a.schedulable = schedulable{name: submitted.ID, started: cmp.Or(submitted.Submitted, now).UnixNano(), weight: 1, max: unlimited, app: a}
	a.atFairShare = now
	s.apps[a.name] = a
	leaf.apps[a] = struct{}{}
	if s.config.SizeBasedWeight {
		s.resized[a] = struct{}{}
	}
	s.admitOrHold(a)
	return leaf.name, nil
}

func (s *Scheduler) leafFor(submitted App) (*queue, error) {
	if submitted.Placed {
		return s.leafNamed(allocfile.FullName(submitted.Queue))
	}
	name, err := s.place(submitted.User, submitted.Queue)
	if err != nil {
		return nil, err
	}
	if !s.accessTo(name, submitted.User).Submit {
		return nil, fmt.Errorf("access denied: user %q is not in the ACLs of queue %s", submitted.User.Name, name)
	}
	return s.leafNamed(name)
}

// RemoveApp forgets an application and releases its containers. They fill their
// nodes until Vacate.
func (s *Scheduler) RemoveApp(id string) {
	a := s.apps[id]
	if a == nil {
		return
	}
	s.EndAttempt(id)
	for len(a.containers) > 0 {
		s.release(a.containers[0])
	}
	delete(s.apps, id)
	delete(a.leaf.apps, a)
	delete(s.resized, a)
	s.treeStale = s.treeStale || !a.leaf.isSettled()
	s.retire(a)
}

// EndAttempt drops an application's asks. Its containers stay.
func (s *Scheduler) EndAttempt(appID string) {
	a := s.apps[appID]
	if a == nil {
		return
	}
	for len(a.reservations) > 0 {
		a.reservations[0].unreserve()
	}
	s.dropPromises(func(p *promise) bool { return p.app == a })
	a.asks = nil
	s.account(a, amount{}, a.unmet().negated())
}

// account is the one place where usage and demand change. It carries a change
// up the tree and keeps each order of service on the way.
func (s *Scheduler) account(a *app, used, demand amount) {
	a.used = a.used.plus(used)
	a.demand = a.demand.plus(demand)
	if s.config.SizeBasedWeight {
		s.resized[a] = struct{}{}
	}
	child, waits := &a.schedulable, a.waits()
	for q := a.leaf; q != nil; q = q.parent {
		// A drf rank does not depend on demand, and is costly to work out.
		if keepsPlace := q.policy == allocfile.DRF && used.isZero() && child.listed && waits; !keepsPlace {
			s.relist(q, child, waits)
		}
		q.used = q.used.plus(used)
		q.wanted = q.wanted.plus(demand)
		capped := q.wanted.atMost(q.max)
		demand = capped.minus(q.demand)
		q.demand = capped
		child = &q.schedulable
		waits = len(q.waiting) > 0
	}
}

// App returns an application's current state, which is zero if it is unknown.
func (s *Scheduler) App(id string) AppInfo {
	a := s.apps[id]
	if a == nil {
		return AppInfo{}
	}
	return AppInfo{
		Runnable:      a.runnable,
		Used:          a.used.resource(),
		Demand:        a.demand.resource(),
		Reserved:      a.reserved().resource(),
		Asks:          len(a.asks),
		ReservedNodes: len(a.reservations),
		Maximum:       s.largest.atMost(a.leaf.maxContainer).resource(),
	}
}

// Headroom is what an application may still get in its queue: the unused part
// of the queue's fair share, as far as it is free and within every maximum. For
// a type that the policy does not divide, only the last two count.
func (s *Scheduler) Headroom(appID string) yarn.Resource {
	a := s.apps[appID]
	if a == nil {
		return yarn.Resource{}
	}
	s.refreshShares()
	room := s.cluster.beyond(s.occupied)
	for q := a.leaf; q != nil; q = q.parent {
		room = room.atMost(q.max.beyond(q.used))
	}
	unused := a.leaf.share.beyond(a.leaf.used)
	if a.leaf.policy != allocfile.DRF {
		unused.VCores = room.VCores
		unused.GPUs = room.GPUs
	}
	return room.atMost(unused).resource()
}

// without removes the first occurrence of an item.
func without[T comparable](items []T, item T) []T {
	if i := slices.Index(items, item); i >= 0 {
		return slices.Delete(items, i, i+1)
	}
	return items
}
