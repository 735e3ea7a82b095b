package capacity

import (
	"cmp"
	"fmt"

	"github.com/heddle/heddle/yarn"
)

// CapacityScheduler grants a user another container as long as they hold no more than
// their limit, however large that container is. The limit is the lesser of
//
//   - a ceiling: user-limit-factor times the queue's guarantee, and
//   - a part: what the users who are asking hold, divided among them, but at least
//     minimum-user-limit-percent of the queue as it has grown.

// noFactor is the user-limit-factor that leaves only the queue's maximum.
const noFactor = -1

// calculator compares amounts as shares of all partitions together.
func (s *Snapshot) calculator() calculator {
	whole := s.Queues.Root.In("").Max
	for _, partition := range s.Queues.Root.Partitions {
		if partition.Label != "" {
			whole = whole.Plus(partition.Max)
		}
	}
	return calculator{s.counted(), whole}
}

func (at *standing) inPartition() calculator { return calculator{at.snapshot.counted(), at.total} }

func (at *standing) limitsUsers() bool {
	return at.leaf != nil && at.leaf.UserLimits != nil && at.total != yarn.Resource{}
}

func (at *standing) heldBy(user string) yarn.Resource {
	return at.leaf.In(at.label).Users[user].Used.Plus(at.charges[account{at.Queue, user, at.label}].held)
}

// weights gives the user's likely weight and the highest that it can be. The RM shows a
// weight only while the user has an application in the queue.
func (at *standing) weights() (likely, highest float32) {
	limits := at.leaf.UserLimits
	if user, known := limits.Users[at.User]; known {
		return float32(user.Weight), float32(user.Weight)
	}
	return 1, float32(100 / max(limits.MinPercent, 0.01))
}

// guarantee is the queue's, but at least one container.
func (at *standing) guarantee() yarn.Resource {
	return at.inPartition().greater(at.leaf.In(at.label).Min, at.snapshot.Queues.Rounding.Minimum)
}

// userCeiling is the most that the limit can be, before it is weighted.
func (at *standing) userCeiling() yarn.Resource {
	own, factor := at.leaf.In(at.label), float32(at.leaf.UserLimits.Factor)
	if factor == noFactor || own.Min == (yarn.Resource{}) {
		return roundDown(own.Max, at.snapshot.Queues.Rounding.Step)
	}
	return scaledDown(at.guarantee(), factor)
}

func (at *standing) weighted(limit yarn.Resource, weight float32) yarn.Resource {
	step := at.snapshot.Queues.Rounding.Step
	return roundDown(scaledDown(roundUp(limit, step), weight), step)
}

// rivals is what the queue's other users bring to the user's part.
type rivals struct {
	// share is the sum of every other user's largest share of the partition.
	share float64
	// held and weight are summed over those who are asking.
	held   yarn.Resource
	weight float32
}

func (at *standing) rivals() (others rivals) {
	by := at.inPartition()
	unnamed := at.usedBy(at.leaf).Plus(at.heldBy(at.User).Times(-1))
	for name, user := range at.leaf.UserLimits.Users {
		if name == at.User {
			continue
		}
		held := at.heldBy(name)
		unnamed = unnamed.Plus(held.Times(-1))
		others.share += by.shares(held)[0]
		if user.Asking {
			others.held = others.held.Plus(held)
			others.weight += float32(user.Weight)
		}
	}
	others.share += max(0, by.shares(unnamed)[0])
	return others
}

// userPart is the user's part of the queue while they hold this much.
func (at *standing) userPart(held yarn.Resource, weight float32, others rivals) yarn.Resource {
	by, rounding, queue := at.inPartition(), at.snapshot.Queues.Rounding, at.guarantee()
	consumed := roundUp(scaledUp(at.total, float32(others.share+by.shares(held)[0])), rounding.Step)
	if by.compare(consumed, queue) >= 0 {
		queue = consumed.Plus(rounding.Minimum)
	}
	even := dividedUp(held.Plus(others.held).Plus(rounding.Minimum), cmp.Or(weight+others.weight, 1))
	return by.greater(even, dividedUp(scaledDown(queue, float32(at.leaf.UserLimits.MinPercent)), 100))
}

// belowUserLimit is how many containers, of those wanted, the user's limit allows.
func (at *standing) belowUserLimit(size yarn.Resource, wanted int) (int, Obstacle) {
	if !at.limitsUsers() {
		return wanted, Obstacle{}
	}
	by, others, ceiling := at.snapshot.calculator(), at.rivals(), at.userCeiling()
	weight, highest := at.weights()
	held := at.heldBy(at.User)
	for count := range wanted {
		unweighted := at.inPartition().lesser(at.userPart(held, weight, others), ceiling)
		limit := at.weighted(unweighted, weight)
		if by.compare(held, limit) <= 0 {
			held = held.Plus(size)
			continue
		}
		setting := at.ceilingSetting()
		if unweighted != ceiling {
			setting = fmt.Sprintf("minimum-user-limit-percent %g, while others ask too", at.leaf.UserLimits.MinPercent)
		}
		k, _ := by.excess(held, limit)
		over := k.lacking(UserLimit, at.Queue, "user %s uses %s of %s, and gets no more while over the limit of %d for one user (%s)",
			at.User, k.format(held), at.named(at.leaf), k.of(limit), setting)
		over.Unsure = highest > weight
		return count, over
	}
	return wanted, Obstacle{}
}

func (at *standing) ceilingSetting() string {
	if at.leaf.UserLimits.Factor == noFactor || at.leaf.In(at.label).Min == (yarn.Resource{}) {
		return "maximum-capacity"
	}
	return fmt.Sprintf("user-limit-factor %g", at.leaf.UserLimits.Factor)
}

// UserCeiling is the most that a user of weight 1 may hold in a queue before their last
// container. It is false for a queue that does not limit users.
func UserCeiling(queues yarn.Scheduler, queue, label string) (yarn.Resource, bool) {
	at := (&Snapshot{Queues: queues}).Budget().standing(Tenant{Queue: queue}, label)
	if !at.limitsUsers() {
		return yarn.Resource{}, false
	}
	return at.inPartition().lesser(at.weighted(at.userCeiling(), 1), at.leaf.In(label).Max), true
}
