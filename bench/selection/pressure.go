package main

import (
	"fmt"
	"math/bits"

	"github.com/heddle/heddle/internal/placement/simulate"
	"github.com/heddle/heddle/selection"
)

// maxModels bounds the sets of models that MeanPressure goes through.
const maxModels = 16

// Pressure tells a hard list from a poor policy. It describes the pods that
// arrive while the GPUs asked for are within the cluster's.
type Pressure struct {
	// LeastRefused is a floor under every policy's Refused: the most by which
	// the pods that fit only on some models ask for more GPUs than those have.
	LeastRefused float64
	// CPUAsked is a percentage of the cluster's CPUs. Past 100, the CPUs run out
	// before the GPUs do.
	CPUAsked float64
}

// MeanPressure averages over the same arrivals as Mean.
func MeanPressure(trace simulate.Trace, firstSeed int64, seeds int) (Pressure, error) {
	var milliCPU int64
	for _, node := range trace.Nodes {
		milliCPU += node.TotalMilliCPU
	}
	gpus, models := trace.GPUs(), modelsOf(trace.Nodes)
	if len(models) > maxModels {
		return Pressure{}, fmt.Errorf("the nodes have %d GPU models, over the limit of %d", len(models), maxModels)
	}
	var mean Pressure
	for i := range seeds {
		arrivals, err := trace.Arrivals(firstSeed + int64(i))
		if err != nil {
			return Pressure{}, err
		}
		asked := map[modelSet]int{}
		for requested, pod := range arrivals {
			if requested > gpus {
				break
			}
			asked[models.holding(pod)] += pod.GPUs
			mean.CPUAsked += 100 * float64(pod.MilliCPU) / float64(max(milliCPU, 1)) / float64(seeds)
		}
		mean.LeastRefused += 100 * float64(models.largestExcess(asked)) / float64(gpus) / float64(seeds)
	}
	return mean, nil
}

// model is the nodes of one GPU model, all empty.
type model struct {
	nodes *selection.SelectionManager
	gpus  int
}

type modelList []model

// modelSet has a bit for each position in a modelList.
type modelSet uint

func modelsOf(nodes []selection.Node) (models modelList) {
	byName := map[string][]selection.Node{}
	for _, node := range nodes {
		byName[node.GPUType] = append(byName[node.GPUType], node)
	}
	for _, alike := range byName {
		models = append(models, model{selection.New(alike, selection.Options{}), simulate.Trace{Nodes: alike}.GPUs()})
	}
	return models
}

func (l modelList) holding(pod simulate.Pod) (set modelSet) {
	for i, m := range l {
		if placement, err := m.nodes.SelectSingleNode(pod.Request()); err == nil {
			m.nodes.Release(placement)
			set |= 1 << i
		}
	}
	return set
}

func (l modelList) largestExcess(asked map[modelSet]int) (largest int) {
	for set := range modelSet(1) << len(l) {
		excess := 0
		for choices, gpus := range asked {
			if choices&^set == 0 {
				excess += gpus
			}
		}
		for rest := set; rest != 0; rest &= rest - 1 {
			excess -= l[bits.TrailingZeros(uint(rest))].gpus
		}
		largest = max(largest, excess)
	}
	return largest
}
