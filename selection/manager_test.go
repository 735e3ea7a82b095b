package selection

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

func demandOf(requests ...Request) *Demand {
	var demand Demand
	for _, request := range requests {
		demand.Observe(request, 100)
	}
	return &demand
}

func TestChoiceOfNode(t *testing.T) {
	pairs := linked(mustParse(t, twoPairs))
	oneGPU := Request{GPUs: 1, MilliCPU: 8000, MemoryMB: 16 << 10}
	for _, test := range []struct {
		name    string
		nodes   []Node
		options Options
		request Request
	}{
		{
			name:    "keeps a whole node whole",
			nodes:   []Node{testNode("empty", 8), testNode("want", 8, freeGPUs(1, 2, 3, 4, 5, 6, 7), freeCPUs(88))},
			request: oneGPU,
		},
		{
			name:    "strands no GPU for lack of CPU",
			nodes:   []Node{testNode("tight", 8, freeGPUs(0, 1), freeCPUs(24)), testNode("want", 8, freeGPUs(0, 1, 2), freeCPUs(60))},
			options: Options{Demand: demandOf(oneGPU)},
			request: Request{GPUs: 1, MilliCPU: 24_000},
		},
		{
			name: "strands no GPU for lack of memory",
			nodes: []Node{
				testNode("tight", 8, freeGPUs(0, 1), func(n *Node) { n.FreeMemoryMB = 100 << 10 }),
				testNode("want", 8, freeGPUs(0, 1, 2)),
			},
			options: Options{Demand: demandOf(oneGPU)},
			request: Request{GPUs: 1, MemoryMB: 96 << 10},
		},
		{
			name:    "a CPU-only task takes CPUs that no GPU needs",
			nodes:   []Node{testNode("gpus", 8), testNode("want", 0)},
			request: Request{MilliCPU: 32_000},
		},
		{
			name:    "leaves a type in demand, even its fuller node",
			nodes:   []Node{testNode("t4", 8, ofType("T4"), freeGPUs(0, 1, 2)), testNode("want", 8)},
			options: Options{Demand: demandOf(Request{GPUs: 1, MilliCPU: 8000, GPUTypes: []string{"t4"}})},
			request: oneGPU,
		},
		{
			name: "saves the only node for a shape not yet seen",
			nodes: append(testNodes("want", 20, 8),
				testNode("big", 8, ofType("H100"), func(n *Node) {
					n.TotalMilliCPU = 128_000
					n.FreeMilliCPU = 128_000
				})),
			options: Options{Demand: demandOf(Request{GPUs: 1, MilliCPU: 16_000})},
			request: Request{GPUs: 1, MilliCPU: 16_000},
		},
		{
			name:    "takes the node whose free GPUs are linked",
			nodes:   []Node{testNode("split", 4, pairs, freeGPUs(1, 2)), testNode("want", 4, pairs, freeGPUs(2, 3)), testNode("apart", 4, pairs, freeGPUs(0, 3))},
			request: Request{GPUs: 2},
		},
		{
			name:    "joins its gang's node",
			nodes:   []Node{testNode("snug", 8, freeGPUs(0)), testNode("want", 8, freeGPUs(0, 1, 2, 3))},
			request: Request{GPUs: 1, Gang: Gang{Hosts: []string{"gone", "want"}, Remaining: 1}},
		},
		{
			name:    "joins its gang's rack",
			nodes:   []Node{testNode("snug", 8, freeGPUs(0)), testNode("full", 8, inRack("/b"), freeGPUs()), testNode("want", 8, inRack("/b"))},
			request: Request{GPUs: 1, Gang: Gang{Hosts: []string{"full"}, Remaining: 1}},
		},
		{
			name:    "a CPU-only task leaves its gang rather than strand GPUs",
			nodes:   []Node{testNode("gang", 8, freeCPUs(40)), testNode("want", 0)},
			request: Request{MilliCPU: 32_000, Gang: Gang{Hosts: []string{"gang"}, Remaining: 1}},
		},
		{
			name:    "launcher takes the fewest free GPUs, then the smallest node, then the least CPU",
			nodes:   []Node{testNode("a", 2), testNode("b", 8, freeGPUs(0), freeCPUs(8)), testNode("c", 4, freeGPUs(0)), testNode("want", 4, freeGPUs(3), freeCPUs(9))},
			options: Options{Policy: PolicyLauncher, CandidateNodesFactor: 1},
			request: oneGPU,
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			for range 2 {
				must.Contain(t, mustPlace(t, New(test.nodes, test.options), test.request).Node, "want")
				slices.Reverse(test.nodes)
			}
		})
	}
}

func tasksByNode(placements []Placement) map[string]int {
	counts := map[string]int{}
	for _, placement := range placements {
		counts[placement.Node]++
	}
	return counts
}

func TestGangTakesFewNodesAndRacks(t *testing.T) {
	manager := New(slices.Concat(
		testNodes("scraps", 30, 8, inRack("/a"), freeGPUs(0, 1)),
		testNodes("few", 2, 8, inRack("/b")),
		testNodes("enough", 3, 8, inRack("/c")),
		testNodes("alone", 1, 8, inRack("/d")),
	), Options{})
	placements := placeGang(t, manager, Request{GPUs: 2, MilliCPU: 4000, Gang: Gang{Remaining: 12}})
	must.Equal(t, "the nodes, all in one rack", tasksByNode(placements), map[string]int{"enough0": 4, "enough1": 4, "enough2": 4})
}

func TestGangWithoutRacksStartsWhereAllOfItFits(t *testing.T) {
	manager := New(append(testNodes("scraps", 30, 8, freeGPUs(0)), testNode("empty", 8), testNode("half", 8, freeGPUs(0, 1, 2, 3))), Options{})
	got := tasksByNode(placeGang(t, manager, Request{GPUs: 1, Gang: Gang{Remaining: 4}}))
	must.Equal(t, "the tasks by node", got, map[string]int{"half": 4})
}

func TestCPUOnlyTasksSpreadWhereThatIsFree(t *testing.T) {
	for name, nodes := range map[string][]Node{"no GPUs": testNodes("n", 3, 0), "CPU to spare": testNodes("n", 3, 4)} {
		manager := New(nodes, Options{})
		var placements []Placement
		for range 24 {
			placements = append(placements, mustPlace(t, manager, Request{MilliCPU: 1000, MemoryMB: 1024}))
		}
		must.Equal(t, name, tasksByNode(placements), map[string]int{"n0": 8, "n1": 8, "n2": 8})
	}
}

func TestLauncherDrawsAmongItsCandidatesAndTakesTheLowestGPUs(t *testing.T) {
	pairs := linked(mustParse(t, twoPairs))
	nodes := []Node{testNode("a", 4, pairs, freeGPUs(1, 2, 3)), testNode("b", 4, pairs, freeGPUs(1, 2)), testNode("c", 4)}
	manager := New(nodes, Options{Policy: PolicyLauncher})
	var placements []Placement
	for range 50 {
		placement := mustPlace(t, manager, Request{GPUs: 2})
		must.Equal(t, "the GPUs and their score", fmt.Sprint(placement.GPUs.Indexes(), placement.Score), "[1 2] 10")
		manager.Release(placement)
		placements = append(placements, placement)
	}
	must.Equal(t, "the nodes drawn", slices.Sorted(maps.Keys(tasksByNode(placements))), []string{"a", "b"})
}

func TestDynamicPortsSpreadOverTheirPool(t *testing.T) {
	for _, test := range []struct {
		options     Options
		first, last int
	}{
		{Options{}, 2000, 32767},
		{Options{MinPort: 20_000}, 20_000, 32767},
		{Options{MinPort: 40_000}, 40_000, 65535},
	} {
		ports := mustPlace(t, New(testNodes("n", 1, 0), test.options), Request{DynamicPorts: 500}).Ports.Ports()
		if low, high := ports[0]-test.first, test.last-ports[len(ports)-1]; min(low, high) < 0 || max(low, high) > 1000 {
			t.Errorf("%+v: got ports from %d to %d", test.options, ports[0], ports[len(ports)-1])
		}
	}
}

func TestPickOnNode(t *testing.T) {
	// As YARN reports it once the container is charged.
	node := testNode("n", 4, linked(mustParse(t, twoPairs)), freeGPUs(1, 2, 3), freeCPUs(-1), takenPorts(80), func(n *Node) { n.FreeGPUCount = 0 })
	request := Request{GPUs: 2, MilliCPU: 200_000, FixedPorts: framework.PortsOf(81), DynamicPorts: 2}
	got, err := PickOnNode(node, request, Options{})
	if err != nil || got.GPUs != framework.GPUsOf(2, 3) || got.Score != 200 || got.Ports.Len() != 3 || !got.Ports.Has(81) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, request := range []Request{{GPUs: 4}, {FixedPorts: framework.PortsOf(80)}, {GPUs: 1, GPUTypes: []string{"T4"}}} {
		if got, err := PickOnNode(node, request, Options{}); !errors.As(err, new(*NoFitError)) {
			t.Errorf("%+v: got %+v, %v, want a *NoFitError", request, got, err)
		}
	}
}

func TestNegativeRequestIsInvalid(t *testing.T) {
	if _, err := New(testNodes("n", 1, 8), Options{}).SelectSingleNode(Request{MemoryMB: -1}); err == nil || errors.As(err, new(*NoFitError)) {
		t.Errorf("got %v, want an error that is no *NoFitError", err)
	}
}

func TestParsePolicy(t *testing.T) {
	for name, want := range map[string]Policy{"": PolicyHeddle, "heddle": PolicyHeddle, "Launcher": PolicyLauncher, "best": ""} {
		if got, err := ParsePolicy(name); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", name, got, err)
		}
	}
}
