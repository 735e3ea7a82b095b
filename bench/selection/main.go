// Command selection replays many pod lists under both placement policies and
// prints a Markdown table of the means.
//
//	go run ./bench/selection [-data DIR] [-first-seed N] [-seeds N] [-only TEXT]
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/heddle/heddle/internal/placement/simulate"
	"github.com/heddle/heddle/selection"
)

type list struct {
	name string
	mix  Mix
}

func lists() []list {
	named := func(share float64, specs []Spec) Mix { return Mix{ConstrainedShare: share, Specs: specs} }
	published := PublishedSpecs()
	return []list{
		{"default", Mix{}},
		{"a third name models", named(1.0/3, published)},
		{"a quarter name models", named(0.25, published)},
		{"a third name models, more T4", named(1.0/3, reweighed(62, 12, 10, 6, 4, 2, 2, 2))},
		{"a third name models, more P100", named(1.0/3, reweighed(50, 15, 15, 9, 5, 2, 2, 2))},
		{"a third name models, more G2", named(1.0/3, reweighed(30, 40, 8, 10, 6, 2, 2, 2))},
		{"a third name models, more V100 and G3", named(1.0/3, reweighed(40, 15, 8, 18, 13, 2, 2, 2))},
		{"a third name models, all as likely", named(1.0/3, reweighed(1, 1, 1, 1, 1, 1, 1, 1))},
		{"8-GPU pods ask for 20% of GPUs", Mix{EightGPUShare: 0.2}},
		{"8-GPU pods ask for 40% of GPUs", Mix{EightGPUShare: 0.4}},
		{"8-GPU pods ask for 50% of GPUs", Mix{EightGPUShare: 0.5}},
		{"8-GPU pods ask for 60% of GPUs", Mix{EightGPUShare: 0.6}},
		{"25% of pods CPU-only", Mix{CPUOnlyShare: 0.25}},
		{"30% of pods CPU-only", Mix{CPUOnlyShare: 0.3}},
		{"32% of pods CPU-only", Mix{CPUOnlyShare: 0.32}},
		{"35% of pods CPU-only", Mix{CPUOnlyShare: 0.35}},
		{"8-GPU 30% and CPU-only 25%", Mix{EightGPUShare: 0.3, CPUOnlyShare: 0.25}},
	}
}

// reweighed gives the published choices of model other frequencies.
func reweighed(weights ...float64) []Spec {
	specs := PublishedSpecs()
	for i := range specs {
		specs[i].Weight = weights[i]
	}
	return specs
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	data := flag.String("data", "../shared/data/openb", "folder of the openb trace")
	firstSeed := flag.Int64("first-seed", 1, "first seed")
	seeds := flag.Int("seeds", 5, "number of seeds")
	only := flag.String("only", "", "replay only the lists whose name holds this text")
	flag.Parse()
	base, err := simulate.LoadTrace(filepath.Join(*data, "openb_node_list_gpu_node.csv"), filepath.Join(*data, "openb_pod_list_default.csv"))
	if err != nil {
		return err
	}
	fmt.Println("| Pod list | `heddle` final | first refusal | refused | `launcher` final | first refusal | refused | Least refused | CPU asked |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
	for _, l := range lists() {
		if !strings.Contains(l.name, *only) {
			continue
		}
		trace := simulate.Trace{Nodes: base.Nodes, Pods: l.mix.Apply(base.Pods, *firstSeed)}
		line := "| " + l.name + " |"
		for _, policy := range []selection.Policy{selection.PolicyHeddle, selection.PolicyLauncher} {
			mean, err := Mean(trace, policy, *firstSeed, *seeds)
			if err != nil {
				return err
			}
			line += fmt.Sprintf(" %.2f | %.1f | %.2f |", mean.FinalAllocation, mean.FirstRefusalAllocation, mean.Refused)
		}
		pressure, err := MeanPressure(trace, *firstSeed, *seeds)
		if err != nil {
			return err
		}
		fmt.Printf("%s %.2f | %.0f |\n", line, pressure.LeastRefused, pressure.CPUAsked)
	}
	return nil
}

// Mean averages the replays of a number of consecutive seeds.
func Mean(trace simulate.Trace, policy selection.Policy, firstSeed int64, seeds int) (simulate.Figures, error) {
	var mean simulate.Figures
	for i := range seeds {
		result, err := simulate.Replay(trace, policy, firstSeed+int64(i))
		if err != nil {
			return simulate.Figures{}, err
		}
		mean.FinalAllocation += result.FinalAllocation / float64(seeds)
		mean.FirstRefusalAllocation += result.FirstRefusalAllocation / float64(seeds)
		mean.Refused += result.Refused / float64(seeds)
	}
	return mean, nil
}
