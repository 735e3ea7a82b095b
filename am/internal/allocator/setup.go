package allocator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/gpulock"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

// intentMargin is how long an intent outlives the ask for its one host.
const intentMargin = 2 * time.Second

// batch is the state of one AskBatch, which is set up on one snapshot.
type batch struct {
	*Allocator
	job.Constraints
	work *job.AskBatch
	view *capacity.View
	// charged is all that the job asks for, and budget what YARN's limits leave once that is granted.
	charged    []capacity.Containers
	budget     *capacity.Budget
	manager    *selection.SelectionManager
	neighbours capacity.Neighbours
	// hosts are where each role's tasks are or are about to be.
	hosts map[string][]string
	// lastResort are the nodes for a task that fits nowhere else, each with the reason.
	lastResort map[string]string
	// spreads know the nodes on which a role can still have its shared ports.
	spreads map[roleAndPorts]*spread
	// scarce has the scarcePorts of each role.
	scarce map[string]framework.PortSet
	// waiting counts each role's tasks in the batch.
	waiting map[string]int
	// noFit and wide remember, for a kind of task, that no node fits it and which hosts
	// its ask then names. Finding out either takes a look at every node.
	noFit map[search]error
	wide  map[wideSearch]wideAsk
	// refusals and ceilings likewise remember that a kind of task is not asked for, and whether it ever could be.
	refusals map[kind]job.Proposal
	ceilings map[kind]capacity.Obstacle
	// hostBudget is how many more hosts the batch's wide asks may name.
	hostBudget int
	intents    map[string][]intent
}

type intent struct {
	lease    ledger.Lease
	proposal *job.Proposal
}

// entry is one task of a batch.
type entry struct {
	job.TaskRequest
	// unanswered says that its last ask is still open.
	unanswered bool
	proposal   *job.Proposal
}

func (e entry) part() job.GangPart { return job.GangPart{TaskRequest: e.TaskRequest, Tasks: 1} }

// place sets up the asks of a batch of tasks. The nodes are fetched once for all.
func (a *Allocator) place(ctx context.Context, work *job.AskBatch) job.AsksProposed {
	tasks := slices.Concat(work.Widen, work.New)
	proposals, entries := make(job.AsksProposed, len(tasks)), make([]entry, len(tasks))
	for i, task := range tasks {
		entries[i] = entry{task, i < len(work.Widen), &proposals[i]}
	}
	b, refusal := a.propose(ctx, work, entries)
	if b != nil {
		if err := b.recordIntents(ctx); err != nil {
			refusal.Reason = "its GPUs cannot be locked: " + err.Error()
		}
	}
	if refusal.Reason != "" {
		for i, task := range tasks {
			proposals[i] = refusal
			proposals[i].Ask = task.Ask
		}
	}
	return proposals
}

// propose fills in the entries' proposals, or returns the refusal that holds for them all.
func (a *Allocator) propose(ctx context.Context, work *job.AskBatch, entries []entry) (*batch, job.Proposal) {
	snapshot, err := a.snapshot(ctx, 0)
	if err != nil {
		return nil, job.Proposal{Reason: err.Error()}
	}
	a.Events.Put(a.compare(snapshot))
	own := a.pendingJob(work.Constraints)
	if older, kept := snapshot.QueueKeptFor(own); kept && (!work.Underway || work.Sweep) {
		refusal := job.Proposal{Reason: fmt.Sprintf("queue %s is kept for %s", a.Registration.Queue, older.NameFor(own))}
		if work.Gang {
			refusal.Gang = job.NotNow
		}
		return nil, refusal
	}
	if len(work.Whole) > 0 {
		return a.proposeGang(snapshot, work, entries)
	}
	b := a.newBatch(snapshot, work)
	for _, e := range entries {
		b.proposeAlone(e)
	}
	return b, job.Proposal{}
}

// recordIntents marks the proposals whose choice someone else has made first. If that is
// another server they all are, so that a gang does not keep a part of what it needs.
func (b *batch) recordIntents(ctx context.Context) error {
	all := slices.Concat(slices.Collect(maps.Values(b.intents))...)
	leases := make([]ledger.Lease, len(all))
	for i := range all {
		leases[i] = all[i].lease
	}
	written, err := b.reserve(leases...)
	if errors.Is(err, gpulock.ErrHeld) {
		for _, i := range all {
			i.proposal.Contested = true
		}
		return nil
	}
	if err != nil {
		return err
	}
	defer written()
	b.bestEffort(ctx, "record the intents", updateMachines(ctx, b.Allocator, b.intents, func(m *ledger.Machine, intents []intent) {
		for _, i := range intents {
			i.proposal.Contested = !m.Intend(i.lease)
		}
	}))
	return nil
}

func (a *Allocator) newBatch(snapshot *capacity.Snapshot, work *job.AskBatch) *batch {
	b := &batch{
		Allocator: a, Constraints: work.Constraints, work: work, view: a.view(snapshot, work.Constraints), budget: snapshot.Budget(),
		hosts: map[string][]string{}, lastResort: reasonsByHost(work.LastResort), spreads: map[roleAndPorts]*spread{},
		neighbours: capacity.Neighbours{Gang: work.Gang, AntiAffinity: work.AntiAffinity, Remaining: len(work.Widen) + len(work.New)},
		waiting:    map[string]int{}, noFit: map[search]error{}, wide: map[wideSearch]wideAsk{},
		refusals: map[kind]job.Proposal{}, ceilings: map[kind]capacity.Obstacle{},
		hostBudget: maxHostsPerBatch, intents: map[string][]intent{}, scarce: map[string]framework.PortSet{},
	}
	type key struct {
		role  string
		index int
	}
	replaced := map[key]bool{}
	b.charge(work.Asking...)
	for _, task := range slices.Concat(work.Widen, work.New) {
		b.observe(task)
		replaced[key{task.Role, task.Index}] = true
		b.waiting[task.Role]++
	}
	nodes := b.view.SelectionNodes(func(lease ledger.Lease) bool {
		return !lease.Held() && lease.Application == a.Application && replaced[key{lease.Role, lease.Index}]
	})
	for _, host := range snapshot.NodesPassed(a.pendingJob(work.Constraints)) {
		b.lastResort[host] = cmp.Or(b.lastResort[host], "reserved")
	}
	closed := reasonsByHost(work.Closed)
	for i, node := range nodes {
		nodes[i].Closed = cmp.Or(node.Closed, closed[node.Name])
	}
	b.manager = selection.New(nodes, a.options(snapshot))
	for _, role := range slices.Sorted(maps.Keys(work.Hosts)) {
		for _, host := range work.Hosts[role] {
			b.neighbours.Occupy(host)
			b.hosts[role] = append(b.hosts[role], host)
		}
	}
	return b
}

func reasonsByHost(avoid job.Avoidance) map[string]string {
	reasons := map[string]string{}
	for _, host := range avoid.Hosts {
		reasons[host] = avoid.Reason
	}
	return reasons
}

// setupContainerRequest chooses one node for a task, and returns the selector's error if none fits now.
func (b *batch) setupContainerRequest(e entry) error {
	task, result := e.TaskRequest, e.proposal
	if e.unanswered {
		return b.widen(e)
	}
	selected, err := b.occupyNode(e)
	if err != nil {
		return err
	}
	chosen := placementOf(selected, task)
	if task.SamePort && b.portsToShare(task).IsZero() {
		b.settlePorts(task, chosen)
	}
	*result = job.Proposal{
		Ask: task.Ask, Viable: true, Hosts: []yarn.Host{{Name: selected.Node, Rack: selected.Rack}}, Placement: &chosen, Recheck: b.recheck(),
	}
	if slices.Contains(b.work.LastResort.Hosts, selected.Node) {
		result.Reason = "it tries again a node that was " + b.work.LastResort.Reason
	}

	// Dynamic ports are drawn at random at the grant, and need no intent.
	fixed := task.Resource.PortDefinitions.Fixed()
	if chosen.GPUs != 0 || !fixed.IsZero() {
		lease := b.leaseOf(task, job.Placement{Host: chosen.Host, GPUs: chosen.GPUs, Ports: fixed})
		lease.Expires = b.ledgerTime().Add(b.Master.Settings.WidenAfter + intentMargin)
		lease.MemoryMB = b.view.Rounded(task.Amount()).MemoryMB
		lease.CPUs = task.Amount().VCores
		machine := ledger.MachineOf(chosen.Host)
		b.intents[machine] = append(b.intents[machine], intent{lease, result})
	}
	return nil
}

// occupyNode selects a node for a task, and leaves that much less to the batch's other tasks.
func (b *batch) occupyNode(e entry) (selection.Placement, error) {
	selected, err := b.selectNode(e.TaskRequest)
	if err == nil {
		b.neighbours.Add(selected.Node)
		b.hosts[e.Role] = append(b.hosts[e.Role], selected.Node)
		b.charge(e.part())
	}
	return selected, err
}

// observe adds a task to the cluster's demand, once, and warns of one too large.
func (b *batch) observe(task job.TaskRequest) {
	if task.Index < b.observed[task.Role] {
		return
	}
	if b.observed[task.Role] == 0 && b.exceedsMaximum(task) {
		b.Log.WithField("role", task.Role).Warnf("The request %+v exceeds the cluster's maximum %+v", task.Amount(), b.Registration.Maximum)
	}
	b.observed[task.Role] = task.Index + 1
	if task.Resource.GPUNumber > 0 {
		b.unshared.Observe(b.request(b.view.Snapshot, task, b.Constraints), 1)
		if b.shareAt.IsZero() {
			delay, wake := time.Duration(b.Random.Int64N(int64(demandDelay))), b.outbox.Ready
			b.shareAt = time.Now().Add(delay)
			time.AfterFunc(delay, func() { pace.Nudge(wake) })
		}
	}
}

func (b *batch) exceedsMaximum(task job.TaskRequest) bool {
	return b.exceedsMemoryOrCPU(task) || b.Registration.CountsGPUs && task.Amount().GPUs > b.Registration.Maximum.GPUs
}

func (b *batch) exceedsMemoryOrCPU(task job.TaskRequest) bool {
	return task.Amount().MemoryMB > b.Registration.Maximum.MemoryMB || task.Amount().VCores > b.Registration.Maximum.VCores
}

// selectNode gives up the task's wishes one by one, until some node fits.
func (b *batch) selectNode(task job.TaskRequest) (selection.Placement, error) {
	if len(b.lastResort) > 0 {
		request := b.requestFor(task).Avoiding(func(node *selection.Node) string { return b.lastResort[node.Name] })
		if selected, err := b.selectFor(task, request, search{kindOf(task), true}); err == nil {
			return selected, nil
		}
	}
	return b.selectFor(task, b.requestFor(task), search{kindOf(task), false})
}

// search is a look for a node for some kind of task.
type search struct {
	kind
	withoutLastResort bool
}

func (b *batch) selectFor(task job.TaskRequest, request selection.Request, s search) (selection.Placement, error) {
	if !task.Avoid.IsEmpty() {
		selected, err := b.manager.SelectSingleNode(avoiding(request, task.Avoid))
		if err == nil || task.Avoid.Firm {
			return selected, err
		}
	}
	if err := b.noFit[s]; err != nil {
		return selection.Placement{}, err
	}
	selected, err := b.manager.SelectSingleNode(request)
	b.noFit[s] = err
	return selected, err
}

// requestFor is the selector's request for a task, given where the job's others are.
func (b *batch) requestFor(task job.TaskRequest) selection.Request {
	request := b.neighbours.Apply(b.request(b.view.Snapshot, task, b.Constraints))
	request.Waiting = b.waiting[task.Role]
	if shared := b.portsToShare(task); !shared.IsZero() {
		return b.sharing(request, task, shared)
	}
	return b.choosing(request, task)
}

func avoiding(request selection.Request, avoid job.Avoidance) selection.Request {
	if avoid.Rack != "" {
		request.AvoidRacks = map[string]string{avoid.Rack: "in the rack " + avoid.Reason}
	}
	reasons := reasonsByHost(avoid)
	return request.Avoiding(func(node *selection.Node) string { return reasons[node.Name] })
}

// placementOf splits the selected ports into the labelled ones and the runtime's.
func placementOf(selected selection.Placement, task job.TaskRequest) job.Placement {
	placement := job.Placement{Host: selected.Node, Rack: selected.Rack, GPUs: selected.GPUs, Ports: selected.Ports}
	dynamic := placement.Ports.Without(task.Resource.PortDefinitions.Fixed()).Without(task.SharedPorts).Ports()
	placement.SetRendezvous(dynamic[len(dynamic)-task.Rendezvous:])
	placement.Ports = placement.Ports.Without(placement.RendezvousPorts())
	return placement
}

// kind is shared by tasks that the same nodes suit. While a role is updated, its
// tasks are of two kinds.
type kind struct {
	role    string
	version int
}

func kindOf(task job.TaskRequest) kind { return kind{task.Role, task.Version} }
