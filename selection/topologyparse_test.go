package selection

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

func replacing(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

func underlined(escape string) func(string) string {
	return func(text string) string {
		header, rest, _ := strings.Cut(text, "\n")
		return strings.Replace(header, "GPU0", escape+"[4mGPU0", 1) + escape + "[0m\n" + rest
	}
}

var pastes = map[string]func(string) string{
	"spaces":              replacing("\t", "   "),
	"no-break spaces":     replacing("\t", "\u00a0\u00a0"),
	"CRLF and BOM":        func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
	"CR":                  replacing("\n", "\r"),
	"double spaced":       replacing("\n", "\n\n"),
	"folded by YAML":      replacing("\n", " "),
	"still a JSON string": strconv.Quote,
	"lower case":          strings.ToLower,
	"escape":              underlined("\x1b"),
	"escape as caret":     underlined("^["),
	"escape spelt out":    underlined(`\x1b`),
	"escape lost":         underlined(""),
	"escape replaced":     underlined("\ufffd"),
	"coloured cells":      replacing("NV2", "\x1b[1;32mNV2\x1b[m", "SYS", "\x1b[31mSYS\x1b(B\x1b[m\x1b[K"),
	"Markdown table":      replacing("\t", " | ", "\n", " |\n| "),
	"Markdown bold":       replacing("GPU0", "**GPU0**", "GPU1", "__GPU1__"),
	"quoted in mail":      replacing("\n", "\n> "),
	"commented":           replacing("\n", "\n# "),
	"in a log":            replacing("\n", "\n2024-05-01 10:00:00 INFO [rank0]: "),
	"spreadsheet":         replacing("\t", `","`, "\n", "\"\n\""),
	"HTML":                replacing("\t", "</td><td>", "\n", "</td></tr>\n<tr><td>"),
	"space in names":      replacing("GPU0", "GPU 0", "GPU1", "GPU 1"),
	"twice":               func(s string) string { return s + "\n" + s },
	"no header":           func(s string) string { _, rest, _ := strings.Cut(s, "\n"); return rest },
	"no legend":           func(s string) string { table, _, _ := strings.Cut(s, "\n\n"); return table },
	"with its shell session": func(s string) string {
		return "me@gpu17:~$ nvidia-smi -L\nGPU 0: Tesla (UUID: GPU-12ab)\nme@gpu17:~$ nvidia-smi topo -m\n```\n" + s + "```\nme@gpu17:~$ "
	},
}

func checkPastes(t *testing.T, text string) {
	t.Helper()
	want := mustParse(t, text)
	for name, paste := range pastes {
		t.Run(name, func(t *testing.T) {
			must.Equal(t, "the topology", mustParse(t, paste(text)), want, cmp.AllowUnexported(Topology{}))
		})
	}
}

func TestParseTopologyAsPasted(t *testing.T) {
	got := mustParse(t, twoPairs)
	must.Equal(t, "the links", got.links, [][]int{{0, 200, 10, 10}, {200, 0, 10, 10}, {10, 10, 0, 200}, {10, 10, 200, 0}})
	must.Equal(t, "the NUMA nodes", got.numa, []int{0, 0, 2, 2})
	checkPastes(t, twoPairs)
}

func TestParseTopologyOfRealMachines(t *testing.T) {
	for name, want := range map[string][]int{
		"a30-nvlink-pairs-4gpu.txt":      {4, 2*400 + 4*10, 2},
		"dgx1-v100-cube-mesh-8gpu.txt":   {8, 8*200 + 8*100 + 12*10, 2},
		"h200-nvswitch-8gpu.txt":         {8, 28 * 1800, 2},
		"k40-dual-socket-soc-4gpu.txt":   {4, 2*30 + 4*10, 2},
		"rtx4090-pcie-switches-8gpu.txt": {8, 2*50 + 10*40 + 16*20, 1},
	} {
		t.Run(name, func(t *testing.T) {
			text := must.Get(os.ReadFile(shareddata.Path(t, "gpu-topology", name)))(t)
			got := mustParse(t, string(text))
			all := framework.FirstGPUs(got.GPUs())
			must.Equal(t, "GPUs, score and NUMA nodes", []int{got.GPUs(), got.Score(all), numaSpan(all, got.numa)}, want)
			checkPastes(t, string(text))
		})
	}
}

func TestParseTopologyWithFewerColumns(t *testing.T) {
	for name, test := range map[string]struct {
		text string
		numa []int
	}{
		"one GPU":           {"GPU0 CPU Affinity\nGPU0 X 0-7", []int{0}},
		"no affinity":       {"GPU0 GPU1\nGPU0 X PHB\nGPU1 PHB X", []int{0, 0}},
		"NUMA not known":    {"GPU0 X SYS 0-7 N/A\nGPU1 SYS X 8-15 N/A", []int{0, 1}},
		"NUMA beats CPUs":   {"GPU0 X NODE 0-7 0\nGPU1 NODE X 8-15 0", []int{0, 0}},
		"a NUMA id per GPU": {"GPU0 X NV18 0-71 0 2\nGPU1 NV18 X 0-71 0 10", []int{0, 0}},
		"rows wrapped":      {"GPU0 X\nSYS 0-7 0\nGPU1 SYS\nX 8-15 1", []int{0, 1}},
	} {
		must.Equal(t, name, mustParse(t, test.text).numa, test.numa)
	}
}

func TestParseTopologyErrors(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "found no row",
		"NVIDIA-SMI has failed":                 "found no row",
		"GPU0 GPU1 GPU2\nGPU0 X SYS SYS":        "has 3 GPUs but no row .* for GPU1",
		"GPU0 X SYS\nGPU1 SYS":                  "line 2: the row of GPU1 ends after 1 of its 2 links",
		"GPU0 X NVX\nGPU1 SYS X":                `line 1: GPU0 to GPU1 is "NVX", want NV1`,
		"GPU0 GPU1\nGPU0 X OK\nGPU1 OK X":       `line 2: GPU0 to GPU1 is "OK"`,
		"GPU0 X NV0\nGPU1 SYS X":                `line 1: GPU0 to GPU1 is "NV0"`,
		"GPU0 SYS X\nGPU1 X SYS":                `line 1: GPU0 to itself is "SYS", want X`,
		"GPU0 X NV1\nGPU1 SYS X":                "line 2: GPU1 to GPU0 is SYS, but line 1 gives the way back as NV1",
		"GPU0 X NV1\nGPU1 NV1 X\nGPU0 X PIX":    "line 3: the row of GPU0 differs from the one on line 1",
		"G\x00P\x00U\x000\x00":                  "save it as UTF-8",
		"GPU64 X":                               "line 1: GPU64 is past the limit of 64",
		strings.Repeat(" ", maxTopologyBytes+1): "over the limit",
	} {
		if _, err := ParseTopology(text); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzParseTopology(f *testing.F) {
	f.Add(cubeMesh)
	for _, paste := range pastes {
		f.Add(paste(twoPairs))
	}
	f.Fuzz(func(t *testing.T, text string) {
		topology, err := ParseTopology(text)
		if err != nil {
			return
		}
		for a := range topology.GPUs() {
			for b := range a {
				if link := topology.link(a, b); link < scoreSYS || link != topology.link(b, a) {
					t.Fatalf("GPU%d and GPU%d: %v", a, b, topology.links)
				}
			}
		}
		must.Equal(t, "the GPUs picked", topology.Best(framework.FirstGPUs(topology.GPUs()), 1).Len(), 1)
	})
}
