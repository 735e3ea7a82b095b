package selection

import (
	"fmt"
	"hash/fnv"
	"iter"
	"math/bits"
	"slices"

	"github.com/heddle/heddle/framework"
)

// The score of a pair of GPUs, by the link between them.
const (
	scoreNVLink = 100 // for each bonded link
	scoreSYS    = 10
)

var pcieScores = map[string]int{
	"PIX": 50, "PXB": 40, "PHB": 30, "NODE": 20,
	"SYS": scoreSYS, "SOC": scoreSYS,
}

// Topology is how the GPUs of a node are linked. It never changes, so nodes may
// share one. A nil Topology is one of which nothing is known.
type Topology struct {
	links [][]int
	// numa numbers each GPU's NUMA node, from 0.
	numa []int
	// fingerprint is equal for equal topologies, however they were written.
	fingerprint uint64
}

// newTopology takes each GPU's NUMA node by any name.
func newTopology(links [][]int, affinities []string) *Topology {
	t := &Topology{links: links, numa: make([]int, len(links))}
	for gpu, name := range affinities {
		t.numa[gpu] = slices.Index(affinities, name)
	}
	hash := fnv.New64a()
	fmt.Fprint(hash, t.links, t.numa)
	t.fingerprint = hash.Sum64()
	return t
}

// GPUs returns the number of GPUs in the matrix.
func (t *Topology) GPUs() int {
	if t == nil {
		return 0
	}
	return len(t.links)
}

// Score is the sum over the set's pairs: 100 for each NVLink, PIX 50, PXB 40,
// PHB 30, NODE 20 and SYS 10. Without a topology it is 0.
func (t *Topology) Score(set framework.GPUSet) int {
	if t == nil {
		return 0
	}
	total := 0
	for gpu := range eachGPU(set) {
		set &^= only(gpu)
		total += t.linksTo(gpu, set)
	}
	return total
}

// link rates a GPU that the matrix leaves out as the farthest from all others.
func (t *Topology) link(a, b int) int {
	if max(a, b) >= len(t.links) {
		return scoreSYS
	}
	return t.links[a][b]
}

// linksTo sums the links from a GPU to the others of a set.
func (t *Topology) linksTo(gpu int, set framework.GPUSet) int {
	total := 0
	for other := range eachGPU(set &^ only(gpu)) {
		total += t.link(gpu, other)
	}
	return total
}

func (t *Topology) numaOf(gpu int) int {
	if gpu >= len(t.numa) {
		return framework.MaxGPUs - 1
	}
	return t.numa[gpu]
}

func only(gpu int) framework.GPUSet { return 1 << gpu }

func eachGPU(set framework.GPUSet) iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := uint64(set); rest != 0; rest &= rest - 1 {
			if !yield(bits.TrailingZeros64(rest)) {
				return
			}
		}
	}
}
