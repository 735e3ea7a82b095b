package allocator

import (
	"context"
	"errors"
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

// A claim takes its leases from the machine's record itself, and only a node's
// type, quarantines and keeper from a snapshot. So that may be this old: older if
// the ask was made on it, and of any age for a change of ports.
const (
	wideClaimAge   = 250 * time.Millisecond
	replacementAge = time.Hour
)

// picker chooses GPUs and ports on granted nodes, for many machines at once.
type picker struct {
	*Allocator
	// mu guards the view's and the placer's caches, and the random source.
	mu      sync.Mutex
	view    *capacity.View
	options selection.Options
}

func (p *Allocator) newPicker(ctx context.Context, maxAge time.Duration, c job.Constraints) *picker {
	snapshot, err := p.snapshot(ctx, maxAge)
	p.bestEffort(ctx, "read the nodes", err)
	if snapshot == nil {
		snapshot = &capacity.Snapshot{}
	}
	return &picker{Allocator: p, view: p.view(snapshot, c), options: p.options(snapshot)}
}

// lease gives each granted container its GPUs and ports.
func (p *Allocator) lease(ctx context.Context, claims []job.Claim) error {
	if len(claims) == 0 {
		return nil
	}
	maxAge := p.Master.Settings.WidenAfter + intentMargin
	if slices.ContainsFunc(claims, func(c job.Claim) bool { return c.Wanted == nil }) {
		maxAge = wideClaimAge
	}
	picker, results := p.newPicker(ctx, maxAge, claims[0].Constraints), make(job.Leased, len(claims))
	work := map[string][]int{}
	for i, c := range claims {
		ip, err := p.Resolve(ctx, c.Container.Host)
		results[i] = job.LeaseResult{Container: c.Container, IP: ip}
		switch machine := ledger.MachineOf(c.Container.Host); {
		case err != nil:
			results[i].Refusal, results[i].Lasting = "its address is not known: "+err.Error(), true
		case c.Resource.GPUNumber == 0 && len(c.Resource.PortDefinitions) == 0 && c.Rendezvous == 0:
			picker.hold(&ledger.Machine{}, c, &results[i])
		default:
			work[machine] = append(work[machine], i)
		}
	}
	err := updateMachines(ctx, p, work, func(m *ledger.Machine, indexes []int) {
		for _, i := range indexes {
			picker.hold(m, claims[i], &results[i])
		}
	})
	if err == nil {
		p.Events.Put(results)
	}
	return err
}

// hold picks for one claim and adds its lease. It may be repeated.
func (p *picker) hold(m *ledger.Machine, c job.Claim, result *job.LeaseResult) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.Release(c.Container.ID)
	c.SharedPorts = p.portsToShare(c.TaskRequest)
	chosen, lasting, err := p.pick(m, c)
	if err == nil {
		lease := p.leaseOf(c.TaskRequest, chosen)
		lease.Container = c.Container.ID
		if !m.Hold(lease) {
			err = errors.New("its GPUs or ports are leased to another task")
		}
	}
	if err != nil {
		delete(p.sharedPorts, c.Role)
		result.Refusal = refusalOf(err)
		result.Lasting = lasting
		return
	}
	result.Placement, result.Refusal = chosen, ""
	if c.SamePort {
		p.sharedPorts[c.Role] = chosen.Ports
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
		request.DynamicPorts = request.DynamicPorts - c.Resource.PortDefinitions.DynamicCount()
	}
	own := p.leaseOf(c.TaskRequest, job.Placement{Host: c.Container.Host})
	others := slices.Clone(m.Leases)
	for i, other := range others {
		if c.SamePort && other.Node != own.Node && other.Application == own.Application && other.Role == own.Role {
			others[i].Ports = other.Ports.Without(other.SharedPorts)
		}
	}
	others = slices.DeleteFunc(others, func(l ledger.Lease) bool { return !l.Held() && l.SameTask(own) })
	polite := p.view.SelectionNode(report, others)
	node := p.view.SelectionNode(report, slices.DeleteFunc(others, func(l ledger.Lease) bool { return !l.Held() }))

	if w := c.Wanted; w != nil && w.Host == node.Name && node.FreeGPUs.Without(node.QuarantinedGPUs).Contains(w.GPUs) {
		request.GPUMask = w.GPUs
		polite.FreeGPUs = node.FreeGPUs
	}
	placement, err := selection.PickOnNode(polite, request, p.options)
	if err != nil {
		placement, err = selection.PickOnNode(node, request, p.options)
	}
	if err != nil {
		_, never := selection.PickOnNode(node.Emptied(), request, p.options)
		return job.Placement{}, never != nil || node.Closed != "", err
	}
	return placementOf(placement, c.TaskRequest), false, nil
}

func refusalOf(err error) string {
	if noFit, isNoFit := errors.AsType[*selection.NoFitError](err); isNoFit && len(noFit.Tallies) > 0 {
		return "it is among the nodes that " + noFit.Tallies[0].Reason
	}
	return err.Error()
}

func (p *Allocator) leaseOf(n job.TaskRequest, s job.Placement) ledger.Lease {
	lease := ledger.Lease{
		Application: p.Application, Framework: p.Master.Framework, Role: n.Role, Index: n.Index,
		Node: s.Host, GPUs: s.GPUs, Ports: s.AllPorts(),
	}
	if n.SamePort {
		lease.SharedPorts = s.Ports
	}
	return lease
}

// replacePorts swaps the stale ports of seats for free ones.
func (p *Allocator) replacePorts(ctx context.Context, replacements []job.PortReplacement) error {
	if len(replacements) == 0 {
		return nil
	}
	picker, results := p.newPicker(ctx, replacementAge, job.Constraints{}), make(job.PortsReplaced, len(replacements))
	work := map[string][]int{}
	for i, r := range replacements {
		machine := ledger.MachineOf(r.Allocation.Host)
		work[machine] = append(work[machine], i)
	}
	err := updateMachines(ctx, p, work, func(m *ledger.Machine, indexes []int) {
		for _, i := range indexes {
			results[i] = picker.replace(m, replacements[i])
		}
	})
	if err == nil {
		p.Events.Put(results)
	}
	return err
}

func (p *picker) replace(m *ledger.Machine, r job.PortReplacement) job.ReplacementResult {
	p.mu.Lock()
	defer p.mu.Unlock()
	s, stale := r.Allocation.Placement, r.Allocation.StalePorts.Intersect(r.Allocation.AllPorts())
	result := job.ReplacementResult{Container: r.Allocation.Container.ID}
	if !m.Holds(result.Container) {
		return result // It was given back meanwhile, and nothing would end a new lease.
	}
	report := capacity.Node{}
	if known, found := p.view.Node(s.Host); found {
		report.PortRanges = known.PortRanges
	}
	report.Host = s.Host
	node := p.view.SelectionNode(&report, m.Leases)
	node.TakenPorts = node.TakenPorts.Union(s.AllPorts())
	node.Closed = ""
	placement, err := selection.PickOnNode(node, selection.Request{DynamicPorts: stale.Len()}, p.options)
	if err != nil {
		return result
	}
	fresh := placement.Ports.Ports()
	staleRendezvous := s.RendezvousPorts().Intersect(stale).Len()
	s.SetRendezvous(append(s.RendezvousPorts().Without(stale).Ports(), fresh[:staleRendezvous]...))
	fresh = fresh[staleRendezvous:]
	s.Ports = s.Ports.Without(stale).Union(framework.PortsOf(fresh...))
	lease := p.leaseOf(r.TaskRequest, s)
	lease.Container = result.Container
	result.Placement = s
	result.OK = m.Hold(lease)
	return result
}

// free ends the leases of containers that were given back.
func (p *Allocator) free(ctx context.Context, seats []job.Allocation) error {
	work := map[string][]string{}
	for _, s := range seats {
		if machine := ledger.MachineOf(s.Host); s.GPUs != 0 || !s.AllPorts().IsZero() {
			work[machine] = append(work[machine], s.Container.ID)
		}
	}
	if len(work) == 0 {
		return nil
	}
	err := updateMachines(ctx, p, work, func(m *ledger.Machine, containers []string) {
		for _, container := range containers {
			m.Release(container)
		}
	})
	if err == nil {
		p.bestEffort(ctx, "signal freed capacity", p.Ledger.SignalFreed(ctx))
	}
	return err
}

// dropLeftovers ends the leases that an earlier attempt made or gave up too late
// for its last save.
func (p *Allocator) dropLeftovers(ctx context.Context, inherited map[string]bool) error {
	if inherited == nil {
		return nil
	}
	return persist.Retry(ctx, p.Log, "drop the last attempt's leases", func() error {
		freed, err := p.Ledger.ReleaseWhere(ctx, func(lease ledger.Lease) bool {
			return lease.Application == p.Application && !inherited[lease.Container]
		})
		if err == nil {
			err = p.withdrawPending(ctx)
		}
		if err == nil && freed {
			err = p.Ledger.SignalFreed(ctx)
		}
		return err
	})
}
