package capacity

import (
	"maps"
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

// These bound the work of one search for loans to recall.
const (
	MaxClaimants    = 128
	maxLoneSearches = 8
)

// Claimant is some tasks that wait, and would start together if there were room.
type Claimant struct {
	Job    ledger.PendingJob
	Tenant Tenant
	Gang   Gang
	// Master is its AM, if that has yet to start and takes a container.
	Master Containers
	// Allowed, unless nil, are the only GPUs that it may have.
	Allowed map[string]framework.GPUSet
	// Preempts says that YARN is likely to preempt for it, whatever the snapshot shows. FairScheduler
	// gives no share to a queue that has yet to ask.
	Preempts bool
}

// loan is one of a borrower's.
type loan struct {
	ledger.Loan
	borrower *ledger.Borrower
}

// Recalls picks the borrowed containers that claimants need, the first claimants first. It picks
// none that would not let one of them start, since a gang restarts to give one up. For the same
// reason it serves several at once, and takes spares before ranks.
func (s *Snapshot) Recalls(claimants []Claimant, options selection.Options) []ledger.Recall {
	var returning, spares, ranks []loan
	for i := range s.Borrowers {
		for _, l := range s.Borrowers[i].Loans {
			switch borrowed := (loan{l, &s.Borrowers[i]}); {
			case l.RecalledFor != "":
				returning = append(returning, borrowed)
			case l.Spare:
				spares = append(spares, borrowed)
			default:
				ranks = append(ranks, borrowed)
			}
		}
	}
	offered := slices.Concat(spares, ranks)
	search := recallSearch{s, options, returning}
	claimants = claimants[:min(len(claimants), MaxClaimants)]
	insures := func(l loan) bool { return l.Insures }
	if slices.ContainsFunc(spares, insures) {
		preempting := slices.DeleteFunc(slices.Clone(claimants), func(c Claimant) bool {
			return !c.Preempts && !s.Reclaimable(c.Tenant, append(c.Gang.Containers(), c.Master)...)
		})
		if recalls := search.serve(preempting, slices.DeleteFunc(slices.Clone(offered), s.isSafeFromPreemption)); len(recalls) > 0 {
			return recalls
		}
	}
	// A job's own tasks come before its spares.
	return search.serve(claimants, slices.DeleteFunc(offered, func(l loan) bool {
		return l.Insures && !slices.ContainsFunc(claimants, func(c Claimant) bool { return c.Job.Application == l.borrower.Application })
	}))
}

// withinSurplus keeps the spares, and the first of each role's other loans as far as its surplus goes.
func withinSurplus(loans []loan) []loan {
	type key struct{ application, role string }
	taken := map[key]int{}
	return slices.DeleteFunc(slices.Clone(loans), func(l loan) bool {
		if l.Spare {
			return false
		}
		taken[key{l.borrower.Application, l.Role}]++
		return taken[key{l.borrower.Application, l.Role}] > l.borrower.Surplus[l.Role]
	})
}

func (s *Snapshot) isSafeFromPreemption(l loan) bool {
	queue, _ := s.Queues.Find(l.borrower.Queue)
	return l.Insures && !queue.Preemptable
}

type recallSearch struct {
	*Snapshot
	options selection.Options
	// returning are recalled already, and count as free.
	returning []loan
}

// serve first tries the ranks that their gangs would rather give up. Some job may need others, as when
// it needs a place on every node, so each of the first few is then tried alone on all.
func (r recallSearch) serve(claimants []Claimant, offered []loan) (recalls []ledger.Recall) {
	preferred := withinSurplus(offered)
	served, needed := r.choose(claimants, preferred)
	if len(served) == 0 && len(preferred) < len(offered) {
		for i := 0; i < min(len(claimants), maxLoneSearches) && len(served) == 0; i++ {
			served, needed = r.choose(claimants[i:i+1], offered)
			if len(withinSurplus(needed)) < len(needed) {
				served = nil
			}
		}
	}
	if len(served) == 0 {
		return nil
	}
	for _, l := range needed {
		recalls = append(recalls, ledger.Recall{Application: l.borrower.Application, Container: l.Container, For: served[len(served)-1].Job.Framework})
	}
	return recalls
}

// choose returns the claimants that the loans are enough for, and the loans that those need. One search
// has one view of the GPUs, so it leaves out the claimants with another than the first that it can serve.
func (r recallSearch) choose(claimants []Claimant, offered []loan) (served []Claimant, needed []loan) {
	for len(served) == 0 && len(claimants) > 0 && len(offered) > 0 {
		allowed := claimants[0].Allowed
		alike := func(c Claimant) bool { return maps.Equal(c.Allowed, allowed) }
		served = r.fitting(slices.DeleteFunc(slices.Clone(claimants), func(c Claimant) bool { return !alike(c) }), offered)
		claimants = slices.DeleteFunc(slices.Clone(claimants), alike)
	}
	return served, fewest(nil, offered, func(loans []loan) bool { return len(r.fitting(served, loans)) == len(served) })
}

// fewest returns a subset of the candidates that is enough beside those that are given, and has none
// that could be left out. It prefers earlier candidates. All of them together must be enough.
func fewest[T any](given, candidates []T, enough func([]T) bool) []T {
	if enough(given) {
		return nil
	}
	if len(candidates) <= 1 {
		return candidates
	}
	early, late := candidates[:len(candidates)/2], candidates[len(candidates)/2:]
	late = fewest(slices.Concat(given, early), late, enough)
	return slices.Concat(fewest(slices.Concat(given, late), early, enough), late)
}

// fitting are the claimants that could start in turn, were the loans given up. They must have the same Allowed.
func (r recallSearch) fitting(claimants []Claimant, loans []loan) (fit []Claimant) {
	if len(claimants) == 0 {
		return nil
	}
	snapshot, budget := r.without(slices.Concat(r.returning, loans))
	manager := snapshot.Within(claimants[0].Allowed).ManagerFor(ledger.PendingJob{}, r.options)
	for _, c := range claimants {
		want := append(c.Gang.Containers(), c.Master)
		if _, kept := r.QueueKeptFor(c.Job); kept || budget.HeadroomForAll(c.Tenant, want...).Blocks() || !r.seat(c, manager) {
			continue
		}
		for _, containers := range want {
			budget.Charge(c.Tenant, containers)
		}
		fit = append(fit, c)
	}
	return fit
}

// seat takes a claimant's room on the nodes, or none if not all of it is there.
func (r recallSearch) seat(c Claimant, manager *selection.SelectionManager) bool {
	gang := slices.Clone(c.Gang)
	if each := c.Master.Each; each != (yarn.Resource{}) {
		master := framework.Resource{MemoryMB: int(each.MemoryMB), CPUNumber: int(each.VCores)}
		gang = append(gang, Member{Request: r.Request(master, c.Master.Label, nil), Tasks: c.Master.Count})
	}
	var placed []selection.Placement
	var neighbours Neighbours
	reservedFor := r.ViewOf(c.Job).reservedFor
	for _, m := range gang {
		neighbours.AntiAffinity = m.Alone
		request := m.Request
		if m.SamePort {
			request.FixedPorts = framework.PortSet{}
		}
		if len(reservedFor) > 0 {
			request = request.Avoiding(func(node *selection.Node) string { return reservedFor[node.Name] })
		}
		for range m.Tasks {
			placement, err := manager.SelectSingleNode(neighbours.Apply(request))
			if err != nil {
				for _, taken := range placed {
					manager.Release(taken)
				}
				return false
			}
			placed = append(placed, placement)
			neighbours.Occupy(placement.Node)
		}
	}
	return true
}

// without is the cluster once the loans have been given up.
func (s *Snapshot) without(loans []loan) (*Snapshot, *Budget) {
	after, budget := *s, s.Budget()
	after.Nodes = slices.Clone(s.Nodes)
	for _, l := range loans {
		node, found := after.Node(l.Host)
		if !found {
			continue
		}
		node.Used = beyond(node.Used, s.Rounded(l.Amount))
		node.Leases = slices.DeleteFunc(slices.Clone(node.Leases), func(lease ledger.Lease) bool { return lease.Container == l.Container })
		budget.Charge(Tenant{Queue: l.borrower.Queue, User: l.borrower.User}, Containers{Label: node.Label(), Each: l.Amount, Count: -1})
	}
	return &after, budget
}
