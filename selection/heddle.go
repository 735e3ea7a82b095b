package selection

import (
	"cmp"
	"math/rand/v2"

	"github.com/heddle/heddle/framework"
)

const (
	// sampleSize is about how many groups one decision scores.
	sampleSize = 96
	// smallCluster is the number of nodes up to which every group is scored.
	smallCluster = 128
	// minSample is the least that a stretch gets: its tightest and its roomiest group.
	minSample = 2
	// maxSkips bounds the groups passed over in search of one with enough memory.
	maxSkips = 16
	// maxTries bounds the nodes of a group tried against the rules that the
	// index knows nothing of, such as ports.
	maxTries = 4
)

// heddlePolicy sends a task where it takes away the least value (value.go),
// looking at a sample of the index and, only if nothing in that fits, at every node.
type heddlePolicy struct {
	rand          *rand.Rand
	byName        map[string]*nodeState
	index         index
	fragmentation fragmentationCost
	racks         rackIndex
	links         linkCache

	ranges []stretch // reused between decisions
}

func newHeddlePolicy(options Options, byName map[string]*nodeState) *heddlePolicy {
	p := &heddlePolicy{
		rand:   options.Rand,
		byName: byName,
		index:  index{byKey: map[poolKey]*pool{}},
		racks:  rackIndex{byName: map[string]*rack{}},
		links:  linkCache{},
	}
	p.fragmentation = fragmentationCost{index: &p.index, demand: options.Demand}
	return p
}

func (p *heddlePolicy) add(n *nodeState) {
	if n.Closed == "" {
		p.index.add(n)
		p.racks.add(n)
		p.fragmentation.noteChange()
	}
}

func (p *heddlePolicy) remove(n *nodeState) {
	if n.Closed == "" {
		p.index.remove(n)
		p.racks.remove(n)
	}
}

func (p *heddlePolicy) pickGPUs(n *nodeState, count int) framework.GPUSet {
	return p.links.best(n.Topology, n.usableGPUs(), count).gpus
}

func (p *heddlePolicy) pickPorts(free framework.PortSet, count int) []int {
	return randomPorts(free, count, p.rand)
}

func (p *heddlePolicy) choose(q *query, nodes []*nodeState) *nodeState {
	p.fragmentation.refresh()
	s := &search{heddlePolicy: p, query: q}
	switch {
	case q.Spread:
		s.noteGangHosts()
		s.offerAll(nodes)
		return s.best.node
	case q.Gang.exists():
		s.searchNearGang()
	}
	if !s.settled() {
		s.sampleIndex()
	}
	if s.best.node == nil && len(p.ranges) > 0 {
		s.offerAll(nodes)
	}
	return s.best.node
}

// search is one decision in progress.
type search struct {
	*heddlePolicy
	*query
	best candidate
	// distance is that of the nodes now being offered.
	distance distance
	// gangTasks counts the gang's tasks on each node, for a request to spread.
	gangTasks map[*nodeState]int
}

// candidate is a node that fits, with its scores.
type candidate struct {
	node *nodeState
	// cost is the value that the node loses, raised if its free GPUs are poorly linked.
	cost     float64
	distance distance
	// copies counts the gang's remaining tasks that the node could hold.
	copies int
	// linkScore is the score of the GPUs that the task would get.
	linkScore int
	free      room
}

// compare is negative if a is the better. It is the one place that orders the scores.
func (s *search) compare(a, b *candidate) int {
	cost := cmp.Compare(a.cost, b.cost)
	together := cmp.Or(cmp.Compare(a.distance, b.distance), cmp.Compare(b.copies, a.copies))
	apart := cmp.Compare(len(a.node.placements), len(b.node.placements))
	links := cmp.Compare(b.linkScore, a.linkScore)
	tight := cmp.Or(cmp.Compare(a.free.gpus, b.free.gpus), cmp.Compare(a.free.milliCPU, b.free.milliCPU))
	switch {
	case s.Spread:
		return cmp.Or(cmp.Compare(s.gangTasks[a.node], s.gangTasks[b.node]), apart, cost, links, tight)
	case s.need.gpus > 0:
		return cmp.Or(together, cost, links, tight)
	case s.Gang.exists():
		// Tasks without GPUs stay together only where that strands no GPU.
		return cmp.Or(cost, together, tight)
	default:
		// A NodeManager starts its containers one after another.
		return cmp.Or(cost, apart, tight)
	}
}

// settled reports whether no node further from the gang could beat the best so far.
func (s *search) settled() bool {
	return s.best.node != nil && (s.need.gpus > 0 || s.best.cost == 0)
}

// sampleIndex takes the short stretches whole, and shares the rest of the
// sample among the long ones.
func (s *search) sampleIndex() {
	s.distance = elsewhere
	s.ranges = s.index.stretches(s.query, s.ranges[:0])
	short := sampleSize / max(len(s.ranges), 1)
	if len(s.byName) <= smallCluster {
		short = smallCluster
	}
	left, long := sampleSize, len(s.ranges)
	for i := range s.ranges {
		if st := &s.ranges[i]; len(st.groups) <= short {
			s.sampleStretch(st, len(st.groups))
			left = left - len(st.groups)
			long = long - 1
		}
	}
	for i := range s.ranges {
		if st := &s.ranges[i]; len(st.groups) > short {
			count := min(len(st.groups), max(minSample, left/long))
			s.sampleStretch(st, count)
			left = left - count
			long = long - 1
		}
	}
}

// sampleStretch offers count groups, evenly spaced from the tightest to the roomiest.
func (s *search) sampleStretch(st *stretch, count int) {
	next := 0
	for step := range count {
		next = max(next, step*(len(st.groups)-1)/max(count-1, 1))
		for end := min(next+maxSkips, len(st.groups)); next < end; {
			g := &st.groups[next]
			next++
			if g.memoryMB >= s.MemoryMB {
				s.offerGroup(st, g)
				break
			}
		}
	}
}

func (s *search) offerGroup(st *stretch, g *group) {
	free := g.room(st.gpus)
	cost := s.fragmentation.valueOf(st, g) - st.pool.sizes.usefulness(free.minus(s.need))
	if s.tooDear(cost) {
		return
	}
	// Starting at random keeps AMs that share a view from all choosing one node.
	start := s.rand.IntN(len(g.nodes))
	for i := range min(len(g.nodes), maxTries) {
		if n := g.nodes[(start+i)%len(g.nodes)]; s.fits(n) {
			s.consider(n, cost)
			return
		}
	}
}

func (s *search) offerAll(nodes []*nodeState) {
	for _, n := range nodes {
		if s.fits(n) {
			s.consider(n, s.costOn(n))
		}
	}
}

func (s *search) costOn(n *nodeState) float64 {
	free := n.free()
	return n.pool.sizes.usefulness(free) - n.pool.sizes.usefulness(free.minus(s.need))
}

// tooDear rules a group out by its cost alone, before any of its nodes is touched.
func (s *search) tooDear(cost float64) bool {
	costDecides := s.need.gpus == 0 || s.best.copies == s.mostCopies()
	return s.best.node != nil && costDecides && cost > s.best.cost
}

func (s *search) mostCopies() int { return max(s.Gang.Remaining, 1) }

// consider scores a node that fits, and keeps it if it is the best so far.
func (s *search) consider(n *nodeState, cost float64) {
	c := candidate{node: n, cost: cost, distance: s.distance, copies: 1, free: n.free()}
	if s.Gang.Remaining > 1 {
		c.copies = s.copiesIn(c.free, s.Gang.Remaining)
	}
	if n.Topology != nil && s.GPUs > 1 && s.GPUMask == 0 {
		// The cost rises, at most to double, by how far the links fall short of the node's best.
		c.linkScore = s.links.best(n.Topology, n.usableGPUs(), s.GPUs).score
		ideal := s.links.best(n.Topology, n.allGPUs(), s.GPUs).score
		c.cost *= 2 - float64(c.linkScore)/float64(max(ideal, c.linkScore))
	}
	if s.best.node == nil || s.compare(&c, &s.best) < 0 {
		s.best = c
	}
}
