package allocator

import (
	"errors"
	"slices"
	"time"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

// CapacityScheduler serves nothing in a queue behind an ask that exceeds the queue's
// headroom, and keeps that headroom from the other queues too. For an ask within it, it
// reserves any full node that the ask names. So a task without room waits without an ask.
//
// The exception is demand: an ask that is made so that YARN preempts for it, or so that
// another application's backlog does not take each place as it comes free. Demand does block.
// It therefore stands aside half of the time while others wait for room that is there.
// FairScheduler only skips what does not fit, and there all but gangs simply ask.

const (
	// demandRecheck is how often demand is judged again.
	demandRecheck = time.Second
	// demandTurn is how long demand stands aside, and then stands. It outlasts a demandRecheck and
	// a heartbeat of the nodes, and CapacityScheduler looks for victims every 3 s.
	demandTurn = 3500 * time.Millisecond
)

// shortage is why tasks have no room now. It has a limit, a noFit or both.
type shortage struct {
	limit capacity.Obstacle
	noFit error
}

func (b *batch) asksCanBlock() bool { return b.view.Queues.Type == yarn.CapacityScheduler }

// recheck is the Recheck of an ask that has room, and must not outlive it.
func (b *batch) recheck() time.Duration {
	if b.asksCanBlock() || b.Gang {
		return b.Master.Settings.WidenAfter
	}
	return 0
}

func (b *batch) charge(parts ...job.GangPart) {
	for _, granted := range b.containers(b.view.Snapshot, parts...) {
		b.budget.Charge(b.tenant(b.Constraints), granted)
		i := slices.IndexFunc(b.charged, func(c capacity.Containers) bool { return c.Label == granted.Label && c.Each == granted.Each })
		if i < 0 {
			b.charged = append(b.charged, granted)
		} else {
			b.charged[i].Count += granted.Count
		}
	}
}

// proposeAlone sets up the ask of a task that need not wait for others.
func (b *batch) proposeAlone(e entry) {
	kind := kindOf(e.TaskRequest)
	if refusal, known := b.refusals[kind]; known && !e.Avoid.Firm {
		*e.proposal = refusal
		e.proposal.Ask = e.Ask
		return
	}
	lack := shortage{limit: b.budget.HeadroomForAll(b.tenant(b.Constraints), b.containers(b.view.Snapshot, e.part())...)}
	if lack.limit.Blocks() {
		lack.noFit = b.probe(e.TaskRequest)
	} else {
		lack.noFit = b.setupContainerRequest(e)
	}
	if !lack.limit.Blocks() && lack.noFit == nil {
		return
	}
	*e.proposal = b.askWithoutRoom(e, lack)
	if !e.proposal.Viable && e.proposal.Recheck == 0 && !e.Avoid.Firm {
		b.refusals[kind] = *e.proposal
	}
}

// probe returns the selector's error if no node fits a task now, and takes no room.
func (b *batch) probe(task job.TaskRequest) error {
	selected, err := b.selectNode(task)
	b.manager.Release(selected)
	return err
}

// askWithoutRoom is the proposal for a single task that cannot be granted now.
func (b *batch) askWithoutRoom(e entry, lack shortage) job.Proposal {
	if proposal, hopeless := b.askInVain(e.TaskRequest, lack); hopeless {
		return proposal
	}
	reason := b.explain(e.TaskRequest, lack)
	if !b.asksCanBlock() {
		result := b.askWide(e.TaskRequest, b.hostsFor(e.TaskRequest, wideSearch{kind: kindOf(e.TaskRequest)}))
		result.Reason = reason
		return result
	}
	if stance := b.stanceOn(lack, e.part()); stance != waitUnseen {
		return b.demand(e, stance, reason)
	}
	return job.Proposal{Ask: e.Ask, Reason: reason}
}

// askInVain is the proposal for a task that no node or no queue could ever hold. If it exceeds
// YARN's own maximum, it is asked for anyway, and YARN's refusal ends the job. Otherwise the
// job waits, since nodes with more GPUs or another label may join. FrameworkLauncher's clients
// expect the refusal then too.
func (b *batch) askInVain(task job.TaskRequest, lack shortage) (proposal job.Proposal, hopeless bool) {
	if noFit, isNoFit := errors.AsType[*selection.NoFitError](lack.noFit); lack.noFit != nil && (!isNoFit || noFit.Never) {
		refusable := b.exceedsMemoryOrCPU(task) ||
			b.Master.Settings.Compat && (b.exceedsMaximum(task) || isNoFit && noFit.UnknownLabel != nil)
		return job.Proposal{Ask: task.Ask, Viable: refusable, Reason: lack.noFit.Error()}, true
	}
	if !lack.limit.Blocks() {
		return job.Proposal{}, false
	}
	ceiling, known := b.ceilings[kindOf(task)]
	if !known {
		ceiling = b.ceiling(b.view.Snapshot, b.Constraints, job.GangPart{TaskRequest: task, Tasks: 1})
		b.ceilings[kindOf(task)] = ceiling
	}
	proposal = job.Proposal{Ask: task.Ask, Reason: neverStarts + ceiling.Reason}
	if ceiling.Limit == capacity.ContainerSize || ceiling.Limit == capacity.QueueClosed || !b.asksCanBlock() {
		proposal.Viable = true
		proposal.Recheck = b.recheck()
	}
	return proposal, ceiling.Blocks()
}

// explain prefers a limit to the nodes, since freeing a node would not help then.
func (b *batch) explain(task job.TaskRequest, lack shortage) string {
	if lack.noFit == nil || lack.limit.Blocks() && lack.limit.Limit != capacity.ClusterFull {
		return lack.limit.Reason
	}
	return b.view.ExplainNoFit(b.requestFor(task), lack.noFit)
}

// stance is what becomes of tasks that have no room.
type stance int

const (
	waitUnseen stance = iota
	showDemand
	standAside
)

// stanceOn judges some tasks on top of all that the job asks for already.
func (b *batch) stanceOn(lack shortage, parts ...job.GangPart) stance {
	if lack.limit.Limit == capacity.UserLimit {
		return waitUnseen
	}
	tenant, want := b.tenant(b.Constraints), slices.Concat(b.charged, b.containers(b.view.Snapshot, parts...))
	rivals := b.view.Rivals(tenant, want...)
	outrun := rivals.Backlog && b.work.Starved && !b.awaitsLongTasks(parts)
	switch {
	case !outrun && !b.view.Reclaimable(tenant, want...):
		return waitUnseen
	case rivals.Blocked && b.asksCanBlock() && b.view.Taken.UnixMilli()/demandTurn.Milliseconds()%2 == 0:
		return standAside // The turns go by the snapshot's clock, so that all AMs stand aside together.
	default:
		return showDemand
	}
}

// awaitsLongTasks is true of a gang that would only hold idle what it won from a backlog.
func (b *batch) awaitsLongTasks(parts []job.GangPart) bool {
	snapshot := b.view.Snapshot
	return b.Gang && snapshot.AwaitsLongTasks(capacity.Starved{Missing: b.gangOf(snapshot, parts, b.Constraints), Waited: b.work.Waited}, b.options(snapshot))
}

func (b *batch) demand(e entry, stance stance, reason string) job.Proposal {
	result := job.Proposal{Ask: e.Ask}
	if stance == showDemand {
		result = b.askWide(e.TaskRequest, b.hostsFor(e.TaskRequest, wideSearch{kind: kindOf(e.TaskRequest)}))
		result.Demand = true
	}
	b.charge(e.part())
	result.Recheck = demandRecheck
	result.Reason = reason + "; it has asked YARN to make room"
	return result
}
