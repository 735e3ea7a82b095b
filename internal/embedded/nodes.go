package embedded

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/embedded/fairscheduler"
	"github.com/heddle/heddle/internal/embedded/nodemanager"
)

const (
	defaultRack = "/default-rack"
	// Hadoop's default node has 8 vcores and 8 GB. A detected node is not cut
	// below that, so that a small job fits however many nodes a laptop pretends to have.
	floorCPUs     = 8
	floorMemoryMB = 8192
)

// NodeInfo describes a node of a running cluster.
type NodeInfo struct {
	Host     string
	Label    string
	Rack     string
	MemoryMB int64
	CPUs     int
	GPUs     int
	GPUType  string
	// GPUTopology is the text of `nvidia-smi topo -m` for the node's own GPUs,
	// numbered from 0. It is empty when they are not real.
	GPUTopology string
	// Devices are what the node's tasks find in CUDA_VISIBLE_DEVICES, for each GPU
	// in turn. On a machine with real GPUs, one that is only declared has none.
	Devices []nodemanager.GPU
}

type nodePlan struct {
	NodeInfo
	// hardware is the node's real GPUs, and devices their indexes. Both are nil on a
	// machine without GPUs.
	hardware []nodemanager.GPU
	devices  []int
}

// hostName is that of the node with the given number, counted from 1.
func hostName(number int) string { return "127.0.0." + strconv.Itoa(number) }

// divide shares the machine among the nodes. Real GPUs are dealt in order, so
// that neighbours, which are best connected, stay on one node.
func divide(machine nodemanager.Machine, nodes []configs.Node, log logrus.FieldLogger) []nodePlan {
	if len(nodes) == 0 {
		nodes = []configs.Node{{}}
	}
	memoryMB := max(machine.MemoryMB/int64(len(nodes)), min(machine.MemoryMB, floorMemoryMB))
	memoryMB -= memoryMB % fairscheduler.MemoryStepMB
	unclaimed := machine.GPUs
	plans := make([]nodePlan, len(nodes))
	for i, count := range gpuCounts(len(machine.GPUs), nodes) {
		node := nodes[i]
		plan := nodePlan{NodeInfo: NodeInfo{
			Host:     hostName(i + 1),
			Label:    node.Label,
			Rack:     "/" + strings.TrimPrefix(cmp.Or(node.Rack, defaultRack), "/"),
			MemoryMB: cmp.Or(node.MemoryMB, memoryMB),
			CPUs:     cmp.Or(node.CPUs, max(machine.CPUs/len(nodes), floorCPUs)),
			GPUs:     count,
			GPUType:  node.GPUType,
		}}
		if machine.GPUs != nil {
			own := unclaimed[:min(count, len(unclaimed))]
			unclaimed = unclaimed[len(own):]
			plan.assign(machine, own, log.WithField("node", plan.Host))
		} else {
			for index := range count {
				plan.Devices = append(plan.Devices, nodemanager.GPU{Index: index})
			}
		}
		plans[i] = plan
	}
	return plans
}

// gpuCounts gives the nodes that declare no number equal parts of what the others leave.
func gpuCounts(detected int, nodes []configs.Node) []int {
	undeclared := 0
	for _, node := range nodes {
		if node.GPUs == nil {
			undeclared++
		} else {
			detected = max(detected-*node.GPUs, 0)
		}
	}
	counts := make([]int, len(nodes))
	for i, node := range nodes {
		if node.GPUs != nil {
			counts[i] = *node.GPUs
			continue
		}
		counts[i] = min((detected+undeclared-1)/undeclared, maxGPUs)
		detected -= counts[i]
		undeclared--
	}
	return counts
}

func (p *nodePlan) assign(machine nodemanager.Machine, gpus []nodemanager.GPU, log logrus.FieldLogger) {
	p.Devices = gpus
	p.hardware = gpus
	p.devices = []int{}
	declaredType, mixed := p.GPUType, false
	for _, gpu := range gpus {
		p.devices = append(p.devices, gpu.Index)
		p.GPUType = cmp.Or(p.GPUType, gpu.Name)
		mixed = mixed || gpu.Name != gpus[0].Name
	}
	if mixed && declaredType == "" {
		log.Warnf("The node's GPUs differ, and it takes the type of the first, %s; declare a virtual node for each type", p.GPUType)
	}
	if len(gpus) < p.GPUs {
		log.Warnf("Only %d of the node's %d GPUs are real: a task that is given another sees no device", len(gpus), p.GPUs)
		return
	}
	p.GPUTopology = machine.Topology(p.devices)
}
