package capacity

import (
	"cmp"
	"slices"

	"github.com/heddle/heddle/yarn"
)

// masterObstacle goes through the limits in the order in which an application meets them.
func (at *standing) masterObstacle(master Containers) Obstacle {
	size := at.size(master.Each)
	found := cmp.Or(at.refusal(master), at.stopped(), at.tooManyApps(), at.tooManyRunning(), at.masterShare(size))
	if found.Blocks() {
		return found
	}
	_, found = at.headroom(master)
	return found
}

func (at *standing) stopped() Obstacle {
	for _, queue := range at.path {
		if queue.Stopped {
			return obstacle(QueueClosed, queue.Name, "queue %s is stopped", queue.Name)
		}
	}
	return Obstacle{}
}

// appsIn counts a queue's applications. FairScheduler's pending ones may be held back by
// their users' own limits, and then take no place.
func (at *standing) appsIn(queue *yarn.Queue) int {
	apps := queue.RunningApps + at.charges[account{queue: queue.Name}].apps
	if at.isCapacity() {
		apps += queue.PendingApps
	}
	return apps
}

// tooManyApps finds the limits at which CapacityScheduler refuses a submission outright.
func (at *standing) tooManyApps() Obstacle {
	if at.leaf == nil || at.leaf.UserLimits == nil {
		return Obstacle{}
	}
	limits := at.leaf.UserLimits
	own := limits.Users[at.User].Apps + at.charges[account{queue: at.Queue, user: at.User}].apps
	switch {
	case limits.MaxApps != nil && at.appsIn(at.leaf) >= *limits.MaxApps:
		return obstacle(RunningApps, at.Queue, "queue %s already has its limit of %d applications (maximum-applications)", at.Queue, *limits.MaxApps)
	case limits.MaxAppsEach != nil && own >= *limits.MaxAppsEach:
		return obstacle(UserRunningApps, at.Queue, "user %s already has the limit of %d applications in queue %s (one user's part of maximum-applications)",
			at.User, *limits.MaxAppsEach, at.Queue)
	}
	return Obstacle{}
}

func (at *standing) tooManyRunning() Obstacle {
	for _, queue := range at.path {
		if queue.MaxRunningApps != nil && at.appsIn(queue) >= *queue.MaxRunningApps {
			return obstacle(RunningApps, queue.Name, "queue %s is at its %s: it already runs its limit of %d applications",
				queue.Name, at.setting("max-parallel-apps", "maxRunningApps"), *queue.MaxRunningApps)
		}
	}
	return Obstacle{}
}

// masterShare applies the part of the queue that AMs may hold, and then the user's part of that.
func (at *standing) masterShare(size yarn.Resource) Obstacle {
	if at.leaf == nil || size == (yarn.Resource{}) {
		return Obstacle{}
	}
	own := at.leaf.In(at.label)
	held := own.AMUsed.Plus(at.charges[account{at.Queue, "", at.label}].masters)
	// CapacityScheduler starts a queue's first AM, however large.
	if own.AMMax.MemoryMB <= 0 && !at.limitsUsers() || at.isCapacity() && held == (yarn.Resource{}) {
		return Obstacle{}
	}
	limit := own.AMMax
	k, over := at.mastersExceed(held.Plus(size), limit)
	if !over {
		if ofUser := at.userMasterShare(size); ofUser.Blocks() || !at.shareMayShrink() {
			return ofUser
		}
		limit = at.partOf(own.Min, float32(own.AMPercent)/100)
		k, over = at.mastersExceed(held.Plus(size), limit)
	}
	if !over {
		return Obstacle{}
	}
	full := k.lacking(MasterShare, at.Queue, "%s has no room for an ApplicationMaster of %s: others hold %d of the %s that they may (%s)",
		at.named(at.leaf), k.format(size), k.of(held), k.format(limit), at.setting("maximum-am-resource-percent", "maxAMShare"))
	// Hadoop works the share out afresh only for an application that waits.
	mayGrow := !at.snapshot.Queues.Embedded
	if at.isCapacity() {
		_, stillOver := at.mastersExceed(held.Plus(size), at.partOf(own.Max, float32(own.AMPercent)/100))
		mayGrow = !stillOver
	}
	full.Unsure = mayGrow && at.leaf.PendingApps == 0
	return full
}

// shareMayShrink reports whether the AMs of the default partition may be held to their part
// of the guarantee. Hadoop sizes their share by the partition in which it last served the queue.
func (at *standing) shareMayShrink() bool {
	return at.label == "" && slices.ContainsFunc(at.leaf.Partitions, func(p yarn.Partition) bool {
		return p.Label != "" && p.Demand != yarn.Resource{}
	})
}

func (at *standing) userMasterShare(size yarn.Resource) Obstacle {
	if !at.limitsUsers() {
		return Obstacle{}
	}
	own, limits := at.leaf.In(at.label), at.leaf.UserLimits
	weight, highest := at.weights()
	share := float32(own.AMPercent) / 100
	if limits.Factor != noFactor {
		asking := 0
		for _, user := range limits.Users {
			if user.Asking {
				asking++
			}
		}
		part := max(float32(limits.MinPercent)/100, 1/float32(max(asking, 1)))
		share = share * min(part*weight, 1) * float32(limits.Factor)
	}
	limit := at.snapshot.calculator().lesser(at.partOf(own.Min, share), own.AMMax)
	held := own.Users[at.User].AMUsed.Plus(at.charges[account{at.Queue, at.User, at.label}].masters)
	k, over := at.mastersExceed(held.Plus(size), limit)
	if !over {
		return Obstacle{}
	}
	full := k.lacking(UserMasterShare, at.Queue,
		"%s has no room for an ApplicationMaster of %s: those of user %s hold %d of the %s that one user's may (maximum-am-resource-percent, user-limit-factor %g)",
		at.named(at.leaf), k.format(size), at.User, k.of(held), k.format(limit), limits.Factor)
	full.Unsure = highest > weight
	return full
}

func (at *standing) partOf(whole yarn.Resource, share float32) yarn.Resource {
	return roundUp(scaledUp(whole, share), at.snapshot.Queues.Rounding.Step)
}

// mastersExceed skips a resource with no limit, which is one that FairScheduler does not share out.
func (at *standing) mastersExceed(held, limit yarn.Resource) (Kind, bool) {
	for _, k := range at.snapshot.counted() {
		if k.of(held) > k.of(limit) && (at.isCapacity() || k.of(limit) > 0) {
			return k, true
		}
	}
	return 0, false
}
