package capacity

import (
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

// A reservation keeps room idle until the tasks in its way end, and nobody knows when that is.
// So a task is taken for long-running once it has run for half as long as the reserving job has
// waited. A reservation that needs the room of such a task is stalled: some jobs pass it, and
// after am.reservation-timeout all do.
//
// That starves nobody. If no task runs for longer than some time, none counts as long-running
// once the job has waited twice that time, and so the job starts within three times that time.

// IsSmall reports whether a job has one task, with one GPU at most.
func IsSmall(descriptor *framework.Descriptor) bool {
	var tasks, gpus int
	for _, role := range descriptor.TaskRoles {
		tasks += role.TaskNumber
		gpus += role.TaskNumber * role.TaskService.Resource.GPUNumber
	}
	return tasks <= 1 && gpus <= 1
}

// Starved is a job that reserves.
type Starved struct {
	Missing Gang
	Waited  time.Duration
	// Recent, unless nil, is at least what all the containers hold that are not long-running, apart
	// from other applications'. Without it only GPUs can be judged, since only their leases have an age.
	Recent *yarn.Resource
}

// LongBefore is the moment before which a task must have started to count as long-running.
func (s *Snapshot) LongBefore(waited time.Duration) time.Time { return s.Taken.Add(-waited / 2) }

// Temper returns a reservation as far as it is worth keeping. It may then reserve nothing.
func (s *Snapshot) Temper(own ledger.PendingJob, job Starved, settings protocol.Settings) ledger.PendingJob {
	if job.Recent == nil {
		job.Missing = slices.DeleteFunc(slices.Clone(job.Missing), func(m Member) bool { return m.Request.GPUs == 0 })
	}
	if !own.Reserves() || len(job.Missing) == 0 {
		return own
	}
	left, options := s.besideLongTasks(job), s.Options(settings)
	byLimit := (own.ReservesQueue || own.ReservesUserLimit) && (s.leasesUseUpLimit(own, job) || s.othersUseUpLimit(own, job))
	own.Stalled = byLimit || len(own.ReservedNodes) > 0 && left.only(own.ReservedNodes).cannotHold(job.Missing, options)
	if !own.Stalled || job.Waited < settings.ReservationTimeout {
		return own
	}
	own.Stalled = false
	own.ReservedNodes = nil
	if !byLimit && !left.cannotHold(job.Missing, options) {
		own.ReservedNodes = job.Missing.nodesToReserve(left.ManagerFor(own, options))
	}
	if len(own.ReservedNodes) == 0 {
		own.ReservesQueue = false
		own.ReservesUserLimit = false
	}
	return own
}

// AwaitsLongTasks reports whether a job needs room that long-running tasks hold, whichever nodes it takes.
func (s *Snapshot) AwaitsLongTasks(job Starved, options selection.Options) bool {
	return s.besideLongTasks(job).cannotHold(job.Missing, options)
}

func (s *Snapshot) isLong(lease ledger.Lease, job Starved) bool {
	return lease.Grant.At > 0 && lease.Grant.At < s.LongBefore(job.Waited).UnixMilli()
}

// besideLongTasks returns the snapshot with each node shrunk by what its long-running containers hold.
func (s *Snapshot) besideLongTasks(job Starved) *Snapshot {
	left := s.Within(map[string]framework.GPUSet{})
	left.Nodes = slices.Clone(s.Nodes)
	for i := range left.Nodes {
		node, leased := &left.Nodes[i], framework.GPUSet(0)
		gpus := s.usableGPUs(node)
		for _, lease := range node.Leases {
			leased = leased.Union(lease.GPUs)
			if s.isLong(lease, job) {
				gpus = gpus.Without(lease.GPUs)
			}
		}
		if job.Recent != nil {
			long, unleased := beyond(node.Used, *job.Recent), gpus.Without(leased).Indexes()
			foreign := min(max(int(long.GPUs)-leased.Len(), 0), len(unleased))
			gpus = gpus.Without(framework.GPUsOf(unleased[:foreign]...))
			long.GPUs = 0
			node.Total = beyond(node.Total, long)
			node.Used = beyond(node.Used, long)
		}
		left.allowed[node.Host] = gpus
	}
	return left
}

// only returns the snapshot with just these nodes.
func (s *Snapshot) only(hosts []string) *Snapshot {
	part := *s
	part.Nodes = slices.DeleteFunc(slices.Clone(s.Nodes), func(node Node) bool { return !slices.Contains(hosts, node.Host) })
	return &part
}

// leasesUseUpLimit reports whether long-running tasks leave too few of the GPUs that a queue or a user may have.
func (s *Snapshot) leasesUseUpLimit(own ledger.PendingJob, job Starved) bool {
	ofUser, ofQueue := Containers{Label: own.Label, Each: yarn.Resource{GPUs: 1}}, map[string]int64{}
	for i := range s.Nodes {
		node := &s.Nodes[i]
		for _, lease := range node.Leases {
			if !s.isLong(lease, job) || node.Label() != own.Label && len(s.Queues.Root.Partitions) > 0 {
				continue
			}
			for _, queue := range s.Queues.Path(lease.Grant.Queue) {
				ofQueue[queue.Name] += int64(lease.GPUs.Len())
			}
			if lease.Grant.User == own.User && s.fullName(lease.Grant.Queue) == s.fullName(own.Queue) {
				ofUser.Count += lease.GPUs.Len()
			}
		}
	}
	for _, queue := range s.Queues.Path(own.Queue) {
		if most := queue.In(own.Label).Max.GPUs; most > 0 && ofQueue[queue.Name]+job.Missing.Amount().GPUs > most {
			return true
		}
	}
	limit := s.Ceiling(Tenant{Queue: own.Queue, User: own.User}, Containers{}, append(job.Missing.Containers(), ofUser)...)
	return limit.Limit == UserLimit && limit.Resource == GPUs
}

// othersUseUpLimit reports whether such a limit would be in the way even without the recent containers.
func (s *Snapshot) othersUseUpLimit(own ledger.PendingJob, job Starved) bool {
	if job.Recent == nil {
		return false
	}
	tenant, budget := Tenant{Queue: own.Queue, User: own.User}, s.Budget()
	at := budget.standing(tenant, own.Label)
	at.add(at.label, charge{held: job.Recent.Times(-1)})
	limit := budget.HeadroomForAll(tenant, job.Missing.Containers()...).Limit
	return limit == QueueMaximum || limit == UserLimit
}

// cannotHold reports whether a gang cannot be whole even on empty nodes.
func (s *Snapshot) cannotHold(gang Gang, options selection.Options) bool {
	gpus := 0
	for i := range s.Nodes {
		gpus += s.usableGPUs(&s.Nodes[i]).Len()
	}
	manager := s.ManagerFor(ledger.PendingJob{}, options)
	homeless := func(m Member) bool { return len(manager.Eligible(m.Request)) == 0 }
	return gang.Amount().GPUs > int64(gpus) || slices.ContainsFunc(gang, homeless) || gang.TooFewNodes(manager) != ""
}

func (g Gang) nodesToReserve(manager *selection.SelectionManager) (nodes []string) {
	for _, m := range g {
		nodes = append(nodes, manager.NodesToReserve(m.Request, m.Tasks)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(nodes)))
}

// NodesPassed lists the reserved nodes that a job may use, though only if it fits nowhere else.
func (s *Snapshot) NodesPassed(job ledger.PendingJob) (hosts []string) {
	for _, other := range s.PendingJobs {
		if other.Stalled && (job.Small || job.Sweep) && other.Application != job.Application {
			hosts = append(hosts, other.ReservedNodes...)
		}
	}
	return hosts
}
