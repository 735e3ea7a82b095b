package capacity

import (
	"cmp"
	"strings"

	"github.com/heddle/heddle/yarn"
)

// standing is a tenant's place in the queue tree and in one partition.
type standing struct {
	*Budget
	Tenant
	// label is "" under a scheduler that knows no partitions.
	label string
	// path goes from the queue up to the root. For a queue that YARN has yet to create,
	// leaf is nil and the path starts at the nearest ancestor.
	path []*yarn.Queue
	leaf *yarn.Queue
	// total is the sum of the partition's nodes.
	total yarn.Resource
}

func (b *Budget) standing(tenant Tenant, label string) standing {
	queues := &b.snapshot.Queues
	at := standing{Budget: b, Tenant: tenant, path: queues.Path(tenant.Queue)}
	if len(queues.Root.Partitions) > 0 {
		at.label = label
	}
	at.total = queues.Root.In(at.label).Max
	if at.path != nil {
		at.leaf = at.path[0]
		at.Queue = at.leaf.Name
	}
	for name := tenant.Queue; at.path == nil && strings.Contains(name, "."); {
		name = name[:strings.LastIndexByte(name, '.')]
		at.path = queues.Path(name)
	}
	if at.path == nil {
		at.path = []*yarn.Queue{&queues.Root}
	}
	return at
}

func (at *standing) isCapacity() bool { return at.snapshot.Queues.Type == yarn.CapacityScheduler }

// size is what the queue grants for an ask.
func (at *standing) size(each yarn.Resource) yarn.Resource {
	return capped(at.snapshot.Rounded(each), each, at.path[0].Largest)
}

// add charges the user, and the queue with its ancestors.
func (at *standing) add(label string, more charge) {
	book := func(key account) {
		old := at.charges[key]
		at.charges[key] = charge{old.held.Plus(more.held), old.masters.Plus(more.masters), old.apps + more.apps}
	}
	if at.User != "" {
		book(account{at.Queue, at.User, label})
	}
	for _, queue := range at.path {
		book(account{queue.Name, "", label})
	}
}

func (at *standing) usedBy(queue *yarn.Queue) yarn.Resource {
	return queue.In(at.label).Used.Plus(at.charges[account{queue.Name, "", at.label}].held)
}

// qualified marks an obstacle that another queue might not have.
func (at *standing) qualified(o Obstacle) Obstacle {
	o.Unsure = o.Unsure || at.Guessed && o.Blocks() && o.Limit != ClusterFull
	return o
}

// named is how a reason calls the queue in this partition.
func (at *standing) named(queue *yarn.Queue) string {
	if at.label == "" {
		return "queue " + queue.Name
	}
	return "queue " + queue.Name + " in partition " + at.label
}

// setting picks the name that the scheduler in use has for a limit.
func (at *standing) setting(ofCapacity, ofFair string) string {
	if at.isCapacity() {
		return ofCapacity
	}
	return ofFair
}

// refusal says why YARN would not even take an ask.
func (at *standing) refusal(want Containers) Obstacle {
	return cmp.Or(at.closed(), at.tooLarge(want.Each))
}

func (at *standing) closed() Obstacle {
	leaf := at.leaf
	switch {
	case leaf == nil && at.isCapacity() && !at.snapshot.createsQueues():
		return obstacle(QueueClosed, "", "the cluster has no queue %q", at.Queue)
	case leaf == nil:
		return Obstacle{}
	case len(leaf.Children) > 0:
		return obstacle(QueueClosed, leaf.Name, "queue %s is a parent, and only a leaf queue holds applications", leaf.Name)
	case !leaf.MayUse(at.label):
		return obstacle(QueueClosed, leaf.Name, "queue %s may not use partition %s (accessible-node-labels)", leaf.Name, at.label)
	}
	return Obstacle{}
}

// tooLarge leaves a container that no node could hold to the selector, which explains it better.
func (at *standing) tooLarge(each yarn.Resource) Obstacle {
	s, queue := at.snapshot, at.path[0]
	if s.Queues.MemoryOnly && s.LargestNode.VCores > 0 && each.VCores > s.LargestNode.VCores {
		return CPUs.lacking(ContainerSize, s.Queues.Root.Name, "YARN grants no container of more than %d CPUs, which its largest node has, and it needs %d",
			s.LargestNode.VCores, each.VCores)
	}
	if at.leaf == nil {
		queue = &s.Queues.Root // A child may allow more than its parent.
	}
	// A caller may have rounded the size already, and YARN judges the ask before it rounds.
	rounded := s.Rounded(queue.Largest)
	for _, k := range allKinds {
		asked, largest, ofNodes := k.of(each), k.of(queue.Largest), k.of(s.LargestNode)
		if largest > 0 && asked > largest && asked != k.of(rounded) && (ofNodes == 0 || asked <= ofNodes) {
			return k.lacking(ContainerSize, queue.Name, "queue %s grants no container of more than %s (%s), and it needs %d",
				queue.Name, k.format(queue.Largest), at.largestSetting(k, queue), asked)
		}
	}
	return Obstacle{}
}

func (at *standing) largestSetting(k Kind, queue *yarn.Queue) string {
	if k.of(queue.Largest) < k.of(at.snapshot.Queues.Root.Largest) || at.snapshot.Queues.Embedded {
		return at.setting("the queue's maximum-allocation", "maxContainerAllocation")
	}
	return [...]string{
		GPUs:   "yarn.resource-types.yarn.io/gpu.maximum-allocation",
		Memory: "yarn.scheduler.maximum-allocation-mb",
		CPUs:   "yarn.scheduler.maximum-allocation-vcores",
	}[k]
}
