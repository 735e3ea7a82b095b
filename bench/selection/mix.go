package main

import (
	"math/rand/v2"
	"slices"

	"github.com/heddle/heddle/internal/placement/simulate"
)

// Mix describes a harder list made from a given one. The zero value changes nothing.
type Mix struct {
	// EightGPUShare is the part of all requested GPUs that 8-GPU pods ask for,
	// and CPUOnlyShare the part of all pods that want no GPU. Each is below 1,
	// and is reached by repeating such pods of the list.
	EightGPUShare, CPUOnlyShare float64
	// ConstrainedShare is the part of the GPU pods that name models, drawn from Specs.
	ConstrainedShare float64
	Specs            []Spec
}

// Spec is a choice of GPU models and its relative frequency.
type Spec struct {
	Models []string
	Weight float64
}

// PublishedSpecs approximates the frequencies in openb's own constrained lists.
func PublishedSpecs() []Spec {
	return []Spec{
		{[]string{"T4"}, 55},
		{[]string{"G2"}, 15},
		{[]string{"P100"}, 12},
		{[]string{"V100M16", "V100M32"}, 7},
		{[]string{"G3"}, 4},
		{[]string{"P100", "V100M16", "V100M32"}, 3},
		{[]string{"A10", "G2", "T4"}, 2},
		{[]string{"G2", "P100", "T4", "V100M16", "V100M32"}, 2},
	}
}

// Apply returns the changed list and leaves pods as it is.
func (m Mix) Apply(pods []simulate.Pod, seed int64) []simulate.Pod {
	const stream = 3 // A replay draws from the seed's streams 1 and 2.
	random := rand.New(rand.NewPCG(uint64(seed), stream))
	pods = slices.Clone(pods)
	pods = raiseShare(pods, m.EightGPUShare, random, func(p simulate.Pod) bool { return p.GPUs == 8 }, func(p simulate.Pod) int { return p.GPUs })
	pods = raiseShare(pods, m.CPUOnlyShare, random, func(p simulate.Pod) bool { return p.GPUs == 0 }, func(simulate.Pod) int { return 1 })
	for i := range pods {
		if pods[i].GPUs > 0 && random.Float64() < m.ConstrainedShare {
			pods[i].Models = drawSpec(m.Specs, random)
		}
	}
	return pods
}

// raiseShare repeats random pods of one kind until they have the share of the list's weight.
func raiseShare(pods []simulate.Pod, share float64, random *rand.Rand, isOfKind func(simulate.Pod) bool, weight func(simulate.Pod) int) []simulate.Pod {
	var kind []simulate.Pod
	var part, whole int
	for _, pod := range pods {
		whole += weight(pod)
		if isOfKind(pod) {
			kind = append(kind, pod)
			part += weight(pod)
		}
	}
	for len(kind) > 0 && share < 1 && float64(part) < share*float64(whole) {
		pod := kind[random.IntN(len(kind))]
		pods = append(pods, pod)
		part += weight(pod)
		whole += weight(pod)
	}
	return pods
}

func drawSpec(specs []Spec, random *rand.Rand) []string {
	var models []string
	total := 0.0
	for _, spec := range specs {
		total += spec.Weight
		if random.Float64()*total < spec.Weight {
			models = spec.Models
		}
	}
	return models
}
