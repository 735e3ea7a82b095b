package selection

import (
	"cmp"
	"slices"
)

// After changing a weight, run the sweep in bench/selection.
const (
	// namedTypeWeight multiplies the demand that names GPU types. Such a task
	// has nowhere else to go, which outweighs a neater fit for one that has.
	namedTypeWeight = 8

	// The next task may be of a shape not yet seen, so some demand is assumed,
	// as a share of what has been observed. wholeNodeShare is for each pool's
	// largest node, wherever that shape fits, and so saves nodes that have no
	// substitute for last. poolShare is for each pool by name.
	wholeNodeShare = 0.05
	poolShare      = 0.12
	// initialDemandGPUs stands in for observations on a new cluster.
	initialDemandGPUs = 48
	// assumedFill is the part of its GPUs' share of CPU and memory that an assumed task takes.
	assumedFill = 0.9

	// maxRatedSizes bounds the work of rating a node. A pool keeps its scarcest sizes.
	maxRatedSizes = 48
	// A refresh visits every group with a free GPU, so the next one waits for one
	// change for each groupsPerChange groups. That keeps the work per change
	// constant, and refreshes most often when few GPUs are left and scarcity moves fastest.
	groupsPerChange = 4
)

// fragmentationCost measures how much a placement spoils a node for later tasks.
//
// Free room is only as useful as the tasks that still fit in it: four free GPUs
// with no free CPU are of no use at all. So for each shape of task that the
// cluster is asked for (demand.go):
//
//	scarcity(shape)  = demand for the shape ÷ copies of it that fit in the cluster
//	usefulness(room) = Σ scarcity(shape) × copies of the shape that fit in the room
//	cost             = usefulness(the node's room) − usefulness(what the task leaves of it)
//
// A task goes where its cost is least. That one rule does three jobs:
//
//   - It strands no GPU without CPU or memory, since no shape would fit there.
//   - It fills used nodes first, since only an empty one can hold the largest shape.
//   - It leaves a GPU type that other tasks name, the more so as that type runs out.
//
// A fixed order among the three would suit only one cluster and one workload.
type fragmentationCost struct {
	index  *index
	demand *Demand
	// epoch rises with each refresh, which voids the usefulness cached in groups.
	epoch uint64
	// changesLeft counts down to the next refresh.
	changesLeft int
}

// onGroup is the cost of taking need from any one node of a group.
func (f *fragmentationCost) onGroup(r *groupRange, g *group, need room) float64 {
	free := g.room(r.gpus)
	if g.epoch != f.epoch {
		g.usefulness = r.pool.sizes.usefulness(free)
		g.epoch = f.epoch
	}
	return g.usefulness - r.pool.sizes.usefulness(free.minus(need))
}

// onNode is the cost of taking need from a node.
func (*fragmentationCost) onNode(n *nodeState, need room) float64 {
	free := n.free()
	return n.pool.sizes.usefulness(free) - n.pool.sizes.usefulness(free.minus(need))
}

// refresh works out each size's scarcity again, if the nodes have changed enough.
func (f *fragmentationCost) refresh() {
	if f.changesLeft > 0 {
		return
	}
	f.epoch++
	observed := initialDemandGPUs + f.demand.gpus()
	shapes := append(slices.Clip(f.demand.shapes), wholeNodeShapes(f.index.pools, wholeNodeShare*observed)...)
	sizes, positions := mergeSizes(shapes)

	supplies := make([]supply, len(f.index.pools))
	groups, poolSizes := 0, 0
	for i, p := range f.index.pools {
		own := fractionsOf(p.largest)
		supplies[i] = supplyOf(p, slices.Concat(sizes, own))
		groups += supplies[i].groups
		poolSizes += len(own)
	}
	for i := range shapes {
		rateShape(&shapes[i], positions[i], supplies)
	}
	for _, s := range supplies {
		for own := len(sizes); own < len(s.sizes); own++ {
			s.sizes[own].scarcity = scarcity(poolShare*observed/float64(poolSizes), s.copies[own])
		}
		s.pool.sizes = s.scarcest()
	}
	f.changesLeft = 1 + groups/groupsPerChange
}

func scarcity(demand, copies float64) float64 {
	return demand / max(copies, 1)
}

// wholeNodeShapes returns a shape for each pool's largest node. Together they ask for the given GPUs.
func wholeNodeShapes(pools []*pool, gpus float64) []shape {
	var shapes []shape
	oneOfEach := 0
	for _, p := range pools {
		if p.largest.gpus > 0 {
			whole := fractionsOf(p.largest)[0]
			shapes = append(shapes, shape{size: whole, Label: p.label, class: whole.classify()})
			oneOfEach += whole.GPUs
		}
	}
	for i := range shapes {
		shapes[i].Weight = gpus / float64(oneOfEach)
	}
	return shapes
}

// fractionsOf returns the whole of a node, its half, its quarter and so on down to one GPU.
func fractionsOf(node room) []size {
	var sizes []size
	for gpus := node.gpus; gpus > 0; gpus /= 2 {
		share := assumedFill * float64(gpus) / float64(node.gpus)
		sizes = append(sizes, size{gpus, share * float64(node.milliCPU), share * float64(node.memoryMB)})
	}
	return sizes
}

// mergeSizes returns one size for the shapes of each class, whatever their GPU
// types, and for each shape the position of its size.
func mergeSizes(shapes []shape) (sizes []size, positions []int) {
	byClass := make(map[sizeClass]int, len(shapes))
	var weights []float64
	positions = make([]int, len(shapes))
	for i := range shapes {
		s := &shapes[i]
		position, ok := byClass[s.class]
		if !ok {
			position = len(sizes)
			byClass[s.class] = position
			sizes = append(sizes, s.size)
			weights = append(weights, 0)
		}
		weights[position] += s.Weight
		if ok && weights[position] > 0 {
			sizes[position].blend(s.size, s.Weight/weights[position])
		}
		positions[i] = position
	}
	return sizes, positions
}

// supply is how many copies of each size fit in a pool, beside the size's scarcity there.
type supply struct {
	pool   *pool
	sizes  ratedSizes
	copies []float64
	groups int
}

func supplyOf(p *pool, sizes []size) supply {
	s := supply{pool: p, sizes: make(ratedSizes, len(sizes)), copies: make([]float64, len(sizes))}
	for i, size := range sizes {
		s.sizes[i].per = reciprocalsOf(size)
	}
	for gpus := 1; gpus < len(p.buckets); gpus++ {
		s.groups += len(p.buckets[gpus])
		for g := range p.buckets[gpus] {
			group := &p.buckets[gpus][g]
			free, nodes := group.room(gpus).clamp(), float64(len(group.nodes))
			for i := range s.sizes {
				s.copies[i] += nodes * s.sizes[i].per.copiesIn(free)
			}
		}
	}
	return s
}

// rateShape adds a shape's scarcity to its size, in each pool that the shape accepts.
func rateShape(s *shape, position int, supplies []supply) {
	copies := 0.0
	for i := range supplies {
		if s.accepts(supplies[i].pool.poolKey) {
			copies += supplies[i].copies[position]
		}
	}
	rating := scarcity(s.gpuWeight(), copies)
	if s.Types != "" {
		rating *= namedTypeWeight
	}
	for i := range supplies {
		if supplies[i].copies[position] > 0 && s.accepts(supplies[i].pool.poolKey) {
			supplies[i].sizes[position].scarcity += rating
		}
	}
}

// scarcest returns the sizes that matter most for each GPU.
func (s supply) scarcest() ratedSizes {
	sizes := slices.DeleteFunc(s.sizes, func(p ratedSize) bool { return p.scarcity == 0 })
	if len(sizes) > maxRatedSizes {
		slices.SortFunc(sizes, func(a, b ratedSize) int {
			return cmp.Compare(b.scarcity*float64(b.per.gpus), a.scarcity*float64(a.per.gpus))
		})
		sizes = sizes[:maxRatedSizes]
	}
	return sizes
}
