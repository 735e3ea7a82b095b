package main

import (
	"math"
	"slices"
	"testing"

	"github.com/heddle/heddle/internal/placement/simulate"
	"github.com/heddle/heddle/test/support/must"
)

func TestMixReachesItsShares(t *testing.T) {
	base := append(slices.Repeat([]simulate.Pod{{GPUs: 1}}, 10_000), simulate.Pod{GPUs: 8}, simulate.Pod{})
	specs := []Spec{{[]string{"T4"}, 3}, {[]string{"G2"}, 1}}
	pods := Mix{EightGPUShare: 0.4, CPUOnlyShare: 0.25, ConstrainedShare: 0.5, Specs: specs}.Apply(base, 1)
	count := func(test func(simulate.Pod) bool) (n float64) {
		for _, pod := range pods {
			if test(pod) {
				n++
			}
		}
		return n
	}
	eights, ones := count(func(p simulate.Pod) bool { return p.GPUs == 8 }), count(func(p simulate.Pod) bool { return p.GPUs == 1 })
	named := count(func(p simulate.Pod) bool { return p.Models != nil })
	for name, shares := range map[string][2]float64{
		"8-GPU":    {8 * eights / (8*eights + ones), 0.4},
		"CPU-only": {1 - (eights+ones)/float64(len(pods)), 0.25},
		"named":    {named / (eights + ones), 0.5},
		"T4":       {count(func(p simulate.Pod) bool { return slices.Contains(p.Models, "T4") }) / named, 0.75},
	} {
		if math.Abs(shares[0]-shares[1]) > 0.02 {
			t.Errorf("%s: got %.3f, want %.2f", name, shares[0], shares[1])
		}
	}
	must.Equal(t, "the given list changed", slices.ContainsFunc(base, func(p simulate.Pod) bool { return p.Models != nil }), false)
}
