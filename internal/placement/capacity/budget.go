package capacity

import (
	"fmt"
	"maps"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

// Tenant is whom YARN charges for a container.
type Tenant struct{ Queue, User string }

// TenantOf is whom YARN will charge for a framework that it has not placed yet.
func (s *Snapshot) TenantOf(descriptor *framework.Descriptor) Tenant {
	name := ExpectedQueue(s.Queues, descriptor)
	if queue, found := s.Queues.Find(name); found {
		name = queue.Name
	}
	return Tenant{Queue: name, User: descriptor.User.Name}
}

// Containers are so many containers of one size in one partition.
type Containers struct {
	// Label is the partition, as [Snapshot.Label] gives it.
	Label string
	// Each is the size that is asked for. It need not be rounded.
	Each  yarn.Resource
	Count int
}

// MasterOf is the container of a framework's AM.
func (s *Snapshot) MasterOf(descriptor *framework.Descriptor, queue string) Containers {
	platform := &descriptor.Platform
	each := yarn.Resource{MemoryMB: int64(platform.AMResource.MemoryMB), VCores: int64(platform.AMResource.CPUNumber)}
	return Containers{Label: s.Label(platform.AMNodeLabel, queue), Each: each, Count: 1}
}

// Limit is a kind of limit of YARN's.
type Limit int

// The limits. Callers use them to tell who competes for what is missing.
const (
	NoLimit Limit = iota
	// QueueClosed is a queue that is stopped, is a parent, does not exist, or may not use the partition.
	QueueClosed
	// ContainerSize is the largest container that the queue grants.
	ContainerSize
	// ClusterFull is the sum of the partition's nodes. The selector explains it better.
	ClusterFull
	QueueMaximum
	UserLimit
	// MasterShare is the part of a queue that AMs may hold, and UserMasterShare one user's part of that.
	MasterShare
	UserMasterShare
	// RunningApps is the number of applications that a queue may run, and UserRunningApps a user.
	RunningApps
	UserRunningApps
)

// Obstacle is a limit that is in the way. The zero value is none.
type Obstacle struct {
	Limit Limit
	// Queue is the full name of the queue that has the limit. It may be a parent of the tenant's.
	Queue string
	// Reason names the limit, its value and its setting.
	Reason string
}

// Blocks reports whether there is an obstacle.
func (o Obstacle) Blocks() bool { return o.Limit != NoLimit }

// Budget is what YARN's limits leave to each tenant: a snapshot, plus the grants that
// the caller supposes. It knows nothing of single nodes, which are the selector's.
// It is not safe for concurrent use.
type Budget struct {
	snapshot *Snapshot
	charged  map[string]yarn.Resource
}

// Budget returns a budget with nothing charged.
func (s *Snapshot) Budget() *Budget {
	return &Budget{snapshot: s, charged: map[string]yarn.Resource{}}
}

// Clone returns a budget that can be charged without changing this one.
func (b *Budget) Clone() *Budget {
	return &Budget{snapshot: b.snapshot, charged: maps.Clone(b.charged)}
}

// Rounded is what YARN grants and counts for a container that asks for this much.
func (s *Snapshot) Rounded(each yarn.Resource) yarn.Resource { return each }

// Charge supposes that containers have been granted. A negative count gives them back.
func (b *Budget) Charge(tenant Tenant, granted Containers) {
	queue, _ := b.snapshot.Queues.Find(tenant.Queue)
	for name := queue.Name; name != ""; name = name[:max(0, strings.LastIndexByte(name, '.'))] {
		b.charged[name] = sum(b.charged[name], times(granted.Each, granted.Count))
	}
}

// ChargeMaster supposes that an application has started, with this AM.
func (b *Budget) ChargeMaster(tenant Tenant, master Containers) { b.Charge(tenant, master) }

// Headroom is how many of the containers YARN's limits allow now, and what keeps back the rest.
func (b *Budget) Headroom(tenant Tenant, want Containers) (int, Obstacle) {
	for n := range want.Count {
		over, found := b.snapshot.exceeded(tenant.Queue, want.Each, func(q yarn.Queue) yarn.Resource {
			return sum(sum(q.Used, b.charged[q.Name]), times(want.Each, n))
		})
		if found {
			reason := fmt.Sprintf("queue %s uses %d of its maximum of %d %s, and the task needs %d", over.queue, over.used, over.max, over.unit, over.ask)
			return n, Obstacle{QueueMaximum, over.queue, reason}
		}
	}
	return want.Count, Obstacle{}
}

// HeadroomForAll says what keeps YARN's limits from allowing all these containers now.
func (b *Budget) HeadroomForAll(tenant Tenant, want ...Containers) Obstacle {
	b = b.Clone()
	for _, containers := range want {
		_, obstacle := b.Headroom(tenant, containers)
		if obstacle.Blocks() {
			return obstacle
		}
		b.Charge(tenant, containers)
	}
	return Obstacle{}
}

// Guaranteed is how many of the containers lie within the queue's guarantee and the
// user's limit. Where preemption is on, YARN makes room for these.
func (b *Budget) Guaranteed(tenant Tenant, want Containers) int {
	queue, _ := b.snapshot.Queues.Find(tenant.Queue)
	used := sum(queue.Used, b.charged[queue.Name])
	for n := range want.Count {
		used = sum(used, want.Each)
		if used.MemoryMB > queue.Share.MemoryMB || queue.Share.GPUs > 0 && used.GPUs > queue.Share.GPUs {
			return n
		}
	}
	return want.Count
}

// MasterObstacle says what keeps YARN from starting another application, with this AM, now.
func (b *Budget) MasterObstacle(tenant Tenant, master Containers) Obstacle {
	queue, _ := b.snapshot.Queues.Find(tenant.Queue)
	if queue.Stopped {
		return Obstacle{QueueClosed, queue.Name, "queue " + queue.Name + " is stopped"}
	}
	_, obstacle := b.Headroom(tenant, master)
	return obstacle
}

// Ceiling says what would keep a tenant from holding an AM and all these containers at
// once, even if nothing else ran. It finds no obstacle where it cannot be sure of one.
func (s *Snapshot) Ceiling(tenant Tenant, master Containers, want ...Containers) Obstacle {
	var total yarn.Resource
	for _, containers := range want {
		total = sum(total, times(containers.Each, containers.Count))
	}
	reason := s.QueueCeiling(tenant.Queue, total)
	if reason == "" {
		return Obstacle{}
	}
	return Obstacle{QueueMaximum, tenant.Queue, reason}
}

// Request is what the selector is asked for a task, apart from its neighbours.
func (s *Snapshot) Request(resource framework.Resource, label string, gpuType *string) selection.Request {
	return Request(resource, label, gpuType)
}

// Containers is what YARN is asked for the gang.
func (g Gang) Containers() []Containers {
	all := make([]Containers, len(g))
	for i, m := range g {
		each := yarn.Resource{MemoryMB: m.Request.MemoryMB, VCores: m.Request.MilliCPU / milli, GPUs: int64(m.Request.GPUs)}
		all[i] = Containers{Label: m.Request.Label, Each: each, Count: m.Tasks}
	}
	return all
}

func times(each yarn.Resource, count int) yarn.Resource {
	n := int64(count)
	return yarn.Resource{MemoryMB: n * each.MemoryMB, VCores: n * each.VCores, GPUs: n * each.GPUs}
}
