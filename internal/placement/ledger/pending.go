package ledger

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/heddle/heddle/selection"
)

// PendingJob is the notice of a gang, or a large task, that waits for containers.
type PendingJob struct {
	Application string `json:"application"`
	Framework   string `json:"framework"`
	Queue       string `json:"queue"`
	Label       string `json:"label,omitempty"`
	// Submitted gives the waiter its age, in epoch milliseconds.
	Submitted int64 `json:"submitted"`
	Gang      bool  `json:"gang,omitempty"`
	WantsGPUs bool  `json:"wantsGpus,omitempty"`
	// ReservedNodes are the nodes that younger jobs must leave to drain.
	ReservedNodes []string `json:"keep,omitempty"`
	// ReservesQueue says that the queue's maximum is in its way, so that younger jobs
	// in the queue must not start.
	ReservesQueue bool      `json:"keepsQueue,omitempty"`
	Expires       time.Time `json:"expires"`
}

// Compare orders waiters, the oldest first.
func (w PendingJob) Compare(other PendingJob) int {
	return cmp.Or(cmp.Compare(w.Submitted, other.Submitted), cmp.Compare(w.Framework, other.Framework))
}

// PutPendingJob adds or renews an application's notice.
func (l Ledger) PutPendingJob(ctx context.Context, waiter PendingJob) error {
	return update(ctx, l, pendingJobsFolder, waiter.Application, func(stored *PendingJob) bool {
		*stored = waiter
		return false
	})
}

// RemovePendingJob removes an application's notice, and reports whether it kept
// anything from other jobs.
func (l Ledger) RemovePendingJob(ctx context.Context, application string) (kept bool, err error) {
	err = update(ctx, l, pendingJobsFolder, application, func(stored *PendingJob) bool {
		kept = kept || len(stored.ReservedNodes) > 0 || stored.ReservesQueue
		return true
	})
	return kept, err
}

// PendingJobs lists the notices in force, the oldest first.
func (l Ledger) PendingJobs(ctx context.Context, now time.Time) ([]PendingJob, error) {
	all, err := readAll[PendingJob](ctx, l, pendingJobsFolder)
	waiters := slices.SortedFunc(maps.Values(all), PendingJob.Compare)
	return slices.DeleteFunc(waiters, func(w PendingJob) bool { return w.Expires.Before(now) }), err
}

// AddDemand merges requests that have not been shared yet into the cluster's demand.
func (l Ledger) AddDemand(ctx context.Context, observed selection.Demand) error {
	return update(ctx, l, clusterFolder, demandKey, func(stored *selection.Demand) bool {
		stored.Merge(observed)
		return false
	})
}

// Demand is what all AMs have been asked for.
func (l Ledger) Demand(ctx context.Context) (selection.Demand, error) {
	return read[selection.Demand](ctx, l, clusterFolder, demandKey)
}

// SetTopology records the `nvidia-smi topo -m` that an executor saw on a node.
func (l Ledger) SetTopology(ctx context.Context, node, text string) error {
	return update(ctx, l, topologiesFolder, node, func(stored *string) bool {
		*stored = text
		return text == ""
	})
}

// Topologies are the recorded topologies by node.
func (l Ledger) Topologies(ctx context.Context) (map[string]string, error) {
	return readAll[string](ctx, l, topologiesFolder)
}
