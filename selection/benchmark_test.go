package selection

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

// variedNodes returns half-full nodes of which hardly any two are alike.
func variedNodes(t testing.TB, count int, random *rand.Rand) []Node {
	types := []string{"T4", "P100", "V100", "A10", "A100", "H100", "L4"}
	mesh := mustParse(t, cubeMesh)
	nodes := make([]Node, count)
	for i := range nodes {
		gpus := []int{2, 4, 8, 8}[random.IntN(4)]
		n := Node{
			Name: fmt.Sprint("node", i), Rack: fmt.Sprint("/rack", i/40), GPUType: types[random.IntN(len(types))], TotalGPUs: gpus,
			TotalMilliCPU: int64(32+16*random.IntN(7)) * 1000, TotalMemoryMB: int64(128+128*random.IntN(6)) << 10,
			FreeGPUs:   framework.GPUSet(random.IntN(1 << gpus)),
			TakenPorts: framework.PortsOf(2000+random.IntN(30000), 2000+random.IntN(30000), 8080+random.IntN(4)),
		}
		n.FreeGPUCount = n.FreeGPUs.Len()
		n.FreeMilliCPU = random.Int64N(n.TotalMilliCPU)
		n.FreeMemoryMB = random.Int64N(n.TotalMemoryMB)
		if gpus == 8 {
			n.Topology = mesh
		}
		nodes[i] = n
	}
	return nodes
}

// variedRequests never repeat a size, so that no cache of answers could help.
func variedRequests(count int, random *rand.Rand) []Request {
	requests := make([]Request, count)
	for i := range requests {
		r := Request{GPUs: []int{0, 1, 1, 1, 1, 1, 2, 4}[random.IntN(8)], DynamicPorts: random.IntN(3)}
		r.MilliCPU = 1000 + random.Int64N(15000)
		r.MemoryMB = 2048 + random.Int64N(60000)
		if r.GPUs > 0 && random.IntN(5) == 0 {
			r.GPUTypes = []string{[]string{"T4", "V100", "A100"}[random.IntN(3)]}
		}
		if random.IntN(10) == 0 {
			r.FixedPorts = framework.PortsOf(8080)
		}
		requests[i] = r
	}
	return requests
}

// workload keeps a cluster half full: each step places a task and releases an earlier one.
type workload struct {
	manager  *SelectionManager
	demand   Demand
	requests []Request
	running  [64]Placement
	steps    int
	elapsed  time.Duration
}

func newWorkload(b *testing.B, policy Policy, nodes int) *workload {
	random := rand.New(rand.NewPCG(1, 2))
	w := &workload{requests: variedRequests(1<<14, random)}
	for _, request := range w.requests {
		w.demand.Observe(request, 1)
	}
	w.manager = New(variedNodes(b, nodes, random), Options{Policy: policy, Demand: &w.demand})
	return w
}

func (w *workload) run(b *testing.B, steps int) {
	start := time.Now()
	for range steps {
		slot := &w.running[w.steps%len(w.running)]
		w.manager.Release(*slot)
		var err error
		*slot, err = w.manager.SelectSingleNode(w.requests[w.steps%len(w.requests)])
		must.Succeed(b, err)
		w.steps++
	}
	w.elapsed += time.Since(start)
}

func (w *workload) microsPerStep() float64 { return w.elapsed.Seconds() * 1e6 / float64(w.steps) }

// BenchmarkDecision times a decision with its index updates, its share of
// refreshing the scarcities and one release. The three workloads take turns, so that they meet
// the same noise.
func BenchmarkDecision(b *testing.B) {
	small, large := newWorkload(b, PolicyHeddle, 1000), newWorkload(b, PolicyHeddle, 10_000)
	baseline := newWorkload(b, PolicyLauncher, 10_000)
	for b.Loop() {
		small.run(b, 2000)
		large.run(b, 2000)
		baseline.run(b, 40)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(small.microsPerStep(), "µs/heddle-1k")
	b.ReportMetric(large.microsPerStep(), "µs/heddle-10k")
	b.ReportMetric(baseline.microsPerStep(), "µs/launcher-10k")
	b.ReportMetric(baseline.microsPerStep()/large.microsPerStep(), "launcher÷heddle")
	b.ReportMetric(large.microsPerStep()/small.microsPerStep(), "10k÷1k")
}

// BenchmarkGang times each task of a gang of 256 on 10,000 nodes in 250 racks.
func BenchmarkGang(b *testing.B) {
	const tasks = 256
	manager := newWorkload(b, PolicyHeddle, 10_000).manager
	for b.Loop() {
		request := Request{GPUs: 2, MilliCPU: 8000, MemoryMB: 32 << 10, DynamicPorts: 1, Gang: Gang{Remaining: tasks}}
		for _, placement := range placeGang(b, manager, request) {
			manager.Release(placement)
		}
	}
	b.ReportMetric(b.Elapsed().Seconds()*1e6/float64(b.N*tasks), "µs/task")
}

// BenchmarkRefusal times the explanation of a request that none of 10,000 nodes fits.
func BenchmarkRefusal(b *testing.B) {
	manager := newWorkload(b, PolicyHeddle, 10_000).manager
	for b.Loop() {
		if _, err := manager.SelectSingleNode(Request{GPUs: 8, MilliCPU: 128_000}); err == nil {
			b.Fatal("the request fits")
		}
	}
}

// BenchmarkNew times building a manager of 10,000 nodes, up to its first decision.
func BenchmarkNew(b *testing.B) {
	w := newWorkload(b, PolicyHeddle, 0)
	nodes := variedNodes(b, 10_000, rand.New(rand.NewPCG(1, 2)))
	for b.Loop() {
		mustPlace(b, New(nodes, Options{Demand: &w.demand}), Request{GPUs: 1})
	}
}
