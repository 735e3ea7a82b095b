package selection

import (
	"cmp"
	"math/bits"

	"github.com/heddle/heddle/framework"
)

const (
	// maxExactGPUs is the most free GPUs whose every subset is tried: 12,870 at worst.
	maxExactGPUs = 16
	// maxSwaps bounds the improvement of each greedy start above that.
	maxSwaps = 8
	// maxCachedChoices bounds a linkCache to a few megabytes.
	maxCachedChoices = 1 << 16
)

// Best returns the count GPUs out of free that score highest, or the empty set
// if there are too few. Ties go to the set on the fewest NUMA nodes, then to the
// one that leaves the best-linked GPUs for the next job, then to the lowest mask.
// The choice is exact for up to 16 free GPUs and a bounded search above that.
// Without a topology it is the lowest free GPUs.
func (t *Topology) Best(free framework.GPUSet, count int) framework.GPUSet {
	switch {
	case count <= 0 || count > free.Len():
		return 0
	case t == nil || count == free.Len():
		return free.Lowest(count)
	}
	s := setSearch{topology: t, free: free}
	if free.Len() <= maxExactGPUs {
		s.tryEvery(0, 0, free, count)
	} else {
		for seed := range eachGPU(free) {
			set := s.improve(s.grow(seed, count))
			s.offer(set, t.Score(set))
		}
	}
	return s.best.gpus
}

// setSearch looks for the best subset of free.
type setSearch struct {
	topology *Topology
	free     framework.GPUSet
	best     ratedSet
}

type ratedSet struct {
	gpus      framework.GPUSet
	score     int
	numaNodes int
	// leftScore and leftNUMAPairs rate the GPUs that stay free.
	leftScore, leftNUMAPairs int
}

// offer keeps the set if it is the best so far.
func (s *setSearch) offer(set framework.GPUSet, score int) {
	if s.best.gpus != 0 && score < s.best.score {
		return
	}
	a, b := s.rate(set, score), s.best
	order := cmp.Or(b.score-a.score, a.numaNodes-b.numaNodes, b.leftScore-a.leftScore,
		b.leftNUMAPairs-a.leftNUMAPairs, cmp.Compare(a.gpus, b.gpus))
	if b.gpus == 0 || order < 0 {
		s.best = a
	}
}

func (s *setSearch) rate(set framework.GPUSet, score int) ratedSet {
	rated := ratedSet{gpus: set, score: score, leftScore: s.topology.Score(s.free &^ set)}
	var numaNodes uint64
	for gpu := range eachGPU(set) {
		numaNodes |= 1 << s.topology.numaOf(gpu)
	}
	rated.numaNodes = bits.OnesCount64(numaNodes)
	var left [framework.MaxGPUs]uint8
	for gpu := range eachGPU(s.free &^ set) {
		numa := s.topology.numaOf(gpu)
		rated.leftNUMAPairs += int(left[numa])
		left[numa]++
	}
	return rated
}

// tryEvery offers every way of adding count GPUs out of rest to the set.
func (s *setSearch) tryEvery(set framework.GPUSet, score int, rest framework.GPUSet, count int) {
	if count == 0 {
		s.offer(set, score)
		return
	}
	for gpu := range eachGPU(rest) {
		if rest.Len() < count {
			return
		}
		rest &^= only(gpu)
		s.tryEvery(set|only(gpu), score+s.topology.linksTo(gpu, set), rest, count-1)
	}
}

// grow starts from one GPU and keeps adding the one best linked to the set,
// preferring the seed's NUMA node.
func (s *setSearch) grow(seed, count int) framework.GPUSet {
	set, last := only(seed), seed
	var pull [framework.MaxGPUs]int
	for set.Len() < count {
		next, nextRank := 0, -1
		for gpu := range eachGPU(s.free &^ set) {
			pull[gpu] += s.topology.link(gpu, last)
			rank := 2 * pull[gpu]
			if s.topology.numaOf(gpu) == s.topology.numaOf(seed) {
				rank++
			}
			if rank > nextRank {
				next = gpu
				nextRank = rank
			}
		}
		set |= only(next)
		last = next
	}
	return set
}

// improve makes the best exchange of one GPU for another while that raises the score.
func (s *setSearch) improve(set framework.GPUSet) framework.GPUSet {
	for range maxSwaps {
		var pull [framework.MaxGPUs]int
		for gpu := range eachGPU(s.free) {
			pull[gpu] = s.topology.linksTo(gpu, set)
		}
		bestGain, swap := 0, framework.GPUSet(0)
		for out := range eachGPU(set) {
			for in := range eachGPU(s.free &^ set) {
				if gain := pull[in] - s.topology.link(in, out) - pull[out]; gain > bestGain {
					bestGain = gain
					swap = only(in) | only(out)
				}
			}
		}
		if swap == 0 {
			break
		}
		set ^= swap
	}
	return set
}

// linkCache remembers Topology.Best. A cluster has few kinds of machine, and an
// 8-GPU machine only 256 patterns of free GPUs.
type linkCache map[linkQuestion]linkAnswer

type linkQuestion struct {
	topology uint64
	free     framework.GPUSet
	count    int
}

type linkAnswer struct {
	gpus  framework.GPUSet
	score int
}

func (c linkCache) best(t *Topology, free framework.GPUSet, count int) linkAnswer {
	if t == nil {
		return linkAnswer{gpus: free.Lowest(count)}
	}
	question := linkQuestion{t.fingerprint, free, count}
	answer, ok := c[question]
	if !ok {
		if len(c) >= maxCachedChoices {
			clear(c)
		}
		answer.gpus = t.Best(free, count)
		answer.score = t.Score(answer.gpus)
		c[question] = answer
	}
	return answer
}
