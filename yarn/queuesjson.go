package yarn

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/base/ptr"
)

type schedulerJSON struct {
	Type      SchedulerType
	XSIType   SchedulerType `json:"@xsi.type"`
	RootQueue *fairQueueJSON
	// Only the embedded ResourceManager has this.
	Embedded *struct{ MemoryStepMB integer }
	capacityQueueJSON
}

func (s schedulerJSON) scheduler() (Scheduler, error) {
	switch kind := cmp.Or(s.Type, s.XSIType); {
	case s.RootQueue != nil && s.Embedded != nil:
		rounding := Rounding{Step: Resource{MemoryMB: int64(s.Embedded.MemoryStepMB)}}
		return Scheduler{Type: FairScheduler, Root: s.RootQueue.queue(), Embedded: true, Rounding: rounding}, nil
	case s.RootQueue != nil:
		return Scheduler{Type: FairScheduler, Root: s.RootQueue.queue()}, nil
	case kind == FIFOScheduler:
		return Scheduler{Type: kind, Root: Queue{Name: "root"}}, nil
	case s.QueueName != "":
		return Scheduler{Type: CapacityScheduler, Root: s.root(), MemoryOnly: !s.countsCPUs()}, nil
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

	MaxContainerAllocation resourceJSON
	Preemptable, Preempts  boolean

	Weight                                  decimal
	FairShareStarvation, MinShareStarvation resourceJSON

	QueueACLs   boxed[queueACLJSON]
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
		Largest: f.MaxContainerAllocation.resource(), Preemptable: bool(f.Preemptable), Preempts: bool(f.Preempts), ACLs: aclsOf(f.QueueACLs),
		Children: convert(f.ChildQueues, fairQueueJSON.queue),
	}
	queue.sumApplications()
	return queue
}

type queueACLJSON struct{ AccessType, AccessControlList string }

func aclsOf(all []queueACLJSON) (lists []string) {
	for _, acl := range all {
		if acl.AccessType == "SUBMIT_APP" || acl.AccessType == "ADMINISTER_QUEUE" {
			lists = append(lists, acl.AccessControlList)
		}
	}
	return lists
}

type capacityQueueJSON struct {
	QueueACLs boxed[queueACLJSON]

	QueueName, OrderingPolicyInfo, State, DefaultNodeLabelExpression, AutoCreationEligibility string

	NodeLabels                                               list[string]
	MaxParallelApps, MaxApplications, MaxApplicationsPerUser *integer
	NumActiveApplications, NumPendingApplications            integer
	MaximumAllocation                                        resourceJSON
	AutoCreateChildQueueEnabled, IsAutoCreatedLeafQueue      boolean

	// A parent has none of these.
	PreemptionDisabled *boolean
	UserLimitFactor    *decimal
	UserLimit          decimal
	Users              boxed[queueUserJSON]

	Capacities boxed[struct {
		PartitionName                              string
		MaxAMLimitPercentage                       decimal
		EffectiveMinResource, EffectiveMaxResource resourceJSON
	}]
	Resources boxed[partitionUseJSON]
	Queues    boxed[capacityQueueJSON]
}

type partitionUseJSON struct {
	PartitionName                  string
	Used, Pending, AMUsed, AMLimit resourceJSON
}

type queueUserJSON struct {
	Username                                      string
	UserWeight                                    *decimal
	IsActive                                      boolean
	NumActiveApplications, NumPendingApplications integer
	UserResourceLimit                             resourceJSON
	Resources                                     boxed[partitionUseJSON]
}

// countsCPUs works out the resource calculator, which no route of the RM names. The RM
// does not start with DefaultResourceCalculator and a third resource, and every limit
// that this calculator has computed holds at most one CPU. On a cluster so small that
// this is true under both, it is the default that is assumed.
func (c capacityQueueJSON) countsCPUs() bool {
	return len(c.MaximumAllocation.ResourceInformations) > 2 ||
		slices.ContainsFunc(c.Resources, func(use partitionUseJSON) bool {
			return use.AMLimit.VCores > 1 || len(use.Used.ResourceInformations) > 2
		}) ||
		slices.ContainsFunc(c.Users, func(user queueUserJSON) bool { return user.UserResourceLimit.VCores > 1 }) ||
		slices.ContainsFunc(c.Queues, capacityQueueJSON.countsCPUs)
}

// root fills in the use of the root queue, which the RM does not report.
func (c capacityQueueJSON) root() Queue {
	root := c.queue("")
	totals := map[string]Partition{}
	for _, own := range root.Partitions {
		totals[own.Label] = Partition{}
	}
	for _, child := range root.Children {
		for _, own := range child.Partitions {
			total := totals[own.Label]
			totals[own.Label] = Partition{Used: total.Used.Plus(own.Used), Demand: total.Demand.Plus(own.Demand), Min: total.Min.Plus(own.Min)}
		}
	}
	var partitions []Partition
	for _, label := range slices.Sorted(maps.Keys(totals)) {
		total, reported := totals[label], root.In(label)
		total.Label = label
		total.Max = cmp.Or(reported.Max, total.Min)
		total.Min = cmp.Or(reported.Min, total.Min)
		partitions = append(partitions, total)
	}
	root.setPartitions(partitions)
	return root
}

// queue builds the path itself, because older releases report only the last part.
func (c capacityQueueJSON) queue(prefix string) Queue {
	queue := Queue{
		Name:   prefix + c.QueueName[strings.LastIndexByte(c.QueueName, '.')+1:],
		Policy: c.OrderingPolicyInfo, Stopped: cmp.Or(c.State, "RUNNING") != "RUNNING",
		RunningApps: int(c.NumActiveApplications), PendingApps: int(c.NumPendingApplications),
		MaxRunningApps: appLimit(c.MaxParallelApps), DefaultLabel: c.DefaultNodeLabelExpression, Labels: c.NodeLabels,
		Largest: c.MaximumAllocation.resource(), Preemptable: c.PreemptionDisabled != nil && !bool(*c.PreemptionDisabled),
		CreatesChildren: bool(c.AutoCreateChildQueueEnabled) || cmp.Or(c.AutoCreationEligibility, "off") != "off",
		UserLimits:      c.userLimits(),
		ACLs:            aclsOf(c.QueueACLs),
	}
	queue.setPartitions(c.partitions())
	queue.Children = convert(c.Queues, func(child capacityQueueJSON) Queue { return child.queue(queue.Name + ".") })
	queue.sumApplications()
	return queue
}

// setPartitions also makes the amounts of the default partition the queue's own.
func (q *Queue) setPartitions(partitions []Partition) {
	q.Partitions = partitions
	own := q.In(q.DefaultLabel)
	q.Used = own.Used
	q.Demand = own.Demand
	q.Min = own.Min
	q.Max = own.Max
	q.Share = own.Min
	q.SteadyShare = own.Min
	q.AMUsed = own.AMUsed
	q.AMMax = own.AMMax
}

func (c capacityQueueJSON) partitions() (partitions []Partition) {
	byLabel := map[string]*Partition{}
	in := func(label string) *Partition {
		byLabel[label] = cmp.Or(byLabel[label], &Partition{Label: label})
		return byLabel[label]
	}
	for _, limits := range c.Capacities {
		p := in(limits.PartitionName)
		p.Min = limits.EffectiveMinResource.resource()
		p.Max = limits.EffectiveMaxResource.resource()
		p.AMPercent = float64(limits.MaxAMLimitPercentage)
	}
	for _, use := range c.Resources {
		p := in(use.PartitionName)
		p.Used = use.Used.resource()
		p.Demand = p.Used.Plus(use.Pending.resource())
		p.AMUsed = use.AMUsed.resource()
		p.AMMax = use.AMLimit.resource()
	}
	for _, user := range c.Users {
		for _, use := range user.Resources {
			in(use.PartitionName).addHolding(user.Username, Holding{Used: use.Used.resource(), AMUsed: use.AMUsed.resource()})
		}
	}
	for _, label := range slices.Sorted(maps.Keys(byLabel)) {
		p := byLabel[label]
		if label == "" || cmp.Or(p.Max, p.Demand, p.AMUsed) != (Resource{}) {
			partitions = append(partitions, *p)
		}
	}
	return partitions
}

func (p *Partition) addHolding(user string, holding Holding) {
	if holding == (Holding{}) {
		return
	}
	if p.Users == nil {
		p.Users = map[string]Holding{}
	}
	p.Users[user] = holding
}

func (c capacityQueueJSON) userLimits() *UserLimits {
	if c.UserLimitFactor == nil {
		return nil
	}
	limits := &UserLimits{Factor: float64(*c.UserLimitFactor), MinPercent: float64(c.UserLimit), Users: map[string]QueueUser{}}
	if !c.IsAutoCreatedLeafQueue { // Such a queue reports these limits, but does not apply them.
		limits.MaxApps = appLimit(c.MaxApplications)
		limits.MaxAppsEach = appLimit(c.MaxApplicationsPerUser)
	}
	for _, user := range c.Users {
		limits.Users[user.Username] = QueueUser{
			Weight: float64(ptr.Or(user.UserWeight, 1)), Asking: bool(user.IsActive),
			Apps: int(user.NumActiveApplications + user.NumPendingApplications),
		}
	}
	return limits
}

// boolean is true or false, quoted or not.
type boolean bool

func (b *boolean) UnmarshalJSON(data []byte) error {
	*b = strings.Trim(string(data), `"`) == "true"
	return nil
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
		q.AMUsed = q.AMUsed.Plus(child.AMUsed)
	}
}

func appLimit(limit *integer) *int {
	if limit == nil || *limit < 0 || *limit >= math.MaxInt32 {
		return nil
	}
	return new(int(*limit))
}
