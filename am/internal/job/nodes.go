package job

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// An ask names its hosts, so it misses a node that turns up later. While tasks wait, the
// allocator therefore reviews the nodes now and then, and at once when the RM has news.
//
// The opposite is a node that YARN grants, but on which no lease can be had: its name does
// not resolve, say. It looks idle, so it would be chosen again and again.
//
//	            refusal              pause is over
//	(as any) ────────────► closed ─────────────────► tried only if no other node fits
//	    ▲                    ▲                          │        │
//	    │                    └──────── refusal ─────────┘        │
//	    └───────────────── a lease, or refusalMemory ────────────┘

const (
	// A node is closed for firstClosure, and for twice as long after each further refusal.
	firstClosure   = time.Second
	longestClosure = 8 * time.Second
	refusalMemory  = 5 * time.Minute
	// maxNamedNodes bounds the nodes that one reason names.
	maxNamedNodes = 3
	// secondReview follows the RM's news of a node, which it may list before it knows its size.
	secondReview = 2 * time.Second
)

// nodeWatch is what the job knows of nodes beyond its own containers.
type nodeWatch struct {
	// reviewAt is zero while no task waits.
	reviewAt time.Time
	refusing map[string]*refusingNode
	// reopenedMeanwhile says that a closure has ended since the allocator was given its batch.
	reopenedMeanwhile bool
}

type refusingNode struct {
	reason      string
	closure     time.Duration
	closedUntil time.Time
}

// NodesReviewed answers AllocatorWork.Review, and comes before the answer to each AskBatch.
type NodesReviewed struct {
	// Gained says that some node may now suit a task that it did not, and Freed that some has more room.
	Gained, Freed bool
	// Within, unless zero, is when the next review is due at the latest.
	Within time.Duration
}

func (e NodesReviewed) applyTo(j *Job) {
	if e.Gained {
		j.askAfresh()
	} else if e.Freed {
		CapacityFreed{}.applyTo(j)
	}
	if e.Within > 0 {
		j.reviewWithin(e.Within)
	}
}

func (j *Job) reviewNodes() {
	if j.tasks.Count(unallocated, j.admitted(j.plan.Roles)...) == 0 {
		j.asks.nodes.reviewAt = time.Time{}
		return
	}
	if at := j.asks.nodes.reviewAt; !at.IsZero() && !j.now.Before(at) {
		j.ready.Allocator.Review = true
		j.asks.nodes.reviewAt = time.Time{}
	}
	if j.asks.nodes.reviewAt.IsZero() {
		j.reviewWithin(j.Settings.SetupMaxRetry)
	}
	j.wakeBy(j.asks.nodes.reviewAt)
}

func (j *Job) reviewWithin(delay time.Duration) {
	if at, due := j.now.Add(delay), &j.asks.nodes.reviewAt; due.IsZero() || at.Before(*due) {
		*due = at
	}
}

// nodeReturned takes the RM's word that a node is new, healthy again or no longer draining.
func (j *Job) nodeReturned() {
	j.hastenSpares()
	j.reviewWithin(0)
	j.after(secondReview, func() { j.reviewWithin(0) })
}

// askAfresh makes new asks for the tasks that have found no node.
func (j *Job) askAfresh() {
	j.retryDeferred()
	for t := range j.tasks.In(asking, j.plan.Roles...) {
		if a := t.Detail.ask; a.placement == nil && a.pending == 0 {
			j.withdraw(t)
		}
	}
}

// passOver closes a node on which a granted container could not be used.
func (j *Job) passOver(host, reason string) {
	if j.asks.nodes.refusing == nil {
		j.asks.nodes.refusing = map[string]*refusingNode{}
	}
	node := j.asks.nodes.refusing[host]
	if node == nil {
		node = &refusingNode{}
		j.asks.nodes.refusing[host] = node
		j.Log.Warnf("Passing over %s for now: %s", host, reason)
	}
	node.reason = reason
	if j.now.Before(node.closedUntil) {
		return // The container was asked for before the node was closed.
	}
	node.closure = min(max(2*node.closure, firstClosure), longestClosure)
	node.closedUntil = j.now.Add(node.closure)
	j.after(node.closure, j.nodeReopened)
}

// nodeReopened must wait for a batch that is with the allocator, since that takes the node for closed.
func (j *Job) nodeReopened() {
	j.asks.nodes.reopenedMeanwhile = j.asks.placing
	if !j.asks.placing {
		j.askAfresh()
	}
}

// refusingNodes lists the nodes that are closed, and those that are only a last resort.
func (j *Job) refusingNodes() (closed, lastResort Avoidance) {
	refusing := j.asks.nodes.refusing
	maps.DeleteFunc(refusing, func(_ string, node *refusingNode) bool { return j.now.Sub(node.closedUntil) > refusalMemory })
	for _, host := range slices.Sorted(maps.Keys(refusing)) {
		if j.now.Before(refusing[host].closedUntil) {
			closed.Hosts = append(closed.Hosts, host)
		} else {
			lastResort.Hosts = append(lastResort.Hosts, host)
		}
	}
	closed.Reason = j.describeRefusals(closed.Hosts)
	lastResort.Reason = j.describeRefusals(lastResort.Hosts)
	return closed, lastResort
}

func (j *Job) describeRefusals(hosts []string) string {
	var named []string
	for _, host := range hosts[:min(len(hosts), maxNamedNodes)] {
		named = append(named, host+": "+j.asks.nodes.refusing[host].reason)
	}
	if len(hosts) > maxNamedNodes {
		named = append(named, fmt.Sprintf("%d more", len(hosts)-maxNamedNodes))
	}
	return "passed over for a while (" + strings.Join(named, "; ") + ")"
}
