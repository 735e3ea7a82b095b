package capacity

import (
	"slices"

	"github.com/heddle/heddle/yarn"
)

// Reservation is idle room that is kept for a job that waits.
type Reservation struct {
	// Holder names the job, or the foreign application. Framework is set for a job.
	Holder, Framework string
	// Hosts are the nodes that take no other new job.
	Hosts []string
	// Queue is set if younger jobs must not start in it, and User if that binds only this user's.
	Queue, User string
	// Stalled says that small jobs may start there all the same.
	Stalled bool
	// Amount is set if the reservation is YARN's. Hosts may then lack some of its nodes.
	Amount yarn.Resource
}

// Reservations lists Heddle's own, the oldest first, and then YARN's.
func (s *Snapshot) Reservations(occupants []Occupant) (all []Reservation) {
	for _, job := range s.PendingJobs {
		reservation := Reservation{Holder: job.Framework, Framework: job.Framework, Hosts: job.ReservedNodes, Stalled: job.Stalled}
		if job.ReservesQueue || job.ReservesUserLimit {
			reservation.Queue = job.Queue
		}
		if job.ReservesUserLimit && !job.ReservesQueue {
			reservation.User = job.User
		}
		if job.Reserves() {
			all = append(all, reservation)
		}
	}
	for i := range occupants {
		if o := &occupants[i]; o.Reserved != (yarn.Resource{}) {
			all = append(all, s.reservationOf(o))
		}
	}
	return all
}

func (s *Snapshot) reservationOf(o *Occupant) Reservation {
	return Reservation{Holder: o.name(), Framework: o.Framework, Hosts: s.hostsKeptFor(o), Amount: o.Reserved}
}

// hostsKeptFor finds those nodes of YARN's reservation that can be known, since no report
// lists them. YARN reserves at most one container on a node, and only on one that is too
// busy for it. So a busy node has one if all the others together are too small.
func (s *Snapshot) hostsKeptFor(o *Occupant) (hosts []string) {
	var busy []*Node
	var size yarn.Resource
	for i := range s.Nodes {
		node := &s.Nodes[i]
		inPartition := s.Queues.Type != yarn.CapacityScheduler || slices.Contains(node.Labels, o.Partition) || len(node.Labels) == 0 && o.Partition == ""
		if node.State == yarn.NodeRunning && inPartition && node.Containers > 0 && !covers(node.Total, node.Used.Plus(o.Reserved), s.Queues) {
			busy = append(busy, node)
			size = size.Plus(node.Total)
		}
	}
	for _, node := range busy {
		if node.Host == o.LastReservedHost || !covers(size, o.Reserved.Plus(node.Total), s.Queues) {
			hosts = append(hosts, node.Host)
		}
	}
	return hosts
}

// covers reports whether YARN finds room for one amount in another.
func covers(room, amount yarn.Resource, scheduler yarn.Scheduler) bool {
	return room.MemoryMB >= amount.MemoryMB && room.GPUs >= amount.GPUs && (scheduler.MemoryOnly || room.VCores >= amount.VCores)
}

// Describe reads like "nodes a and b are reserved for train".
func (r Reservation) Describe() string {
	if r.Stalled {
		return r.describeRoom() + ", but open to jobs of one task and one GPU"
	}
	return r.describeRoom()
}

func (r Reservation) describeRoom() string {
	switch {
	case r.Amount != yarn.Resource{}:
		where := "nodes that it does not name"
		if len(r.Hosts) > 0 {
			where = enumerate(r.Hosts)
		}
		return "YARN has reserved room on " + where + " for " + r.Holder + describeAmount(yarn.Resource{MemoryMB: r.Amount.MemoryMB, GPUs: r.Amount.GPUs})
	case r.User != "":
		return "what " + r.User + " may use of queue " + r.Queue + " is reserved for " + r.Holder
	case r.Queue != "":
		return "queue " + r.Queue + " is reserved for " + r.Holder
	case len(r.Hosts) == 1:
		return "node " + r.Hosts[0] + " is reserved for " + r.Holder
	}
	return "nodes " + enumerate(r.Hosts) + " are reserved for " + r.Holder
}
