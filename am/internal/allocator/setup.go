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
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

// intentMargin is how long an intent outlives the ask for its one host.
const intentMargin = 2 * time.Second

// batch is the setting up of one placement, on one snapshot.
type batch struct {
	*Allocator
	job.Constraints
	view       *capacity.View
	manager    *selection.SelectionManager
	neighbours capacity.Neighbours
	// hosts are where each role's tasks are or are about to be.
	hosts map[string][]string
	// waiting counts each role's needs.
	waiting map[string]int
	// noFit remembers that no node fits a task with nothing to avoid,
	// and wide the hosts that its ask then names. Both cost a look at every node.
	noFit map[kind]error
	wide  map[kind]wideAsk
	// hostBudget is how many more hosts the batch's wide asks may name.
	hostBudget int
	intents    map[string][]intent
}

type intent struct {
	lease    ledger.Lease
	proposal *job.Proposal
}

// place sets up the asks of a batch of tasks. The nodes are fetched once for all.
func (p *Allocator) place(ctx context.Context, work *job.AskBatch) job.AsksProposed {
	needs := slices.Concat(work.Widen, work.New)
	proposals := make(job.AsksProposed, len(needs))
	refuseAll := func(reason string) job.AsksProposed {
		for i, n := range needs {
			proposals[i] = job.Proposal{Ask: n.Ask, Reason: reason}
		}
		return proposals
	}
	snapshot, err := p.snapshot(ctx, 0)
	if err != nil {
		return refuseAll(err.Error())
	}
	if why := p.gangCannotStart(snapshot, work); why != "" {
		return refuseAll(why)
	}
	b := p.newBatch(snapshot, work, needs)
	if older := b.queueReservedBy(); older != "" {
		return refuseAll(fmt.Sprintf("queue %s is kept for the older job %s", p.Registration.Queue, older))
	}
	for i, n := range needs {
		if i < len(work.Widen) {
			proposals[i] = b.widen(n)
		} else {
			b.setupContainerRequest(n, &proposals[i])
		}
	}
	p.bestEffort(ctx, "record the intents", updateMachines(ctx, p, b.intents, func(m *ledger.Machine, intents []intent) {
		for _, i := range intents {
			i.proposal.Contested = !m.Intend(i.lease)
		}
	}))
	return proposals
}

func (p *Allocator) newBatch(snapshot *capacity.Snapshot, work *job.AskBatch, needs []job.TaskRequest) *batch {
	b := &batch{
		Allocator: p, Constraints: work.Constraints, view: p.view(snapshot, work.Constraints), hosts: work.Hosts,
		neighbours: capacity.Neighbours{Gang: work.Gang, AntiAffinity: work.AntiAffinity, Remaining: len(work.New)},
		waiting:    map[string]int{}, noFit: map[kind]error{}, wide: map[kind]wideAsk{},
		hostBudget: maxHostsPerBatch, intents: map[string][]intent{},
	}
	type key struct {
		role  string
		index int
	}
	replaced := map[key]bool{}
	for _, n := range needs {
		replaced[key{n.Role, n.Index}] = true
		b.waiting[n.Role]++
	}
	b.manager = selection.New(b.view.SelectionNodes(func(lease ledger.Lease) bool {
		return !lease.Held() && lease.Application == p.Application && replaced[key{lease.Role, lease.Index}]
	}), p.options(snapshot))
	for _, role := range slices.Sorted(maps.Keys(work.Hosts)) {
		for _, host := range work.Hosts[role] {
			b.neighbours.Occupy(host)
		}
	}
	return b
}

// queueReservedBy names an older job for which this one must leave its queue to drain.
func (b *batch) queueReservedBy() string {
	for _, older := range b.view.OlderThan(b.waiter(b.Constraints)) {
		if older.ReservesQueue && older.Queue == b.Registration.Queue && !b.Underway {
			return older.Framework
		}
	}
	return ""
}

// setupContainerRequest chooses one node for a task. If none fits now, the ask
// names all that could, since YARN preempts only for demand that it can see.
func (b *batch) setupContainerRequest(n job.TaskRequest, result *job.Proposal) {
	b.observe(n)
	placement, err := b.selectNode(n)
	if err != nil {
		*result = b.askWithoutFit(n, err)
		return
	}
	b.neighbours.Add(placement.Node)
	b.hosts[n.Role] = append(b.hosts[n.Role], placement.Node)
	chosen := placementOf(placement, n)
	if n.SamePort && b.portsToShare(n).IsZero() {
		b.sharedPorts[n.Role] = chosen.Ports
	}
	*result = job.Proposal{
		Ask: n.Ask, Viable: true, Hosts: []yarn.Host{{Name: placement.Node, Rack: placement.Rack}}, Placement: &chosen,
		Reason: b.view.QueueLimit(b.Registration.Queue, n.Amount()),
	}

	// Dynamic ports are drawn at random at the grant, and need no intent.
	fixed := n.Resource.PortDefinitions.Fixed()
	if chosen.GPUs != 0 || !fixed.IsZero() {
		lease := b.leaseOf(n, job.Placement{Host: chosen.Host, GPUs: chosen.GPUs, Ports: fixed})
		lease.Expires = time.Now().Add(b.Master.Settings.WidenAfter + intentMargin)
		lease.MemoryMB = n.Amount().MemoryMB
		lease.CPUs = n.Amount().VCores
		machine := ledger.MachineOf(chosen.Host)
		b.intents[machine] = append(b.intents[machine], intent{lease, result})
	}
}

// observe adds a task to the cluster's demand, once, and warns of one too large.
func (b *batch) observe(n job.TaskRequest) {
	if n.Index < b.observed[n.Role] {
		return
	}
	if b.observed[n.Role] == 0 && b.exceedsMaximum(n) {
		b.Log.WithField("role", n.Role).Warnf("The request %+v exceeds the cluster's maximum %+v", n.Amount(), b.Registration.Maximum)
	}
	b.observed[n.Role] = n.Index + 1
	if n.Resource.GPUNumber > 0 {
		b.unshared.Observe(b.request(b.view.Snapshot, n, b.Constraints), 1)
		if b.shareAt.IsZero() {
			delay, wake := time.Duration(b.Random.Int64N(int64(demandDelay))), b.outbox.Ready
			b.shareAt = time.Now().Add(delay)
			time.AfterFunc(delay, func() { pace.Nudge(wake) })
		}
	}
}

func (b *batch) exceedsMaximum(n job.TaskRequest) bool {
	return b.exceedsMemoryOrCPU(n) || b.Registration.CountsGPUs && n.Amount().GPUs > b.Registration.Maximum.GPUs
}

func (b *batch) exceedsMemoryOrCPU(n job.TaskRequest) bool {
	return n.Amount().MemoryMB > b.Registration.Maximum.MemoryMB || n.Amount().VCores > b.Registration.Maximum.VCores
}

func (b *batch) selectNode(n job.TaskRequest) (selection.Placement, error) {
	if !n.Avoid.IsEmpty() {
		placement, err := b.manager.SelectSingleNode(avoiding(b.requestFor(n), n.Avoid))
		if err == nil || n.Avoid.Firm {
			return placement, err
		}
	}
	if err := b.noFit[kindOf(n)]; err != nil {
		return selection.Placement{}, err
	}
	placement, err := b.manager.SelectSingleNode(b.requestFor(n))
	b.noFit[kindOf(n)] = err
	return placement, err
}

// requestFor is the selector's request for a need among the job's other tasks.
func (b *batch) requestFor(n job.TaskRequest) selection.Request {
	request := b.neighbours.Apply(b.request(b.view.Snapshot, n, b.Constraints))
	request.Waiting = b.waiting[n.Role]
	if shared := b.portsToShare(n); !shared.IsZero() {
		// Siblings may have the same ports on other nodes of one machine, which the
		// selector would refuse. So it is told instead which nodes will not do.
		request.FixedPorts = framework.PortSet{}
		request.DynamicPorts = request.DynamicPorts - n.Resource.PortDefinitions.DynamicCount()
		request = avoiding(request, job.Avoidance{Hosts: b.hostsUsing(shared, n.Role), Reason: "using the role's ports " + shared.String()})
	}
	return request
}

// hostsUsing lists the nodes on which a role's next task cannot have the ports.
func (b *batch) hostsUsing(ports framework.PortSet, role string) []string {
	hosts, machines := slices.Clone(b.hosts[role]), map[string]bool{}
	for _, node := range b.view.Nodes {
		for _, lease := range node.Leases {
			if lease.Ports.Overlaps(ports) && (lease.Application != b.Application || lease.Role != role) {
				machines[ledger.MachineOf(node.Host)] = true
			}
		}
	}
	for _, node := range b.view.Nodes {
		if machines[ledger.MachineOf(node.Host)] {
			hosts = append(hosts, node.Host)
		}
	}
	return hosts
}

// portsToShare are the ports that a task of a same-port role must get, if any are
// settled: its live siblings', or else those chosen for the last of them.
func (p *Allocator) portsToShare(n job.TaskRequest) framework.PortSet {
	if !n.SamePort || !n.SharedPorts.IsZero() {
		return n.SharedPorts
	}
	if last := p.sharedPorts[n.Role]; job.PortsSuit(last, n.Resource.PortDefinitions) {
		return last
	}
	return framework.PortSet{}
}

func avoiding(request selection.Request, avoid job.Avoidance) selection.Request {
	hosts := map[string]string{}
	maps.Copy(hosts, request.AvoidHosts)
	for _, host := range avoid.Hosts {
		hosts[host] = avoid.Reason
	}
	request.AvoidHosts = hosts
	if avoid.Rack != "" {
		request.AvoidRacks = map[string]string{avoid.Rack: "in the rack " + avoid.Reason}
	}
	return request
}

// placementOf splits a placement's ports into the labelled ones and the runtime's.
func placementOf(placement selection.Placement, n job.TaskRequest) job.Placement {
	s := job.Placement{Host: placement.Node, Rack: placement.Rack, GPUs: placement.GPUs, Ports: placement.Ports}
	dynamic := s.Ports.Without(n.Resource.PortDefinitions.Fixed()).Without(n.SharedPorts).Ports()
	s.SetRendezvous(dynamic[len(dynamic)-n.Rendezvous:])
	s.Ports = s.Ports.Without(s.RendezvousPorts())
	return s
}

// askWithoutFit is the ask for a task that no node fits now.
func (b *batch) askWithoutFit(n job.TaskRequest, err error) job.Proposal {
	noFit, isNoFit := errors.AsType[*selection.NoFitError](err)
	if isNoFit && !noFit.Never {
		result := b.askWide(n)
		result.Reason = cmp.Or(b.view.QueueLimit(b.Registration.Queue, n.Amount()), err.Error())
		return result
	}
	// What YARN itself cannot grant is put to it, and its refusal ends the job.
	// Nodes with more GPUs or another label may yet come, so that is waited for,
	// except where FrameworkLauncher's clients expect the refusal.
	refusable := b.exceedsMemoryOrCPU(n) ||
		b.Master.Settings.Compat && (b.exceedsMaximum(n) || isNoFit && noFit.UnknownLabel != nil)
	return job.Proposal{Ask: n.Ask, Viable: refusable, Reason: err.Error()}
}

// kind is shared by needs that the same nodes suit. While a role is updated, its
// tasks are of two kinds.
type kind struct {
	role    string
	version int
}

func kindOf(n job.TaskRequest) kind { return kind{n.Role, n.Version} }
