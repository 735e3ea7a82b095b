package simulate

import (
	"math"
	"testing"
)

func TestPressure(t *testing.T) {
	const nodes = "cpu_milli,gpu,model\n4000,2,T4\n4000,3,V100\n12000,5,A100"
	for pod, want := range map[string]Pressure{
		"1000,1,":        {LeastRefused: 0, CPUAsked: 50},
		"1000,1,T4":      {LeastRefused: 80, CPUAsked: 50},
		"1000,1,T4|V100": {LeastRefused: 50, CPUAsked: 50},
		"5000,2,":        {LeastRefused: 50, CPUAsked: 125}, // Only the A100 node has the CPUs.
	} {
		got, err := MeanPressure(traceOf(t, nodes, "cpu_milli,num_gpu,gpu_spec\n"+pod), 1, 2)
		if err != nil || math.Abs(got.LeastRefused-want.LeastRefused)+math.Abs(got.CPUAsked-want.CPUAsked) > 1e-9 {
			t.Errorf("pods of %s: got %+v, %v; want %+v", pod, got, err, want)
		}
	}
}
