package capacity

import (
	"slices"
	"strings"

	"github.com/heddle/heddle/yarn"
)

// This file tells whether it is any use to ask YARN for containers that there is no room for.

// Total is what YARN counts for the containers, whatever their partitions.
func (s *Snapshot) Total(all ...Containers) (total yarn.Resource) {
	for _, containers := range all {
		total = total.Plus(s.Rounded(containers.Each).Times(containers.Count))
	}
	return total
}

// contest is a tenant's want in one partition, and those who have or want the same.
type contest struct {
	*Snapshot
	label string
	own   *yarn.Queue
	// others are the other leaves under the lowest queue whose maximum is in the way, or else under the root.
	others []*yarn.Queue
	// need is the want, and last the most that its last container may be.
	need, last yarn.Resource
	// scarce are the kinds of which too little is free, each with what the nodes and the queues'
	// maximums leave. If the sums are enough and only no single node is, it is the kind that
	// such a task is placed by.
	scarce map[Kind]int64
}

// contests has one for each partition of the want. There is none for an unknown queue.
func (s *Snapshot) contests(tenant Tenant, want []Containers) (all []contest) {
	path := s.Queues.Path(tenant.Queue)
	for i, containers := range want {
		sameLabel := func(other Containers) bool { return other.Label == containers.Label }
		if path != nil && slices.IndexFunc(want, sameLabel) == i {
			here := slices.DeleteFunc(slices.Clone(want), func(other Containers) bool { return !sameLabel(other) })
			all = append(all, s.contestFor(path, containers.Label, here))
		}
	}
	return all
}

func (s *Snapshot) contestFor(path []*yarn.Queue, label string, want []Containers) contest {
	need := s.Total(want...)
	c := contest{Snapshot: s, label: label, own: path[0], need: need, scarce: map[Kind]int64{}}
	for _, containers := range want {
		c.last = combine(c.last, s.Rounded(containers.Each), func(a, b int64) int64 { return max(a, b) })
	}
	whole, scope := s.Queues.Root.In(label), len(path)-1
	for _, kind := range s.counted() {
		for depth, queue := range path {
			in := queue.In(label)
			left := max(kind.of(in.Max)-kind.of(in.Used), 0)
			binds := kind.of(in.Max) > 0 && (kind.of(in.Max) < kind.of(whole.Max) || depth == len(path)-1)
			if free, known := c.scarce[kind]; binds && left < kind.of(need) && (!known || left < free) {
				c.scarce[kind] = left
				scope = min(scope, depth)
			}
		}
	}
	placedBy := Memory
	if need.GPUs > 0 {
		placedBy = GPUs
	}
	if len(c.scarce) == 0 && placedBy.of(whole.Max) > 0 {
		c.scarce[placedBy] = placedBy.of(whole.Max) - placedBy.of(whole.Used)
	}
	for queue := range path[scope].All() {
		if len(queue.Children) == 0 && queue != c.own {
			c.others = append(c.others, queue)
		}
	}
	return c
}

// due is how much of a kind the scheduler defends for a queue: its guarantee, or its fair share.
func (c contest) due(queue *yarn.Queue, kind Kind) int64 {
	guarantee := kind.of(queue.In(c.label).Min)
	if c.Queues.Type == yarn.CapacityScheduler {
		return guarantee
	}
	return max(guarantee, kind.of(queue.Share), kind.of(queue.SteadyShare))
}

func (c contest) used(queue *yarn.Queue, kind Kind) int64 { return kind.of(queue.In(c.label).Used) }

// sharedAs is the kind by which the scheduler shares one out. FairScheduler's default policy knows only memory.
func (c contest) sharedAs(kind Kind) Kind {
	if c.Queues.Type == yarn.FairScheduler && c.due(c.own, kind) == 0 {
		return Memory
	}
	return kind
}

// owed reports whether the want lies within the queue's due, and the chosen queues have enough beyond theirs.
func (c contest) owed(chosen func(*yarn.Queue) bool) bool {
	for scarce, free := range c.scarce {
		kind, missing := c.sharedAs(scarce), scarce.of(c.need)-free
		if kind != scarce {
			missing = 1
		}
		served := false
		for _, other := range c.others {
			if used, due := c.used(other, kind), c.due(other, kind); chosen(other) && used > 0 && used >= due {
				served = true
				missing -= used - due
			}
		}
		if !served || missing > 0 || c.used(c.own, kind)+kind.of(c.need) > c.due(c.own, kind) {
			return false
		}
	}
	return len(c.scarce) > 0
}

// withinOwnShare reports whether the scheduler would go on preempting until the whole want is
// granted. FairScheduler divides a queue's share evenly among its applications, whatever each
// needs, and stops once an application has its part and the queue its minimum.
func (c contest) withinOwnShare() bool {
	if c.Queues.Type != yarn.FairScheduler || strings.EqualFold(c.own.Policy, "fifo") {
		return true
	}
	for scarce := range c.scarce {
		kind := c.sharedAs(scarce)
		beforeLast := kind.of(c.need) - kind.of(c.last)
		if beforeLast*int64(c.own.RunningApps) >= c.due(c.own, kind) && c.used(c.own, kind)+beforeLast >= kind.of(c.own.Min) {
			return false
		}
	}
	return true
}

// owedWithinQueue reports whether the queue's other applications have more than their parts.
// FairScheduler preempts between those too.
func (c contest) owedWithinQueue() bool {
	if c.Queues.Type != yarn.FairScheduler || !c.own.Preemptable || c.own.RunningApps < 2 {
		return false
	}
	for scarce := range c.scarce {
		kind := c.sharedAs(scarce)
		if part := c.due(c.own, kind) / int64(c.own.RunningApps); kind.of(c.need) > part || c.used(c.own, kind) <= part {
			return false
		}
	}
	return len(c.scarce) > 0
}

// Owed reports whether containers lie within what their queue is due, and lack room
// because other queues have more than theirs.
func (s *Snapshot) Owed(tenant Tenant, want ...Containers) bool {
	return slices.ContainsFunc(s.contests(tenant, want), func(c contest) bool { return c.owed(func(*yarn.Queue) bool { return true }) })
}

// Reclaimable reports whether YARN would preempt to make room for the containers, were it asked for them.
func (s *Snapshot) Reclaimable(tenant Tenant, want ...Containers) bool {
	return s.PreemptsFor(tenant.Queue) && slices.ContainsFunc(s.contests(tenant, want), func(c contest) bool {
		return c.owed(func(other *yarn.Queue) bool { return other.Preemptable }) && c.withinOwnShare() || c.owedWithinQueue()
	})
}

// PreemptsFor is false only where the scheduler is known never to preempt for a queue.
func (s *Snapshot) PreemptsFor(name string) bool {
	if !s.Queues.Embedded {
		return true
	}
	queue, found := s.Queues.Find(name)
	if found {
		return queue.Preempts
	}
	// A queue that does not exist yet will inherit its parent's timeouts.
	dot := strings.LastIndexByte(name, '.')
	if dot < 0 {
		return s.Queues.Root.Preempts
	}
	return s.PreemptsFor(name[:dot])
}

// Rivals are the open asks of others, apart from those that Heddle's pending jobs make without room.
type Rivals struct {
	// Backlog says that they want more of what is scarce than is free. They will take
	// each place as it comes free, before a job that has no ask has seen it.
	Backlog bool
	// Blocked says that there is room for some, so an ask without room may be what holds them up.
	Blocked bool
}

// Rivals tells who else waits in YARN, beside a tenant that has no room for some containers.
func (s *Snapshot) Rivals(tenant Tenant, want ...Containers) (rivals Rivals) {
	for _, c := range s.contests(tenant, want) {
		inQueue := c.asked(c.own)
		all := inQueue
		for _, other := range c.others {
			in := other.In(c.label)
			all = all.Plus(combine(c.asked(other), beyond(in.Max, in.Used), func(asked, left int64) int64 { return min(asked, left) }))
		}
		// The embedded cluster runs only Heddle's jobs, and those keep to reservations.
		rivals.Backlog = rivals.Backlog || !s.Queues.Embedded && !c.hasRoomFor(all)
		rivals.Blocked = rivals.Blocked || all.MemoryMB > 0 && c.hasRoomFor(all) || inQueue.MemoryMB > 0 && c.hasRoomFor(inQueue)
	}
	return rivals
}

func (c contest) hasRoomFor(asked yarn.Resource) bool {
	for kind, free := range c.scarce {
		if kind.of(asked) > free {
			return false
		}
	}
	return true
}

func (c contest) asked(queue *yarn.Queue) yarn.Resource {
	in := queue.In(c.label)
	explained := in.Used
	for _, pending := range c.PendingJobs {
		if pending.Asks != (yarn.Resource{}) && pending.Label == c.label && c.fullName(pending.Queue) == queue.Name {
			explained = explained.Plus(pending.Asks)
		}
	}
	return beyond(in.Demand, explained)
}

// beyond is by how much one amount exceeds another, kind by kind.
func beyond(a, b yarn.Resource) yarn.Resource {
	return combine(a, b, func(a, b int64) int64 { return max(a-b, 0) })
}
