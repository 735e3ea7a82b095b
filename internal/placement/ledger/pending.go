package ledger

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/heddle/heddle/yarn"
)

// PendingJob is a job whose gang, or large task, waits for containers. A stream of
// small jobs could starve it, so after a while it makes a reservation: of some
// nodes, or of its queue.
type PendingJob struct {
	Application string `json:"application"`
	Framework   string `json:"framework"`
	Queue       string `json:"queue"`
	User        string `json:"user,omitempty"`
	Label       string `json:"label,omitempty"`
	// Submitted gives the job its age, in epoch milliseconds.
	Submitted int64 `json:"submitted"`
	Gang      bool  `json:"gang,omitempty"`
	WantsGPUs bool  `json:"wantsGpus,omitempty"`
	// Small says that the job need not give way to a Stalled one.
	Small bool `json:"small,omitempty"`
	// Sweep says that the job's tasks take turns: some have completed while others of their role wait.
	// So its running tasks will end without those that wait, which is not true of every job.
	Sweep bool `json:"sweep,omitempty"`
	// Starved says that the job has waited long enough to reserve.
	Starved bool `json:"starved,omitempty"`
	// ReservedNodes are the nodes that younger jobs must leave to drain.
	ReservedNodes []string `json:"keep,omitempty"`
	// ReservesQueue says that the queue's maximum is in its way, so that younger jobs
	// in the queue must not start.
	ReservesQueue bool `json:"keepsQueue,omitempty"`
	// ReservesUserLimit says the same of the user's limit, and of that user's younger jobs.
	ReservesUserLimit bool `json:"keepsUserLimit,omitempty"`
	// LacksGPUs says that the job which reserves would not fit even if it needed nothing but GPUs.
	LacksGPUs bool `json:"lacksGpus,omitempty"`
	// Stalled says that long-running tasks hold some of what is reserved.
	Stalled bool `json:"stalled,omitempty"`
	// Asks is what the job asks YARN for although there is no room for it.
	Asks    yarn.Resource `json:"asks,omitzero"`
	Expires time.Time     `json:"expires"`
}

// Reserves reports whether the job keeps anything from younger ones.
func (j PendingJob) Reserves() bool {
	return len(j.ReservedNodes) > 0 || j.ReservesQueue || j.ReservesUserLimit
}

// Compare orders jobs, the oldest first.
func (j PendingJob) Compare(other PendingJob) int {
	return cmp.Or(cmp.Compare(j.Submitted, other.Submitted), cmp.Compare(j.Framework, other.Framework))
}

// NameFor is what a reason calls the job, for another that must give way to it. A job of a
// queue below its share goes first even if it is the younger.
func (j PendingJob) NameFor(other PendingJob) string {
	if j.Compare(other) < 0 {
		return "the older job " + j.Framework
	}
	return "the job " + j.Framework
}

// PutPendingJob adds or renews an application's record.
func (l Ledger) PutPendingJob(ctx context.Context, job PendingJob) error {
	return update(ctx, l, pendingJobsFolder, job.Application, func(stored *PendingJob) bool {
		*stored = job
		return false
	})
}

// RemovePendingJob removes an application's record, and reports whether it had a
// reservation.
func (l Ledger) RemovePendingJob(ctx context.Context, application string) (reserved bool, err error) {
	err = update(ctx, l, pendingJobsFolder, application, func(stored *PendingJob) bool {
		reserved = reserved || stored.Reserves()
		return true
	})
	return reserved, err
}

// PendingJobs lists those that have not expired, the oldest first.
func (l Ledger) PendingJobs(ctx context.Context, now time.Time) ([]PendingJob, error) {
	all, err := readAll[PendingJob](ctx, l, pendingJobsFolder)
	pending := slices.SortedFunc(maps.Values(all), PendingJob.Compare)
	return slices.DeleteFunc(pending, func(j PendingJob) bool { return j.Expires.Before(now) }), err
}
