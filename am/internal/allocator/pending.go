package allocator

import (
	"context"
	"slices"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/am/internal/persist"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/selection"
)

const (
	pendingLife = 3 * job.LongestRepost
	// maxReservations is how many starved jobs may have nodes drained for them at once.
	// Each leaves a part of the cluster idle.
	maxReservations = 3
)

// post records that the job waits, or no longer does, and tells it whether an older
// gang waits too. A starved job also reserves nodes or its queue.
func (a *Allocator) post(ctx context.Context, pending *job.PendingJob) error {
	if len(pending.Missing) == 0 {
		// No later call would make up for this one, and a reservation would keep nodes idle.
		return persist.Retry(ctx, a.Log, "end the job's wait", func() error { return a.withdrawPending(ctx) })
	}
	snapshot, err := a.snapshot(ctx, job.FirstPost/2)
	if err != nil {
		return err
	}
	snapshot = snapshot.Within(pending.AllowedGPUs)
	own := a.pendingJob(pending.Constraints)
	own.Label = snapshot.Label(pending.Missing[0].Label, own.Queue)
	own.Asks = snapshot.Total(a.containers(snapshot, pending.Demand...)...)
	own.Expires = a.ledgerTime().Add(pendingLife)
	older := snapshot.OlderThan(own)
	a.Events.Put(job.PendingChecked{OlderGangWaits: slices.ContainsFunc(older, func(w ledger.PendingJob) bool {
		return w.Gang && (w.Label == own.Label || w.Queue == own.Queue)
	})})

	// A job that can never run, or not by any draining of this cluster, must not make others wait for it.
	hopeless := a.neverFits(snapshot, pending) || a.awaitsOthers(snapshot, pending.Whole, pending.Constraints) != ""
	if hopeless && len(pending.Demand) == 0 {
		return a.withdrawPending(ctx)
	}
	paused := own.Sweep && slices.ContainsFunc(older, capacity.PausesSweeps)
	reserving := slices.DeleteFunc(older, func(w ledger.PendingJob) bool { return !w.Reserves() || own.Gang && !w.Gang })
	// YARN would serve a gang first if its queue is owed the room, so that one need not wait its turn.
	due := pending.Starved || pending.Gang && snapshot.Owed(a.tenant(pending.Constraints), a.containers(snapshot, pending.Missing...)...)
	if due && !hopeless && !paused && len(reserving) < maxReservations {
		a.reserveRoom(snapshot, pending, &own)
		starved := capacity.Starved{Missing: a.gangOf(snapshot, pending.Missing, pending.Constraints), Waited: pending.Waited}
		own = snapshot.Temper(own, starved, a.Master.Settings)
		own.LacksGPUs = own.Reserves() && a.lacksGPUs(snapshot, own, starved.Missing)
	}
	return a.Ledger.PutPendingJob(ctx, own)
}

func (a *Allocator) lacksGPUs(snapshot *capacity.Snapshot, own ledger.PendingJob, missing capacity.Gang) bool {
	limit := snapshot.Budget().HeadroomForAll(capacity.Tenant{Queue: own.Queue, User: own.User}, missing.Containers()...)
	if limit.Blocks() && limit.Resource == capacity.GPUs {
		return true
	}
	manager := snapshot.ManagerFor(own, a.options(snapshot))
	for _, member := range missing {
		request := member.Request
		gpusOnly := selection.Request{GPUs: request.GPUs, GPUMask: request.GPUMask, GPUTypes: request.GPUTypes, Label: request.Label}
		for range member.Tasks {
			if _, err := manager.SelectSingleNode(gpusOnly); err != nil && request.GPUs > 0 {
				return true
			}
		}
	}
	return false
}

// neverFits reports whether the tasks could not run together on an empty cluster.
func (a *Allocator) neverFits(snapshot *capacity.Snapshot, pending *job.PendingJob) bool {
	manager, largest := snapshot.ManagerFor(ledger.PendingJob{}, a.options(snapshot)), pending.Missing[0].TaskRequest
	return a.neverWhole(snapshot, pending.Whole, pending.Constraints) != "" || len(manager.Eligible(a.request(snapshot, largest, pending.Constraints))) == 0
}

// reserveRoom keeps younger jobs out of what a starved job lacks, and out of nothing else.
func (a *Allocator) reserveRoom(snapshot *capacity.Snapshot, pending *job.PendingJob, own *ledger.PendingJob) {
	tenant, missing := a.tenant(pending.Constraints), a.containers(snapshot, pending.Missing...)
	// A small task soon finds room, and that of its own job's tasks is the likeliest. So does one of a sweep
	// that moves on. It needs help only against another job's backlog, which would otherwise take each place first.
	small := !pending.Gang && pending.Missing[0].Resource.GPUNumber < 2
	if (small || pending.MovesOn) && pending.Holds && !snapshot.Owed(tenant, missing...) {
		return
	}
	switch snapshot.Budget().HeadroomForAll(tenant, missing...).Limit {
	case capacity.QueueMaximum:
		own.ReservesQueue = !small
	case capacity.UserLimit:
		own.ReservesUserLimit = !small
	default:
		own.ReservedNodes = a.nodesToReserve(snapshot, pending, *own)
	}
}

func (a *Allocator) nodesToReserve(snapshot *capacity.Snapshot, pending *job.PendingJob, own ledger.PendingJob) (nodes []string) {
	manager := snapshot.ManagerFor(own, a.options(snapshot))
	for i, part := range pending.Missing {
		request := a.request(snapshot, part.TaskRequest, pending.Constraints)
		if i > 0 && request.GPUs == 0 && pending.WantsGPUs {
			break // Such a role fits beside the others.
		}
		if !pending.Gang && hasRoomButForPorts(manager, request) {
			return nil // It waits for a port, or for a node of its own, and a node would stay idle in vain.
		}
		nodes = append(nodes, manager.NodesToReserve(avoiding(request, job.Avoidance{Hosts: nodes, Reason: "reserved already"}), part.Tasks)...)
	}
	return nodes
}

func hasRoomButForPorts(manager *selection.SelectionManager, request selection.Request) bool {
	request.FixedPorts = framework.PortSet{}
	_, err := manager.SelectSingleNode(request)
	return err == nil
}

func (a *Allocator) withdrawPending(ctx context.Context) error {
	reserved, err := a.Ledger.RemovePendingJob(ctx, a.Application)
	if err != nil || !reserved {
		return err
	}
	return a.Ledger.SignalFreed(ctx)
}
