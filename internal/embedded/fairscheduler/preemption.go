package fairscheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
)

// preemption is the scheduler's memory between Updates.
type preemption struct {
	lastCheck time.Time
	starved   []*app
	// warned are the victims awaiting their kill, in the order chosen.
	warned   []*container
	promises []*promise
}

// preemptFor warns victims for a starved application's asks, up to the amount that
// the application is owed.
func (s *Scheduler) preemptFor(a *app) {
	if s.now.Before(a.nextCheck) || a.promised > 0 {
		return
	}
	const heartbeats = 4
	a.nextCheck = s.now.Add(s.config.WaitBeforeKill + heartbeats*s.config.HeartbeatInterval + s.config.WaitBeforeNextStarvationCheck)
	owed := a.fairStarved.plus(a.minStarved)
	for _, k := range a.servable() {
		if !covers(owed, k.size, a.leaf.policy) || k.am && !s.withinAMShare(a.leaf, k.size) {
			continue
		}
		owed = owed.beyond(k.size)
		n, victims := s.chooseVictims(a, k)
		if n == nil {
			continue
		}
		s.promise(a, k.size, n, victims)
		for _, c := range victims {
			c.warned = true
			c.killAt = s.now.Add(s.config.WaitBeforeKill)
			c.app.preempting = c.app.preempting.plus(c.size())
			s.warned = append(s.warned, c)
		}
	}
}

// covers reports whether what is owed amounts to a whole container of the size.
// It goes by memory, as Hadoop does. Under drf no memory may be owed, as with a
// minimum that names only GPUs, and then it goes by the types that are.
func covers(owed, size amount, policy allocfile.Policy) bool {
	if owed.MemoryMB > 0 && size.MemoryMB > 0 || policy != allocfile.DRF {
		return size.MemoryMB > 0 && size.MemoryMB <= owed.MemoryMB
	}
	for _, k := range []kind{gpus, vcores} {
		if owed.of(k) > 0 && size.of(k) > 0 {
			return size.of(k) <= owed.of(k)
		}
	}
	return false
}

// chooseVictims prefers the node that costs the fewest AMs, and then the fewest containers.
func (s *Scheduler) chooseVictims(a *app, k *ask) (best *node, victims []*container) {
	var lowest []int
	for _, n := range s.nodeOrder {
		if !a.suits(k, n) {
			continue
		}
		chosen, ok := s.victimsOn(n, a, k.size)
		if !ok {
			continue
		}
		cost := []int{0, len(chosen)}
		for _, c := range chosen {
			cost[0] += amCost(c)
		}
		if best == nil || slices.Compare(cost, lowest) < 0 {
			best = n
			victims = chosen
			lowest = cost
		}
	}
	return best, victims
}

func amCost(c *container) int {
	if c.AM {
		return 1
	}
	return 0
}

// victimsOn takes the newest containers first, since they lose the least work,
// and AMs last. It takes only those that bring the ask nearer to fitting: a wait
// for a GPU kills nothing that holds none.
func (s *Scheduler) victimsOn(n *node, a *app, size amount) ([]*container, bool) {
	candidates := slices.SortedFunc(slices.Values(n.containers), func(a, b *container) int {
		return cmp.Or(amCost(a)-amCost(b), cmp.Compare(b.serial, a.serial))
	})
	gaps := s.gapsFor(a, size, n)
	var chosen []*container
	losses := map[*app]amount{}
	for _, c := range candidates {
		if c.app != a && s.mayPreempt(c, losses[c.app]) && gaps.narrowBy(c) {
			chosen = append(chosen, c)
			losses[c.app] = losses[c.app].plus(c.size())
		}
	}
	return chosen, !slices.ContainsFunc(gaps, func(g gap) bool { return !g.lacking.isZero() })
}

// mayPreempt spares a container whose application would drop below its own
// fair share, after what it has lost and is about to.
func (s *Scheduler) mayPreempt(c *container, lost amount) bool {
	a := c.app
	if a == nil || c.warned || a.leaf.protected || c.AM && s.sparesAMsIn(a.leaf) {
		return false
	}
	return !s.below(a.leaf.policy, a.used.minus(a.preempting).minus(lost).minus(c.size()), a.share)
}

func (s *Scheduler) sparesAMsIn(leaf *queue) bool {
	return slices.ContainsFunc(s.config.SpareAMsIn, func(name string) bool {
		q := s.queues[allocfile.FullName(name)]
		return q != nil && q.contains(leaf)
	})
}

// gap is what must be freed within a queue, on one node, before an ask fits.
type gap struct {
	within  *queue
	lacking amount
}

type gaps []gap

// gapsFor lists the node's gap and one for each maximum in the way. Preempting
// without closing all of them would kill containers and grant nothing.
func (s *Scheduler) gapsFor(a *app, size amount, n *node) gaps {
	room, ownPromises := n.capacity().minus(n.used), amount{}
	for _, c := range n.containers {
		if c.warned || c.app == nil {
			room = room.plus(c.size())
		}
	}
	for _, p := range n.promises {
		room = room.minus(p.size)
	}
	all := gaps{{within: s.root, lacking: size.beyond(room)}}
	for _, p := range s.promises {
		if p.app == a {
			ownPromises = ownPromises.plus(p.size)
		}
	}
	for q := a.leaf; q != nil; q = q.parent {
		if after := q.used.plus(ownPromises).plus(size); !after.fitsIn(q.max) {
			all = append(all, gap{within: q, lacking: after.minus(s.preemptingIn(q)).beyond(q.max)})
		}
	}
	return all
}

func (s *Scheduler) preemptingIn(q *queue) (sum amount) {
	for _, c := range s.warned {
		if c.app != nil && q.contains(c.app.leaf) {
			sum = sum.plus(c.size())
		}
	}
	return sum
}

// narrowBy counts a container as gone, and reports whether that helped.
func (all gaps) narrowBy(c *container) (helped bool) {
	for i, g := range all {
		if g.within.contains(c.app.leaf) {
			all[i].lacking = g.lacking.beyond(c.size())
			helped = helped || all[i].lacking != g.lacking
		}
	}
	return helped
}

// killOverdue releases the victims whose wait is over. It does so even if the
// starvation has ended meanwhile, since a warned task may have begun to stop.
func (s *Scheduler) killOverdue() (killed []Container) {
	s.warned = slices.DeleteFunc(s.warned, func(c *container) bool {
		if c.app != nil && !s.now.Before(c.killAt) {
			s.release(c)
			killed = append(killed, c.Container)
		}
		return c.app == nil
	})
	return killed
}

// Preempting returns the ids of an application's containers that are warned
// and not yet killed.
func (s *Scheduler) Preempting(appID string) (ids []string) {
	for _, c := range s.warned {
		if c.app != nil && c.AppID == appID {
			ids = append(ids, c.ID)
		}
	}
	return ids
}
