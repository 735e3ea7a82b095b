package selection

import (
	"cmp"
	"slices"
)

// index files the open nodes so that a few can stand for all:
//
//	pool     one label and GPU type
//	 bucket  one number of free GPUs
//	  group  the same free CPU, memory and links; sorted, least CPU first
//
// A bucket is a sorted slice, not a tree: moving a few kilobytes costs less than
// chasing pointers, and a sample can jump straight to any position.
type index struct {
	// pools are in order of first appearance, so that no decision depends on map order.
	pools []*pool
	byKey map[poolKey]*pool
}

type poolKey struct{ label, gpuType string }

type pool struct {
	poolKey
	buckets []bucket // by free GPUs
	// largest is the capacity of the biggest node that the pool has held.
	largest room
	sizes   ratedSizes
}

type bucket []group

// group holds nodes that every score rates alike.
type group struct {
	groupKey
	nodes []*nodeState
	// usefulness is that of one of the nodes, as of that epoch of fragmentationCost.
	usefulness float64
	epoch      uint64
}

type groupKey struct {
	milliCPU, memoryMB int64
	// links stands for the topology and which of its GPUs are free.
	links uint64
}

func (k groupKey) before(other groupKey) bool {
	if k.milliCPU != other.milliCPU {
		return k.milliCPU < other.milliCPU
	}
	if k.memoryMB != other.memoryMB {
		return k.memoryMB < other.memoryMB
	}
	return k.links < other.links
}

func (k groupKey) room(gpus int) room { return room{gpus, k.milliCPU, k.memoryMB} }

// address returns the bucket and the group where a node belongs.
func address(n *nodeState) (gpus int, key groupKey) {
	free := n.free()
	key = groupKey{milliCPU: free.milliCPU, memoryMB: free.memoryMB}
	if n.Topology != nil && free.gpus > 1 {
		key.links = n.Topology.fingerprint ^ uint64(n.usableGPUs())
	}
	return free.gpus, key
}

// search returns the position of the first group that is not before key.
func (s bucket) search(key groupKey) int {
	low, high := 0, len(s)
	for low < high {
		if middle := (low + high) / 2; s[middle].before(key) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

func (x *index) add(n *nodeState) {
	n.pool = x.poolOf(n)
	gpus, key := address(n)
	for len(n.pool.buckets) <= gpus {
		n.pool.buckets = append(n.pool.buckets, nil)
	}
	s := n.pool.buckets[gpus]
	i := s.search(key)
	if i == len(s) || s[i].groupKey != key {
		s = slices.Insert(s, i, group{groupKey: key})
		n.pool.buckets[gpus] = s
	}
	n.slot = len(s[i].nodes)
	s[i].nodes = append(s[i].nodes, n)
}

func (x *index) remove(n *nodeState) {
	gpus, key := address(n)
	s := n.pool.buckets[gpus]
	i := s.search(key)
	if nodes := s[i].nodes; len(nodes) == 1 {
		n.pool.buckets[gpus] = slices.Delete(s, i, i+1)
	} else {
		last := nodes[len(nodes)-1]
		nodes[n.slot] = last
		last.slot = n.slot
		s[i].nodes = nodes[:len(nodes)-1]
	}
	n.pool = nil
}

func (x *index) poolOf(n *nodeState) *pool {
	key := poolKey{n.Label, n.foldedType}
	p := x.byKey[key]
	if p == nil {
		p = &pool{poolKey: key}
		x.pools = append(x.pools, p)
		x.byKey[key] = p
	}
	if total := n.total(); cmp.Or(cmp.Compare(total.gpus, p.largest.gpus), cmp.Compare(total.milliCPU, p.largest.milliCPU)) > 0 {
		p.largest = total
	}
	return p
}

// groupRange is the part of a bucket with enough CPU for a request.
type groupRange struct {
	pool   *pool
	gpus   int
	groups bucket
}

// ranges appends every groupRange in which a node might fit the request.
func (x *index) ranges(q *query, result []groupRange) []groupRange {
	for _, p := range x.pools {
		if p.label != q.Label || !q.acceptsType(p.gpuType) {
			continue
		}
		for gpus := q.need.gpus; gpus < len(p.buckets); gpus++ {
			s := p.buckets[gpus]
			s = s[s.search(groupKey{milliCPU: q.MilliCPU}):]
			if len(s) > 0 {
				result = append(result, groupRange{p, gpus, s})
			}
		}
	}
	return result
}
