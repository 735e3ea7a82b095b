package capacity

import (
	"cmp"
	"slices"

	"github.com/heddle/heddle/internal/placement/ledger"
)

// OlderThan lists the pending jobs that a job must give way to: as a rule, the older ones.
// Between a queue that has its fair share and one that does not, the latter's job counts as
// the older, as YARN would serve it first. A job that wants no GPUs need not give way to one
// that does, nor a small one to a stalled one. A sweep gives way even to a younger job's
// reservation, unless that is stalled. It would otherwise starve that job until its last task.
func (s *Snapshot) OlderThan(job ledger.PendingJob) []ledger.PendingJob {
	if job.Submitted == 0 {
		return nil // It stands for a job that no reservation binds.
	}
	served := s.hasItsShare(job.Queue)
	return slices.DeleteFunc(slices.Clone(s.PendingJobs), func(other ledger.PendingJob) bool {
		switch {
		case other.WantsGPUs && !job.WantsGPUs, other.Stalled && job.Small:
			return true
		case s.hasItsShare(other.Queue) != served:
			return !served
		case job.Sweep && !other.Sweep && other.Reserves() && !other.Stalled:
			return other.Framework == job.Framework
		default:
			return other.Compare(job) >= 0
		}
	})
}

// QueueKeptFor finds an older job that has reserved a job's queue, or its user's part of that
// queue. A sweep passes one that is stalled.
func (s *Snapshot) QueueKeptFor(job ledger.PendingJob) (older ledger.PendingJob, found bool) {
	for _, older := range s.OlderThan(job) {
		reserved := older.ReservesQueue || older.ReservesUserLimit && older.User == job.User
		if reserved && s.fullName(older.Queue) == s.fullName(job.Queue) && (!older.Stalled || !job.Sweep) {
			return older, true
		}
	}
	return ledger.PendingJob{}, false
}

func (s *Snapshot) fullName(queue string) string {
	found, _ := s.Queues.Find(queue)
	return cmp.Or(found.Name, queue)
}

func (s *Snapshot) hasItsShare(name string) bool {
	queue, _ := s.Queues.Find(name)
	used, share := queue.Used, queue.Share
	return share.GPUs > 0 && used.GPUs >= share.GPUs || share.MemoryMB > 0 && used.MemoryMB >= share.MemoryMB ||
		share.VCores > 0 && used.VCores >= share.VCores
}
