package yarn

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"
)

// SchedulerType names the ResourceManager's scheduler.
type SchedulerType string

// The schedulers of Hadoop.
const (
	CapacityScheduler SchedulerType = "capacityScheduler"
	FairScheduler     SchedulerType = "fairScheduler"
	FIFOScheduler     SchedulerType = "fifoScheduler"
)

// Scheduler is the queue tree, in one shape for every scheduler.
type Scheduler struct {
	Type SchedulerType `json:"type"`
	Root Queue         `json:"root"`
}

// Queue is a queue with its limits and its use. Under CapacityScheduler the
// amounts are those of the queue's default partition.
type Queue struct {
	// Name is the full path, such as root.research.vision.
	Name    string `json:"name"`
	Policy  string `json:"policy,omitempty"`
	Stopped bool   `json:"stopped,omitempty"`

	Used Resource `json:"used"`
	// Demand is what is used plus what is asked for.
	Demand Resource `json:"demand"`
	// Min is what the queue is guaranteed, and Max what it may grow to.
	Min Resource `json:"min"`
	Max Resource `json:"max"`
	// Share is the queue's due among the busy queues, and SteadyShare among all.
	// Under CapacityScheduler both are the guarantee.
	Share       Resource `json:"share"`
	SteadyShare Resource `json:"steadyShare"`
	// AMUsed is what ApplicationMasters hold. New ones wait while it would exceed
	// AMMax, which is zero where the RM has not worked it out.
	AMUsed Resource `json:"amUsed"`
	AMMax  Resource `json:"amMax"`

	// Only the embedded ResourceManager reports the weight, and by how much a
	// queue has been below its shares for long enough to preempt.
	Weight              float64  `json:"weight,omitempty"`
	FairShareStarvation Resource `json:"fairShareStarvation,omitzero"`
	MinShareStarvation  Resource `json:"minShareStarvation,omitzero"`

	RunningApps int `json:"runningApps"`
	PendingApps int `json:"pendingApps"`
	// MaxRunningApps is nil where there is no limit.
	MaxRunningApps *int `json:"maxRunningApps,omitempty"`

	// DefaultLabel is the partition of asks that name none.
	DefaultLabel string `json:"defaultLabel,omitempty"`
	// Labels are the partitions that the queue may use; "*" is all of them.
	Labels   []string `json:"labels,omitempty"`
	Children []Queue  `json:"children,omitempty"`
}

// Scheduler reads the queue tree.
func (c *Client) Scheduler(ctx context.Context) (Scheduler, error) {
	var reply struct {
		Scheduler struct{ SchedulerInfo schedulerJSON }
	}
	if err := c.get(ctx, "/scheduler", nil, &reply); err != nil {
		return Scheduler{}, wrap(err, "read the queues")
	}
	scheduler, err := reply.Scheduler.SchedulerInfo.scheduler()
	return scheduler, wrap(err, "read the queues")
}

// Find returns a queue by any name that a submission may use: its full path,
// that path without "root.", or its last part if no other queue shares it.
func (s Scheduler) Find(name string) (Queue, bool) {
	var byLastPart []Queue
	for pending := []Queue{s.Root}; len(pending) > 0; {
		queue := pending[0]
		pending = append(pending[1:], queue.Children...)
		if queue.Name == name || queue.Name == "root."+name {
			return queue, true
		}
		if s.Type == CapacityScheduler && strings.HasSuffix(queue.Name, "."+name) {
			byLastPart = append(byLastPart, queue)
		}
	}
	if len(byLastPart) != 1 {
		return Queue{}, false
	}
	return byLastPart[0], true
}

type schedulerJSON struct {
	Type      SchedulerType
	XSIType   SchedulerType `json:"@xsi.type"`
	RootQueue *fairQueueJSON
	capacityQueueJSON
}

func (s schedulerJSON) scheduler() (Scheduler, error) {
	switch kind := cmp.Or(s.Type, s.XSIType); {
	case s.RootQueue != nil:
		return Scheduler{Type: FairScheduler, Root: s.RootQueue.queue()}, nil
	case kind == FIFOScheduler:
		return Scheduler{Type: kind, Root: Queue{Name: "root"}}, nil
	case s.QueueName != "":
		return Scheduler{Type: CapacityScheduler, Root: s.root()}, nil
	default:
		return Scheduler{}, fmt.Errorf("scheduler %q is none of %s, %s and %s", kind, CapacityScheduler, FairScheduler, FIFOScheduler)
	}
}

type fairQueueJSON struct {
	QueueName, SchedulingPolicy string

	MaxApps                       *integer
	NumActiveApps, NumPendingApps integer

	UsedResources, DemandResources, MinResources, MaxResources          resourceJSON
	FairResources, SteadyFairResources, AMUsedResources, AMMaxResources resourceJSON

	Weight                                  decimal
	FairShareStarvation, MinShareStarvation resourceJSON

	ChildQueues boxed[fairQueueJSON]
}

func (f fairQueueJSON) queue() Queue {
	queue := Queue{
		Name: f.QueueName, Policy: f.SchedulingPolicy,
		Used: f.UsedResources.resource(), Demand: f.DemandResources.resource(),
		Min: f.MinResources.resource(), Max: f.MaxResources.resource(),
		Share: f.FairResources.resource(), SteadyShare: f.SteadyFairResources.resource(),
		AMUsed: f.AMUsedResources.resource(), AMMax: f.AMMaxResources.resource(),
		RunningApps: int(f.NumActiveApps), PendingApps: int(f.NumPendingApps), MaxRunningApps: appLimit(f.MaxApps),
		Weight: float64(f.Weight), FairShareStarvation: f.FairShareStarvation.resource(), MinShareStarvation: f.MinShareStarvation.resource(),
		Children: convert(f.ChildQueues, fairQueueJSON.queue),
	}
	queue.sumApplications()
	return queue
}

type capacityQueueJSON struct {
	QueueName, OrderingPolicyInfo, State, DefaultNodeLabelExpression string

	NodeLabels                                    list[string]
	MaxParallelApps                               *integer
	NumActiveApplications, NumPendingApplications integer

	Capacities boxed[struct {
		PartitionName                              string
		EffectiveMinResource, EffectiveMaxResource resourceJSON
	}]
	Resources boxed[struct {
		PartitionName                  string
		Used, Pending, AMUsed, AMLimit resourceJSON
	}]
	Queues boxed[capacityQueueJSON]
}

// root fills in the use of the root queue, which the RM does not report.
func (c capacityQueueJSON) root() Queue {
	root := c.queue("")
	root.Used = Resource{}
	root.Demand = Resource{}
	var guaranteed Resource
	for _, child := range root.Children {
		root.Used = root.Used.plus(child.Used)
		root.Demand = root.Demand.plus(child.Demand)
		guaranteed = guaranteed.plus(child.Min)
	}
	root.Min = cmp.Or(root.Min, guaranteed)
	root.Max = cmp.Or(root.Max, guaranteed)
	root.Share = root.Min
	root.SteadyShare = root.Min
	return root
}

// queue builds the path itself, because older releases report only the last part.
func (c capacityQueueJSON) queue(prefix string) Queue {
	queue := Queue{
		Name:   prefix + c.QueueName[strings.LastIndexByte(c.QueueName, '.')+1:],
		Policy: c.OrderingPolicyInfo, Stopped: cmp.Or(c.State, "RUNNING") != "RUNNING",
		RunningApps: int(c.NumActiveApplications), PendingApps: int(c.NumPendingApplications),
		MaxRunningApps: appLimit(c.MaxParallelApps), DefaultLabel: c.DefaultNodeLabelExpression, Labels: c.NodeLabels,
	}
	for _, partition := range c.Capacities {
		if partition.PartitionName == queue.DefaultLabel {
			queue.Min = partition.EffectiveMinResource.resource()
			queue.Max = partition.EffectiveMaxResource.resource()
			queue.Share = queue.Min
			queue.SteadyShare = queue.Min
		}
	}
	for _, partition := range c.Resources {
		if partition.PartitionName == queue.DefaultLabel {
			queue.Used = partition.Used.resource()
			queue.Demand = queue.Used.plus(partition.Pending.resource())
			queue.AMUsed = partition.AMUsed.resource()
			queue.AMMax = partition.AMLimit.resource()
		}
	}
	queue.Children = convert(c.Queues, func(child capacityQueueJSON) Queue { return child.queue(queue.Name + ".") })
	queue.sumApplications()
	return queue
}

// sumApplications counts a parent's applications, which the RM reports only for leaves.
func (q *Queue) sumApplications() {
	if len(q.Children) == 0 {
		return
	}
	q.RunningApps = 0
	q.PendingApps = 0
	q.AMUsed = Resource{}
	for _, child := range q.Children {
		q.RunningApps += child.RunningApps
		q.PendingApps += child.PendingApps
		q.AMUsed = q.AMUsed.plus(child.AMUsed)
	}
}

func appLimit(limit *integer) *int {
	if limit == nil || *limit < 0 || *limit >= math.MaxInt32 {
		return nil
	}
	return new(int(*limit))
}
