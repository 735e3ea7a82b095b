package capacity

import (
	"maps"
	"math"

	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/yarn"
)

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
		return math.MaxInt64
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
