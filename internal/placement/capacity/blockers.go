package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

// Wait is what a job has yet to be granted.
type Wait struct {
	// Job gives its name, its age and its queue's full name.
	Job  ledger.PendingJob
	User string
	// Master is the zero value once the AM has its container.
	Master Containers
	Tasks  Gang
}

// Occupant is an application's use of one partition.
type Occupant struct {
	yarn.Usage
	// Framework is empty if the application is none of this store's.
	Framework string
}

// Blockers says who holds or has reserved what a job waits for, in one phrase for each
// thing. It says nothing of a job that could not start even if all others ended. With no
// occupants, it knows only of Heddle's own leases and reservations.
//
// The phrases are for any user. They name a foreign application by its id, since its
// name is often a command or a query.
func (s *Snapshot) Blockers(wait Wait, occupants []Occupant) []string {
	b := blockers{Snapshot: s, Wait: wait, occupants: occupants, open: map[string]selection.Node{}}
	if wait.Master.Count > 0 {
		each := wait.Master.Each
		request := s.Request(framework.Resource{MemoryMB: int(each.MemoryMB), CPUNumber: int(each.VCores)}, wait.Master.Label, nil)
		b.members = Gang{{Request: request, Tasks: 1}}
	}
	b.members = append(b.members, wait.Tasks...)
	if !b.findNodes() {
		return nil
	}
	phrases := slices.Concat(b.reservers(), b.limitHolders(), b.nodeHolders(), b.portHolders(), b.yarnReservers())
	if len(phrases) == 0 {
		return b.ahead()
	}
	return phrases
}

// blockers is the search for those in the way of one job.
type blockers struct {
	*Snapshot
	Wait
	occupants []Occupant
	// members are the AM, if it waits, and the tasks. hosts lists the nodes that could hold each.
	members Gang
	hosts   [][]string
	// open has all those nodes.
	open map[string]selection.Node
}

// findNodes reports whether each member has a node that could hold it.
func (b *blockers) findNodes() bool {
	// The job's own intents are in nobody's way, and reservations are told of apart.
	own := func(lease ledger.Lease) bool { return !lease.Held() && lease.Framework == b.Job.Framework }
	manager := selection.New(b.ViewOf(ledger.PendingJob{}).SelectionNodes(own), selection.Options{})
	for _, member := range b.members {
		var hosts []string
		for _, node := range manager.Eligible(member.Request) {
			hosts = append(hosts, node.Name)
			b.open[node.Name] = node
		}
		if len(hosts) == 0 {
			return false
		}
		b.hosts = append(b.hosts, hosts)
	}
	return len(b.members) > 0
}

func (b *blockers) isOpen(host string) bool {
	_, open := b.open[host]
	return open
}

// reservers names the older jobs for which the queue, or nodes that would do, are kept.
func (b *blockers) reservers() (phrases []string) {
	for _, older := range b.OlderThan(b.Job) {
		hosts := slices.DeleteFunc(slices.Clone(older.ReservedNodes), func(host string) bool { return !b.isOpen(host) })
		switch {
		case older.ReservesQueue && b.inQueue(older.Queue, b.Job.Queue):
			phrases = append(phrases, fmt.Sprintf("the older job %s has reserved queue %s", older.Framework, older.Queue))
		case older.ReservesUserLimit && older.User == b.User && b.inQueue(older.Queue, b.Job.Queue):
			phrases = append(phrases, fmt.Sprintf("the older job %s has reserved what %s may use of queue %s", older.Framework, older.User, older.Queue))
		case len(hosts) > 0:
			phrases = append(phrases, fmt.Sprintf("the older job %s has reserved %s", older.Framework, enumerate(hosts)))
		}
	}
	return phrases
}

// limitHolders names those who use up the first of YARN's limits that is in the way.
func (b *blockers) limitHolders() []string {
	tenant, budget := Tenant{Queue: b.Job.Queue, User: b.User}, b.Budget()
	var obstacle Obstacle
	if b.Master.Count > 0 {
		obstacle = budget.MasterObstacle(tenant, b.Master)
		budget.ChargeMaster(tenant, b.Master)
	}
	if !obstacle.Blocks() {
		obstacle = budget.HeadroomForAll(tenant, b.Tasks.Containers()...)
	}
	format, known := limitPhrases[obstacle.Limit]
	if !known {
		return nil
	}
	ofUser := obstacle.Limit == UserLimit || obstacle.Limit == UserMasterShare || obstacle.Limit == UserRunningApps
	byAmount := obstacle.Limit == QueueMaximum || obstacle.Limit == UserLimit
	holders := b.tally(func(o *Occupant) (yarn.Resource, bool) {
		counts := (o.Running || o.Used != yarn.Resource{}) && b.inQueue(o.Queue, obstacle.Queue) && (!ofUser || o.User == b.User)
		if !byAmount {
			return yarn.Resource{}, counts
		}
		return yarn.Resource{MemoryMB: o.Used.MemoryMB, GPUs: o.Used.GPUs}, counts && b.inPartition(o)
	})
	if byAmount {
		holders.addLeasedGPUs(b.Snapshot)
	}
	return holders.phrase(fmt.Sprintf(format, cmp.Or(obstacle.Queue, tenant.Queue)))
}

var limitPhrases = map[Limit]string{
	QueueMaximum:    "queue %s is used by",
	UserLimit:       "the user's part of queue %s is used by",
	MasterShare:     "the room for ApplicationMasters in queue %s is held by",
	UserMasterShare: "the user's room for ApplicationMasters in queue %s is held by",
	RunningApps:     "queue %s already runs",
	UserRunningApps: "in queue %s the user already runs",
}

// nodeHolders names those who hold what the nodes lack.
func (b *blockers) nodeHolders() []string {
	lacking := b.shortage()
	if lacking.GPUs > 0 {
		return b.gpuHolders().phrase("the GPUs are held by")
	}
	holders := b.tally(func(o *Occupant) (yarn.Resource, bool) {
		held := yarn.Resource{MemoryMB: lacking.MemoryMB * o.Used.MemoryMB, VCores: lacking.VCores * o.Used.VCores}
		return held, b.inPartition(o) && (held != yarn.Resource{} || o.Running && o.Used == yarn.Resource{})
	})
	switch {
	case lacking.MemoryMB > 0:
		return holders.phrase("the memory is held by")
	case lacking.VCores > 0:
		return holders.phrase("the CPUs are held by")
	}
	return nil
}

// shortage fills the nodes with the members. It returns 1 of the resource that most nodes
// then lack for the first member that is left over, or nothing if all have found room.
func (b *blockers) shortage() yarn.Resource {
	nodes := maps.Clone(b.open)
	for i, member := range b.members {
		r, left := member.Request, int64(member.Tasks)
		var gpus, memory, cpus int
		for _, host := range b.hosts[i] {
			node := nodes[host]
			node.FreeGPUCount = min(node.FreeGPUCount, node.FreeGPUs.Without(node.QuarantinedGPUs).Len())
			if !node.FreeGPUs.Contains(r.GPUMask) {
				node.FreeGPUCount = 0
			}
			n := min(left, copies(int64(node.FreeGPUCount), int64(r.GPUs)), copies(node.FreeMemoryMB, r.MemoryMB), copies(node.FreeMilliCPU, r.MilliCPU))
			left -= n
			node.FreeGPUCount -= int(n) * r.GPUs
			node.FreeMemoryMB -= n * r.MemoryMB
			node.FreeMilliCPU -= n * r.MilliCPU
			nodes[host] = node
			switch {
			case node.FreeGPUCount < r.GPUs:
				gpus++
			case node.FreeMemoryMB < r.MemoryMB:
				memory++
			default:
				cpus++
			}
		}
		switch most := max(gpus, memory, cpus); {
		case left == 0:
		case most == gpus:
			return yarn.Resource{GPUs: 1}
		case most == memory:
			return yarn.Resource{MemoryMB: 1}
		default:
			return yarn.Resource{VCores: 1}
		}
	}
	return yarn.Resource{}
}

// copies is how many times a need fits into what is free.
func copies(free, need int64) int64 {
	if need == 0 {
		return 1 << 62
	}
	return free / need
}

// gpuHolders goes by the leases, which tell the node. Foreign applications have the GPUs
// that YARN counts beyond those.
func (b *blockers) gpuHolders() holders {
	found, unleased := holders{waiter: b.Job.Framework}, false
	for host := range b.open {
		node, _ := b.Node(host)
		var leased int64
		for _, lease := range node.Leases {
			gpus := int64(lease.GPUs.Len())
			if gpus > 0 && (lease.Held() || lease.Framework != b.Job.Framework) {
				found.add(lease.Framework, yarn.Resource{GPUs: gpus})
			}
			if lease.Held() {
				leased += gpus
			}
		}
		unleased = unleased || node.Used.GPUs > leased
	}
	for i := range b.occupants {
		o := &b.occupants[i]
		uncounted := b.Queues.Type != yarn.CapacityScheduler && o.Running
		if unleased && o.Framework == "" && b.inPartition(o) && (o.Used.GPUs > 0 || uncounted) {
			found.add(o.name(), yarn.Resource{GPUs: o.Used.GPUs})
		}
	}
	return found
}

// portHolders names the jobs that have a member's fixed ports, if too few machines are left.
func (b *blockers) portHolders() []string {
	for i, member := range b.members {
		ports := member.Request.FixedPorts
		if ports.IsZero() {
			continue
		}
		free := map[string]bool{}
		for _, host := range b.hosts[i] {
			free[ledger.MachineOf(host)] = true
		}
		machines, found := maps.Clone(free), holders{waiter: b.Job.Framework}
		for n := range b.Nodes {
			machine := ledger.MachineOf(b.Nodes[n].Host)
			for _, lease := range b.Nodes[n].Leases {
				if machines[machine] && lease.Held() && lease.Ports.Overlaps(ports) {
					delete(free, machine)
					found.add(lease.Framework, yarn.Resource{})
				}
			}
		}
		if len(free) < min(member.Tasks, len(machines)) {
			return found.phrase("its fixed ports are taken by")
		}
	}
	return nil
}

// yarnReservers names the applications for which YARN keeps nodes. It grants nothing else
// on such a node, though the node's report shows room.
func (b *blockers) yarnReservers() []string {
	return b.tally(func(o *Occupant) (yarn.Resource, bool) {
		reserved := yarn.Resource{MemoryMB: o.Reserved.MemoryMB, GPUs: o.Reserved.GPUs}
		return reserved, reserved != yarn.Resource{} && o.Framework != b.Job.Framework && b.inPartition(o)
	}).phrase("YARN has reserved room on the nodes for")
}

// ahead names the queue's older applications that wait too. CapacityScheduler serves nobody
// behind one whose ask exceeds the queue's headroom, so this may be all that can be seen.
func (b *blockers) ahead() []string {
	own, err := yarn.ParseApplicationID(b.Job.Application)
	return b.tally(func(o *Occupant) (yarn.Resource, bool) {
		other, _ := yarn.ParseApplicationID(o.Application)
		older := err != nil || cmp.Or(cmp.Compare(other.ClusterMillis, own.ClusterMillis), cmp.Compare(other.Sequence, own.Sequence)) < 0
		pending := yarn.Resource{MemoryMB: o.Pending.MemoryMB, GPUs: o.Pending.GPUs}
		return pending, older && pending != yarn.Resource{} && b.inQueue(o.Queue, b.Job.Queue) && b.inPartition(o)
	}).phrase("YARN first serves the older asks in queue " + b.Job.Queue + ", of")
}

// inQueue reports whether a queue, by any of its names, is the other or lies below it.
func (b *blockers) inQueue(name, other string) bool {
	full := func(name string) string {
		queue, _ := b.Queues.Find(name)
		return cmp.Or(queue.Name, name) + "."
	}
	return other == "" || name == other || strings.HasPrefix(full(name), full(other))
}

func (b *blockers) inPartition(o *Occupant) bool {
	return b.Queues.Type != yarn.CapacityScheduler || slices.ContainsFunc(b.members, func(m Member) bool { return m.Request.Label == o.Partition })
}

// tally sums an amount over the occupants that count.
func (b *blockers) tally(amount func(*Occupant) (_ yarn.Resource, counts bool)) holders {
	found := holders{waiter: b.Job.Framework}
	for i := range b.occupants {
		if held, counts := amount(&b.occupants[i]); counts {
			found.add(b.occupants[i].name(), held)
		}
	}
	return found
}
