package admission

import (
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

// maxReservations is how many starved jobs may have room kept for them at once, with those
// that have an AM. Each leaves a part of the cluster idle.
const maxReservations = 3

// maxLapsed bounds the cost of a decision: so many jobs whose reservations have timed out are tried again.
const maxLapsed = 10

// serveStarved admits the jobs that have a reservation and fit by now, renews the other
// reservations, and may make one more. It takes the waiting jobs by age, and returns those
// that are still to judge.
//
// Reservations are made am.starved-after apart, and as long after the last was served. In a
// row of gangs that have all waited long, small jobs would otherwise never get a turn.
func (p *pass) serveStarved(waiting []*candidate) []*candidate {
	return slices.DeleteFunc(waiting, func(c *candidate) bool {
		earlier, holds := p.reserved[c.Name]
		holds = holds && earlier.Submitted == c.Submitted
		if !holds && !p.isStarved(c) {
			return false
		}
		verdict := p.judge(c)
		switch {
		case verdict.Admit && holds:
			p.ReservedAt = p.snapshot.Taken
			p.keepReservation(c)
			return p.settle(c, verdict)
		case verdict.Admit || len(p.outlookOf(c.demand).starts) == 0:
		case holds:
			p.reserve(c, earlier)
		case p.reserve(c, ledger.PendingJob{}):
			p.ReservedAt = p.snapshot.Taken
		}
		return false
	})
}

func (p *pass) isStarved(c *candidate) bool {
	patience := p.settings.StarvedAfter
	if c.Recalled && !p.reached(c.Since.Add(retryGuessAfter)) && p.obstacleTo(c).cause != nodesFull {
		return false // The limit in its way is probably the one that it can never pass.
	}
	if len(p.lapsed) >= maxLapsed && p.snapshot.Taken.Sub(c.Since) >= p.settings.ReservationTimeout {
		return false
	}
	// The job's own clock comes last, or each of a thousand jobs would call for a decision of its own.
	return slices.ContainsFunc(c.starts, p.isLarge) && p.reached(p.ReservedAt.Add(patience)) &&
		len(p.reservationsBefore(c)) < maxReservations && p.reached(c.Since.Add(patience))
}

// isLarge reports whether smaller jobs could take, piece by piece, the room that these tasks wait for.
func (p *pass) isLarge(start tasks) bool {
	const largePart = 4
	amount, nodes := p.snapshot.Total(start.containers()...), int64(len(p.room.hosts))
	return start.count() > 1 || amount.GPUs > 1 ||
		largePart*amount.MemoryMB*nodes > p.cluster.MemoryMB || largePart*amount.VCores*nodes > p.cluster.VCores
}

// reserve keeps for a job what is in its way, and reports whether that is anything.
//
// Nodes are kept only once the limits would let the job have them. A limit stays reserved
// from then on, or younger jobs would fill it again while the nodes drain. Nothing is kept
// for a job that lacks only an AM, since the AMs that it waits for may need that room to end.
func (p *pass) reserve(c *candidate, earlier ledger.PendingJob) bool {
	o, own := p.obstacleTo(c), c.pending()
	if o.cause == noMaster || o.cause == queueKept || len(o.start) == 0 || p.lapsed[c.demand] ||
		p.snapshot.Within(c.allowed).NeedsForeignGPUs(o.start.gang(), p.room.options) {
		return false
	}
	own.Label = o.start[0].Request.Label
	own.ReservesQueue = earlier.ReservesQueue || o.cause == queueFull
	own.ReservesUserLimit = earlier.ReservesUserLimit || o.cause == userFull
	if o.cause == nodesFull && !p.lacksOnlyPorts(c, o.start) {
		own.ReservedNodes = p.nodesToReserve(c, o.start)
	}
	// Jobs without GPUs pass, unless the GPUs are there and it is they who hold the rest.
	own.LacksGPUs = p.lacksGPUs(c, o.start)
	own.WantsGPUs = own.LacksGPUs
	if !own.Reserves() || !earlier.Reserves() && p.usersOwnCompetes(c, own, o.start) {
		return false
	}
	waited := p.snapshot.Taken.Sub(c.Since)
	p.recheckAges(waited)
	// YARN counts the AM of a job that has just ended for a moment more. The job's own stands in for that.
	recent := p.heldSince(p.snapshot.LongBefore(waited)).Plus(p.snapshot.Total(c.master))
	starved := capacity.Starved{Missing: o.start.gang(), Waited: waited, Recent: &recent}
	own = p.snapshot.Within(c.allowed).Temper(own, starved, p.settings)
	if !own.Reserves() {
		p.lapsed[c.demand] = true
		return false
	}
	p.addReservation(own)
	return true
}

// recheckAges calls for another decision, since time alone changes which tasks are long-running.
func (p *pass) recheckAges(waited time.Duration) {
	p.reached(p.snapshot.Taken.Add(max(waited/8, time.Second)))
}

// heldSince is at least what the containers hold that have started since a moment. They are
// those of the jobs admitted since, and those that come and go in a job with a backlog. That
// leaves out its AM, and any role of one task.
func (p *pass) heldSince(moment time.Time) (held yarn.Resource) {
	for _, c := range p.admitted {
		old := c.Since.Before(moment)
		if !old {
			held = held.Plus(p.snapshot.Total(c.master))
		}
		for _, r := range c.roles {
			if old && (!c.Backlog || r.Tasks == 1) {
				continue
			}
			if c.Stage == Started && c.Backlog && r.Resource.GPUNumber > 0 {
				r.Tasks = min(r.Tasks, p.granted[roleKey{c.Application, r.Name}]+1) // One may be on its way in or out.
			}
			held = held.Plus(p.snapshot.Total(capacity.Containers{Each: capacity.Amount(r.Resource, 1), Count: r.Tasks}))
		}
	}
	return held
}

// usersOwnCompetes keeps one user's many gangs from taking all the reservations.
func (p *pass) usersOwnCompetes(c *candidate, own ledger.PendingJob, start tasks) bool {
	open := p.room.Eligible(start[0].Request)
	return slices.ContainsFunc(p.Reservations, func(other ledger.PendingJob) bool {
		sameNodes := slices.ContainsFunc(open, func(node selection.Node) bool { return slices.Contains(other.ReservedNodes, node.Name) })
		return other.User == c.tenant.User && (sameNodes || other.Queue == own.Queue && len(other.ReservedNodes) == 0)
	})
}

// lacksOnlyPorts reports whether the tasks would fit but for their fixed ports. Draining a node
// would not free those any sooner, and a service may hold them for ever.
func (p *pass) lacksOnlyPorts(c *candidate, start tasks) bool {
	portless := slices.Clone(start)
	for i := range portless {
		portless[i].Request.FixedPorts = framework.PortSet{}
	}
	return p.lackOfRoom(p.room, c.demand, portless, c.keptBy(p.reservationsBefore(c))) == ""
}

func (p *pass) lacksGPUs(c *candidate, start tasks) bool {
	gpusOnly := slices.Clone(start)
	for i := range gpusOnly {
		gpusOnly[i].Request.MemoryMB = 0
		gpusOnly[i].Request.MilliCPU = 0
	}
	tried := p.room.place(gpusOnly, c.allowed, c.keptBy(p.reservationsBefore(c)))
	tried.release()
	limit := p.budget.HeadroomForAll(c.tenant, start.containers()...)
	return c.wantsGPUs && (tried.refusal != nil || limit.Blocks() && limit.Resource == capacity.GPUs)
}

// nodesToReserve names few nodes that, once drained, hold the tasks. It is nil if older jobs
// have reserved too many.
func (p *pass) nodesToReserve(c *candidate, start tasks) []string {
	off, now := c.keptBy(p.reservationsBefore(c)), p.room.within(c.allowed)
	var chosen, spare []string
	for _, whole := range start {
		request := whole.Request.Avoiding(func(node *selection.Node) string { return off[node.Name] })
		chosen = append(chosen, now.NodesToReserve(request, whole.Tasks)...)
		for _, node := range now.Eligible(request) {
			spare = append(spare, node.Name)
		}
	}
	chosen = slices.Compact(slices.Sorted(slices.Values(chosen)))
	spare = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(spare))), func(host string) bool { return slices.Contains(chosen, host) })
	// Roles may have chosen the same nodes, and tasks may need a node each.
	for step := 1; !p.holdsWhenDrained(chosen, c, start); step *= 2 {
		if len(spare) == 0 {
			return nil
		}
		step = min(step, len(spare))
		chosen = append(chosen, spare[:step]...)
		spare = spare[step:]
	}
	slices.Sort(chosen)
	return chosen
}

func (p *pass) holdsWhenDrained(hosts []string, c *candidate, start tasks) bool {
	others := kept{}
	for _, host := range p.room.hosts {
		others[host] = "not reserved"
	}
	for _, host := range hosts {
		delete(others, host)
	}
	return p.lackOfRoom(p.emptyRoom(), c.demand, start, others) == ""
}

// keepReservation lets an admitted job keep what was drained for it, until it has started.
func (p *pass) keepReservation(c *candidate) {
	if earlier, holds := p.reserved[c.Name]; holds && earlier.Submitted == c.Submitted {
		earlier.Stalled = false
		p.addReservation(earlier)
	}
}

func (p *pass) addReservation(reservation ledger.PendingJob) {
	p.Reservations = append(p.Reservations, reservation)
	p.snapshot.PendingJobs = append(p.snapshot.PendingJobs, reservation)
	clear(p.obstacles)
}

// reservationsBefore lists the reservations that a job must honour.
func (p *pass) reservationsBefore(c *candidate) []ledger.PendingJob {
	return c.reservationsIn(p.snapshot)
}

func (c *candidate) reservationsIn(snapshot *capacity.Snapshot) []ledger.PendingJob {
	if len(snapshot.PendingJobs) == 0 {
		return nil
	}
	return slices.DeleteFunc(snapshot.OlderThan(c.pending()), func(other ledger.PendingJob) bool {
		return !other.Reserves() || other.Framework == c.Name
	})
}

func (c *candidate) keptBy(reservations []ledger.PendingJob) kept {
	off := kept{}
	for _, older := range reservations {
		for _, host := range older.ReservedNodes {
			off[host] = "kept for " + older.NameFor(c.pending())
		}
	}
	return off
}
