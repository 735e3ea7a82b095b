package configs

import (
	"cmp"
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/syntax"
	"github.com/heddle/heddle/internal/embedded"
)

const (
	// nodesKey is a number of equal nodes or, in a file, a list of nodes.
	nodesKey = "nodes"
	maxNodes = 200
)

type nodeDraft embedded.Node

func (n *nodeDraft) cpus() value   { return number(&n.CPUs, 1, unbounded) }
func (n *nodeDraft) memory() value { return megabytes(&n.MemoryMB, 1) }

func (n *nodeDraft) gpus() value {
	count := new(int)
	gpus := number(count, 0, framework.MaxGPUs)
	return value{func(in input) error { n.GPUs = count; return gpus.set(in) }, gpus.show, gpus.placeholder}
}

func (n *nodeDraft) settings() []setting {
	return []setting{
		{key: "gpus", value: n.gpus()},
		{key: "cpus", value: n.cpus()},
		{key: "memory-mb", value: n.memory()},
		{key: "label", value: text(&n.Label)},
		{key: "rack", value: text(&n.Rack)},
		{key: "gpu-type", value: text(&n.GPUType)},
	}
}

func (f *file) readNodes(list *syntax.Node) {
	if len(list.Items) > maxNodes {
		f.fail(list.Line, "%s lists %d nodes, but may list at most %d", nodesKey, len(list.Items), maxNodes)
		return
	}
	f.nodes = make([]nodeDraft, len(list.Items))
	for i, item := range list.Items {
		if item.Kind != syntax.Map {
			f.fail(item.Line, "a node is %s, but must be an object with keys such as gpus and label", item)
		}
		settings := f.nodes[i].settings()
		for _, member := range item.Members {
			at := findKey(keysOf(settings), member.Key)
			if at < 0 {
				f.unknown(member.Key, member.Line, keysOf(settings))
			} else if given, ok := f.entryOf(member.Key, member); ok {
				f.problems = append(f.problems, given.apply(settings[at].value))
			}
		}
	}
}

// nodes merges the node settings. A number of nodes overrides the file's list.
func (d *draft) nodes(listed []nodeDraft) []embedded.Node {
	if d.nodeCount > 0 || len(listed) == 0 && d.everyNode != (nodeDraft{}) {
		return slices.Repeat([]embedded.Node{embedded.Node(d.everyNode)}, max(d.nodeCount, 1))
	}
	var nodes []embedded.Node
	for _, node := range listed {
		node.GPUs = cmp.Or(node.GPUs, d.everyNode.GPUs)
		node.CPUs = cmp.Or(node.CPUs, d.everyNode.CPUs)
		node.MemoryMB = cmp.Or(node.MemoryMB, d.everyNode.MemoryMB)
		nodes = append(nodes, embedded.Node(node))
	}
	return nodes
}
