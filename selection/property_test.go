package selection

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

// The tests draw from six dynamic ports, so that ports often run out.
const testMinPort = defaultMaxPort - 5

// model is the naive twin of a SelectionManager: plain nodes, checked port by port.
type model map[string]Node

func (m model) portFree(n Node, port int) bool {
	for _, other := range m {
		sameMachine := other.Name == n.Name || other.Machine != "" && other.Machine == n.Machine
		if sameMachine && other.TakenPorts.Has(port) {
			return false
		}
	}
	return n.PortRanges.IsZero() || n.PortRanges.Has(port)
}

func (m model) dynamicPorts(n Node, r Request) []int {
	pool := n.PortRanges
	if pool.IsZero() {
		pool = portSpan(testMinPort, defaultMaxPort)
	}
	return slices.DeleteFunc(pool.Ports(), func(port int) bool { return r.FixedPorts.Has(port) || !m.portFree(n, port) })
}

func (m model) fits(n Node, r Request) bool {
	gpus, usable := r.GPUs, n.FreeGPUs.Without(n.QuarantinedGPUs)
	if r.GPUMask != 0 {
		gpus = r.GPUMask.Len()
	}
	_, hostAvoided := r.AvoidHosts[n.Name]
	_, rackAvoided := r.AvoidRacks[n.Rack]
	return n.Closed == "" && !hostAvoided && !rackAvoided && n.Label == r.Label && (!r.NoGPUNodes || n.TotalGPUs == 0) &&
		(r.GPUTypes == nil || slices.ContainsFunc(r.GPUTypes, func(name string) bool { return strings.EqualFold(name, n.GPUType) })) &&
		n.FreeMilliCPU >= r.MilliCPU && n.FreeMemoryMB >= r.MemoryMB &&
		n.FreeGPUCount >= gpus && usable.Len() >= gpus && usable.Contains(r.GPUMask) &&
		!slices.ContainsFunc(r.FixedPorts.Ports(), func(port int) bool { return !m.portFree(n, port) }) &&
		len(m.dynamicPorts(n, r)) >= r.DynamicPorts
}

func (m model) fitsEmpty(n Node, r Request) bool { return model{}.fits(n.Emptied(), r) }

func (m model) fitsEver(n Node, r Request) bool {
	n.Closed = ""
	n.QuarantinedGPUs = 0
	r.AvoidHosts = nil
	r.AvoidRacks = nil
	return m.fitsEmpty(n, r)
}

func (m model) names(test func(Node, Request) bool, r Request) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(name string) bool { return !test(m[name], r) })
}

// grant is a placement and the request that it answered.
type grant struct {
	Placement
	request Request
}

func (m model) take(t *rapid.T, g grant) {
	n, r := m[g.Node], g.request
	if !m.fits(n, r) {
		t.Fatalf("%+v does not fit on %+v", r, n)
	}
	if !n.FreeGPUs.Without(n.QuarantinedGPUs).Contains(g.GPUs) || !g.GPUs.Contains(r.GPUMask) || g.GPUs.Len() != r.gpuCount() {
		t.Fatalf("got GPUs %v for %+v on %+v", g.GPUs, r, n)
	}
	dynamic := g.Ports.Without(r.FixedPorts)
	if !r.FixedPorts.Without(g.Ports).IsZero() || dynamic.Len() != r.DynamicPorts ||
		!dynamic.Without(framework.PortsOf(m.dynamicPorts(n, r)...)).IsZero() {
		t.Fatalf("got ports %v for %+v on %+v", g.Ports, r, n)
	}
	n.FreeMilliCPU -= r.MilliCPU
	n.FreeMemoryMB -= r.MemoryMB
	n.FreeGPUCount -= g.GPUs.Len()
	n.FreeGPUs = n.FreeGPUs.Without(g.GPUs)
	n.TakenPorts = n.TakenPorts.Union(g.Ports)
	m[n.Name] = n
}

func (m model) giveBack(g grant) {
	n, r := m[g.Node], g.request
	n.FreeMilliCPU += r.MilliCPU
	n.FreeMemoryMB += r.MemoryMB
	n.FreeGPUCount += g.GPUs.Len()
	n.FreeGPUs = n.FreeGPUs.Union(g.GPUs)
	n.TakenPorts = n.TakenPorts.Without(g.Ports)
	m[n.Name] = n
}

func (m model) checkRefusal(t *rapid.T, r Request, err error) {
	noFit, ok := errors.AsType[*NoFitError](err)
	if !ok {
		t.Fatalf("got %v, want a *NoFitError", err)
	}
	must.Match(t, "the nodes that fit despite "+err.Error(), m.names(m.fits, r), nil)
	must.Equal(t, "Never in "+err.Error(), noFit.Never, len(m) > 0 && len(m.names(m.fitsEver, r)) == 0)
	tallied := 0
	for _, tally := range noFit.Tallies {
		tallied += tally.Nodes
	}
	must.Equal(t, "the nodes tallied in "+err.Error(), tallied, len(m))
}

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func rarely(t *rapid.T, label string) bool { return rapid.IntRange(0, 7).Draw(t, label) == 7 }

func drawName(t *rapid.T) string { return fmt.Sprint("n", rapid.IntRange(0, 24).Draw(t, "name")) }

func drawNode(t *rapid.T) Node {
	n := Node{
		Name: drawName(t), Rack: oneOf(t, "rack", "a", "b", "c"), Machine: oneOf(t, "machine", "", "", "m1", "m2"),
		GPUType: oneOf(t, "type", "T4", "t4", "V100", ""), TotalGPUs: oneOf(t, "gpus", 8, 4, 2, 0, 64),
		TotalMilliCPU: oneOf[int64](t, "cpu", 16_000, 8000), TotalMemoryMB: oneOf[int64](t, "memory", 8192, 4096),
	}.Emptied()
	if rapid.Bool().Draw(t, "busy") {
		n.FreeGPUs &= framework.GPUSet(rapid.Uint64().Draw(t, "free"))
		n.FreeGPUCount = rapid.IntRange(0, n.FreeGPUs.Len()).Draw(t, "count")
		n.FreeMilliCPU = rapid.Int64Range(0, n.TotalMilliCPU).Draw(t, "free cpu")
		n.FreeMemoryMB = rapid.Int64Range(0, n.TotalMemoryMB).Draw(t, "free memory")
		n.TakenPorts = framework.PortsOf(oneOf(t, "taken", 80, testMinPort+1, 3000))
	}
	if rapid.Bool().Draw(t, "linked") {
		n.Topology = mustParse(t, oneOf(t, "topology", twoPairs, cubeMesh))
	}
	if rarely(t, "labelled") {
		n.Label = "other"
	}
	if rarely(t, "closed") {
		n.Closed = "quarantined"
	}
	if rarely(t, "faulty") {
		n.QuarantinedGPUs = framework.GPUSet(rapid.Uint8().Draw(t, "quarantined"))
	}
	if rarely(t, "ranges") {
		n.PortRanges = framework.PortsOf(80, testMinPort+2, 3000, 3001)
	}
	return n
}

func drawRequest(t *rapid.T) Request {
	r := Request{
		GPUs: oneOf(t, "gpus", 1, 0, 2, 3, 8), MilliCPU: oneOf[int64](t, "cpu", 1000, 0, 4500, 12_000),
		MemoryMB: oneOf[int64](t, "memory", 512, 0, 3000, 8192), DynamicPorts: oneOf(t, "ports", 0, 0, 1, 3, 6),
		GPUTypes:   oneOf(t, "types", nil, nil, nil, []string{"T4"}, []string{"v100", "K80"}),
		NoGPUNodes: rarely(t, "no GPU nodes"),
	}
	if rarely(t, "masked") {
		r.GPUMask = framework.GPUSet(rapid.Uint8().Draw(t, "mask"))
	}
	if rarely(t, "labelled") {
		r.Label = "other"
	}
	if rarely(t, "fixed") {
		r.FixedPorts = framework.PortsOf(oneOf(t, "port", 80, 81, testMinPort+2))
	}
	if rarely(t, "avoiding") {
		r.AvoidHosts = map[string]string{drawName(t): "faulty"}
		r.AvoidRacks = map[string]string{"a": ""}
	}
	if rapid.Bool().Draw(t, "gang") {
		r.Gang = Gang{Hosts: rapid.SliceOfN(rapid.Custom(drawName), 0, 3).Draw(t, "hosts"), Remaining: rapid.IntRange(0, 9).Draw(t, "remaining")}
	}
	return r
}

// Nothing is granted twice or beyond capacity, and a fitting node is found whenever one exists.
func TestManagerAgreesWithModel(t *testing.T) {
	for _, policy := range []Policy{PolicyHeddle, PolicyLauncher} {
		t.Run(string(policy), rapid.MakeCheck(func(t *rapid.T) { checkAgainstModel(t, policy) }))
	}
}

func checkAgainstModel(t *rapid.T, policy Policy) {
	nodes := rapid.SliceOfNDistinct(rapid.Custom(drawNode), 0, 20, func(n Node) string { return n.Name }).Draw(t, "nodes")
	var demand Demand
	manager := New(nodes, Options{Policy: policy, Demand: &demand, MinPort: testMinPort})
	twin := model{}
	for _, n := range nodes {
		twin[n.Name] = n
	}
	var live, void []grant
	place := func(t *rapid.T) {
		request := drawRequest(t)
		demand.Observe(request, 1)
		placement, err := manager.SelectSingleNode(request)
		if err != nil {
			twin.checkRefusal(t, request, err)
			return
		}
		live = append(live, grant{placement, request})
		twin.take(t, grant{placement, request})
	}
	t.Repeat(map[string]func(*rapid.T){
		"place": place, "place again": place, "place more": place,
		"release": func(t *rapid.T) {
			if len(live) == 0 {
				t.Skip()
			}
			i := rapid.IntRange(0, len(live)-1).Draw(t, "grant")
			manager.Release(live[i].Placement)
			twin.giveBack(live[i])
			void = append(void, live[i])
			live = slices.Delete(live, i, i+1)
		},
		"release what no longer counts": func(t *rapid.T) {
			manager.Release(oneOf(t, "grant", append(void, grant{})...).Placement)
		},
		"eligible": func(t *rapid.T) {
			request := drawRequest(t)
			var got []string
			for _, n := range manager.Eligible(request) {
				got = append(got, n.Name)
			}
			must.Match(t, "the eligible nodes", got, twin.names(twin.fitsEmpty, request))
		},
		"": func(t *rapid.T) {
			for name, want := range twin {
				got, _ := manager.Node(name)
				if got.free() != want.free() || got.FreeGPUs != want.FreeGPUs || !got.TakenPorts.Equal(want.TakenPorts) {
					t.Fatalf("got %+v, want %+v", got, want)
				}
			}
		},
	})
}

// A cluster this large is only sampled, so the one fitting node is usually not in the sample.
func TestFindsTheOnlyFittingNodeAmongThousands(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	nodes := variedNodes(t, 3000, random)
	for i := range nodes {
		nodes[i].TakenPorts = framework.PortsOf(80)
	}
	for i, n := range nodes[:50] {
		nodes[i].TakenPorts = framework.PortSet{}
		manager := New(nodes, Options{})
		nodes[i] = n
		request := Request{GPUs: min(n.FreeGPUCount, 1), MilliCPU: n.FreeMilliCPU / 2, FixedPorts: framework.PortsOf(80)}
		must.Equal(t, "the node", mustPlace(t, manager, request).Node, n.Name)
	}
}

func TestSeedReplaysPlacements(t *testing.T) {
	run := func(seed uint64) (lines []string) {
		inputs := rand.New(rand.NewPCG(5, 6))
		var demand Demand
		manager := New(variedNodes(t, 500, inputs), Options{Rand: rand.New(rand.NewPCG(seed, 0)), Demand: &demand})
		for i, request := range variedRequests(300, inputs) {
			request.Gang.Remaining = i % 3
			demand.Observe(request, 1)
			p, err := manager.SelectSingleNode(request)
			lines = append(lines, fmt.Sprint(p.Node, p.GPUs, p.Ports, err))
		}
		return lines
	}
	must.Equal(t, "a second run with one seed", run(1), run(1))
	must.Equal(t, "two seeds choose the same ports", slices.Equal(run(1), run(2)), false)
}
