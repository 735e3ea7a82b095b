package capacity

import (
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/selection"
)

// A reservation keeps GPUs idle until the tasks in its way end, and nobody knows when that is.
// So a task is taken for long-running once it has run for half as long as the reserving job has
// waited. A reservation that needs the GPUs of such a task is stalled: small jobs pass it, and
// after am.reservation-timeout all do.
//
// That starves nobody. If no task runs for longer than some time, none counts as long-running
// once the job has waited twice that time, and so the job starts within three times that time.

// IsSmall reports whether a job may pass a stalled reservation: it has one task, with one GPU at most.
func IsSmall(descriptor *framework.Descriptor) bool {
	var tasks, gpus int
	for _, role := range descriptor.TaskRoles {
		tasks += role.TaskNumber
		gpus += role.TaskNumber * role.TaskService.Resource.GPUNumber
	}
	return tasks <= 1 && gpus <= 1
}

// Temper returns a reservation for these tasks as far as it is worth keeping. It may then reserve nothing.
func (s *Snapshot) Temper(own ledger.PendingJob, missing Gang, waited time.Duration, settings protocol.Settings) ledger.PendingJob {
	if !own.Reserves() || missing.Amount().GPUs == 0 {
		return own
	}
	long, options := s.leasesBefore(s.Taken.Add(-waited/2)), s.Options(settings)
	left := s.gpusBeside(long)
	reserved := map[string]framework.GPUSet{}
	for _, host := range own.ReservedNodes {
		reserved[host] = left[host]
	}
	byLimit := s.useUpLimit(long, own, missing)
	own.Stalled = byLimit || len(reserved) > 0 && s.tooFewGPUs(reserved, missing, options)
	if !own.Stalled || waited < settings.ReservationTimeout {
		return own
	}
	own.Stalled = false
	own.ReservedNodes = nil
	if !byLimit && !s.tooFewGPUs(left, missing, options) {
		own.ReservedNodes = missing.nodesToReserve(s.Within(left).ManagerFor(own, options))
	}
	if len(own.ReservedNodes) == 0 {
		own.ReservesQueue = false
		own.ReservesUserLimit = false
	}
	return own
}

// leasesBefore lists the GPUs' leases that were granted before a moment. Other applications'
// containers have no known age, and so never count as long-running.
func (s *Snapshot) leasesBefore(moment time.Time) (leases []ledger.Lease) {
	for i := range s.Nodes {
		for _, lease := range s.Nodes[i].Leases {
			if lease.Node == s.Nodes[i].Host && lease.Grant.At > 0 && lease.Grant.At < moment.UnixMilli() {
				leases = append(leases, lease)
			}
		}
	}
	return leases
}

// gpusBeside gives, by node, the GPUs that the job may have and that none of these leases holds.
func (s *Snapshot) gpusBeside(leases []ledger.Lease) map[string]framework.GPUSet {
	left := map[string]framework.GPUSet{}
	for i := range s.Nodes {
		left[s.Nodes[i].Host] = s.usableGPUs(&s.Nodes[i])
	}
	for _, lease := range leases {
		left[lease.Node] = left[lease.Node].Without(lease.GPUs)
	}
	return left
}

// useUpLimit reports whether these leases alone leave too little of a limit that is reserved.
func (s *Snapshot) useUpLimit(leases []ledger.Lease, own ledger.PendingJob, missing Gang) bool {
	if !own.ReservesQueue && !own.ReservesUserLimit {
		return false
	}
	ofUser, ofQueue := Containers{Label: own.Label}, map[string]int64{}
	ofUser.Each.GPUs = 1
	for _, lease := range leases {
		if node, _ := s.Node(lease.Node); node.Label() != own.Label && len(s.Queues.Root.Partitions) > 0 {
			continue
		}
		for _, queue := range s.Queues.Path(lease.Grant.Queue) {
			ofQueue[queue.Name] += int64(lease.GPUs.Len())
		}
		if lease.Grant.User == own.User && s.fullName(lease.Grant.Queue) == s.fullName(own.Queue) {
			ofUser.Count += lease.GPUs.Len()
		}
	}
	for _, queue := range s.Queues.Path(own.Queue) {
		if most := queue.In(own.Label).Max.GPUs; most > 0 && ofQueue[queue.Name]+missing.Amount().GPUs > most {
			return true
		}
	}
	limit := s.Ceiling(Tenant{Queue: own.Queue, User: own.User}, Containers{}, append(missing.Containers(), ofUser)...)
	return limit.Limit == UserLimit && limit.Resource == GPUs
}

// tooFewGPUs reports whether a gang cannot be whole with only these GPUs, by node, even if they are free.
func (s *Snapshot) tooFewGPUs(gpus map[string]framework.GPUSet, gang Gang, options selection.Options) bool {
	count := 0
	for _, onNode := range gpus {
		count += onNode.Len()
	}
	manager := s.Within(gpus).ManagerFor(ledger.PendingJob{}, options)
	homeless := func(m Member) bool { return m.Request.GPUs > 0 && len(manager.Eligible(m.Request)) == 0 }
	return gang.Amount().GPUs > int64(count) || slices.ContainsFunc(gang, homeless) || gang.TooFewNodes(manager) != ""
}

func (g Gang) nodesToReserve(manager *selection.SelectionManager) (nodes []string) {
	for _, m := range g {
		if m.Request.GPUs > 0 {
			nodes = append(nodes, manager.NodesToReserve(m.Request, m.Tasks)...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(nodes)))
}

// NodesPassed lists the reserved nodes that are open to a job because it is small.
func (s *Snapshot) NodesPassed(job ledger.PendingJob) (hosts []string) {
	for _, other := range s.PendingJobs {
		if job.Small && other.Stalled {
			hosts = append(hosts, other.ReservedNodes...)
		}
	}
	return hosts
}
