package fairscheduler

import (
	"cmp"
	"slices"
)

// fullQueue returns the lowest queue, from the leaf upward, that runs as many
// applications as it may.
func (a *app) fullQueue() *queue {
	q := a.leaf
	for q != nil && q.runnable < q.maxApps {
		q = q.parent
	}
	return q
}

func (s *Scheduler) userLimit(user string) int {
	if limit, ok := s.file.UserMaxApps[user]; ok {
		return limit
	}
	return s.file.Defaults.UserMaxApps
}

// admit makes an application runnable if the running-application limits allow.
func (s *Scheduler) admit(a *app) bool {
	if a.fullQueue() != nil || s.userApps[a.user] >= s.userLimit(a.user) {
		return false
	}
	s.makeRunnable(a)
	return true
}

func (s *Scheduler) makeRunnable(a *app) {
	a.runnable = true
	s.countRunnable(a, +1)
	s.account(a, amount{}, amount{})
}

func (s *Scheduler) countRunnable(a *app, change int) {
	s.userApps[a.user] += change
	if s.userApps[a.user] == 0 {
		delete(s.userApps, a.user)
	}
	for q := a.leaf; q != nil; q = q.parent {
		q.runnable += change
	}
	a.leaf.markSharesStale()
}

func (s *Scheduler) admitOrHold(a *app) {
	if !s.admit(a) {
		i, _ := slices.BinarySearchFunc(s.held, a, func(a, b *app) int {
			return cmp.Or(cmp.Compare(a.started, b.started), cmp.Compare(a.name, b.name))
		})
		s.held = slices.Insert(s.held, i, a)
	}
}

// admitHeld admits, oldest first, every held application that can now run.
func (s *Scheduler) admitHeld() { s.held = slices.DeleteFunc(s.held, s.admit) }

// retire gives a removed application's place to others.
func (s *Scheduler) retire(a *app) {
	if !a.runnable {
		s.held = without(s.held, a)
		return
	}
	s.countRunnable(a, -1)
	s.admitHeld()
}
