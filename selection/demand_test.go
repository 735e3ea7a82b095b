package selection

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func marshal(t *testing.T, demand Demand) string {
	t.Helper()
	data := must.Get(json.Marshal(demand))(t)
	return string(data)
}

func TestSimilarRequestsShareAShape(t *testing.T) {
	var demand Demand
	demand.Observe(Request{MilliCPU: 1000}, 5)
	demand.Observe(Request{GPUs: 1}, 0)
	demand.Observe(Request{GPUs: 2, MilliCPU: 12_000, GPUTypes: []string{"V100", "t4"}}, 1)
	demand.Observe(Request{GPUMask: 0b101, MilliCPU: 13_000, GPUTypes: []string{"T4", "v100", "T4"}}, 1)
	if len(demand.shapes) != 1 || demand.shapes[0].Types != "t4,v100" || math.Round(demand.shapes[0].MilliCPU) != 12_500 {
		t.Errorf("got %s", marshal(t, demand))
	}
}

func TestDemandFades(t *testing.T) {
	var demand Demand
	demand.Observe(Request{GPUs: 8}, 100)
	for range demandHalfLife {
		demand.Observe(Request{GPUs: 1}, 1)
	}
	if got := demand.shapes[0].Weight; math.Round(got) != 50 {
		t.Errorf("100 tasks weigh %v after one half-life", got)
	}
	demand.Observe(Request{GPUs: 1}, 1_000_000)
	if demand.shapes[0].Weight < 45 {
		t.Errorf("one huge job left them a weight of %v", demand.shapes[0].Weight)
	}
}

func TestMergeIsLikeObserving(t *testing.T) {
	first, second := Request{GPUs: 1, Label: "a"}, Request{GPUs: 4, GPUTypes: []string{"T4"}}
	merged := demandOf(first, second)
	before := merged.Clone()
	merged.Merge(*demandOf(second))
	if got, want := marshal(t, *merged), marshal(t, *demandOf(first, second, second)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if marshal(t, before) != marshal(t, *demandOf(first, second)) {
		t.Error("a clone changed with its original")
	}
}

func TestFullDemandStaysSmallAndStillLearns(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var demand Demand
	for range 5000 {
		demand.Observe(Request{GPUs: 1 + random.IntN(8), MilliCPU: random.Int64N(1e5), MemoryMB: random.Int64N(1e6)}, 1)
	}
	demand.Observe(Request{GPUs: 1, GPUTypes: []string{"new"}}, 1)
	if size := len(marshal(t, demand)); size > 32<<10 {
		t.Errorf("the JSON has %d bytes", size)
	}
	if !slices.ContainsFunc(demand.shapes, func(s shape) bool { return s.Types == "new" }) {
		t.Error("the latest shape is missing")
	}
}

// Whatever the store holds, it reads back as written and placement goes on.
func FuzzDemandJSON(f *testing.F) {
	f.Add(`[{"gpus":2,"milliCpu":12000,"memoryMB":1024,"types":"t4,v100","label":"a","weight":3.5}]`)
	f.Add(`[{"gpus":-1,"weight":1},{"gpus":1,"weight":-1},{"gpus":1,"milliCpu":1e300,"weight":1},{"gpus":1,"weight":1e-320}]`)
	f.Add(`null`)
	f.Fuzz(func(t *testing.T, text string) {
		var demand, again Demand
		if json.Unmarshal([]byte(text), &demand) != nil {
			return
		}
		if err := json.Unmarshal([]byte(marshal(t, demand)), &again); err != nil || marshal(t, again) != marshal(t, demand) {
			t.Errorf("%s read back as %s, %v", marshal(t, demand), marshal(t, again), err)
		}
		mustPlace(t, New(testNodes("n", 2, 8), Options{Demand: &demand}), Request{GPUs: 1})
	})
}
