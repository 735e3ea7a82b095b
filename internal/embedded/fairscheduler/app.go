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
	asks      []*ask
	blacklist map[string]bool
	// containers are those not yet released.
	containers containerSet
	// reservations are the nodes that it has reserved.
	reservations []*node
	starvation
}

func (a *app) waits() bool { return a.runnable && len(a.asks) > 0 }

func (a *app) unmet() amount { return a.demand.minus(a.used) }

func (a *app) avoids(n *node) bool {
	return len(a.blacklist) > 0 && (a.blacklist[n.Name] || a.blacklist[n.Rack])
}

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
	s.apps[a.name], leaf.apps[a] = a, struct{}{}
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
		return nil, fmt.Errorf("%w: user %q is not in the ACLs of queue %s", ErrAccessDenied, submitted.User.Name, name)
	}
	return s.leafNamed(name)
}

// RemoveApp forgets an application, releases its containers and returns them.
// They fill their nodes until Vacate.
func (s *Scheduler) RemoveApp(id string) []Container {
	a := s.apps[id]
	if a == nil {
		return nil
	}
	s.EndAttempt(id)
	released := s.releaseAll(a.containers)
	delete(s.apps, id)
	delete(a.leaf.apps, a)
	delete(s.resized, a)
	s.treeStale = s.treeStale || !a.leaf.isSettled()
	s.retire(a)
	return released
}

// EndAttempt drops an application's asks and blacklist. Its containers stay.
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
	a.blacklist = nil
	s.account(a, amount{}, a.unmet().negated())
}

// SetBlacklist replaces the names of the nodes and racks that an application avoids.
func (s *Scheduler) SetBlacklist(appID string, places []string) {
	if a := s.apps[appID]; a != nil {
		a.blacklist = map[string]bool{}
		for _, place := range places {
			a.blacklist[place] = place != ""
		}
	}
}

// account is the one place where usage and demand change. It carries a change
// up the tree and keeps each order of service on the way.
func (s *Scheduler) account(a *app, used, demand amount) {
	a.used, a.demand = a.used.plus(used), a.demand.plus(demand)
	if s.config.SizeBasedWeight {
		s.resized[a] = struct{}{}
	}
	child, waits := &a.schedulable, a.waits()
	for q := a.leaf; q != nil; q = q.parent {
		s.relist(q, child, waits)
		q.used, q.wanted = q.used.plus(used), q.wanted.plus(demand)
		capped := q.wanted.atMost(q.max)
		demand, q.demand = capped.minus(q.demand), capped
		child = &q.schedulable
		waits = len(q.waiting) > 0
	}
}

// App returns an application's current state.
func (s *Scheduler) App(id string) (AppInfo, bool) {
	a := s.apps[id]
	if a == nil {
		return AppInfo{}, false
	}
	s.refreshShares()
	return AppInfo{
		Queue:         a.leaf.name,
		Runnable:      a.runnable,
		Used:          a.used.resource(),
		Demand:        a.demand.resource(),
		Reserved:      a.reserved().resource(),
		FairShare:     a.share.resource(),
		Containers:    len(a.containers),
		Asks:          len(a.asks),
		ReservedNodes: len(a.reservations),
		Maximum:       s.largest.atMost(a.leaf.maxContainer).resource(),
	}, true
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
	for place := range a.blacklist {
		if n := s.nodes[place]; n != nil {
			room = room.beyond(n.free())
		}
	}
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
