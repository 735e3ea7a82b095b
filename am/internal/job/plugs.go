package job

import (
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

// A NodeManager hands out an unusable GPU again and again, until some container keeps it. A plug
// is such a container: it has one GPU and runs nothing. Keeping the task's own container would be
// simpler, but that also keeps its good GPUs and its memory, which the task may need.
//
//	          filling                                     holding
//	the node is closed, and plugs take     ──►   plugs on good GPUs go back, and   ──►   all go back
//	its free GPUs up to the unusable ones        the tasks get their containers
//
// Plugs count against the queue, so neither phase lasts long. They are not stored: a new AM
// releases them like any container that no task holds.

const (
	// YARN has plugGrantTime to grant the plugs, and their executors then have plugStartTime to report.
	plugGrantTime = 10 * time.Second
	plugStartTime = time.Minute
	// plugHoldTime counts from when a task last got its GPUs on the node.
	plugHoldTime = 15 * time.Second
	// plugMemoryMB leaves room for an executor where YARN also limits virtual memory.
	plugMemoryMB = 1024
)

type plugs struct {
	// refusedOn are the nodes where a task has been handed an unusable GPU.
	refusedOn map[string]bool
	nodes     []*pluggedNode
}

type pluggedNode struct {
	host string
	// ask and runtimeEnv are the pattern for each plug.
	ask        yarn.Ask
	runtimeEnv map[string]string
	// wanted are those of the unusable GPUs that tasks were handed.
	unusable, wanted framework.GPUSet

	asks []int64
	// held has each plug's GPU, which is empty until its executor has told.
	held    map[string]framework.GPUSet
	filling bool
	// began is when the filling did, and until is when the present phase ends.
	began, until time.Time
}

// plugged returns the GPUs of the node's plugs, and whether more are on their way.
func (n *pluggedNode) plugged() (gpus framework.GPUSet, awaiting bool) {
	for _, gpu := range n.held {
		gpus = gpus.Union(gpu)
		awaiting = awaiting || gpu == 0
	}
	return gpus, awaiting || len(n.asks) > 0
}

// through counts the GPUs of a node up to the highest of a set.
func through(gpus framework.GPUSet) int { return bits.Len64(uint64(gpus)) }

// plug sets about keeping the unusable GPUs of a task's container, which is being given back.
func (j *Job) plug(t *task, unusable framework.GPUSet) {
	alloc, request := t.Detail.Allocation, j.taskRequest(t, 0)
	n := j.pluggedNode(func(n *pluggedNode) bool { return n.host == alloc.Host })
	if n == nil {
		n = &pluggedNode{host: alloc.Host, held: map[string]framework.GPUSet{}}
		j.plugs.nodes = append(j.plugs.nodes, n)
	}
	n.ask = yarn.Ask{
		Resource: yarn.Resource{MemoryMB: min(request.Amount().MemoryMB, plugMemoryMB), VCores: 1, GPUs: 1},
		Hosts:    []yarn.Host{{Name: alloc.Host, Rack: alloc.Rack}}, Label: request.Label,
	}
	n.runtimeEnv = j.descriptorOf(t).ContainerRuntimeEnv(j.service(t))
	n.unusable = n.unusable.Union(unusable)
	n.wanted = n.wanted.Union(alloc.GPUs & unusable)
	n.filling = true
	n.began = j.now
	j.Log.Infof("Keeping GPU %s of %s in a container of its own, so that tasks get the others", n.wanted, n.host)
	// These fit in the room that the container leaves, in the queue as on the node.
	j.askForPlugs(n, (alloc.GPUs & framework.FirstGPUs(through(alloc.GPUs&unusable))).Len())
}

// closeFor gives the filling more time, and keeps the job's tasks off the node meanwhile.
func (j *Job) closeFor(n *pluggedNode, length time.Duration) {
	n.until = j.now.Add(length)
	if j.asks.nodes.refusing == nil {
		j.asks.nodes.refusing = map[string]*refusingNode{}
	}
	j.asks.nodes.refusing[n.host] = &refusingNode{reason: handsOut(n.wanted), closedUntil: n.until}
}

func (j *Job) askForPlugs(n *pluggedNode, count int) {
	j.closeFor(n, plugGrantTime)
	for range count {
		j.asks.lastID++
		n.ask.ID = j.asks.lastID
		n.asks = append(n.asks, n.ask.ID)
		j.ready.Allocate.Asks = append(j.ready.Allocate.Asks, n.ask)
	}
}

func (j *Job) pluggedNode(matches func(*pluggedNode) bool) *pluggedNode {
	if i := slices.IndexFunc(j.plugs.nodes, matches); i >= 0 {
		return j.plugs.nodes[i]
	}
	return nil
}

// plugging returns the node of a container that is a plug, and otherwise nil.
func (j *Job) plugging(container string) *pluggedNode {
	return j.pluggedNode(func(n *pluggedNode) bool {
		_, isPlug := n.held[container]
		return isPlug
	})
}

// takeAsPlug launches a container if it was granted as a plug, and reports whether it is one.
func (j *Job) takeAsPlug(container yarn.Container) bool {
	n := j.pluggedNode(func(n *pluggedNode) bool { return slices.Contains(n.asks, container.AskID) })
	if n == nil {
		return j.plugging(container.ID) != nil
	}
	n.asks = slices.DeleteFunc(n.asks, func(id int64) bool { return id == container.AskID })
	n.held[container.ID] = 0
	if len(n.asks) == 0 {
		j.closeFor(n, plugStartTime)
	}
	// With every GPU in quarantine, the executor names its own, and neither locks nor touches it.
	j.order(container.ID, protocol.Order{Version: "plug", Want: protocol.Prepare, Spec: &protocol.Spec{
		User: j.descriptor.User.Name, GPUs: framework.FirstGPUs(1), QuarantinedGPUs: framework.FirstGPUs(framework.MaxGPUs), NodeWeb: j.NodeWeb(),
	}})
	j.ready.Launches = append(j.ready.Launches, Launch{Container: container, EnforceMemory: true, RuntimeEnv: n.runtimeEnv})
	return true
}

func (j *Job) plugReported(container string, report protocol.Report) {
	if n := j.plugging(container); n != nil && report.IsolatedGPUs != nil {
		n.held[container] = *report.IsolatedGPUs
	}
}

func (j *Job) plugLost(container string) {
	if n := j.plugging(container); n != nil {
		j.unplug(n, container)
	}
}

func (j *Job) unplug(n *pluggedNode, container string) {
	delete(n.held, container)
	j.order(container, protocol.Order{})
	j.release(container)
}

func (j *Job) prolongPlugs(host string) {
	if n := j.pluggedNode(func(n *pluggedNode) bool { return n.host == host && !n.filling }); n != nil {
		n.until = j.now.Add(plugHoldTime)
	}
}

func (j *Job) tendPlugs() {
	j.plugs.nodes = slices.DeleteFunc(j.plugs.nodes, func(n *pluggedNode) bool {
		starting := j.isStartingOn(n.host)
		needed := j.status.Outcome == nil && (starting || j.tasks.Count(unallocated, j.admitted(j.plan.Roles)...) > 0)
		if needed && n.filling {
			j.fill(n)
		}
		if needed && (starting || !j.due(n.until)) {
			return false
		}
		j.keepPlugs(n, 0)
		if n.filling {
			delete(j.asks.nodes.refusing, n.host)
		}
		if needed {
			j.passOver(n.host, handsOut(n.wanted)+", and the job found no room beside a container that kept that")
		}
		return true
	})
}

// isStartingOn reports whether some task has a container for which the NodeManager may have yet to choose GPUs.
func (j *Job) isStartingOn(host string) bool {
	for t := range j.tasks.In(allocated, j.plan.Roles...) {
		if alloc := t.Detail.Allocation; alloc.Host == host && alloc.GPUs != 0 && !alloc.isolated {
			return true
		}
	}
	return false
}

// fill asks for more plugs while lower GPUs are in the way, and otherwise opens the node again.
// A GPU that the NodeManager has skipped is in another container, which serves as well.
func (j *Job) fill(n *pluggedNode) {
	plugged, awaiting := n.plugged()
	missing := n.wanted.Without(plugged)
	if missing != 0 && !j.due(n.until) {
		if awaiting {
			return
		}
		if gap := through(missing) - through(plugged); gap > 0 && j.now.Sub(n.began) < plugStartTime {
			j.askForPlugs(n, gap)
			return
		}
	}
	j.keepPlugs(n, n.unusable)
	n.filling = false
	n.until = j.now.Add(plugHoldTime)
	delete(j.asks.nodes.refusing, n.host)
	j.nodeReopened()
}

// keepPlugs gives back all of a node's plugs but those on the given GPUs.
func (j *Job) keepPlugs(n *pluggedNode, gpus framework.GPUSet) {
	j.ready.Allocate.Cancel = append(j.ready.Allocate.Cancel, n.asks...)
	n.asks = nil
	for _, container := range slices.Sorted(maps.Keys(n.held)) {
		if !n.held[container].Overlaps(gpus) {
			j.unplug(n, container)
		}
	}
}
