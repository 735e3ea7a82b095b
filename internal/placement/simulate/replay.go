package simulate

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"

	"github.com/heddle/heddle/selection"
)

const (
	// demandPercent is the share of the cluster's GPUs asked for when arrivals stop.
	demandPercent = 130
	// maxArrivals refuses a list with so few GPU pods that a replay would take hours.
	maxArrivals = 5_000_000
)

// Figures rate a policy, in percentages of the cluster's GPUs.
type Figures struct {
	// FinalAllocation is what is allocated after the last arrival.
	FinalAllocation float64 `json:"finalAllocation"`
	// FirstRefusalAllocation is what was allocated when a GPU pod was first refused.
	FirstRefusalAllocation float64 `json:"firstRefusalAllocation"`
	// Refused is what was refused while all that had been asked for, the
	// refused pod included, was within the cluster's GPUs.
	Refused float64 `json:"refused"`
}

// Result is the outcome of a Replay.
type Result struct {
	Policy selection.Policy `json:"policy"`
	Seed   int64            `json:"seed"`
	Nodes  int              `json:"nodes"`
	GPUs   int              `json:"gpus"`
	// DroppedPods counts the rows of the list that fit no empty node and are never drawn.
	DroppedPods int `json:"droppedPods"`
	Arrivals    int `json:"arrivals"`
	Placed      int `json:"placed"`

	Figures
	// FirstRefusal is the selector's reason for first refusing a GPU pod.
	FirstRefusal string `json:"firstRefusal"`
}

// String is the result as a few lines of text.
func (r Result) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Policy %s, seed %d: %d of %d pods placed on %d nodes with %d GPUs\n", r.Policy, r.Seed, r.Placed, r.Arrivals, r.Nodes, r.GPUs)
	if r.DroppedPods > 0 {
		fmt.Fprintf(&text, "Listed pods that fit no empty node: %d\n", r.DroppedPods)
	}
	fmt.Fprintf(&text, "Final allocation:            %6.2f%%\n", r.FinalAllocation)
	fmt.Fprintf(&text, "Allocation at first refusal: %6.2f%%\n", r.FirstRefusalAllocation)
	fmt.Fprintf(&text, "Refused within capacity:     %6.2f%%\n", r.Refused)
	fmt.Fprintf(&text, "First refusal: %s", r.FirstRefusal)
	return text.String()
}

// Replay draws pods with replacement until they have asked for 130% of the
// cluster's GPUs, and places each as it arrives. None ever leaves. A seed gives
// every policy the same arrivals, and the selector sees only those so far.
func Replay(trace Trace, policy selection.Policy, seed int64) (Result, error) {
	policy, err := selection.ParsePolicy(string(policy))
	if err != nil {
		return Result{}, err
	}
	arrivals, err := trace.Arrivals(seed)
	if err != nil {
		return Result{}, err
	}
	result := Result{Policy: policy, Seed: seed, Nodes: len(trace.Nodes), GPUs: trace.GPUs(), DroppedPods: len(trace.Pods) - len(trace.placeablePods())}

	var demand selection.Demand
	manager := selection.New(trace.Nodes, selection.Options{Policy: policy, Rand: newRand(seed, selectorStream), Demand: &demand})
	percent := func(gpus int) float64 { return 100 * float64(gpus) / float64(result.GPUs) }
	var allocated, refused int
	for requested, pod := range arrivals {
		request := pod.Request()
		result.Arrivals++
		demand.Observe(request, 1)
		_, err := manager.SelectSingleNode(request)
		if err == nil {
			result.Placed++
			allocated += request.GPUs
			continue
		}
		if request.GPUs > 0 && result.FirstRefusal == "" {
			result.FirstRefusal = err.Error()
			result.FirstRefusalAllocation = percent(allocated)
		}
		if requested <= result.GPUs {
			refused += request.GPUs
		}
	}
	result.FinalAllocation = percent(allocated)
	result.Refused = percent(refused)
	return result, nil
}

// Arrivals draws the pods of a replay. Each comes with the number of GPUs asked
// for so far, its own included.
func (t Trace) Arrivals(seed int64) (iter.Seq2[int, Pod], error) {
	pods, clusterGPUs := t.placeablePods(), t.GPUs()
	if err := checkEnds(pods, clusterGPUs); err != nil {
		return nil, err
	}
	return func(yield func(int, Pod) bool) {
		random := newRand(seed, arrivalStream)
		for requested := 0; 100*requested < demandPercent*clusterGPUs; {
			pod := pods[random.IntN(len(pods))]
			requested += pod.GPUs
			if !yield(requested, pod) {
				return
			}
		}
	}, nil
}

// GPUs counts the cluster's GPUs.
func (t Trace) GPUs() (total int) {
	for _, node := range t.Nodes {
		total += node.TotalGPUs
	}
	return total
}

// placeablePods returns the pods that fit on some empty node.
func (t Trace) placeablePods() []Pod {
	empty := selection.New(t.Nodes, selection.Options{})
	var kept []Pod
	fits := map[string]bool{}
	for _, pod := range t.Pods {
		key := fmt.Sprint(pod)
		if _, known := fits[key]; !known {
			placement, err := empty.SelectSingleNode(pod.Request())
			empty.Release(placement)
			fits[key] = err == nil
		}
		if fits[key] {
			kept = append(kept, pod)
		}
	}
	return kept
}

// checkEnds refuses a trace whose replay would never end, or take too long.
func checkEnds(pods []Pod, clusterGPUs int) error {
	listed := 0
	for _, pod := range pods {
		listed += pod.GPUs
	}
	switch {
	case clusterGPUs == 0:
		return errors.New("no node has a GPU")
	case listed == 0:
		return errors.New("no pod both asks for a GPU and fits an empty node")
	}
	if arrivals := clusterGPUs * demandPercent / 100 * len(pods) / listed; arrivals > maxArrivals {
		return fmt.Errorf("filling the cluster would take about %d pods, over the limit of %d", arrivals, maxArrivals)
	}
	return nil
}

// Each use of a seed has a stream of its own, so that one cannot disturb another.
const (
	arrivalStream = iota + 1
	selectorStream
)

func newRand(seed int64, stream uint64) *rand.Rand {
	return rand.New(rand.NewPCG(uint64(seed), stream))
}
