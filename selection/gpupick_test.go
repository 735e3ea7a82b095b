package selection

import (
	"math/bits"
	"os"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

var linkScores = map[string]int{"NV1": 100, "NV2": 200, "NV12": 1200, "PIX": 50, "PXB": 40, "PHB": 30, "NODE": 20, "SYS": 10}

func pairSum(set framework.GPUSet, link func(a, b int) int) int {
	total := 0
	gpus := set.Indexes()
	for i, b := range gpus {
		for _, a := range gpus[:i] {
			total += link(a, b)
		}
	}
	return total
}

// bruteForce returns the highest score of any count GPUs, and the fewest NUMA nodes that reach it.
func bruteForce(free framework.GPUSet, count int, link func(a, b int) int, numa []int) (score, numaNodes int) {
	score = -1
	for set := free; set != 0; set = (set - 1) & free {
		if set.Len() != count {
			continue
		}
		if s, n := pairSum(set, link), numaSpan(set, numa); s > score || s == score && n < numaNodes {
			score = s
			numaNodes = n
		}
	}
	return score, numaNodes
}

func numaSpan(set framework.GPUSet, numa []int) int {
	var nodes uint
	for _, gpu := range set.Indexes() {
		nodes |= 1 << numa[gpu]
	}
	return bits.OnesCount(nodes)
}

func TestPlacedGPUsEqualBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		gpus := oneOf(t, "gpus", 2, 5, 8, 8, 11, 16, 20)
		names := rapid.SliceOfN(rapid.SampledFrom([]string{"SYS", "NODE", "PHB", "PXB", "PIX", "NV1", "NV2", "NV12"}), gpus*gpus, gpus*gpus).Draw(t, "links")
		numa := rapid.SliceOfN(rapid.IntRange(0, 3), gpus, gpus).Draw(t, "numa")
		topology := mustParse(t, matrix(gpus, func(a, b int) string { return names[a*gpus+b] }, func(gpu int) int { return numa[gpu] }))
		link := func(a, b int) int { return linkScores[names[a*gpus+b]] }
		free := rapid.Permutation(framework.FirstGPUs(gpus).Indexes()).Draw(t, "order")
		free = free[rapid.IntRange(max(0, gpus-16), gpus-1).Draw(t, "busy"):]
		count := rapid.IntRange(1, len(free)).Draw(t, "count")

		got, err := PickOnNode(testNode("n", gpus, linked(topology), freeGPUs(free...)), Request{GPUs: count}, Options{})
		if err != nil || got.GPUs.Len() != count || !framework.GPUsOf(free...).Contains(got.GPUs) {
			t.Fatalf("got %v, %v for %d of %v", got.GPUs, err, count, free)
		}
		score, numaNodes := bruteForce(framework.GPUsOf(free...), count, link, numa)
		if got.Score != score || pairSum(got.GPUs, link) != score || numaSpan(got.GPUs, numa) != numaNodes {
			t.Fatalf("got %v with score %d, want score %d on %d NUMA nodes", got.GPUs, got.Score, score, numaNodes)
		}
	})
}

func TestEveryFreePatternOfRealMachines(t *testing.T) {
	for _, path := range shareddata.Glob(t, "gpu-topology/*.txt") {
		topology := mustParse(t, string(must.Get(os.ReadFile(path))(t)))
		for free := range framework.FirstGPUs(topology.GPUs()) + 1 {
			for count := 1; count <= free.Len(); count++ {
				got := topology.Best(free, count)
				score, numaNodes := bruteForce(free, count, topology.link, topology.numa)
				if topology.Score(got) != score || numaSpan(got, topology.numa) != numaNodes {
					t.Fatalf("%s: %d of %v: got %v, want score %d on %d NUMA nodes", path, count, free, got, score, numaNodes)
				}
			}
		}
	}
}

func TestTieBreaks(t *testing.T) {
	nvswitch := mustParse(t, matrix(8, func(int, int) string { return "NV18" }, func(gpu int) int { return gpu / 4 }))
	pairs := mustParse(t, twoPairs)
	for _, test := range []struct {
		name       string
		topology   *Topology
		free, want []int
	}{
		{"one NUMA node", nvswitch, []int{3, 4, 5}, []int{4, 5}},
		{"leaves a NUMA node whole", nvswitch, []int{0, 1, 2, 3, 6, 7}, []int{6, 7}},
		{"leaves a pair whole", pairs, []int{0, 1, 3}, []int{3}},
		{"lowest of equals", pairs, []int{0, 1, 2, 3}, []int{0, 1}},
		{"GPUs beyond the matrix are far away", pairs, []int{2, 3, 4, 5}, []int{2, 3}},
		{"no topology", nil, []int{1, 4, 6}, []int{1, 4}},
	} {
		must.Equal(t, test.name, test.topology.Best(framework.GPUsOf(test.free...), len(test.want)).Indexes(), test.want)
	}
}

func TestBoundedSearchFindsAnIsland(t *testing.T) {
	// Eight interleaved islands, in each of which the GPUs also form closer pairs.
	topology := mustParse(t, matrix(64, func(a, b int) string {
		switch {
		case b-a == 32:
			return "NV4"
		case a%8 == b%8:
			return "NV2"
		}
		return "SYS"
	}, func(gpu int) int { return gpu % 2 }))
	free := framework.FirstGPUs(64).Without(framework.GPUsOf(0, 1, 10, 63))
	for count, want := range map[int]int{2: 400, 4: 2*400 + 4*200, 8: 4*400 + 24*200, 16: 2*6400 + 64*10} {
		if got := topology.Best(free, count); got.Len() != count || !free.Contains(got) || topology.Score(got) != want {
			t.Errorf("%d GPUs: got %v with score %d, want score %d", count, got, topology.Score(got), want)
		}
	}
}
