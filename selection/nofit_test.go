package selection

import (
	"fmt"
	"slices"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

func TestExplanations(t *testing.T) {
	const never = "; no node could ever hold this task"
	one := func(changes ...func(*Node)) []Node { return testNodes("n", 1, 8, changes...) }
	ranges := func(n *Node) { n.PortRanges = framework.PortsOf(5000, 5001) }
	for _, test := range []struct {
		nodes   []Node
		request Request
		want    string
	}{
		{
			slices.Concat(testNodes("a", 9, 8, takenPorts(8080)), testNodes("b", 31, 8, freeGPUs(0))),
			Request{GPUs: 4, FixedPorts: framework.PortsOf(80, 8080)},
			"0 of 40 nodes fit: 31 lack 4 free GPUs, 9 have port 8080 taken",
		},
		{
			[]Node{testNode("a", 8), testNode("b", 8, ofType("A100")), testNode("c", 0, ofType(""))},
			Request{GPUs: 1, GPUTypes: []string{"V10O"}},
			`0 of 3 nodes fit: 3 lack GPUs of type V10O; no node has the GPU type "V10O" (known types: A100, V100)` + never,
		},
		{
			[]Node{testNode("a", 8), testNode("b", 8, func(n *Node) { n.Label = "train" })},
			Request{Label: "trian"},
			`0 of 2 nodes fit: 2 lack the label "trian"; no node has the label "trian" (known labels: "", "train")` + never,
		},
		{
			[]Node{testNode("a", 8, closedAs("quarantined")), testNode("b", 2, closedAs("quarantined")), testNode("c", 8), testNode("d", 8, inRack("/x"))},
			Request{GPUs: 4, AvoidHosts: map[string]string{"c": "being migrated from"}, AvoidRacks: map[string]string{"/x": "being migrated from"}},
			"0 of 4 nodes fit: 2 are being migrated from, 1 has fewer than 4 GPUs, 1 is quarantined",
		},
		{nil, Request{}, "0 of 0 nodes fit: the cluster has no running node"},
		{testNodes("n", 2, 0), Request{GPUs: 1}, "0 of 2 nodes fit: 2 have no GPU" + never},
		{one(), Request{NoGPUNodes: true}, "0 of 1 node fit: 1 is kept for jobs that use GPUs" + never},
		{one(), Request{GPUMask: framework.GPUsOf(7, 8)}, "0 of 1 node fit: 1 lacks GPU 7,8" + never},
		{one(), Request{MilliCPU: 96_500}, "0 of 1 node fit: 1 has less than 96.5 CPUs" + never},
		{one(), Request{MemoryMB: 1 << 20}, "0 of 1 node fit: 1 has less than 1048576 MB of memory" + never},
		{one(ranges), Request{FixedPorts: framework.PortsOf(80)}, "0 of 1 node fit: 1 has port 80 outside the allowed ranges" + never},
		{one(ranges), Request{DynamicPorts: 3}, "0 of 1 node fit: 1 has fewer than 3 dynamic ports" + never},
		{one(ranges, takenPorts(5000)), Request{DynamicPorts: 2}, "0 of 1 node fit: 1 lacks 2 free ports"},
		{one(func(n *Node) { n.QuarantinedGPUs = 1 }), Request{GPUs: 8}, "0 of 1 node fit: 1 has GPUs in quarantine (GPU 0 of n0)"},
		{one(freeGPUs(1), func(n *Node) { n.QuarantinedGPUs = 0b10 }), Request{GPUs: 1}, "0 of 1 node fit: 1 has GPUs in quarantine (GPU 1 of n0)"},
		{one(freeGPUs(1), func(n *Node) { n.QuarantinedGPUs = 0b10 }), Request{GPUs: 2}, "0 of 1 node fit: 1 lacks 2 free GPUs"},
		{one(func(n *Node) { n.FreeGPUCount = 1 }), Request{GPUs: 2}, "0 of 1 node fit: 1 lacks 2 free GPUs"},
		{one(freeGPUs(1)), Request{GPUMask: 1}, "0 of 1 node fit: 1 has GPU 0 in use"},
		{one(freeCPUs(0)), Request{MilliCPU: 1000}, "0 of 1 node fit: 1 lacks 1 free CPU"},
		{one(func(n *Node) { n.FreeMemoryMB = -5 }), Request{MemoryMB: 512}, "0 of 1 node fit: 1 lacks 512 MB of free memory"},
	} {
		_, err := New(test.nodes, Options{}).SelectSingleNode(test.request)
		must.Equal(t, "the error", fmt.Sprint(err), test.want)
	}
}
