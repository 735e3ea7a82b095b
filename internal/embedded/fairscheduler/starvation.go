package fairscheduler

import (
	"math"
	"time"

	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
)

// starvation is an application's part in preemption, on either side.
type starvation struct {
	// atFairShare is when a check last found it to have its goal.
	atFairShare time.Time
	// fairStarved and minStarved are what the last check found it to be owed.
	fairStarved, minStarved amount
	// nextCheck is the earliest that victims are sought for it again.
	nextCheck time.Time
	// promised counts its promises.
	promised int
	// preempting is what it holds in containers that are warned.
	preempting amount
}

func (s *Scheduler) isCrowded() bool {
	for k := range kindCount {
		if total := s.cluster.of(k); total > 0 && float32(s.root.used.of(k))/float32(total) > float32(s.config.UtilizationThreshold) {
			return true
		}
	}
	return false
}

// findStarved checks every leaf that has an open ask, and returns the starved
// applications in order of service.
func (s *Scheduler) findStarved() []*app {
	for _, a := range s.starved {
		a.fairStarved = amount{}
		a.minStarved = amount{}
	}
	s.starved = nil
	if s.config.Preemption && s.isCrowded() {
		s.checkQueue(s.root)
		s.lastCheck = s.now
	}
	return s.starved
}

func (s *Scheduler) checkQueue(q *queue) {
	if !q.isLeaf {
		for _, child := range q.waiting {
			s.checkQueue(child.queue)
		}
		return
	}
	var fairStarved amount
	for _, c := range q.waiting {
		c.app.fairStarved = s.fairStarvation(c.app)
		if c.app.fairStarved.isZero() {
			break
		}
		fairStarved = fairStarved.plus(c.app.fairStarved)
	}
	owed := s.minStarvation(q).beyond(fairStarved)
	for _, c := range q.waiting {
		a := c.app
		a.minStarved = a.unmet().beyond(a.fairStarved).atMost(owed)
		if a.minStarved.isZero() && a.fairStarved.isZero() && owed.isZero() {
			break
		}
		owed = owed.minus(a.minStarved)
		if !a.minStarved.isZero() || !a.fairStarved.isZero() {
			s.starved = append(s.starved, a)
		}
	}
}

func (s *Scheduler) fairStarvation(a *app) amount {
	// The cap at demand comes second: an application that has all the GPUs it
	// wants can still be starved of memory.
	goal := a.share.scaled(a.leaf.fairShareThreshold, math.Floor)
	shortfall := goal.atMost(a.demand).beyond(a.used)
	if shortfall.isZero() || !s.below(a.leaf.policy, a.used, goal) {
		a.atFairShare = s.now
		return amount{}
	}
	if !s.hasLasted(a.atFairShare, a.leaf.fairShareTimeout) {
		return amount{}
	}
	return shortfall
}

func (s *Scheduler) minStarvation(q *queue) amount {
	// A leaf with no open ask is not checked. It lacked nothing then, so its
	// starvation cannot have begun before the last check.
	if q.checked.Before(s.lastCheck) && q.atMinShare.Before(s.lastCheck) {
		q.atMinShare = s.lastCheck
	}
	q.checked = s.now
	shortfall := q.min.atMost(q.demand).beyond(q.used)
	if shortfall.isZero() {
		q.atMinShare = s.now
	}
	if !s.hasLasted(q.atMinShare, q.minShareTimeout) {
		return amount{}
	}
	return shortfall
}

func (s *Scheduler) hasLasted(since time.Time, timeout time.Duration) bool {
	return timeout != allocfile.Never && s.now.Sub(since) >= timeout
}
