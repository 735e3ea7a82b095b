package allocator

import (
	"context"
	"slices"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/internal/placement/capacity"
)

// placeSpares sets up asks for as many spares as have room now and are of use.
func (a *Allocator) placeSpares(ctx context.Context, work *job.SpareBatch) job.SparesProposed {
	proposals, entries := make(job.SparesProposed, len(work.New)), make([]entry, len(work.New))
	for i, spare := range work.New {
		proposals[i].Ask = spare.Ask
		entries[i] = entry{TaskRequest: spare, proposal: &proposals[i]}
	}
	snapshot, err := a.snapshot(ctx, 0)
	if err != nil {
		return proposals
	}
	useful, _ := slices.BinarySearch(work.Useful, a.roomForSpares(snapshot, work, entries)+1)
	if useful == 0 {
		return proposals
	}
	b := a.newBatch(snapshot, &work.AskBatch)
	_, _ = b.seat(entries[:work.Useful[useful-1]]) // Any that find no node after all stay refused.
	err = b.recordIntents(ctx)
	for i := range proposals {
		proposals[i].Viable = proposals[i].Viable && err == nil
		proposals[i].TakesTurns = b.underHadoopFairScheduler()
	}
	return proposals
}

// roomForSpares counts those that the nodes and the queue could take.
func (a *Allocator) roomForSpares(snapshot *capacity.Snapshot, work *job.SpareBatch, entries []entry) int {
	if _, kept := snapshot.QueueKeptFor(a.pendingJob(work.Constraints)); kept {
		return 0
	}
	b := a.newBatch(snapshot, &work.AskBatch)
	all := job.GangPart{TaskRequest: work.New[0], Tasks: len(entries)}
	allowed, _ := b.budget.Headroom(a.tenant(work.Constraints), a.containers(snapshot, all)[0])
	for i, e := range entries[:allowed] {
		if _, err := b.occupyNode(e); err != nil {
			return i
		}
	}
	return allowed
}
