package fairscheduler

import (
	"fmt"
	"slices"
)

// Why says in one sentence which limit holds an application, or "" if none does.
func (s *Scheduler) Why(appID string) string {
	a := s.apps[appID]
	if a == nil {
		return ""
	}
	s.refreshShares()
	if !a.runnable {
		return s.whyHeld(a)
	}
	if len(a.asks) == 0 {
		return ""
	}
	for _, explain := range []func(*app, *ask) string{s.whyAMShare, whyMaximum, s.whyNoNode, s.whyShare} {
		if reason := explain(a, a.asks[0]); reason != "" {
			return reason
		}
	}
	return ""
}

func (s *Scheduler) whyHeld(a *app) string {
	if q := a.fullQueue(); q != nil {
		return fmt.Sprintf("queue %s is at its maxRunningApps: %d running, %d allowed", q.name, q.runnable, q.maxApps)
	}
	return fmt.Sprintf("user %s is at their maxRunningApps: %d running, %d allowed", a.user, s.userApps[a.user], s.userLimit(a.user))
}

func (s *Scheduler) whyAMShare(a *app, k *ask) string {
	q := a.leaf
	if !k.am || s.withinAMShare(q, k.size) {
		return ""
	}
	limit := s.amLimit(q)
	over, _ := q.amUsed.plus(k.size).excess(limit)
	return fmt.Sprintf("queue %s is at its maxAMShare of %g: its ApplicationMasters may hold %s, they hold %s, and this one needs %s",
		q.name, q.maxAMShare, limit.format(over), q.amUsed.format(over), k.size.format(over))
}

func whyMaximum(a *app, k *ask) string {
	q := a.leaf.overMax(k.size)
	if q == nil {
		return ""
	}
	if over, never := k.size.excess(q.max); never {
		return fmt.Sprintf("queue %s has a maxResources of %s, so a container of %s can never start in it",
			q.name, q.max.format(over), k.size.format(over))
	}
	over, _ := q.used.plus(k.size).excess(q.max)
	return fmt.Sprintf("queue %s is at its maxResources: it may hold %s, it holds %s, and the next container needs %s",
		q.name, q.max.format(over), q.used.format(over), k.size.format(over))
}

func (s *Scheduler) whyNoNode(a *app, k *ask) string {
	if slices.ContainsFunc(s.nodeOrder, func(n *node) bool { return a.suits(k, n) }) {
		return ""
	}
	label := "no label"
	if k.label != "" {
		label = fmt.Sprintf("the label %q", k.label)
	}
	return fmt.Sprintf("no node in service that the application accepts has %s and a size of at least %v", label, k.size)
}

// whyShare explains a wait that no fixed limit causes.
func (s *Scheduler) whyShare(a *app, k *ask) string {
	if a.promised > 0 {
		return fmt.Sprintf("queue %s is below its share, and containers are being preempted for it", a.leaf.name)
	}
	reason := fmt.Sprintf("no node has room for %v; queue %s holds %v", k.size, a.leaf.name, a.leaf.used)
	for _, n := range s.nodeOrder {
		if !a.suits(k, n) || !k.size.fitsIn(n.free()) {
			continue
		}
		r := n.reservation
		switch {
		case r != nil && r.app != a && (!s.config.Backfill || !k.size.fitsIn(n.roomFor(a))):
			reason = fmt.Sprintf("node %s is reserved for %s of queue %s, which waits for %v", n.Name, r.app.name, r.app.leaf.name, r.ask.size)
		case !k.size.fitsIn(n.roomFor(a)):
			reason = fmt.Sprintf("the free space on node %s was preempted for another application", n.Name)
		default:
			return ""
		}
	}
	return reason
}
