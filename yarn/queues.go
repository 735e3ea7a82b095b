package yarn

import (
	"context"
	"iter"
	"slices"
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
	// Embedded is Heddle's own ResourceManager, where an AM needs no container.
	Embedded bool `json:"embedded,omitempty"`
	// MemoryOnly is CapacityScheduler with DefaultResourceCalculator. It counts no CPUs.
	MemoryOnly bool `json:"memoryOnly,omitempty"`
	// Rounding is zero where the RM does not tell it.
	Rounding Rounding `json:"rounding,omitzero"`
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
	// Preempts, likewise, says that it has a timeout after which it may.
	Preempts bool `json:"preempts,omitempty"`

	RunningApps int `json:"runningApps"`
	PendingApps int `json:"pendingApps"`
	// MaxRunningApps is nil where there is no limit.
	MaxRunningApps *int `json:"maxRunningApps,omitempty"`

	// DefaultLabel is the partition of asks that name none.
	DefaultLabel string `json:"defaultLabel,omitempty"`
	// Labels are the partitions that the queue may use; "*" is all of them.
	Labels   []string `json:"labels,omitempty"`
	Children []Queue  `json:"children,omitempty"`

	// ACLs are the lists of those who may submit to it or administer it, each as "user1,user2
	// group1,group2" or "*". They are nil where the RM does not show them.
	ACLs []string `json:"acls,omitempty"`
	// Largest is the largest container that the queue grants.
	Largest Resource `json:"largest,omitzero"`
	// Preemptable says that the scheduler may take the queue's containers for others.
	Preemptable bool `json:"preemptable,omitempty"`

	// Only CapacityScheduler has the rest.

	// CreatesChildren says that a submission may name a child that does not exist yet.
	CreatesChildren bool `json:"createsChildren,omitempty"`
	// Partitions leaves out those in which the queue has and may have nothing.
	Partitions []Partition `json:"partitions,omitempty"`
	// UserLimits is nil for a parent.
	UserLimits *UserLimits `json:"userLimits,omitempty"`
}

// Partition is a queue's limits and use on the nodes of one label.
type Partition struct {
	Label  string   `json:"label"`
	Used   Resource `json:"used,omitzero"`
	Demand Resource `json:"demand,omitzero"`
	Min    Resource `json:"min,omitzero"`
	Max    Resource `json:"max,omitzero"`
	AMUsed Resource `json:"amUsed,omitzero"`
	AMMax  Resource `json:"amMax,omitzero"`
	// AMPercent is maximum-am-resource-percent, from 0 to 100.
	AMPercent float64 `json:"amPercent,omitempty"`
	// Users are those who hold something here, by name.
	Users map[string]Holding `json:"users,omitempty"`
}

// Holding is what one user holds in a queue and a partition.
type Holding struct {
	Used   Resource `json:"used"`
	AMUsed Resource `json:"amUsed"`
}

// UserLimits is how a leaf of CapacityScheduler is divided among users.
type UserLimits struct {
	// Factor is user-limit-factor: how many times the queue's guarantee one user may
	// hold. With -1 it is the queue's maximum.
	Factor float64 `json:"factor"`
	// MinPercent is minimum-user-limit-percent: the least that a user may hold, however many compete.
	MinPercent float64 `json:"minPercent"`
	// The queue refuses applications beyond MaxApps, and beyond MaxAppsEach of one user. Nil is no limit.
	MaxApps     *int `json:"maxApps,omitempty"`
	MaxAppsEach *int `json:"maxAppsEach,omitempty"`
	// Users are those with an application in the queue, by name.
	Users map[string]QueueUser `json:"users,omitempty"`
}

// QueueUser is a user with an application in a queue.
type QueueUser struct {
	Weight float64 `json:"weight"`
	Apps   int     `json:"apps"`
	// Asking says that the user has an open ask. Only such users compete.
	Asking bool `json:"asking,omitempty"`
}

// In returns the queue's amounts in a partition. A scheduler without partitions has the same in all.
func (q *Queue) In(label string) Partition {
	if len(q.Partitions) == 0 {
		return Partition{Label: label, Used: q.Used, Demand: q.Demand, Min: q.Min, Max: q.Max, AMUsed: q.AMUsed, AMMax: q.AMMax}
	}
	for _, partition := range q.Partitions {
		if partition.Label == label {
			return partition
		}
	}
	return Partition{Label: label}
}

// MayUse reports whether CapacityScheduler lets the queue use a partition. The root may use all.
func (q *Queue) MayUse(label string) bool {
	return label == "" || q.Name == "root" || slices.Contains(q.Labels, "*") || slices.Contains(q.Labels, label)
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
	if err != nil || scheduler.Embedded {
		return scheduler, wrap(err, "read the queues")
	}
	site, err := c.recentRounding(ctx, scheduler.Type)
	scheduler.Rounding = site.Rounding
	for queue := range scheduler.Root.All() {
		queue.Preemptable = queue.Preemptable && !site.noFairPreemption
	}
	return scheduler, wrap(err, "read the queues")
}

// Find returns a queue by any name that a submission may use: its full path,
// that path without "root.", or its last part if no other queue shares it.
func (s Scheduler) Find(name string) (Queue, bool) {
	path := s.Path(name)
	if path == nil {
		return Queue{}, false
	}
	return *path[0], true
}

// Path returns the queue that Find would, and then its ancestors up to the root. It is
// nil if there is no such queue.
func (s *Scheduler) Path(name string) []*Queue {
	for _, full := range []string{name, "root." + name} {
		path := s.Root.pathTo(full)
		if path != nil {
			return path
		}
	}
	if s.Type != CapacityScheduler {
		return nil
	}
	matches := s.Root.endingIn("." + name)
	if len(matches) != 1 {
		return nil
	}
	return s.Root.pathTo(matches[0])
}

func (q *Queue) pathTo(name string) []*Queue {
	if q.Name == name {
		return []*Queue{q}
	}
	for i := range q.Children {
		child := &q.Children[i]
		rest, under := strings.CutPrefix(name, child.Name)
		if !under || rest != "" && rest[0] != '.' {
			continue
		}
		path := child.pathTo(name)
		if path != nil {
			return append(path, q)
		}
	}
	return nil
}

func (q *Queue) endingIn(suffix string) (names []string) {
	for queue := range q.All() {
		if strings.HasSuffix(queue.Name, suffix) {
			names = append(names, queue.Name)
		}
	}
	return names
}

// All yields the queue and everything beneath it, parents first.
func (q *Queue) All() iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) { q.walk(yield) }
}

func (q *Queue) walk(yield func(*Queue) bool) bool {
	more := yield(q)
	for i := 0; more && i < len(q.Children); i++ {
		more = q.Children[i].walk(yield)
	}
	return more
}
