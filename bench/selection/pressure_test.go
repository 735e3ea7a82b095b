package main

import (
	"math"
	"strings"
	"testing"

	"github.com/heddle/heddle/internal/placement/simulate"
	"github.com/heddle/heddle/test/support/must"
)

func TestPressure(t *testing.T) {
	nodes := must.Get(simulate.ReadNodes(strings.NewReader("cpu_milli,gpu,model\n4000,2,T4\n4000,3,V100\n12000,5,A100")))(t)
	for pod, want := range map[string]Pressure{
		"1000,1,":        {LeastRefused: 0, CPUAsked: 50},
		"1000,1,T4":      {LeastRefused: 80, CPUAsked: 50},
		"1000,1,T4|V100": {LeastRefused: 50, CPUAsked: 50},
		"5000,2,":        {LeastRefused: 50, CPUAsked: 125}, // Only the A100 node has the CPUs.
	} {
		pods := must.Get(simulate.ReadPods(strings.NewReader("cpu_milli,num_gpu,gpu_spec\n" + pod)))(t)
		got, err := MeanPressure(simulate.Trace{Nodes: nodes, Pods: pods}, 1, 2)
		if err != nil || math.Abs(got.LeastRefused-want.LeastRefused)+math.Abs(got.CPUAsked-want.CPUAsked) > 1e-9 {
			t.Errorf("pods of %s: got %+v, %v; want %+v", pod, got, err, want)
		}
	}
}
