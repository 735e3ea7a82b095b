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

	// maxRatedSizes bounds the cost of valuing a node; a pool keeps its dearest.
	maxRatedSizes = 48
	// groupsPerChange spreads the cost of repricing, which visits every group
	// with a free GPU, over enough changes to keep it constant for each. Prices
	// are then freshest when few GPUs are left, which is when they move fastest.
	groupsPerChange = 4
)

// fragmentationCost keeps the prices of an index's pools.
type fragmentationCost struct {
	index  *index
	demand *Demand
	// epoch rises with each repricing, which voids the values cached in groups.
	epoch uint64
	// changesLeft counts down to the next repricing.
	changesLeft int
	// pools is how many pools have prices.
	pools int
}

func (m *fragmentationCost) noteChange() { m.changesLeft-- }

// valueOf returns the worth of one node of a group on the stretch.
func (m *fragmentationCost) valueOf(s *stretch, g *group) float64 {
	if g.epoch != m.epoch {
		g.usefulness = s.pool.sizes.usefulness(g.room(s.gpus))
		g.epoch = m.epoch
	}
	return g.usefulness
}

// refresh reprices if the nodes have changed enough since the last time.
func (m *fragmentationCost) refresh() {
	if m.changesLeft > 0 && m.pools == len(m.index.pools) {
		return
	}
	m.epoch++
	m.pools = len(m.index.pools)
	observed := initialDemandGPUs + m.demand.gpus()
	shapes := append(slices.Clip(m.demand.shapes), wholeNodeShapes(m.index.pools, wholeNodeShare*observed)...)
	sizes, positions := mergeSizes(shapes)

	supplies := make([]supply, m.pools)
	groups, poolSizes := 0, 0
	for i, p := range m.index.pools {
		own := fractionsOf(p.largest)
		supplies[i] = supplyOf(p, slices.Concat(sizes, own))
		groups = groups + supplies[i].groups
		poolSizes = poolSizes + len(own)
	}
	for i := range shapes {
		priceShape(&shapes[i], positions[i], supplies)
	}
	for _, s := range supplies {
		for own := len(sizes); own < len(s.prices); own++ {
			s.prices[own].scarcity = scarcity(poolShare*observed/float64(poolSizes), s.copies[own])
		}
		s.pool.sizes = s.dearest()
	}
	m.changesLeft = 1 + groups/groupsPerChange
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

// supply is how many copies of each size fit in a pool, beside the size's price there.
type supply struct {
	pool   *pool
	prices priceList
	copies []float64
	groups int
}

func supplyOf(p *pool, sizes []size) supply {
	s := supply{pool: p, prices: make(priceList, len(sizes)), copies: make([]float64, len(sizes))}
	for i, size := range sizes {
		s.prices[i].per = reciprocalsOf(size)
	}
	for gpus := 1; gpus < len(p.buckets); gpus++ {
		s.groups += len(p.buckets[gpus])
		for g := range p.buckets[gpus] {
			group := &p.buckets[gpus][g]
			free, nodes := group.room(gpus).clamp(), float64(len(group.nodes))
			for i := range s.prices {
				s.copies[i] += nodes * s.prices[i].per.copiesIn(free)
			}
		}
	}
	return s
}

// priceShape prices a shape by its supply in all the pools that it accepts.
func priceShape(s *shape, position int, supplies []supply) {
	copies := 0.0
	for i := range supplies {
		if s.accepts(supplies[i].pool.poolKey) {
			copies += supplies[i].copies[position]
		}
	}
	worth := scarcity(s.gpuWeight(), copies)
	if s.Types != "" {
		worth *= namedTypeWeight
	}
	for i := range supplies {
		if supplies[i].copies[position] > 0 && s.accepts(supplies[i].pool.poolKey) {
			supplies[i].prices[position].scarcity += worth
		}
	}
}

// dearest returns the prices that matter most for each GPU.
func (s supply) dearest() priceList {
	prices := slices.DeleteFunc(s.prices, func(p ratedSize) bool { return p.scarcity == 0 })
	if len(prices) > maxRatedSizes {
		slices.SortFunc(prices, func(a, b ratedSize) int {
			return cmp.Compare(b.scarcity*float64(b.per.gpus), a.scarcity*float64(a.per.gpus))
		})
		prices = prices[:maxRatedSizes]
	}
	return prices
}
