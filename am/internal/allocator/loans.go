package allocator

import (
	"context"
	"slices"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/am/internal/persist"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
)

// listLoans stores what the job has borrowed, and tells it what has been recalled or quarantined.
func (a *Allocator) listLoans(ctx context.Context, work *job.Borrowing) error {
	var reviewed job.LoansReviewed
	tenant := a.tenant(work.Constraints)
	err := persist.Retry(ctx, a.Log, "list the borrowed containers", func() (err error) {
		reviewed.Recalled, err = a.Ledger.PutBorrower(ctx, ledger.Borrower{Application: a.Application, Queue: tenant.Queue, User: tenant.User, Loans: work.Loans, Surplus: work.Surplus})
		return err
	})
	if err != nil {
		return err
	}
	a.borrows = len(work.Loans) > 0
	if slices.ContainsFunc(work.Loans, func(loan ledger.Loan) bool { return loan.Spare }) {
		reviewed.Quarantined = a.quarantinedLoans(ctx, work.Loans)
	}
	a.Events.Put(reviewed)
	return nil
}

// quarantinedLoans finds none if the ledger cannot be read. The next review makes up for that.
func (a *Allocator) quarantinedLoans(ctx context.Context, loans []ledger.Loan) (containers []string) {
	quarantines, _ := a.Ledger.Quarantines(ctx, a.ledgerTime())
	for _, loan := range loans {
		if slices.ContainsFunc(quarantines, func(q ledger.Quarantine) bool {
			return q.Node == loan.Host && !q.Lapsed && (q.GPUs == 0 || q.GPUs.Overlaps(loan.GPUs))
		}) {
			containers = append(containers, loan.Container)
		}
	}
	return containers
}

// recallLoans asks other jobs for the borrowed containers that this one's tasks wait for.
func (a *Allocator) recallLoans(ctx context.Context, work *job.Shortfall) error {
	// The job reviews the nodes now and then while it waits, so the last snapshot shows whether to look closer.
	if a.last == nil || len(a.last.Borrowers) == 0 && !a.borrows {
		return nil
	}
	snapshot, err := a.snapshot(ctx, job.FirstPost/2)
	if err != nil {
		return err
	}
	return a.Ledger.Recall(ctx, snapshot.Recalls(a.claimants(snapshot, work), a.options(snapshot)))
}

// claimants has one for the gang, and one for each other task.
func (a *Allocator) claimants(snapshot *capacity.Snapshot, work *job.Shortfall) (claimants []capacity.Claimant) {
	claimant := capacity.Claimant{Job: a.yielding(work.Constraints), Tenant: a.tenant(work.Constraints), Allowed: work.AllowedGPUs}
	if len(work.Members) > 0 {
		claimant.Gang = a.missing(snapshot, work, work.Members)
		claimants = append(claimants, claimant)
	}
	for _, member := range a.missing(snapshot, work, work.Loose) {
		tasks := min(member.Tasks, capacity.MaxClaimants/len(work.Loose)+1)
		member.Tasks = 1
		claimant.Gang = capacity.Gang{member}
		claimants = append(claimants, slices.Repeat([]capacity.Claimant{claimant}, tasks)...)
	}
	return claimants
}

// missing is some of a Shortfall's tasks, the largest first, each kept off the hosts that it may not have.
func (a *Allocator) missing(snapshot *capacity.Snapshot, work *job.Shortfall, parts []job.GangPart) capacity.Gang {
	parts = slices.SortedStableFunc(slices.Values(parts), func(a, b job.GangPart) int { return job.LargestFirst(a.TaskRequest, b.TaskRequest) })
	gang := a.gangOf(snapshot, parts, work.Constraints)
	for i, part := range parts {
		if part.Avoid.Firm {
			gang[i].Request = avoiding(gang[i].Request, part.Avoid)
		}
		for _, hosts := range work.Hosts {
			gang[i].Request = avoiding(gang[i].Request, job.Avoidance{Hosts: hosts, Reason: "running another task of this job"})
		}
	}
	return gang
}
