package simulate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

const cleanPods = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\na,12000,16384,1,460,T4|P100\nb,500,0,0,0,\n"

var podFiles = map[string]string{
	"clean":             cleanPods,
	"BOM and CRLF":      "\ufeff" + strings.ReplaceAll(cleanPods, "\n", "\r\n"),
	"CR":                strings.ReplaceAll(cleanPods, "\n", "\r"),
	"UTF-16":            withMarks(cleanPods)[1],
	"UTF-16BE":          withMarks(cleanPods)[2],
	"semicolons":        "sep=;\n" + strings.ReplaceAll(cleanPods, ",", ";"),
	"tabs":              strings.ReplaceAll(cleanPods, ",", "\t"),
	"fenced, totalled":  "```csv\n" + cleanPods + "Total,12500,16384,1,460,\n```\n",
	"padded":            strings.ReplaceAll(cleanPods, ",", " , "),
	"title and gaps":    "Pods \"of May\n\n" + cleanPods + ",,,,,\n# end\n",
	"other order, case": "GPU Spec,Num_GPU,Memory_MiB,CPU-milli\n\"T4,P100\",1,16384,12000\nNaN,0,0,500",
	"numbers as saved":  "cpu_milli,memory_mib,num_gpu,gpu_spec\n\"12,000\",16 384,1.0,T4 | P100\n5e2,\"0\",0",
	"only a share":      "cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n12000,16384,0,460,T4|P100\n500,0,0,,",
}

func TestReadPods(t *testing.T) {
	want := []Pod{{MilliCPU: 12000, MemoryMB: 16384, GPUs: 1, Models: []string{"T4", "P100"}}, {MilliCPU: 500}}
	for name, text := range podFiles {
		t.Run(name, func(t *testing.T) { must.Match(t, "the pods", must.Get(ReadPods(strings.NewReader(text)))(t), want) })
	}
}

func TestReadNodes(t *testing.T) {
	nodes := must.Get(ReadNodes(strings.NewReader("model,gpu,sn,cpu_milli\nT4,2,a,64000\n,0,b,8000\n")))(t)
	must.Equal(t, "the number of nodes", len(nodes), 2)
	if n := nodes[0]; n.Name != "a" || n.GPUType != "T4" || n.FreeGPUs != 0b11 || n.FreeGPUCount != 2 || n.FreeMilliCPU != 64000 || n.FreeMemoryMB < maxAmount {
		t.Errorf("got %+v", n)
	}
}

func TestReadErrors(t *testing.T) {
	for text, want := range map[string]string{
		"":                         `no header line with a "gpu" column`,
		"sn,gpu\ncaf\xe9,1":        "save it as UTF-8",
		"g\x00p\x00u\x00":          "save it as UTF-8",
		"sn,gpu\n":                 "lists no node",
		"sn,gpu\na,two":            `line 2: gpu is "two", want a whole number from 0 to 64`,
		"sn,gpu\na,NaN":            `line 2: gpu is "NaN"`,
		"sn,gpu\na,65":             `line 2: gpu is "65"`,
		"sn,gpu\na,-1":             `line 2: gpu is "-1"`,
		"sn,gpu\n\na,1.5":          `line 3: gpu is "1.5"`,
		"sn,gpu\na":                `line 2: gpu is ""`,
		"sn,gpu\na,1\na,2":         `line 3: node "a" is on line 2 too`,
		"cpu_milli,gpu\n64,000,2":  "line 2 has 3 fields, but the header has 2",
		"cpu_milli;gpu\n64.000;2":  `line 2: cpu_milli is "64.000", which could be`,
		"sn,gpu,gpu\na,1,2":        `the header has two "gpu" columns`,
		"sn,gpu\n\"a,1\nb,2\nc,\n": "line 2",
		cleanPods:                  "a list of pods, not of nodes",
	} {
		_, err := ReadNodes(strings.NewReader(text))
		must.Contain(t, fmt.Sprint(err), want)
	}
}

func FuzzReadTrace(f *testing.F) {
	f.Add("sn,cpu_milli,memory_mib,gpu,model\na,64000,1024,2,T4\n")
	for _, text := range podFiles {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		pods, _ := ReadPods(strings.NewReader(text))
		for _, pod := range pods {
			if min(pod.MilliCPU, pod.MemoryMB, int64(pod.GPUs)) < 0 {
				t.Errorf("read %+v", pod)
			}
		}
		nodes, _ := ReadNodes(strings.NewReader(text))
		for _, node := range nodes {
			if node.Name == "" || node.FreeGPUs.Len() != node.TotalGPUs || min(node.FreeMilliCPU, node.FreeMemoryMB) < 0 {
				t.Errorf("read %+v", node)
			}
		}
	})
}
