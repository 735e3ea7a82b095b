package allocator

import (
	"context"
	"slices"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
)

// correct has leases name the GPUs that NodeManagers have chosen.
func (a *Allocator) correct(ctx context.Context, isolated []job.IsolatedGPUs) error {
	work := map[string][]job.IsolatedGPUs{}
	for _, container := range isolated {
		machine := ledger.MachineOf(container.Host)
		work[machine] = append(work[machine], container)
	}
	return updateMachines(ctx, a, work, func(m *ledger.Machine, isolated []job.IsolatedGPUs) {
		for _, container := range isolated {
			m.Correct(container.Container, container.GPUs)
		}
	})
}

// withLatestQuarantines adds those that are newer than a snapshot. A NodeManager hands out a GPU
// as soon as the task that failed on it has gone, whatever this job has intended.
func (a *Allocator) withLatestQuarantines(ctx context.Context, snapshot *capacity.Snapshot, claims []job.Claim) *capacity.Snapshot {
	if !slices.ContainsFunc(claims, func(c job.Claim) bool { return c.Resource.GPUNumber > 0 }) {
		return snapshot
	}
	latest, err := a.Ledger.Quarantines(ctx, a.ledgerTime())
	a.bestEffort(ctx, "read the quarantines", err)
	for _, q := range latest {
		claimed := slices.ContainsFunc(claims, func(c job.Claim) bool { return c.Container.Host == q.Node })
		if claimed && !q.Lapsed {
			snapshot = snapshot.With(q)
		}
	}
	return snapshot
}
