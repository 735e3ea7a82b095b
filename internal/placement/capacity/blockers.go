package capacity

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

// Wait is what a job has yet to be granted.
type Wait struct {
	// Job gives its name, its user, its age and its queue's full name. It has an Application once YARN has the job.
	Job ledger.PendingJob
	// Master is the zero value once the AM has its container.
	Master Containers
	// Activated says that YARN has counted the AM against its limits, and only seeks a node for it.
	Activated bool
	// Tasks are those with no container. Whole is all that must run at once, if any must.
	Tasks, Whole Gang
}

// Occupant is an application's use of one partition.
type Occupant struct {
	yarn.Usage
	// Framework is empty if the application is none of this store's.
	Framework string
}

// Blockers says who holds or has reserved what a job waits for, in one phrase for each
// thing. It says nothing of a job that could not start even if all others ended. With no
// occupants, it knows only of Heddle's own leases and reservations.
//
// The phrases are for any user. They name a foreign application by its id, since its
// name is often a command or a query.
func (s *Snapshot) Blockers(wait Wait, occupants []Occupant) []string {
	b := blockers{Snapshot: s, Wait: wait, occupants: occupants, open: map[string]selection.Node{}}
	if wait.Master.Count > 0 {
		each := wait.Master.Each
		request := s.Request(framework.Resource{MemoryMB: int(each.MemoryMB), CPUNumber: int(each.VCores)}, wait.Master.Label, nil)
		b.members = Gang{{Request: request, Tasks: 1}}
	}
	b.members = append(b.members, wait.Tasks...)
	if !b.findNodes() || b.isImpossible() {
		return nil
	}
	phrases := slices.Concat(b.reservers(), b.limitHolders(), b.nodeHolders(), b.portHolders(), b.yarnReservers())
	if len(phrases) == 0 && wait.Job.Application != "" {
		phrases = b.ahead()
	}
	return append(phrases, b.ownReservation()...)
}

// blockers is the search for those in the way of one job.
type blockers struct {
	*Snapshot
	Wait
	occupants []Occupant
	// members are the AM, if it waits, and the tasks. hosts lists the nodes that could hold each.
	members Gang
	hosts   [][]string
	// open has all those nodes.
	open map[string]selection.Node
}

// findNodes reports whether each member has a node that could hold it.
func (b *blockers) findNodes() bool {
	// The job's own intents are in nobody's way, and reservations are told of apart.
	own := func(lease ledger.Lease) bool { return !lease.Held() && lease.Framework == b.Job.Framework }
	manager := selection.New(b.ViewOf(ledger.PendingJob{}).SelectionNodes(own), selection.Options{})
	for _, member := range b.members {
		var hosts []string
		for _, node := range manager.Eligible(member.Request) {
			hosts = append(hosts, node.Name)
			b.open[node.Name] = node
		}
		if len(hosts) == 0 {
			return false
		}
		b.hosts = append(b.hosts, hosts)
	}
	return len(b.members) > 0
}

// isImpossible reports whether the limits never allow one of the tasks, or the gang could never be whole.
func (b *blockers) isImpossible() bool {
	for _, one := range b.Tasks.Containers() {
		one.Count = 1
		if b.Ceiling(b.tenant(), Containers{}, one).Blocks() {
			return true
		}
	}
	return len(b.Whole) > 0 && (b.Ceiling(b.tenant(), b.Master, b.Whole.Containers()...).Blocks() ||
		b.Whole.TooFewNodes(b.ManagerFor(ledger.PendingJob{}, selection.Options{})) != "")
}

func (b *blockers) tenant() Tenant { return Tenant{Queue: b.Job.Queue, User: b.Job.User} }

func (b *blockers) isOpen(host string) bool {
	_, open := b.open[host]
	return open
}

// reservers names the older jobs for which the queue, or nodes that would do, are kept.
func (b *blockers) reservers() (phrases []string) {
	for _, older := range b.OlderThan(b.Job) {
		hosts := slices.DeleteFunc(slices.Clone(older.ReservedNodes), func(host string) bool { return !b.isOpen(host) })
		switch {
		case older.ReservesQueue && b.inQueue(older.Queue, b.Job.Queue):
			phrases = append(phrases, fmt.Sprintf("%s has reserved queue %s", older.NameFor(b.Job), older.Queue))
		case older.ReservesUserLimit && older.User == b.Job.User && b.inQueue(older.Queue, b.Job.Queue):
			phrases = append(phrases, fmt.Sprintf("%s has reserved what %s may use of queue %s", older.NameFor(b.Job), older.User, older.Queue))
		case len(hosts) > 0:
			phrases = append(phrases, fmt.Sprintf("%s has reserved %s", older.NameFor(b.Job), enumerate(hosts)))
		}
	}
	return phrases
}

func (b *blockers) ownReservation() (phrases []string) {
	for _, reservation := range b.Reservations(nil) {
		if reservation.Framework == b.Job.Framework {
			reservation.Holder = "this job"
			phrases = append(phrases, reservation.Describe())
		}
	}
	return phrases
}

// limitHolders names those who use up the first of YARN's limits that is in the way.
func (b *blockers) limitHolders() []string {
	budget := b.Budget()
	if b.Master.Count > 0 {
		obstacle := budget.MasterObstacle(b.tenant(), b.Master)
		if b.Activated {
			_, obstacle = budget.Headroom(b.tenant(), b.Master)
		}
		switch {
		case obstacle.Blocks() && b.Job.Application != "" && !b.Queues.Embedded:
			// The job's own reason is then Hadoop's, which gives neither the limit's value nor its setting.
			return append([]string{obstacle.Reason}, b.usersOf(obstacle)...)
		case obstacle.Blocks():
			return b.usersOf(obstacle)
		}
		budget.ChargeMaster(b.tenant(), b.Master)
	}
	return b.usersOf(budget.HeadroomForAll(b.tenant(), b.Tasks.Containers()...))
}

func (b *blockers) usersOf(obstacle Obstacle) []string {
	format, known := limitPhrases[obstacle.Limit]
	if !known {
		return nil
	}
	ofUser := obstacle.Limit == UserLimit || obstacle.Limit == UserMasterShare || obstacle.Limit == UserRunningApps
	byAmount := obstacle.Limit == QueueMaximum || obstacle.Limit == UserLimit
	holders := b.tally(func(o *Occupant) (yarn.Resource, bool) {
		counts := (o.Running || o.Used != yarn.Resource{}) && b.inQueue(o.Queue, obstacle.Queue) && (!ofUser || o.User == b.Job.User)
		if !byAmount {
			return yarn.Resource{}, counts
		}
		return yarn.Resource{MemoryMB: o.Used.MemoryMB, GPUs: o.Used.GPUs}, counts && b.inPartition(o)
	})
	if byAmount {
		holders.addLeasedGPUs(b.Snapshot)
	}
	return holders.phrase(fmt.Sprintf(format, cmp.Or(obstacle.Queue, b.Job.Queue)))
}

var limitPhrases = map[Limit]string{
	QueueMaximum:    "the maximum of queue %s is used up by",
	UserLimit:       "the user's limit in queue %s is used up by",
	MasterShare:     "the room for ApplicationMasters in queue %s is held by",
	UserMasterShare: "the user's room for ApplicationMasters in queue %s is held by",
	RunningApps:     "queue %s already runs",
	UserRunningApps: "in queue %s the user already runs",
}

// yarnReservers names the applications for which YARN keeps nodes. It grants nothing else
// on such a node, though the node's report shows room.
func (b *blockers) yarnReservers() (phrases []string) {
	for i := range b.occupants {
		o := &b.occupants[i]
		if o.Reserved != (yarn.Resource{}) && o.Framework != b.Job.Framework && b.inPartition(o) && len(phrases) < maxHoldersNamed {
			phrases = append(phrases, b.reservationOf(o).Describe())
		}
	}
	return phrases
}

// ahead names the queue's older applications that wait too. CapacityScheduler serves nobody
// behind one whose ask exceeds the queue's headroom, so this may be all that can be seen.
func (b *blockers) ahead() []string {
	own, _ := yarn.ParseApplicationID(b.Job.Application)
	return b.tally(func(o *Occupant) (yarn.Resource, bool) {
		other, _ := yarn.ParseApplicationID(o.Application)
		older := cmp.Or(cmp.Compare(other.ClusterMillis, own.ClusterMillis), cmp.Compare(other.Sequence, own.Sequence)) < 0
		pending := yarn.Resource{MemoryMB: o.Pending.MemoryMB, GPUs: o.Pending.GPUs}
		return pending, older && pending != yarn.Resource{} && b.inQueue(o.Queue, b.Job.Queue) && b.inPartition(o)
	}).phrase("YARN first serves the older asks in queue " + b.Job.Queue + ", of")
}

// inQueue reports whether a queue, by any of its names, is the other or lies below it.
func (b *blockers) inQueue(name, other string) bool {
	full := func(name string) string {
		queue, _ := b.Queues.Find(name)
		return cmp.Or(queue.Name, name) + "."
	}
	return other == "" || name == other || strings.HasPrefix(full(name), full(other))
}

func (b *blockers) inPartition(o *Occupant) bool {
	return b.Queues.Type != yarn.CapacityScheduler || slices.ContainsFunc(b.members, func(m Member) bool { return m.Request.Label == o.Partition })
}

// tally sums an amount over the occupants that count.
func (b *blockers) tally(amount func(*Occupant) (_ yarn.Resource, counts bool)) holders {
	found := holders{waiter: b.Job.Framework}
	for i := range b.occupants {
		if held, counts := amount(&b.occupants[i]); counts {
			found.add(b.occupants[i].name(), held)
		}
	}
	return found
}
