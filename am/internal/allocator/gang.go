package allocator

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
)

const neverStarts = "it can never start: "

// proposeGang sets up asks for all the members that a gang lacks, or refuses them all. A gang
// with only some of its containers would hold them idle. Its other roles wait with it.
func (a *Allocator) proposeGang(snapshot *capacity.Snapshot, work *job.AskBatch, entries []entry) (*batch, job.Proposal) {
	if why := a.awaitsOthers(snapshot, work.Whole, work.Constraints); why != "" {
		return nil, job.Proposal{Gang: job.NotNow, Reason: why}
	}
	var members, others []entry
	for _, e := range entries {
		if slices.ContainsFunc(work.Whole, func(role job.GangPart) bool { return role.Role == e.Role }) {
			members = append(members, e)
		} else {
			others = append(others, e)
		}
	}
	b := a.newBatch(snapshot, work)
	limit := b.limitOnGang(members)
	seated, noFit := b.seat(members)
	if noFit != nil && !slices.IsSortedFunc(members, largestFirst) {
		// The small tasks may have taken a little of each node that the large ones need.
		slices.SortStableFunc(members, largestFirst)
		b = a.newBatch(snapshot, work)
		seated, noFit = b.seat(members)
	}
	if noFit == nil && !limit.Blocks() {
		b.holdBackLargest(members)
		for _, e := range others {
			b.proposeAlone(e)
		}
		return b, job.Proposal{}
	}

	reason := b.explain(members[min(seated, len(members)-1)].TaskRequest, shortage{limit, noFit})
	if noFit != nil && seated > 0 {
		reason = fmt.Sprintf("its tasks start together, and the nodes have room for only %d of them: %s", seated, reason)
	}
	return a.newBatch(snapshot, work).gangWithoutRoom(members, others, shortage{limit, noFit}, reason)
}

func largestFirst(a, b entry) int { return job.LargestFirst(a.TaskRequest, b.TaskRequest) }

// partsOf groups tasks by their kind.
func partsOf(entries []entry) (parts []job.GangPart) {
	for _, e := range entries {
		i := slices.IndexFunc(parts, func(part job.GangPart) bool { return kindOf(part.TaskRequest) == kindOf(e.TaskRequest) })
		if i < 0 {
			parts = append(parts, e.part())
		} else {
			parts[i].Tasks++
		}
	}
	return parts
}

// limitOnGang judges the members together with those that are asked for already, so that
// the budget can put them in the order in which YARN must grant them.
func (b *batch) limitOnGang(members []entry) capacity.Obstacle {
	if len(members) == 0 {
		return capacity.Obstacle{}
	}
	return b.view.Budget().HeadroomForAll(b.tenant(b.Constraints), b.containers(b.view.Snapshot, b.missing(members)...)...)
}

func (b *batch) missing(members []entry) []job.GangPart {
	return slices.Concat(b.work.Asking, partsOf(members))
}

// seat finds nodes for the members, up to the first that has none.
func (b *batch) seat(members []entry) (seated int, noFit error) {
	for i, e := range members {
		if err := b.setupContainerRequest(e); err != nil {
			if e.SharedPorts.IsZero() {
				delete(b.sharedPorts, e.Role) // Other ports may suit more nodes by the next try.
			}
			return i, err
		}
	}
	return len(members), nil
}

// holdBackLargest keeps one of the largest members waiting, if its grant could shut out a smaller
// one. A user may pass the limit by one container, and the order of grants is up to the nodes.
func (b *batch) holdBackLargest(members []entry) {
	if len(members) == 0 {
		return
	}
	largest, missing := slices.MinFunc(members, largestFirst), b.missing(members)
	smallest := slices.MaxFunc(missing, func(x, y job.GangPart) int { return job.LargestFirst(x.TaskRequest, y.TaskRequest) })
	if job.LargestFirst(largest.TaskRequest, smallest.TaskRequest) == 0 {
		return
	}
	tenant, last, budget := b.tenant(b.Constraints), b.containers(b.view.Snapshot, smallest)[0], b.budget.Clone()
	last.Count = -1
	budget.Charge(tenant, last)
	last.Count = 1
	if budget.HeadroomForAll(tenant, last).Limit == capacity.UserLimit {
		*largest.proposal = job.Proposal{Ask: largest.Ask, Recheck: demandRecheck}
	}
}

// gangWithoutRoom refuses a gang, unless YARN is to make room for it or to refuse it.
func (b *batch) gangWithoutRoom(members, others []entry, lack shortage, reason string) (*batch, job.Proposal) {
	entries := slices.Concat(members, others)
	for _, e := range entries {
		*e.proposal = job.Proposal{Ask: e.Ask, Reason: reason}
	}
	for _, part := range partsOf(members) {
		proposal, hopeless := b.askInVain(part.TaskRequest, shortage{lack.limit, b.probe(part.TaskRequest)})
		// YARN's refusal ends only a job that has never run.
		if hopeless && (!proposal.Viable || b.Underway) {
			return nil, job.Proposal{Gang: job.Never, Reason: proposal.Reason}
		}
		if hopeless {
			*members[slices.IndexFunc(members, func(e entry) bool { return e.Ask == part.Ask })].proposal = proposal
			return b, job.Proposal{}
		}
	}
	if why := b.neverWhole(b.view.Snapshot, b.work.Whole, b.Constraints); why != "" {
		return nil, job.Proposal{Gang: job.Never, Reason: why}
	}
	stance := b.stanceOn(lack, partsOf(members)...)
	if stance == waitUnseen {
		return nil, job.Proposal{Gang: job.NotNow, Reason: reason}
	}
	for _, e := range members {
		*e.proposal = b.demand(e, stance, reason)
	}
	return b, job.Proposal{}
}

// neverWhole says why a gang could not run even if nothing else did, or is "".
func (a *Allocator) neverWhole(snapshot *capacity.Snapshot, parts []job.GangPart, c job.Constraints) string {
	snapshot = snapshot.Within(c.AllowedGPUs)
	gang, options := a.gangOf(snapshot, parts, c), a.options(snapshot)
	if ceiling := a.ceiling(snapshot, c, parts...); ceiling.Blocks() {
		return neverStarts + ceiling.Reason
	}
	why := cmp.Or(gang.TooFewNodes(snapshot.ManagerFor(ledger.PendingJob{}, options)), snapshot.CrowdedOut(gang, a.master(snapshot, c), options))
	if why == "" {
		return ""
	}
	return cmp.Or(snapshot.QuarantinesInTheWay(gang, options), neverStarts+why)
}

func (a *Allocator) gangOf(snapshot *capacity.Snapshot, parts []job.GangPart, c job.Constraints) (gang capacity.Gang) {
	for _, role := range parts {
		gang = append(gang, capacity.Member{Request: a.request(snapshot, role.TaskRequest, c), Tasks: role.Tasks, SamePort: role.SamePort, Alone: c.AntiAffinity})
	}
	return gang
}
