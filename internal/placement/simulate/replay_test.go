package simulate

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/test/support/must"
)

func traceOf(t *testing.T, nodes, pods string) Trace {
	t.Helper()
	return Trace{Nodes: must.Get(ReadNodes(strings.NewReader(nodes)))(t), Pods: must.Get(ReadPods(strings.NewReader(pods)))(t)}
}

func TestReplayCounts(t *testing.T) {
	// CPU lets 6 of 10 GPUs be used. Pods 7 to 10 are refused within capacity, and 11 to 13 beyond it.
	trace := traceOf(t, "cpu_milli,gpu\n3000,5\n3000,5", "cpu_milli,num_gpu\n1000,1\n1000,6\n3001,0")
	result := must.Get(Replay(trace, "", 7))(t)
	want := `{"policy":"heddle","seed":7,"nodes":2,"gpus":10,"droppedPods":2,"arrivals":13,"placed":6,` +
		`"finalAllocation":60,"firstRefusalAllocation":60,"refused":40,"firstRefusal":"0 of 2 nodes fit: 2 lack 1 free CPU"}`
	must.Equal(t, "the JSON", string(must.Get(json.Marshal(result))(t)), want)
	must.Contain(t, result.String(), "6 of 13 pods", " 40.00%")
}

func TestPoliciesGetTheSameArrivals(t *testing.T) {
	trace := traceOf(t, "gpu\n"+strings.Repeat("8\n", 50), "num_gpu\n0\n0\n1\n2\n8")
	arrivals := func(policy selection.Policy, seed int64) int {
		return must.Get(Replay(trace, policy, seed))(t).Arrivals
	}
	must.Equal(t, "the arrivals under another policy", arrivals("launcher", 1), arrivals("heddle", 1))
	must.Equal(t, "another seed gives as many", arrivals("heddle", 2) == arrivals("heddle", 1), false)
}

func TestReplayRefusesWhatCannotEnd(t *testing.T) {
	for want, trace := range map[string]Trace{
		"no node has a GPU":                  traceOf(t, "gpu\n0", "num_gpu\n1"),
		"no pod both asks for a GPU and fit": traceOf(t, "gpu\n2", "num_gpu\n0\n4"),
		"over the limit":                     traceOf(t, "gpu\n"+strings.Repeat("64\n", 100), "num_gpu\n1"+strings.Repeat("\n0", 1000)),
	} {
		_, err := Replay(trace, "", 1)
		must.Contain(t, fmt.Sprint(err), want)
	}
}
