package selection

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/heddle/heddle/framework"
)

// Request is what one task needs and prefers.
type Request struct {
	MilliCPU int64
	MemoryMB int64
	GPUs     int
	// GPUMask, unless empty, names the very GPUs wanted and overrides GPUs.
	GPUMask framework.GPUSet
	// GPUTypes are the acceptable types, in any letter case. Empty means any.
	GPUTypes []string
	// SoftMilliCPU is CPU that the cluster does not count. A node that has it free is
	// preferred, and any other will do.
	SoftMilliCPU int64
	// Label is the partition. The default partition is "".
	Label string
	// NoGPUNodes rules out nodes that have GPUs. Set it when the whole
	// framework wants no GPU and amAllowNoneGpuJobOnGpuNode is false.
	NoGPUNodes bool

	FixedPorts   framework.PortSet
	DynamicPorts int
	// ExcludedPorts are never among the dynamic ones.
	ExcludedPorts framework.PortSet

	// AvoidHosts and AvoidRacks rule nodes out. Each name maps to a reason that
	// completes "3 nodes are …", such as "being migrated from".
	AvoidHosts, AvoidRacks map[string]string

	// Gang keeps the task close to the tasks it works with.
	Gang Gang
	// Waiting counts the role's waiting tasks. Only PolicyLauncher reads it.
	Waiting int

	// avoid is set by Avoiding.
	avoid func(*Node) string
}

// Avoiding returns the request without the nodes for which reason gives one, which reads
// as those of AvoidHosts do. It copies no list, so it suits one that grows with each task.
func (r Request) Avoiding(reason func(*Node) string) Request {
	earlier := r.avoid
	r.avoid = reason
	if earlier != nil {
		r.avoid = func(n *Node) string { return cmp.Or(earlier(n), reason(n)) }
	}
	return r
}

// Gang describes the tasks that a task works with. The zero value is no gang.
type Gang struct {
	// Hosts are where the gang's tasks are already, in any order. A large gang
	// is placed faster if no host is repeated.
	Hosts []string
	// Remaining counts the tasks still to place, this one included.
	Remaining int
}

func (g Gang) exists() bool { return len(g.Hosts) > 0 || g.Remaining > 1 }

// Placement is where a task goes and what it gets there.
type Placement struct {
	Node string
	Rack string
	GPUs framework.GPUSet
	// Score is Topology.Score of GPUs.
	Score int
	// Ports are all the task's ports, fixed and dynamic.
	Ports framework.PortSet

	used room
	id   *placementID
}

// placementID tells a placement from every other, of any manager, by its address.
type placementID byte

func (r *Request) gpuCount() int {
	if r.GPUMask != 0 {
		return r.GPUMask.Len()
	}
	return r.GPUs
}

// query is a Request made ready for testing against many nodes.
type query struct {
	Request
	need  room
	types []string
	// defaultPorts is the dynamic pool of a node without PortRanges.
	defaultPorts framework.PortSet
	// notDynamic are the FixedPorts and the ExcludedPorts.
	notDynamic framework.PortSet
}

func newQuery(request Request, defaultPorts framework.PortSet) (*query, error) {
	if min(request.MilliCPU, request.MemoryMB, int64(request.GPUs), int64(request.DynamicPorts)) < 0 {
		return nil, fmt.Errorf("a request for %d milli-CPUs, %d MB, %d GPUs and %d ports is invalid: none may be negative",
			request.MilliCPU, request.MemoryMB, request.GPUs, request.DynamicPorts)
	}
	return &query{
		Request:      request,
		need:         room{request.gpuCount(), request.MilliCPU, request.MemoryMB},
		types:        foldTypes(request.GPUTypes),
		defaultPorts: defaultPorts,
		notDynamic:   request.FixedPorts.Union(request.ExcludedPorts),
	}, nil
}

func (q *query) acceptsType(foldedType string) bool {
	return len(q.types) == 0 || slices.Contains(q.types, foldedType)
}

// copiesIn returns how many copies of the request fit in r on one node, up to limit.
func (q *query) copiesIn(r room, limit int) int {
	if q.GPUMask != 0 || !q.FixedPorts.IsZero() {
		limit = min(limit, 1)
	}
	if q.need.gpus > 0 {
		limit = min(limit, r.gpus/q.need.gpus)
	}
	copies := int64(limit)
	if q.need.milliCPU > 0 {
		copies = min(copies, r.milliCPU/q.need.milliCPU)
	}
	if q.need.memoryMB > 0 {
		copies = min(copies, r.memoryMB/q.need.memoryMB)
	}
	return int(copies)
}

func foldTypes(types []string) []string {
	var folded []string
	for _, gpuType := range types {
		gpuType = foldType(gpuType)
		if gpuType != "" {
			folded = append(folded, gpuType)
		}
	}
	slices.Sort(folded)
	return slices.Compact(folded)
}
