package allocator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/am/internal/persist"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/selection"
)

// A claim reads the leases from the machine's own record, and uses a snapshot only for
// the node's type, quarantines and reservation. So the snapshot may be this old.
const (
	wideClaimAge   = 250 * time.Millisecond
	replacementAge = time.Hour
)

// picker chooses GPUs and ports on granted nodes, for many machines at once.
type picker struct {
	*Allocator
	// mu guards the view's and the allocator's caches, and the random source.
	mu      sync.Mutex
	view    *capacity.View
	options selection.Options
	// written are the calls that are due once the leases are in the ledger.
	written []func()
}

func (a *Allocator) newPicker(snapshot *capacity.Snapshot, c job.Constraints) *picker {
	return &picker{Allocator: a, view: a.view(snapshot, c), options: a.options(snapshot)}
}

// lease gives each granted container its GPUs and ports.
func (a *Allocator) lease(ctx context.Context, claims []job.Claim) error {
	claims, addresses := a.addressed(ctx, claims)
	if len(claims) == 0 {
		return nil
	}
	maxAge := a.Master.Settings.WidenAfter + intentMargin // The snapshot of the ask will do.
	if slices.ContainsFunc(claims, func(c job.Claim) bool { return c.Wanted == nil }) {
		maxAge = wideClaimAge
	}
	if a.Hardware != nil && claims[0].Constraints.WantsGPUs {
		maxAge = 0 // Only a snapshot shows what other servers have.
	}
	results := make(job.Leased, len(claims))
	snapshot, err := a.snapshot(ctx, maxAge)
	if err != nil {
		// An older snapshot may lack a quarantine, or a change of the node's GPUs or ports.
		for i, c := range claims {
			results[i] = job.LeaseResult{Container: c.Container, Refusal: "it cannot be checked: " + err.Error(), Outage: true}
		}
		a.Events.Put(results)
		return nil
	}
	picker := a.newPicker(a.withLatestQuarantines(ctx, snapshot, claims), claims[0].Constraints)
	defer picker.finish()
	work := map[string][]int{}
	for i, c := range claims {
		address := addresses[c.Container.Host]
		results[i] = job.LeaseResult{Container: c.Container, IP: address.ip}
		switch machine := ledger.MachineOf(c.Container.Host); {
		case address.err != nil:
			results[i].Refusal = "its address is not known: " + address.err.Error()
			results[i].Lasting = true
		case c.Resource.GPUNumber == 0 && len(c.Resource.PortDefinitions) == 0 && c.Rendezvous == 0:
			picker.hold(&ledger.Machine{}, c, &results[i])
		default:
			work[machine] = append(work[machine], i)
		}
	}
	err = updateMachines(ctx, a, work, func(m *ledger.Machine, indexes []int) {
		for _, i := range indexes {
			picker.hold(m, claims[i], &results[i])
		}
	})
	if err == nil {
		a.Events.Put(results)
	}
	return err
}

// hold picks for one claim and adds its lease. It is called again if another AM
// changed the machine's record first.
func (p *picker) hold(m *ledger.Machine, c job.Claim, result *job.LeaseResult) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.Release(c.Container.ID)
	c.SharedPorts = p.portsToShare(c.TaskRequest)
	chosen, lasting, err := p.pick(m, c)
	if err == nil {
		lease := p.leaseOf(c.TaskRequest, chosen)
		lease.Container = c.Container.ID
		if chosen.GPUs != 0 {
			lease.Grant = ledger.Grant{At: p.ledgerTime().UnixMilli(), Queue: p.Registration.Queue, User: p.tenant(c.Constraints).User}
		}
		err = p.add(m, lease)
	}
	if err != nil {
		delete(p.sharedPorts, c.Role)
		result.Refusal = refusalOf(err)
		result.Lasting = lasting
		return
	}
	result.Placement = chosen
	result.Refusal = ""
	if c.SamePort {
		p.sharedPorts[c.Role] = chosen.Ports
	}
}

func (p *picker) add(m *ledger.Machine, lease ledger.Lease) error {
	written, err := p.reserve(lease)
	if err != nil {
		return fmt.Errorf("its GPUs cannot be locked: %w", err)
	}
	p.written = append(p.written, written)
	if !m.Hold(lease) {
		return errors.New("its GPUs or ports are leased to another task")
	}
	return nil
}

func (p *picker) finish() {
	for _, written := range p.written {
		written()
	}
}

// pick tries for the GPUs that were intended, then for what nobody else intends,
// and then for anything that is not held.
func (p *picker) pick(m *ledger.Machine, c job.Claim) (chosen job.Placement, lasting bool, err error) {
	report, known := p.view.Node(c.Container.Host)
	if !known {
		return job.Placement{}, false, errors.New("it is not among the nodes that the ResourceManager lists")
	}
	request := p.request(p.view.Snapshot, c.TaskRequest, c.Constraints)
	if !c.SharedPorts.IsZero() {
		request.FixedPorts = c.SharedPorts
		request.DynamicPorts -= c.Resource.PortDefinitions.DynamicCount()
	} else {
		request.ExcludedPorts = scarcePorts(p.view.Nodes, c.TaskRequest)
	}
	own := p.leaseOf(c.TaskRequest, job.Placement{Host: c.Container.Host})
	others := slices.Clone(m.Leases)
	for i, other := range others {
		if c.SamePort && other.Node != own.Node && other.Application == own.Application && other.Role == own.Role {
			others[i].Ports = other.Ports.Without(other.SharedPorts)
		}
	}
	others = slices.DeleteFunc(others, func(l ledger.Lease) bool { return !l.Held() && l.SameTask(own) })
	unclaimed := p.view.SelectionNode(report, others)
	node := p.view.SelectionNode(report, slices.DeleteFunc(others, func(l ledger.Lease) bool { return !l.Held() }))

	if w := c.Wanted; w != nil && w.Host == node.Name && node.FreeGPUs.Without(node.QuarantinedGPUs).Contains(w.GPUs) {
		request.GPUMask = w.GPUs
		unclaimed.FreeGPUs = node.FreeGPUs
	}
	selected, err := p.pickSparing(unclaimed, request, c.Role)
	if err != nil {
		selected, err = p.pickSparing(node, request, c.Role)
	}
	if err != nil && request.GPUs > 0 && report.ForeignGPUs() != 0 {
		// Claiming again would wait on this node, while another may have GPUs free.
		return job.Placement{}, true, errors.New(refusalOf(err) + "; " + p.view.DescribeForeignHolds())
	}
	if err != nil {
		_, never := selection.PickOnNode(node.Emptied(), request, p.options)
		return job.Placement{}, never != nil || node.Closed != "", err
	}
	chosen = placementOf(selected, c.TaskRequest)
	chosen.NodeGPUs = node.TotalGPUs
	chosen.QuarantinedGPUs = node.QuarantinedGPUs
	return chosen, false, nil
}

// pickSparing leaves the job's other roles their shared ports, if the node has enough.
func (p *picker) pickSparing(node selection.Node, request selection.Request, role string) (selection.Placement, error) {
	sparing := request
	sparing.ExcludedPorts = request.ExcludedPorts.Union(p.portsOfOtherRoles(role))
	selected, err := selection.PickOnNode(node, sparing, p.options)
	if err != nil && !sparing.ExcludedPorts.Equal(request.ExcludedPorts) {
		return selection.PickOnNode(node, request, p.options)
	}
	return selected, err
}

// refusalOf words the error of a pick on one node.
func refusalOf(err error) string {
	if noFit, isNoFit := errors.AsType[*selection.NoFitError](err); isNoFit && len(noFit.Tallies) > 0 {
		return "it " + noFit.Tallies[0].Reason
	}
	return err.Error()
}

func (a *Allocator) leaseOf(task job.TaskRequest, placement job.Placement) ledger.Lease {
	lease := ledger.Lease{
		Application: a.Application, Framework: a.Master.Framework, Role: task.Role, Index: task.Index,
		Node: placement.Host, GPUs: placement.GPUs, Ports: placement.AllPorts(),
	}
	if task.SamePort {
		lease.SharedPorts = placement.Ports
	}
	return lease
}

// replacePorts swaps the stale ports of allocations for free ones.
func (a *Allocator) replacePorts(ctx context.Context, replacements []job.PortReplacement) error {
	if len(replacements) == 0 {
		return nil
	}
	// Only a snapshot has the nodes' ranges of ports. An old one is better than a wait for the RM.
	err := persist.Retry(ctx, a.Log, "read the nodes", func() error {
		if snapshot, err := a.snapshot(ctx, replacementAge); snapshot == nil {
			return err
		}
		return nil
	})
	if err != nil {
		return err
	}
	picker, results := a.newPicker(a.last, job.Constraints{}), make(job.PortsReplaced, len(replacements))
	work := map[string][]int{}
	for i, r := range replacements {
		machine := ledger.MachineOf(r.Allocation.Host)
		work[machine] = append(work[machine], i)
	}
	err = updateMachines(ctx, a, work, func(m *ledger.Machine, indexes []int) {
		for _, i := range indexes {
			results[i] = picker.replace(m, replacements[i])
		}
	})
	if err == nil {
		a.Events.Put(results)
	}
	return err
}

func (p *picker) replace(m *ledger.Machine, r job.PortReplacement) job.ReplacementResult {
	p.mu.Lock()
	defer p.mu.Unlock()
	placement, stale := r.Allocation.Placement, r.Allocation.StalePorts.Intersect(r.Allocation.AllPorts())
	result := job.ReplacementResult{Container: r.Allocation.Container.ID, Index: r.Index}
	if needsLease(placement) && !m.Holds(result.Container) {
		return result // The container was given back meanwhile.
	}
	report := capacity.Node{}
	if known, found := p.view.Node(placement.Host); found {
		report.PortRanges = known.PortRanges
	}
	report.Host = placement.Host
	node := p.view.SelectionNode(&report, m.Leases)
	node.TakenPorts = node.TakenPorts.Union(placement.AllPorts())
	node.Closed = ""
	kept := placement.RendezvousPorts().Without(stale).Ports()
	kept = kept[:min(len(kept), r.Rendezvous)]
	missing := r.Rendezvous - len(kept)
	selected, err := p.pickSparing(node, selection.Request{DynamicPorts: missing + placement.Ports.Intersect(stale).Len()}, r.Role)
	if err != nil {
		return result
	}
	fresh := selected.Ports.Ports()
	placement.SetRendezvous(append(kept, fresh[:missing]...))
	placement.Ports = placement.Ports.Without(stale).Union(framework.PortsOf(fresh[missing:]...))
	lease := p.leaseOf(r.TaskRequest, placement)
	lease.Container = result.Container
	result.Placement = placement
	result.OK = true
	if needsLease(placement) {
		result.OK = m.Hold(lease)
	} else {
		m.Release(result.Container)
	}
	return result
}

func needsLease(placement job.Placement) bool {
	return placement.GPUs != 0 || !placement.AllPorts().IsZero()
}

// free ends the leases of containers that were given back.
func (a *Allocator) free(ctx context.Context, allocations []job.Allocation) error {
	work := map[string][]string{}
	for _, alloc := range allocations {
		// The last AM may have died after it had given a reassigned container its first lease.
		if machine := ledger.MachineOf(alloc.Host); needsLease(alloc.Placement) || alloc.Reassigned {
			work[machine] = append(work[machine], alloc.Container.ID)
		}
	}
	if len(work) == 0 {
		return nil
	}
	err := updateMachines(ctx, a, work, func(m *ledger.Machine, containers []string) {
		for _, container := range containers {
			m.Release(container)
		}
	})
	if err != nil {
		return err
	}
	return persist.Retry(ctx, a.Log, "signal freed capacity", func() error { return a.Ledger.SignalFreed(ctx) })
}

// dropLeftovers ends the application's leases that belong to no inherited container.
// The previous AM died before it saved them, or before it freed them.
func (a *Allocator) dropLeftovers(ctx context.Context, inherited map[string]bool) error {
	if inherited == nil {
		return nil
	}
	return persist.Retry(ctx, a.Log, "drop the last attempt's leases", func() error {
		freed, err := a.Ledger.ReleaseWhere(ctx, func(lease ledger.Lease) bool {
			return lease.Application == a.Application && !inherited[lease.Container]
		})
		if err == nil {
			err = a.withdrawPending(ctx)
		}
		if err == nil && freed {
			err = a.Ledger.SignalFreed(ctx)
		}
		return err
	})
}
