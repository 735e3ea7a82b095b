package admission

import (
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/yarn"
)

// contends reports whether to admit a job for which there is no room. YARN decides between
// queues, but only by the demand that it sees. One such job in a queue is enough.
func (p *pass) contends(c *candidate, o obstacle) bool {
	if p.unserved[c.tenant.Queue] || o.cause != nodesFull && o.cause != queueFull {
		return false
	}
	want := append(o.start.containers(), c.master)
	if p.snapshot.Reclaimable(c.tenant, want...) {
		return true
	}
	// Applications with open asks get freed room at once, so no snapshot would ever show it.
	if p.snapshot.Rivals(c.tenant, want...).Backlog {
		if p.snapshot.Owed(c.tenant, want...) || p.reached(c.Since.Add(p.settings.StarvedAfter)) && !p.awaitsLongTasks(c, o.start) {
			return true
		}
	}
	return p.queues.Type == yarn.FairScheduler && p.hasFairClaim(c, o, p.snapshot.Total(want...))
}

// awaitsLongTasks is true of a gang whose AM would ask for nothing, since it would only hold idle
// what it won from a backlog. To younger jobs even more tasks are long-running.
func (p *pass) awaitsLongTasks(c *candidate, start tasks) bool {
	if start.count() <= 1 {
		return false
	}
	waited := p.snapshot.Taken.Sub(c.Since)
	if waited <= p.waitedInVain[c.demand] {
		return true
	}
	if !p.snapshot.Within(c.allowed).AwaitsLongTasks(capacity.Starved{Missing: start.gang(), Waited: waited}, p.room.options) {
		return false
	}
	p.waitedInVain[c.demand] = waited
	p.recheckAges(waited)
	return true
}

// hasFairClaim covers what FairScheduler's report cannot show: it gives a share only to
// queues and applications that are active, which this job is not yet.
func (p *pass) hasFairClaim(c *candidate, o obstacle, amount yarn.Resource) bool {
	own, _ := p.queues.Find(c.tenant.Queue)
	// A gang takes nothing unless it can have all, but a single task takes any turn that it gets.
	single := o.start.count() <= 1
	takesTurns := single && !strings.EqualFold(own.Policy, "fifo")
	owed := o.cause == nodesFull && c.load.covers(amount)
	for _, other := range p.admitted {
		sameQueue := other.tenant.Queue == c.tenant.Queue
		competes := other.Backlog && (other.wantsGPUs || !c.wantsGPUs)
		if competes && (sameQueue && takesTurns || !sameQueue && (owed || single && o.cause == nodesFull)) {
			return true
		}
	}
	if !p.snapshot.PreemptsFor(c.tenant.Queue) {
		return false
	}
	leaves := slices.DeleteFunc(slices.Collect(p.queues.Root.All()), func(queue *yarn.Queue) bool { return len(queue.Children) > 0 })
	return slices.ContainsFunc(leaves, func(leaf *yarn.Queue) bool {
		if !leaf.Preemptable || leaf.Used == (yarn.Resource{}) {
			return false
		}
		if leaf.Name != own.Name {
			return owed
		}
		// It preempts between the applications of a queue too. Hadoop does not tell whether it
		// preempts at all, and would have every job of a busy queue pass for owed.
		each := share{due: c.load.due}
		return p.queues.Embedded && !strings.EqualFold(own.Policy, "fifo") && each.covers(amount.Times(own.RunningApps+1))
	})
}
