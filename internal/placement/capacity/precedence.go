package capacity

import (
	"cmp"
	"slices"

	"github.com/heddle/heddle/internal/placement/ledger"
)

// OlderThan lists the pending jobs that a job must give way to: as a rule, the older ones.
// Between a queue that has its fair share and one that does not, the latter's job counts as
// the older, as YARN would serve it first. A job that wants no GPUs need not give way to one
// that does, nor a small one to a stalled one.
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
		case job.Sweep && PausesSweeps(other):
			return other.Framework == job.Framework
		case other.Sweep && !job.Sweep && job.Starved && job.WantsGPUs && !job.Small:
			return true // Or it could never make the reservation that pauses the sweep.
		default:
			return other.Compare(job) >= 0
		}
	})
}

// PausesSweeps reports whether even older sweeps must give way to a job, which they would otherwise
// starve until their last task. That holds only while it lacks GPUs. Anything else may be held
// by a sweep's AM or parameter server, and those do not end while the sweep is paused.
func PausesSweeps(job ledger.PendingJob) bool {
	return job.Reserves() && job.LacksGPUs && !job.Stalled && !job.Sweep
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
