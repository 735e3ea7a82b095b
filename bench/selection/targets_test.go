// A replay has one goroutine, and takes many times as long under the race
// detector. `make test` runs these tests without it.

//go:build !race

package main

import (
	"testing"

	"github.com/heddle/heddle/internal/placement/simulate"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

func openb(t *testing.T) simulate.Trace {
	t.Helper()
	return must.Get(simulate.LoadTrace(shareddata.Path(t, "openb", "openb_node_list_gpu_node.csv"), shareddata.Path(t, "openb", "openb_pod_list_default.csv")))(t)
}

func mean(t *testing.T, trace simulate.Trace, mix Mix, policy selection.Policy, seeds int) simulate.Figures {
	t.Helper()
	t.Parallel()
	trace.Pods = mix.Apply(trace.Pods, 1)
	figures := must.Get(Mean(trace, policy, 1, seeds))(t)
	t.Logf("%+v", figures)
	return figures
}

var constrained = Mix{ConstrainedShare: 1.0 / 3, Specs: PublishedSpecs()}

// The command itself replays many more lists.
func TestTargets(t *testing.T) {
	trace := openb(t)
	for name, test := range map[string]struct {
		mix   Mix
		worst simulate.Figures
	}{
		"default":        {Mix{}, simulate.Figures{FinalAllocation: 99.8, FirstRefusalAllocation: 99, Refused: 1}},
		"named models":   {constrained, simulate.Figures{FinalAllocation: 95, FirstRefusalAllocation: 60, Refused: 6}},
		"heavy in 8-GPU": {Mix{EightGPUShare: 0.4}, simulate.Figures{FinalAllocation: 99.5, Refused: 1}},
		"heavy in CPU":   {Mix{CPUOnlyShare: 0.28}, simulate.Figures{FinalAllocation: 99.5, Refused: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			got, worst := mean(t, trace, test.mix, selection.PolicyHeddle, 5), test.worst
			if got.FinalAllocation < worst.FinalAllocation || got.FirstRefusalAllocation < worst.FirstRefusalAllocation || got.Refused > worst.Refused {
				t.Errorf("got %+v, want no worse than %+v", got, worst)
			}
		})
	}
}

// The baseline is a fair one only while it behaves as FrameworkLauncher does.
func TestBaseline(t *testing.T) {
	got := mean(t, openb(t), constrained, selection.PolicyLauncher, 2)
	if got.FirstRefusalAllocation < 6 || got.FirstRefusalAllocation > 10 || got.Refused < 18 || got.Refused > 23 {
		t.Errorf("got %+v, want a first refusal near 8 and about 20 refused", got)
	}
}
