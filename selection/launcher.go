package selection

import (
	"cmp"
	"slices"

	"github.com/heddle/heddle/framework"
)

// launcherPolicy decides as FrameworkLauncher does: it shuffles and filters all
// the nodes, sorts them fullest first, and draws one of the first few.
//
// It leaves out FrameworkLauncher's "tried" totals, which count a granted
// container twice and so refuse tasks that fit. FrameworkLauncher leaves a
// task with no GPU and no dynamic port to YARN. Heddle names a host for every
// task, so here that one is packed like the others.
type launcherPolicy struct {
	options    Options
	candidates []rankedNode // reused between decisions
}

type rankedNode struct {
	node *nodeState
	free room
}

func (*launcherPolicy) add(*nodeState)    {}
func (*launcherPolicy) remove(*nodeState) {}

func (p *launcherPolicy) choose(q *query, nodes []*nodeState) *nodeState {
	candidates := p.candidates[:0]
	for _, n := range nodes {
		if q.fits(n) {
			candidates = append(candidates, rankedNode{n, n.free()})
		}
	}
	p.candidates = candidates
	if len(candidates) == 0 {
		return nil
	}
	p.options.Rand.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
	slices.SortStableFunc(candidates, fullestFirst)
	candidates = candidates[:min(len(candidates), p.options.CandidateNodesFactor*max(q.Waiting, 1))]
	return candidates[p.options.Rand.IntN(len(candidates))].node
}

func fullestFirst(a, b rankedNode) int {
	if a.free.gpus != b.free.gpus {
		return a.free.gpus - b.free.gpus
	}
	return cmp.Or(a.node.TotalGPUs-b.node.TotalGPUs, cmp.Compare(a.free.milliCPU, b.free.milliCPU), cmp.Compare(a.free.memoryMB, b.free.memoryMB))
}

func (*launcherPolicy) pickGPUs(n *nodeState, count int) framework.GPUSet {
	return n.usableGPUs().Lowest(count)
}

// pickPorts takes the lowest free ports above a random base, halving the base
// until there are enough.
func (p *launcherPolicy) pickPorts(free framework.PortSet, count int) []int {
	highest := portsAt(free, []int{free.Len() - 1})[0]
	above := free
	for base := (1 + p.options.Rand.IntN(highest)) / 2; base > 0; base /= 2 {
		if rest := free.Without(portSpan(1, p.options.MinPort+base-1)); rest.Len() >= count {
			above = rest
			break
		}
	}
	positions := make([]int, count)
	for i := range positions {
		positions[i] = i
	}
	return portsAt(above, positions)
}
