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
	// minSample is the least that a groupRange gets: its tightest and its roomiest group.
	minSample = 2
	// maxSkips bounds the groups passed over in search of one with enough memory.
	maxSkips = 16
	// maxTries bounds the nodes of a group tried against the rules that the
	// index knows nothing of, such as ports.
	maxTries = 4
)

// heddlePolicy sends a task where its fragmentationCost is least. It
// looks at a sample of the index and, only if nothing in that fits, at every node.
type heddlePolicy struct {
	rand          *rand.Rand
	byName        map[string]*nodeState
	index         index
	fragmentation fragmentationCost
	racks         rackIndex
	links         linkCache

	ranges []groupRange // reused between decisions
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
		p.fragmentation.changesLeft--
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
	if q.Gang.exists() {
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
}

// candidate is a node that fits, with its scores.
type candidate struct {
	node *nodeState
	// cost is the fragmentationCost, raised if the node's free GPUs are poorly linked.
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
	case s.need.gpus > 0:
		return cmp.Or(together, cost, links, tight)
	case s.Gang.exists():
		// Tasks without GPUs stay together only where that strands no GPU.
		return cmp.Or(cost, together, tight)
	default:
		// A NodeManager starts containers one at a time, so tasks start sooner on different nodes.
		return cmp.Or(cost, apart, tight)
	}
}

// settled reports whether no node further from the gang could beat the best so far.
func (s *search) settled() bool {
	return s.best.node != nil && (s.need.gpus > 0 || s.best.cost == 0)
}

// sampleIndex takes the short ranges whole, and shares the rest of the
// sample among the long ones.
func (s *search) sampleIndex() {
	s.distance = elsewhere
	s.ranges = s.index.ranges(s.query, s.ranges[:0])
	short := sampleSize / max(len(s.ranges), 1)
	if len(s.byName) <= smallCluster {
		short = smallCluster
	}
	left, long := sampleSize, len(s.ranges)
	for i := range s.ranges {
		if r := &s.ranges[i]; len(r.groups) <= short {
			s.sampleRange(r, len(r.groups))
			left -= len(r.groups)
			long--
		}
	}
	for i := range s.ranges {
		if r := &s.ranges[i]; len(r.groups) > short {
			count := min(len(r.groups), max(minSample, left/long))
			s.sampleRange(r, count)
			left -= count
			long--
		}
	}
}

// sampleRange offers count groups, evenly spaced from the tightest to the roomiest.
func (s *search) sampleRange(r *groupRange, count int) {
	next := 0
	for step := range count {
		next = max(next, step*(len(r.groups)-1)/max(count-1, 1))
		for end := min(next+maxSkips, len(r.groups)); next < end; {
			g := &r.groups[next]
			next++
			if g.memoryMB >= s.MemoryMB {
				s.offerGroup(r, g)
				break
			}
		}
	}
}

func (s *search) offerGroup(r *groupRange, g *group) {
	cost := s.fragmentation.onGroup(r, g, s.need)
	if s.tooCostly(cost) {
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
			s.consider(n, s.fragmentation.onNode(n, s.need))
		}
	}
}

// tooCostly rules a group out by its cost alone, before any of its nodes is touched.
func (s *search) tooCostly(cost float64) bool {
	costDecides := s.need.gpus == 0 || s.best.copies == max(s.Gang.Remaining, 1)
	return s.best.node != nil && costDecides && cost > s.best.cost
}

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
