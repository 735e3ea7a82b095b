package fairscheduler

import (
	"cmp"
	"slices"

	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
)

// Reload puts a new allocation file in force; nil is as for New. Lower limits
// kill nothing. A queue that the file drops, or turns from leaf to parent or
// back, stays as it is until it is empty.
func (s *Scheduler) Reload(file *allocfile.File) {
	if file == nil {
		file = allocfile.Empty()
		file.Defaults.Policy = allocfile.DRF
	}
	s.file = file
	s.rules = file.Rules
	if len(s.rules) == 0 {
		s.rules = s.config.defaultRules()
	}
	s.applyFile()
	s.admitHeld()
}

// applyFile makes the tree as much like the file as its applications allow.
func (s *Scheduler) applyFile() {
	s.treeStale = false
	s.reshape(s.root, s.file.Root)
	s.recount(s.root)
}

func (s *Scheduler) reshape(q *queue, declared *allocfile.Queue) {
	q.declared = declared
	s.configure(q)
	if q.isLeaf {
		return
	}
	listed := ptr.Value(declared).Children
	wanted := map[string]*allocfile.Queue{}
	for _, child := range listed {
		wanted[child.Name] = child
	}
	q.children = slices.DeleteFunc(q.children, func(child *queue) bool {
		if want := wanted[child.name]; want != nil && want.IsParent != child.isLeaf || child.holdsApps() {
			return false
		}
		child.walk(func(gone *queue) { delete(s.queues, gone.name) })
		return true
	})
	for _, child := range listed {
		if s.queues[child.Name] == nil && q.policy.CheckChild(s.policyOf(child), child.IsParent) == nil {
			s.newQueue(child.Name, q, !child.IsParent)
		}
	}
	for _, child := range q.children {
		s.reshape(child, wanted[child.name])
	}
}

// isSettled reports whether the queue stays as it is once it is empty.
func (q *queue) isSettled() bool { return q.declared != nil && q.declared.IsParent != q.isLeaf }

func (s *Scheduler) policyOf(declared *allocfile.Queue) allocfile.Policy {
	return cmp.Or(ptr.Value(declared).Policy, s.file.Defaults.Policy)
}

// configure resolves a queue's settings. Its parent's come first.
func (s *Scheduler) configure(q *queue) {
	own, defaults := ptr.Value(q.declared), s.file.Defaults
	inherited := limits{maxContainer: unlimited}
	if q.parent != nil {
		inherited = q.parent.limits
	}
	q.limits = limits{
		policy:             s.legalPolicy(q),
		maxApps:            ptr.Or(own.MaxApps, defaults.MaxApps),
		maxAMShare:         ptr.Or(own.MaxAMShare, defaults.MaxAMShare),
		maxContainer:       inherited.maxContainer,
		minShareTimeout:    ptr.Or(own.MinShareTimeout, inherited.minShareTimeout),
		fairShareTimeout:   ptr.Or(own.FairShareTimeout, inherited.fairShareTimeout),
		fairShareThreshold: ptr.Or(own.FairShareThreshold, inherited.fairShareThreshold),
		protected:          own.Protected || inherited.protected,
		labels:             inherited.labels,
		defaultLabel:       ptr.Or(own.DefaultLabel, inherited.defaultLabel),
	}
	if own.MaxContainer != nil {
		q.maxContainer = s.resolve(*own.MaxContainer)
	}
	if own.Labels != nil {
		q.labels = own.Labels
	}
	maximum := ptr.Or(own.Max, defaults.Max)
	if q.declared == nil && q.parent.declared != nil {
		maximum = ptr.Or(q.parent.declared.MaxChild, maximum)
	}
	q.weight = ptr.Or(own.Weight, 1)
	q.min = s.resolve(own.Min)
	q.max = s.resolve(maximum).atLeast(q.min)
}

// legalPolicy keeps a queue's old policy if the file gives it one that its
// place in the tree forbids.
func (s *Scheduler) legalPolicy(q *queue) allocfile.Policy {
	wanted := s.policyOf(q.declared)
	legal := wanted != allocfile.FIFO || len(q.children) == 0
	if q.parent != nil {
		legal = q.parent.policy.CheckChild(wanted, !q.isLeaf) == nil
	}
	if legal {
		return wanted
	}
	return q.policy
}

func (s *Scheduler) resolve(limit allocfile.Limit) amount {
	return amount(limit.Of(s.cluster.resource()))
}

// recount rebuilds what depends on the settings and on the cluster's size:
// capped demands and every order of service.
func (s *Scheduler) recount(q *queue) {
	q.waiting = q.waiting[:0]
	q.wanted = amount{}
	q.sharesStale = true
	count := func(child *schedulable, waits bool) {
		child.listed = false
		child.rank = rank{}
		s.relist(q, child, waits)
		q.wanted = q.wanted.plus(child.demand)
	}
	for _, child := range q.children {
		s.recount(child)
		count(&child.schedulable, len(child.waiting) > 0)
	}
	for a := range q.apps {
		count(&a.schedulable, a.waits())
	}
	q.demand = q.wanted.atMost(q.max)
}
