package admission

import (
	"slices"

	"github.com/heddle/heddle/internal/placement/capacity"
)

// maxAlikeClaimants keeps many jobs of one size from hiding a job of another.
const maxAlikeClaimants = capacity.MaxClaimants / 4

// recallLoans asks for the borrowed containers that would let waiting jobs start, the oldest first.
// Those that were admitted to contend go ahead, since YARN is about to choose less gently for them.
func (p *pass) recallLoans(waiting []*candidate) {
	if len(p.snapshot.Borrowers) == 0 {
		return
	}
	claimants, alike := p.contenders, map[*demand]int{}
	for _, c := range waiting {
		if p.Verdicts[c.Name].Admit || alike[c.demand] == maxAlikeClaimants || len(claimants) >= capacity.MaxClaimants {
			continue
		}
		alike[c.demand]++
		o := p.obstacleTo(c)
		lacksRoom := o.cause == nodesFull || o.cause == queueFull || o.cause == userFull
		if lacksRoom && p.outlookOf(c.demand).allows(o.start) && !p.budget.MasterObstacle(c.tenant, c.master).Blocks() {
			claimants = append(claimants, c.claimant(o.start))
		}
	}
	p.Recalls = p.snapshot.Recalls(claimants, p.room.options)
}

func (c *candidate) claimant(start tasks) capacity.Claimant {
	if len(start) > 0 && !start[0].role.First { // The roles that its gang waits for may well keep their room.
		start = c.first
	}
	largestFirst := tasks(slices.SortedStableFunc(slices.Values(start), func(a, b part) int { return compareSize(b, a) }))
	return capacity.Claimant{Job: c.pending(), Tenant: c.tenant, Gang: largestFirst.gang(), Master: c.master, Allowed: c.allowed}
}
