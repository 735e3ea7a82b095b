package admission

import (
	"cmp"
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/selection"
)

// room is the nodes, with the tasks that a pass has tried on them.
//
// A job for which it finds no room may wait for ever, whereas one that it admits in
// error only waits with an AM. So where it simplifies, it leans towards room.
type room struct {
	*selection.SelectionManager
	options selection.Options
	hosts   []string
	// closed are the nodes that take no tasks now. YARN puts AMs there all the same.
	closed []selection.Node
}

func newRoom(nodes []selection.Node, options selection.Options) *room {
	r := &room{SelectionManager: selection.New(nodes, options), options: options}
	for _, node := range nodes {
		r.hosts = append(r.hosts, node.Name)
		if node.Closed != "" {
			r.closed = append(r.closed, node)
		}
	}
	return r
}

// changed returns another room, with each node as change leaves it.
func (r *room) changed(change func(selection.Node) selection.Node) *room {
	nodes := make([]selection.Node, len(r.hosts))
	for i, host := range r.hosts {
		node, _ := r.Node(host)
		nodes[i] = change(node)
	}
	return newRoom(nodes, r.options)
}

// within returns the room of a job that may have only these GPUs. Nil allows all.
func (r *room) within(allowed map[string]framework.GPUSet) *room {
	if allowed == nil {
		return r
	}
	return r.changed(func(node selection.Node) selection.Node {
		node.HiddenGPUs = framework.FirstGPUs(node.TotalGPUs).Without(allowed[node.Name])
		return node
	})
}

// trial is tasks that were tried in a room. Those that fit stay there until release.
type trial struct {
	room     *room
	requests []selection.Request
	placed   []selection.Placement
	// refusal is why a task of the part unplaced did not fit, or nil.
	refusal  error
	unplaced part
}

func (t *trial) release() {
	for _, placement := range t.placed {
		t.room.Release(placement)
	}
}

// kept gives the reason for each node that a job must keep off.
type kept map[string]string

// place puts tasks on the nodes until one does not fit.
func (r *room) place(t tasks, allowed map[string]framework.GPUSet, off kept) *trial {
	narrowed := r.within(allowed)
	tried := narrowed.placeBySize(t, off)
	if narrowed == r {
		return tried
	}
	chosen := tried.placed
	tried.room = r
	tried.placed = nil
	for i, choice := range chosen {
		request := tried.requests[i].Avoiding(allBut([]string{choice.Node}))
		request.GPUMask = choice.GPUs
		placement, _ := r.SelectSingleNode(request) // It fitted into a part of this room.
		tried.placed = append(tried.placed, placement)
	}
	return tried
}

// placeBySize tries the largest tasks first, which packs best as a rule, and then the roles'
// own order, as an AM does.
func (r *room) placeBySize(t tasks, off kept) *trial {
	largestFirst := slices.SortedStableFunc(slices.Values(t), func(a, b part) int { return compareSize(b, a) })
	tried := r.placeInOrder(largestFirst, off)
	if tried.refusal == nil || slices.EqualFunc(t, largestFirst, func(a, b part) bool { return a.role == b.role }) {
		return tried
	}
	tried.release()
	return r.placeInOrder(t, off)
}

func compareSize(a, b part) int {
	x, y := &a.Request, &b.Request
	return cmp.Or(cmp.Compare(x.GPUs, y.GPUs), cmp.Compare(x.MemoryMB, y.MemoryMB), cmp.Compare(x.MilliCPU, y.MilliCPU))
}

func (r *room) placeInOrder(t tasks, off kept) *trial {
	tried := &trial{room: r}
	neighbours := capacity.Neighbours{Remaining: t.count()}
	for _, p := range t {
		neighbours.Gang = p.role.InGang
		neighbours.AntiAffinity = p.Alone
		request := p.Request
		if len(off) > 0 {
			request = request.Avoiding(func(node *selection.Node) string { return off[node.Name] })
		}
		for range p.Tasks {
			placement, err := r.SelectSingleNode(neighbours.Apply(request))
			if err != nil {
				tried.refusal = err
				tried.unplaced = p
				return tried
			}
			tried.requests = append(tried.requests, request)
			tried.placed = append(tried.placed, placement)
			neighbours.Add(placement.Node)
			if p.SamePort { // The role's other tasks share these, even on one machine.
				request.FixedPorts = framework.PortSet{}
				request.DynamicPorts = 0
			}
		}
	}
	return tried
}

// placeMaster adds an AM to a trial, and returns the selector's refusal if it does not fit.
func (t *trial) placeMaster(master selection.Request) error {
	if master.MemoryMB == 0 {
		return nil
	}
	placement, err := t.room.SelectSingleNode(master)
	if err == nil {
		t.placed = append(t.placed, placement)
		return nil
	}
	if slices.ContainsFunc(t.room.closed, func(node selection.Node) bool {
		return node.Label == master.Label && node.FreeMemoryMB >= master.MemoryMB && node.FreeMilliCPU >= master.MilliCPU
	}) {
		return nil
	}
	return err
}

// allBut is for Request.Avoiding.
func allBut(hosts []string) func(*selection.Node) string {
	return func(node *selection.Node) string {
		if slices.Contains(hosts, node.Name) {
			return ""
		}
		return "left out"
	}
}
