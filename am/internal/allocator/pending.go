package allocator

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

const (
	pendingLife = 3 * job.LongestRepost
	// maxReservations is how many starved jobs may have nodes drained for them at once.
	// Each idles some of the cluster.
	maxReservations = 3

	neverStarts = "it can never start: "
)

// post posts or withdraws the job's notice, and tells it who goes first.
func (p *Allocator) post(ctx context.Context, s *job.PendingJob) error {
	if s.Copies == 0 {
		return p.withdrawPending(ctx)
	}
	snapshot, err := p.snapshot(ctx, job.FirstPost/2)
	if err != nil {
		return err
	}
	snapshot = snapshot.Within(s.AllowedGPUs)
	notice, request := p.waiter(s.Constraints), p.request(snapshot, s.Largest, s.Constraints)
	notice.Label = request.Label
	notice.Expires = time.Now().Add(pendingLife)
	older := snapshot.OlderThan(notice)
	checked := job.PendingChecked{Role: s.Largest.Role, OlderGangWaits: slices.ContainsFunc(older, func(w ledger.PendingJob) bool {
		return w.Gang && (w.Label == notice.Label || w.Queue == notice.Queue)
	})}

	// A job that can never run must not make others wait for it.
	never, why := p.neverFits(snapshot, s, request)
	checked.NeverFits = why
	p.Events.Put(checked)
	if never {
		return p.withdrawPending(ctx)
	}
	keepers := slices.DeleteFunc(older, func(w ledger.PendingJob) bool { return len(w.ReservedNodes) == 0 && !w.ReservesQueue })
	if s.Starved && len(keepers) < maxReservations {
		notice.ReservesQueue = snapshot.QueueLimit(notice.Queue, capacity.Amount(s.Largest.Resource, s.Copies)) != ""
		if !notice.ReservesQueue {
			notice.ReservedNodes = snapshot.ManagerFor(notice, p.options(snapshot)).NodesToReserve(request, s.Copies)
		}
	}
	return p.Ledger.PutPendingJob(ctx, notice)
}

// neverFits reports whether the tasks could not run together on an empty cluster.
// It says why, unless the placement of a single one already does.
func (p *Allocator) neverFits(snapshot *capacity.Snapshot, s *job.PendingJob, request selection.Request) (bool, string) {
	manager := snapshot.ManagerFor(ledger.PendingJob{}, p.options(snapshot))
	gang := p.gangOf(snapshot, s.Whole, s.Constraints)
	if why := cmp.Or(snapshot.QueueCeiling(p.Registration.Queue, gang.Amount()), gang.TooFewNodes(manager)); why != "" {
		return true, neverStarts + why
	}
	return len(manager.Eligible(request)) == 0, ""
}

// gangCannotStart says why a gang should ask for nothing. One that cannot get all its
// containers would hold the rest idle, and YARN would preempt others for them.
//
// A mistake here would stop a job for good, so it does not trust the maximums of
// CapacityScheduler, which depend on the partition and may not count CPUs. A task
// that is too large for its queue by itself is left for YARN to refuse.
func (p *Allocator) gangCannotStart(snapshot *capacity.Snapshot, work *job.AskBatch) string {
	if len(work.Whole) == 0 {
		return ""
	}
	snapshot = snapshot.Within(work.AllowedGPUs)
	why, queue, gang := "", p.Registration.Queue, p.gangOf(snapshot, work.Whole, work.Constraints)
	tooLarge := func(role job.GangPart) bool { return snapshot.QueueCeiling(queue, role.Amount()) != "" }
	if snapshot.Queues.Type != yarn.CapacityScheduler && !slices.ContainsFunc(work.Whole, tooLarge) {
		why = snapshot.QueueCeiling(queue, gang.Amount())
	}
	why = cmp.Or(why, gang.TooFewNodes(snapshot.ManagerFor(ledger.PendingJob{}, p.options(snapshot))))
	if why == "" {
		return ""
	}
	return neverStarts + why
}

func (p *Allocator) gangOf(snapshot *capacity.Snapshot, parts []job.GangPart, c job.Constraints) (gang capacity.Gang) {
	for _, role := range parts {
		gang = append(gang, capacity.Member{Request: p.request(snapshot, role.TaskRequest, c), Tasks: role.Tasks, SamePort: role.SamePort, Alone: c.AntiAffinity})
	}
	return gang
}

func (p *Allocator) withdrawPending(ctx context.Context) error {
	kept, err := p.Ledger.RemovePendingJob(ctx, p.Application)
	if err != nil || !kept {
		return err
	}
	return p.Ledger.SignalFreed(ctx)
}

// quarantine sets hardware aside for all frameworks, unless too much is already.
func (p *Allocator) quarantine(ctx context.Context, q job.Quarantine) error {
	snapshot, err := p.snapshot(ctx, 0)
	if snapshot == nil {
		return err
	}
	now, settings := time.Now(), p.Master.Settings
	added := ledger.Quarantine{Node: q.Host, GPUs: q.GPUs, Reason: q.Reason, Until: now.Add(settings.QuarantineFor)}
	admitted, err := p.Ledger.AddQuarantine(ctx, now, added, func(inForce []ledger.Quarantine) bool {
		return snapshot.AdmitsQuarantine(added, inForce, settings.QuarantineShare)
	})
	if admitted && err == nil {
		p.last = nil
		p.Log.Warnf("Quarantined %s, GPUs [%s], for %s: %s", q.Host, q.GPUs, settings.QuarantineFor, q.Reason)
	}
	return err
}
