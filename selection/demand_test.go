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
	return string(must.Get(json.Marshal(demand))(t))
}

func TestSimilarRequestsShareAShape(t *testing.T) {
	var demand Demand
	demand.Observe(Request{MilliCPU: 1000}, 5)
	demand.Observe(Request{GPUs: 1}, 0)
	demand.Observe(Request{GPUs: 2, MilliCPU: 12_000, GPUTypes: []string{"V100", "t4"}}, 1)
	demand.Observe(Request{GPUMask: 0b101, MilliCPU: 13_000, GPUTypes: []string{"T4", "v100", "T4"}}, 1)
	must.Equal(t, "the number of shapes", len(demand.shapes), 1)
	must.Equal(t, "the shape", []any{demand.shapes[0].Types, math.Round(demand.shapes[0].MilliCPU)}, []any{"t4,v100", 12_500.0})
}

func TestDemandFades(t *testing.T) {
	var demand Demand
	demand.Observe(Request{GPUs: 8}, 100)
	for range demandHalfLife {
		demand.Observe(Request{GPUs: 1}, 1)
	}
	must.Equal(t, "the weight of 100 tasks after one half-life", math.Round(demand.shapes[0].Weight), 50)
	demand.Observe(Request{GPUs: 1}, 1_000_000)
	must.Equal(t, "most of it outlasts one huge job", demand.shapes[0].Weight >= 45, true)
}

func TestMergeIsLikeObserving(t *testing.T) {
	first, second := Request{GPUs: 1, Label: "a"}, Request{GPUs: 4, GPUTypes: []string{"T4"}}
	merged := demandOf(first, second)
	before := merged.Clone()
	merged.Merge(*demandOf(second))
	must.Equal(t, "the merged demand", marshal(t, *merged), marshal(t, *demandOf(first, second, second)))
	must.Equal(t, "the earlier clone", marshal(t, before), marshal(t, *demandOf(first, second)))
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
	must.Equal(t, "it is kept", slices.ContainsFunc(demand.shapes, func(s shape) bool { return s.Types == "new" }), true)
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
		must.Succeed(t, json.Unmarshal([]byte(marshal(t, demand)), &again))
		must.Equal(t, "what is read back", marshal(t, again), marshal(t, demand))
		mustPlace(t, New(testNodes("n", 2, 8), Options{Demand: &demand}), Request{GPUs: 1})
	})
}
