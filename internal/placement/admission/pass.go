package admission

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

// chargeLimit is how long room is kept for an admitted job that has not started. By then
// YARN has either granted it, or withholds it for a reason that no snapshot shows.
const chargeLimit = 30 * time.Second

// retryGuessAfter is how long a recalled job waits before it is admitted on a guess again.
const retryGuessAfter = 30 * time.Minute

// pass is one decision in the making.
type pass struct {
	Decision
	// snapshot is a copy, whose PendingJobs are the AMs' and the Reservations so far.
	snapshot *capacity.Snapshot
	// stored has the PendingJobs that the AMs see until the decision is published.
	stored   *capacity.Snapshot
	settings protocol.Settings
	// reserved has the last decision's reservations, by job.
	reserved map[string]ledger.PendingJob
	demands  map[string]*demand
	shares

	// admitted are the jobs that have an application, or are about to. Those of them that are
	// uncharged are charged when the next job is tried, so the last one admitted never is.
	admitted, uncharged []*candidate
	// granted counts the containers that the ledger shows for each role.
	granted map[roleKey]int
	// room and budget are what the charged jobs leave. empty is nil until it is needed.
	room, empty *room
	budget      *capacity.Budget
	// unserved are the queues with an admitted job for which there is no room.
	unserved map[string]bool
	// contenders are the jobs that this pass has admitted without room.
	contenders []capacity.Claimant
	// lapsed are the needs for which a reservation has timed out, so that younger jobs need not try.
	lapsed map[*demand]bool
	// waitedInVain is the longest wait after which a need was found to await long-running tasks.
	waitedInVain map[*demand]time.Duration
	// obstacles are those found since the last admission.
	obstacles map[obstacleKey]obstacle
}

type roleKey struct{ application, role string }

// obstacleKey is the same for jobs that need the same, and must give way to the same.
type obstacleKey struct {
	*demand
	older int
	// recalledAt is zero unless the job was recalled.
	recalledAt time.Time
}

func newPass(in Input) *pass {
	p := &pass{
		Decision: Decision{Verdicts: make(map[string]Verdict, len(in.Waiting)), ReservedAt: in.ReservedAt},
		snapshot: new(*in.Snapshot), settings: in.Settings, budget: in.Snapshot.Budget(), shares: newShares(in.Snapshot),
		reserved: map[string]ledger.PendingJob{}, demands: map[string]*demand{}, granted: map[roleKey]int{},
		unserved: map[string]bool{}, obstacles: map[obstacleKey]obstacle{}, lapsed: map[*demand]bool{}, stored: in.Snapshot,
		waitedInVain: map[*demand]time.Duration{},
	}
	p.snapshot.PendingJobs = nil
	for _, pending := range in.Snapshot.PendingJobs {
		if ledger.IsWaitingKey(pending.Application) {
			p.reserved[pending.Framework] = pending
		} else {
			p.snapshot.PendingJobs = append(p.snapshot.PendingJobs, pending)
		}
	}
	p.admitted = p.candidates(in.Admitted)
	p.room = p.roomBeside(p.admitted)
	for _, c := range p.admitted {
		c.bound = true
		p.count(c)
		if p.isStarting(c) {
			p.uncharged = append(p.uncharged, c)
			p.keepReservation(c)
		} else if c.Stage != Started {
			p.noteUnserved(c)
		}
	}
	return p
}

// isStarting reports whether an admitted job is about to take the room that it was admitted to.
func (p *pass) isStarting(c *candidate) bool {
	return c.Stage != Started && c.Held == "" && !p.reached(c.Since.Add(chargeLimit))
}

// roomBeside leaves out the intents of the jobs that are starting, since their charges stand for them.
func (p *pass) roomBeside(admitted []*candidate) *room {
	starting := map[string]bool{}
	for _, c := range admitted {
		starting[c.Application] = p.isStarting(c)
	}
	nodes := p.snapshot.ViewOf(ledger.PendingJob{}).SelectionNodes(func(lease ledger.Lease) bool {
		if lease.Held() {
			p.granted[roleKey{lease.Application, lease.Role}]++
		}
		return !lease.Held() && starting[lease.Application]
	})
	return newRoom(nodes, p.snapshot.Options(p.settings))
}

// noteUnserved passes over a job that will never be served, as after an edit.
func (p *pass) noteUnserved(c *candidate) {
	if !p.outlookOf(c.demand).never() {
		p.unserved[c.tenant.Queue] = true
	}
}

// candidates returns the jobs, the oldest first.
func (p *pass) candidates(jobs []Job) []*candidate {
	all := make([]*candidate, len(jobs))
	for i := range jobs {
		d := p.demandOf(jobs[i].Need)
		all[i] = &candidate{Job: &jobs[i], demand: d, load: p.loadOf(d.tenant.Queue), holdings: p.holdingsOf(d.tenant.User)}
		all[i].starved = p.snapshot.Taken.Sub(jobs[i].Since) >= p.settings.StarvedAfter
	}
	slices.SortFunc(all, compareAge)
	return all
}

// reached reports whether a moment has come. If not, the decision holds until then at most.
func (p *pass) reached(moment time.Time) bool {
	if !p.snapshot.Taken.Before(moment) {
		return true
	}
	if p.Until.IsZero() || moment.Before(p.Until) {
		p.Until = moment
	}
	return false
}

// judge lists the rules in the order in which they apply.
func (p *pass) judge(c *candidate) Verdict {
	o := p.obstacleTo(c)
	if o.cause == noCause {
		return Verdict{Admit: true}
	}
	switch outlook := p.outlookOf(c.demand); {
	case outlook.refused, p.snapshot.MayBeDenied(&c.bare) && p.mayTry(c):
		return Verdict{Admit: true}
	case len(outlook.starts) == 0:
		return outlook.Verdict
	case p.contends(c, o):
		contender := c.claimant(o.start)
		contender.Preempts = p.snapshot.PreemptsFor(c.tenant.Queue)
		p.contenders = append(p.contenders, contender)
		return Verdict{Admit: true}
	}
	return Verdict{Reason: o.reason}
}

// settle records a verdict, and reports whether it admits the job.
func (p *pass) settle(c *candidate, verdict Verdict) bool {
	if !verdict.Admit && !c.tenant.Guessed {
		verdict.Queue = c.tenant.Queue
	}
	p.Verdicts[c.Name] = verdict
	if verdict.Admit {
		p.admitted = append(p.admitted, c)
		p.uncharged = append(p.uncharged, c)
		p.count(c)
		clear(p.obstacles)
	}
	return verdict.Admit
}

// cause is the kind of thing that keeps a job waiting.
type cause int

const (
	noCause cause = iota
	nodesFull
	queueFull
	userFull
	// noMaster is any limit on AMs or applications.
	noMaster
	queueKept
)

type obstacle struct {
	cause  cause
	reason string
	// start is what could not start.
	start tasks
}

// obstacleTo finds what keeps a job from starting now.
func (p *pass) obstacleTo(c *candidate) obstacle {
	for _, admitted := range p.uncharged {
		p.charge(admitted)
	}
	p.uncharged = nil
	older := p.reservationsBefore(c)
	key := obstacleKey{demand: c.demand, older: len(older)}
	if c.Recalled {
		key.recalledAt = c.Since
	}
	o, known := p.obstacles[key]
	if known {
		return o
	}
	for _, start := range c.starts {
		next := p.obstacleToStart(c, start, older)
		if next.cause == noCause {
			o = next
			break
		}
		// The job waits for the first of its roles that can ever start.
		if o.cause == noCause || !p.outlookOf(c.demand).allows(o.start) {
			o = next
		}
	}
	p.obstacles[key] = o
	return o
}

func (p *pass) obstacleToStart(c *candidate, start tasks, older []ledger.PendingJob) obstacle {
	ofMaster := p.budget.MasterObstacle(c.tenant, c.master)
	if ofMaster.Limit == capacity.QueueClosed && p.binds(ofMaster, c) {
		return obstacle{noMaster, ofMaster.Reason, start} // No room that comes free would help.
	}
	withMaster := p.budget.Clone()
	withMaster.Charge(c.tenant, c.master)
	limit := withMaster.HeadroomForAll(c.tenant, start.containers()...)
	if cause := causeOf(limit); cause != nodesFull && p.binds(limit, c) {
		return obstacle{cause, c.describe(start, limit.Reason), start}
	}
	if keeper, found := p.snapshot.QueueKeptFor(c.pending()); found {
		reason := fmt.Sprintf("queue %s is kept for %s", c.tenant.Queue, keeper.NameFor(c.pending()))
		return obstacle{queueKept, c.describe(start, reason), start}
	}
	if reason := p.lackOfRoom(p.room, c.demand, start, c.keptBy(older)); reason != "" {
		return obstacle{nodesFull, reason, start}
	}
	if !p.binds(limit, c) {
		limit = ofMaster
	}
	if p.binds(limit, c) {
		return obstacle{causeOf(limit), limit.Reason, start}
	}
	// YARN has limits that it does not report. One application that meets them is enough.
	for _, other := range p.admitted {
		if other.Held != "" && other.sameTenant(c) && other.master == c.master {
			return obstacle{noMaster, fmt.Sprintf("YARN holds back the job %s, which is ahead of it: %s", other.Name, other.Held), start}
		}
	}
	return obstacle{}
}

// binds reports whether a limit keeps a job waiting.
func (p *pass) binds(limit capacity.Obstacle, c *candidate) bool {
	return limit.Blocks() && (!limit.Unsure || !p.mayTry(c))
}

// mayTry reports whether a job may go ahead to settle what only an application can. A tenant's
// jobs do so one at a time, and one that was recalled only after a pause, or it would go round and round.
func (p *pass) mayTry(c *candidate) bool {
	return (!c.Recalled || p.reached(c.Since.Add(retryGuessAfter))) &&
		!slices.ContainsFunc(p.admitted, func(other *candidate) bool { return other.sameTenant(c) && other.Stage != Started })
}

func causeOf(limit capacity.Obstacle) cause {
	switch limit.Limit {
	case capacity.ClusterFull:
		return nodesFull
	case capacity.QueueMaximum:
		return queueFull
	case capacity.UserLimit:
		return userFull
	default:
		return noMaster
	}
}

// lackOfRoom says why the nodes cannot hold these tasks and their AM, or is "". It leaves the room as it was.
func (p *pass) lackOfRoom(r *room, d *demand, start tasks, off kept) string {
	tried := r.place(start, d.allowed, off)
	defer tried.release()
	if tried.refusal == nil {
		if err := tried.placeMaster(p.masterRequest(d)); err != nil {
			return "its ApplicationMaster has no room: " + err.Error()
		}
		return ""
	}
	reason := p.snapshot.Within(d.allowed).ExplainNoFit(tried.unplaced.Request, tried.refusal)
	if fit := len(tried.placed); fit > 0 && !isNever(tried.refusal) {
		reason = fmt.Sprintf("its tasks start together, and only %d of the %d have room: %s", fit, start.count(), reason)
	}
	return d.describe(tasks{tried.unplaced}, reason)
}

func isNever(refusal error) bool {
	noFit, ok := errors.AsType[*selection.NoFitError](refusal)
	return ok && noFit.Never
}

func (p *pass) masterRequest(d *demand) selection.Request {
	each := d.master.Each
	if each == (yarn.Resource{}) {
		return selection.Request{}
	}
	return p.snapshot.Request(framework.Resource{MemoryMB: int(each.MemoryMB), CPUNumber: int(each.VCores)}, d.master.Label, nil)
}

// describe words a reason as an AM does.
func (d *demand) describe(waiting tasks, reason string) string {
	if len(waiting) == 0 {
		return reason
	}
	if d.allowed != nil && strings.Contains(reason, "GPU") {
		reason += "; only the GPUs in its caller's CUDA_VISIBLE_DEVICES count"
	}
	r := slices.MaxFunc(waiting, compareSize).role
	return fmt.Sprintf("%s: %d of %[2]d tasks wait: %s", r.Name, r.Tasks, reason)
}

// charge takes from the room and the budget what an admitted job is about to be granted.
func (p *pass) charge(c *candidate) {
	var gang, loose tasks
	for _, whole := range c.first {
		left := whole.only(max(whole.Tasks-p.granted[roleKey{c.Application, whole.role.Name}], 0))
		if whole.role.InGang {
			gang = append(gang, left)
		} else {
			loose = append(loose, left)
		}
	}
	seen := p.snapshot
	if c.bound {
		seen = p.stored
	}
	if _, kept := seen.QueueKeptFor(c.pending()); kept {
		p.chargeMaster(c)
		p.noteUnserved(c)
		return
	}
	off := c.keptBy(c.reservationsIn(seen))
	tried := p.room.place(gang, c.allowed, off)
	fits := tried.refusal == nil && !p.budget.HeadroomForAll(c.tenant, gang.containers()...).Blocks()
	if !fits { // A gang holds nothing while it cannot be completed.
		tried.release()
		gang = nil
	}
	for _, containers := range gang.containers() {
		p.budget.Charge(c.tenant, containers)
	}
	served := fits && (len(gang) > 0 || len(loose) == 0)
	p.chargeMaster(c)
	for _, left := range loose {
		containers := tasks{left}.containers()[0]
		allowed, _ := p.budget.Headroom(c.tenant, containers)
		containers.Count = len(p.room.place(tasks{left.only(allowed)}, c.allowed, off).placed)
		p.budget.Charge(c.tenant, containers)
		served = served || containers.Count > 0 || left.Tasks < left.role.Tasks
	}
	if !served {
		p.noteUnserved(c)
	}
}

func (p *pass) chargeMaster(c *candidate) {
	if c.Stage >= Asking {
		return
	}
	switch err := (&trial{room: p.room}).placeMaster(p.masterRequest(c.demand)); {
	case err != nil: // It takes nothing yet, and may be one that YARN is about to refuse.
	case c.Stage == Accepted && p.snapshot.Queues.Type == yarn.CapacityScheduler:
		p.budget.Charge(c.tenant, c.master) // The queue's share for AMs counts it already.
	default:
		p.budget.ChargeMaster(c.tenant, c.master)
	}
}

func compareAge(a, b *candidate) int {
	return cmp.Or(cmp.Compare(a.Submitted, b.Submitted), cmp.Compare(a.Name, b.Name))
}
