package configs

import (
	"cmp"
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/syntax"
)

const (
	// nodesKey is a number of equal nodes or, in a file, a list of nodes.
	nodesKey = "nodes"
	maxNodes = 200
)

// Node declares a virtual node of the embedded cluster. A size left out is detected.
type Node struct {
	MemoryMB int64
	CPUs     int
	// GPUs is nil for an equal part of the machine's. Declared GPUs need no hardware.
	GPUs    *int
	Label   string
	Rack    string
	GPUType string
}

func (n *Node) cpus() value   { return number(&n.CPUs, 1, unbounded) }
func (n *Node) memory() value { return megabytes(&n.MemoryMB, 1) }

func (n *Node) gpus() value {
	count := new(int)
	gpus := number(count, 0, framework.MaxGPUs)
	return value{func(in input) error { n.GPUs = count; return gpus.set(in) }, gpus.show, gpus.placeholder}
}

func (n *Node) settings() []setting {
	return []setting{
		{key: "gpus", value: n.gpus()},
		{key: "cpus", value: n.cpus()},
		{key: "memory-mb", value: n.memory()},
		{key: "label", value: verbatim(&n.Label)},
		{key: "rack", value: verbatim(&n.Rack)},
		{key: "gpu-type", value: verbatim(&n.GPUType)},
	}
}

func (f *file) readNodes(list *syntax.Node) {
	if len(list.Items) > maxNodes {
		f.fail(list.Line, "%s lists %d nodes, but may list at most %d", nodesKey, len(list.Items), maxNodes)
		return
	}
	if f.nodes != nil {
		f.fail(list.Line, "%s is given a second list; make them one", nodesKey)
	}
	f.nodes = make([]Node, len(list.Items))
	for i, item := range list.Items {
		if item.Kind != syntax.Map {
			f.fail(item.Line, "a node is %s, but must be an object with keys such as gpus and label", item)
		}
		settings := f.nodes[i].settings()
		lines := map[int]int{}
		for _, member := range item.Members {
			switch at := findKey(keysOf(settings), member.Key); {
			case isExtension(member.Key):
			case at < 0:
				f.unknown(member.Key, member.Line, keysOf(settings))
			case lines[at] > 0:
				f.fail(member.Line, "%s repeats line %d of the same node; keep one, or start another node with -", member.Key, lines[at])
			default:
				lines[at] = member.Line
				f.read(member, settings[at].value)
			}
		}
	}
}

// nodes merges the node settings. A number of nodes overrides the file's list.
func (d *draft) nodes(listed []Node) []Node {
	if d.nodeCount > 0 || len(listed) == 0 && d.everyNode != (Node{}) {
		return slices.Repeat([]Node{d.everyNode}, max(d.nodeCount, 1))
	}
	var nodes []Node
	for _, node := range listed {
		node.GPUs = cmp.Or(node.GPUs, d.everyNode.GPUs)
		node.CPUs = cmp.Or(node.CPUs, d.everyNode.CPUs)
		node.MemoryMB = cmp.Or(node.MemoryMB, d.everyNode.MemoryMB)
		nodes = append(nodes, node)
	}
	return nodes
}
