package fairscheduler

import (
	"math"

	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
)

// Report returns the queue tree.
func (s *Scheduler) Report() Report {
	s.refreshShares()
	var report Report
	report.Scheduler.Info.Type = "fairScheduler"
	report.Scheduler.Info.Embedded.MemoryStepMB = MemoryStepMB
	report.Scheduler.Info.Root = s.describe(s.root, s.cluster)
	return report
}

// describe reports on a subtree. It works out the steady shares on its way down,
// since nothing but a report needs them.
func (s *Scheduler) describe(q *queue, steady amount) QueueInfo {
	info := QueueInfo{
		Name:                   q.name,
		Policy:                 string(q.policy),
		Preemptable:            !q.protected,
		MaxApps:                q.maxApps,
		Min:                    Resource(q.min),
		Max:                    Resource(q.max.atMost(s.cluster)),
		Used:                   Resource(q.used),
		Demand:                 Resource(q.demand),
		SteadyShare:            Resource(steady),
		FairShare:              Resource(q.share),
		Cluster:                Resource(s.cluster),
		MaxContainerAllocation: Resource(q.maxContainer.atMost(s.largest)),
		Weight:                 min(max(q.weight, 0), math.MaxFloat32),
		Preempts:               s.config.Preemption && (q.fairShareTimeout != allocfile.Never || q.minShareTimeout != allocfile.Never),
	}
	if !s.accessTo(s.root.name, User{}).Submit {
		declared := ptr.Value(q.declared)
		info.ACLs = &QueueACLs{[]QueueACL{{"SUBMIT_APP", declared.Submit.String()}, {"ADMINISTER_QUEUE", declared.Administer.String()}}}
	}
	if q.isLeaf {
		s.describeApps(q, &info)
	}
	if len(q.children) == 0 {
		return info
	}
	children := make([]*schedulable, len(q.children))
	for i, child := range q.children {
		children[i] = &child.schedulable
	}
	info.ChildQueues = &ChildQueues{}
	for i, part := range divideAmong(q.policy, steady, children) {
		child := s.describe(q.children[i], part)
		info.ChildQueues.Queues = append(info.ChildQueues.Queues, child)
		info.add(child)
	}
	return info
}

func (s *Scheduler) describeApps(q *queue, info *QueueInfo) {
	info.LeafInfo = &LeafInfo{Type: "fairSchedulerLeafQueueInfo"}
	info.AMUsed = Resource(q.amUsed)
	info.AMMax = Resource(s.amLimit(q).atMost(s.cluster))
	for a := range q.apps {
		if a.runnable && a.served {
			info.ActiveApps++
		} else {
			info.PendingApps++
		}
		info.add(QueueInfo{
			PendingContainers:   len(a.asks),
			AllocatedContainers: len(a.containers),
			ReservedContainers:  len(a.reservations),
			Reserved:            Resource(a.reserved()),
			FairShareStarvation: new(Resource(a.fairStarved)),
			MinShareStarvation:  new(Resource(a.minStarved)),
		})
	}
}

// add counts a part's containers and starvation in the whole.
func (q *QueueInfo) add(part QueueInfo) {
	q.PendingContainers += part.PendingContainers
	q.AllocatedContainers += part.AllocatedContainers
	q.ReservedContainers += part.ReservedContainers
	q.Reserved = Resource(amount(q.Reserved).plus(amount(part.Reserved)))
	q.FairShareStarvation = sumOrNil(q.FairShareStarvation, part.FairShareStarvation)
	q.MinShareStarvation = sumOrNil(q.MinShareStarvation, part.MinShareStarvation)
}

func sumOrNil(a, b *Resource) *Resource {
	sum := amount(ptr.Or(a, Resource{})).plus(amount(ptr.Or(b, Resource{})))
	if sum.isZero() {
		return nil
	}
	return new(Resource(sum))
}
