package nodemanager

import (
	"slices"
	"testing"
)

func FuzzDriverOutput(f *testing.F) {
	f.Add("1, GPU-bb, NVIDIA A30\r\nWARNING: infoROM is corrupted\n0, GPU-aa, NVIDIA A30\n", "GPU-b,0,7",
		"\t\x1b[4mGPU0\tGPU1\tNIC0\x1b[0m\nGPU0\t X \tNV4\tSYS\nGPU1\tNV4\t X \tPIX\nNIC0\tSYS\tPIX\t X \n\nLegend:\n")
	f.Add("0,,", "0", "GPU0\nGPU0")
	f.Fuzz(func(t *testing.T, list, setting, topology string) {
		all, _ := parseGPUs(list)
		visible, _ := visibleGPUs(all, setting)
		var indexes []int
		for i, gpu := range visible {
			if !slices.Contains(all, gpu) || i > 0 && gpu.Index <= visible[i-1].Index {
				t.Fatalf("%v is not an ascending choice from %v", visible, all)
			}
			indexes = append(indexes, gpu.Index)
		}
		if own := (Machine{topology: topology}).Topology(indexes); own != "" && gpuColumns(own)[0] != "GPU0" {
			t.Fatalf("the node's GPUs are not numbered from 0:\n%s", own)
		}
	})
}
