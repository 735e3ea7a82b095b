package selection

import (
	"strings"

	"github.com/heddle/heddle/framework"
)

// Node is a host as the selector sees it.
type Node struct {
	Name string
	Rack string
	// Machine is the same for nodes that share one machine's ports. Empty means Name.
	Machine string
	// Label is the node's partition. The default partition is "".
	Label   string
	GPUType string
	// Topology is nil where the links between the GPUs are not known.
	Topology *Topology

	TotalMilliCPU, FreeMilliCPU int64
	TotalMemoryMB, FreeMemoryMB int64

	// TotalGPUs counts the GPUs, which are numbered from 0.
	TotalGPUs int
	// FreeGPUs are the GPUs that no known task holds.
	FreeGPUs framework.GPUSet
	// FreeGPUCount is how many of FreeGPUs may still be given out, and must be
	// set. It is the smaller when other applications hold GPUs of unknown number.
	FreeGPUCount int
	// QuarantinedGPUs are never given out, free or not.
	QuarantinedGPUs framework.GPUSet
	// HiddenGPUs are those that the job may never have. To it, the node lacks them.
	HiddenGPUs framework.GPUSet

	// PortRanges, unless empty, are the only ports that tasks may have, fixed or dynamic.
	PortRanges framework.PortSet
	// TakenPorts are closed to every node of the machine.
	TakenPorts framework.PortSet

	// Closed, unless empty, is why the node takes no task for now. It completes
	// "3 nodes are …", as "quarantined" and "kept for an older gang" do.
	Closed string
}

// Emptied returns the node as it would be with no task on it.
func (n Node) Emptied() Node {
	n.FreeMilliCPU = n.TotalMilliCPU
	n.FreeMemoryMB = n.TotalMemoryMB
	n.FreeGPUs = n.allGPUs()
	n.FreeGPUCount = n.TotalGPUs
	n.TakenPorts = framework.PortSet{}
	return n
}

func (n *Node) allGPUs() framework.GPUSet {
	return framework.FirstGPUs(n.TotalGPUs) &^ n.HiddenGPUs
}

// usableGPUs are those from which a task's GPUs may be picked.
func (n *Node) usableGPUs() framework.GPUSet {
	return n.FreeGPUs & n.allGPUs() &^ n.QuarantinedGPUs
}

// room is an amount of what a node has and a task takes.
type room struct {
	gpus     int
	milliCPU int64
	memoryMB int64
}

func (r room) minus(used room) room {
	return room{r.gpus - used.gpus, r.milliCPU - used.milliCPU, r.memoryMB - used.memoryMB}
}

func (r room) holds(need room) bool {
	return r.gpus >= need.gpus && r.milliCPU >= need.milliCPU && r.memoryMB >= need.memoryMB
}

// free is never negative, although YARN reports an overcommitted node so.
func (n *Node) free() room {
	return room{max(0, min(n.FreeGPUCount, n.usableGPUs().Len())), max(0, n.FreeMilliCPU), max(0, n.FreeMemoryMB)}
}

func (n *Node) total() room {
	return room{n.allGPUs().Len(), n.TotalMilliCPU, n.TotalMemoryMB}
}

// nodeState is a Node inside a SelectionManager.
type nodeState struct {
	Node
	foldedType string
	machine    *machine
	// placements are those counted here and not yet released.
	placements []*placementID

	pool     *pool // nil while the node is not in the index
	slot     int   // in its group of the index
	rack     *rack // nil if the node is closed
	rackSlot int
}

func foldType(gpuType string) string {
	return strings.ToLower(strings.TrimSpace(gpuType))
}
