package selection

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

// TestMain seeds the property tests. The flags -rapid.seed and -rapid.checks still override these.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "300"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// twoPairs is two NVLink pairs, on one socket each.
const twoPairs = `	GPU0	GPU1	GPU2	GPU3	NIC0	CPU Affinity	NUMA Affinity	GPU NUMA ID
GPU0	 X 	NV2	SYS	SYS	PIX	0-7,16-23	0		N/A
GPU1	NV2	 X 	SYS	SYS	PXB	0-7,16-23	0		N/A
GPU2	SYS	SYS	 X 	NV2	SYS	8-15,24-31	1		N/A
GPU3	SYS	SYS	NV2	 X 	SYS	8-15,24-31	1		N/A
NIC0	PIX	PXB	SYS	SYS	 X

Legend:

  X    = Self
  NV#  = Bonded NVLinks
`

// cubeMesh links each GPU to the three of its own face and to one of the other.
var cubeMesh = matrix(8, func(a, b int) string {
	switch a ^ b {
	case 1, 2:
		return "NV1"
	case 3, 4:
		return "NV2"
	}
	return "SYS"
}, func(gpu int) int { return gpu / 4 })

// matrix writes a topology from the link of each pair a < b and the NUMA node of each GPU.
func matrix(gpus int, link func(a, b int) string, numa func(gpu int) int) string {
	var text strings.Builder
	for a := range gpus {
		fmt.Fprintf(&text, "GPU%d", a)
		for b := range gpus {
			if a == b {
				text.WriteString("\tX")
			} else {
				text.WriteString("\t" + link(min(a, b), max(a, b)))
			}
		}
		fmt.Fprintf(&text, "\t0-63\t%d\n", numa(a))
	}
	return text.String()
}

func mustParse(t must.T, text string) *Topology { return must.Get(ParseTopology(text))(t) }

// testNode returns an empty node of 96 CPUs and 384 GB, with the changes applied.
func testNode(name string, gpus int, changes ...func(*Node)) Node {
	n := Node{Name: name, Rack: "/rack", GPUType: "V100", TotalGPUs: gpus, TotalMilliCPU: 96_000, TotalMemoryMB: 384 << 10}.Emptied()
	for _, change := range changes {
		change(&n)
	}
	return n
}

func testNodes(prefix string, count, gpus int, changes ...func(*Node)) []Node {
	nodes := make([]Node, count)
	for i := range nodes {
		nodes[i] = testNode(fmt.Sprint(prefix, i), gpus, changes...)
	}
	return nodes
}

func freeGPUs(gpus ...int) func(*Node) {
	return func(n *Node) {
		n.FreeGPUs = framework.GPUsOf(gpus...)
		n.FreeGPUCount = len(gpus)
	}
}

func freeCPUs(cpus int64) func(*Node)   { return func(n *Node) { n.FreeMilliCPU = cpus * 1000 } }
func ofType(name string) func(*Node)    { return func(n *Node) { n.GPUType = name } }
func inRack(name string) func(*Node)    { return func(n *Node) { n.Rack = name } }
func onMachine(name string) func(*Node) { return func(n *Node) { n.Machine = name } }
func closedAs(why string) func(*Node)   { return func(n *Node) { n.Closed = why } }
func linked(t *Topology) func(*Node)    { return func(n *Node) { n.Topology = t } }

func takenPorts(ports ...int) func(*Node) {
	return func(n *Node) { n.TakenPorts = framework.PortsOf(ports...) }
}

func mustPlace(t testing.TB, m *SelectionManager, request Request) Placement {
	t.Helper()
	return must.Get(m.SelectSingleNode(request))(t)
}

// placeGang places the gang's remaining tasks as an AM would.
func placeGang(t testing.TB, m *SelectionManager, request Request) []Placement {
	t.Helper()
	var placements []Placement
	for ; request.Gang.Remaining > 0; request.Gang.Remaining-- {
		placement := mustPlace(t, m, request)
		request.Gang.Hosts = append(request.Gang.Hosts, placement.Node)
		placements = append(placements, placement)
	}
	return placements
}
