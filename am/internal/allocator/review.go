package allocator

import (
	"cmp"
	"context"
	"time"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/yarn"
)

// reviewRetry is the wait after a review that could not read the nodes.
const reviewRetry = 2 * time.Second

// offer is what a running node has for tasks, as far as it decides which hosts an ask names.
type offer struct {
	build
	// barred are the GPUs in quarantine or with another server, and closed says that the whole node is.
	barred framework.GPUSet
	closed bool
	// leased are the GPUs that tasks hold, and leases counts those tasks.
	leased framework.GPUSet
	leases int
}

// build is what only an admin changes.
type build struct {
	label, gpuType, ports string
	total                 yarn.Resource
	gpus                  int
}

func offerOf(node *capacity.Node) offer {
	o := offer{build: build{label: node.Label(), gpuType: node.GPUType, ports: node.PortRanges.String(), total: node.Total, gpus: node.GPUs}}
	o.barred, o.closed = node.Quarantined()
	o.barred = o.barred.Union(node.ForeignGPUs())
	for _, lease := range node.Leases {
		if lease.Held() {
			o.leased = o.leased.Union(lease.GPUs)
			o.leases++
		}
	}
	return o
}

// clusterState is the cluster as it was when asks were last made or reviewed.
type clusterState struct {
	offers       map[string]offer
	reservations int
	// freed says that something has been given up since the last review.
	freed bool
}

// update takes in a snapshot, and reports whether some node may now suit a task that it did not.
func (s *clusterState) update(snapshot *capacity.Snapshot) (gained bool) {
	offers := make(map[string]offer, len(s.offers))
	for i := range snapshot.Nodes {
		node := &snapshot.Nodes[i]
		if node.State != yarn.NodeRunning {
			continue
		}
		now, before := offerOf(node), s.offers[node.Host]
		offers[node.Host] = now
		gained = gained || now.build != before.build || before.closed && !now.closed || !now.barred.Contains(before.barred)
		s.freed = s.freed || now.leases < before.leases || !now.leased.Contains(before.leased)
	}
	reservations := 0
	for _, pending := range snapshot.PendingJobs {
		reservations += len(pending.ReservedNodes)
	}
	s.freed = s.freed || reservations < s.reservations
	s.offers = offers
	s.reservations = reservations
	return gained
}

// compare tells the job how a snapshot differs from the one that its open asks were made on.
func (a *Allocator) compare(snapshot *capacity.Snapshot) job.NodesReviewed {
	return job.NodesReviewed{Gained: a.known.update(snapshot), Within: a.nextExpiry(snapshot)}
}

// review looks for room that nobody has told the job of. Unlike new asks, it also
// reports freed capacity, in case the signal of that was lost.
func (a *Allocator) review(ctx context.Context) job.NodesReviewed {
	snapshot, err := a.snapshot(ctx, 0)
	if err != nil {
		a.Log.WithError(err).Debug("Could not review the nodes") // The heartbeat and the store report their outages.
		return job.NodesReviewed{Within: reviewRetry}
	}
	reviewed := a.compare(snapshot)
	reviewed.Freed = a.known.freed
	a.known.freed = false
	return reviewed
}

// nextExpiry is the time until the first GPU or node opens by itself, or 0 if none will.
func (a *Allocator) nextExpiry(snapshot *capacity.Snapshot) (first time.Duration) {
	note := func(left time.Duration) {
		left = max(left, 0) + time.Millisecond
		first = min(cmp.Or(first, left), left)
	}
	for _, node := range snapshot.Nodes {
		for _, q := range node.Quarantines {
			if !q.Until.IsZero() {
				note(q.Until.Sub(snapshot.Taken))
			}
		}
	}
	for _, until := range a.taken {
		note(time.Until(until))
	}
	return first
}
