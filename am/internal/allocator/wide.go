package allocator

import (
	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

// The RM keeps an entry for each host of each ask, so their numbers are bounded.
const (
	maxHostsPerAsk   = 64
	maxHostsPerBatch = 20_000
)

// wideAsk is the hosts that could serve a task.
type wideAsk struct {
	hosts []yarn.Host
	// anywhere says that they are all the nodes of the task's partition.
	anywhere bool
	// incomplete says that others could serve once capacity is freed.
	incomplete bool
}

// wideSearch is a look for the hosts of a wide ask.
type wideSearch struct {
	kind
	// onlyWithRoom leaves out the hosts that are full now.
	onlyWithRoom bool
}

// widen sets up the ask for a task that has room, though YARN has not answered: other
// applications compete for its host, or that host is slow. It returns the selector's error
// if the room is gone. CapacityScheduler would reserve a full host, so it is told of none.
func (b *batch) widen(e entry) error {
	search := wideSearch{kindOf(e.TaskRequest), b.asksCanBlock()}
	hosts := b.hostsFor(e.TaskRequest, search)
	selected, err := b.occupyNode(e)
	if err != nil {
		return err
	}
	*e.proposal = b.askWide(e.TaskRequest, hosts)
	if !e.proposal.Viable { // The batch has named all the hosts that it may.
		*e.proposal = job.Proposal{Ask: e.Ask, Viable: true, Hosts: []yarn.Host{{Name: selected.Node, Rack: selected.Rack}}, Incomplete: true}
	}
	e.proposal.Recheck = b.recheck()
	e.proposal.Reason = "there is room, but YARN has not granted the containers yet"
	return nil
}

func (b *batch) hostsFor(task job.TaskRequest, search wideSearch) wideAsk {
	if task.Avoid.Firm {
		return b.candidates(avoiding(b.requestFor(task), task.Avoid), search)
	}
	wide, known := b.wide[search]
	if !known {
		wide = b.candidates(b.requestFor(task), search)
		b.wide[search] = wide
	}
	return wide
}

// askWide names many hosts. GPUs and ports are chosen at the grant.
func (b *batch) askWide(task job.TaskRequest, wide wideAsk) job.Proposal {
	result := job.Proposal{Ask: task.Ask, Viable: len(wide.hosts) > 0, Hosts: wide.hosts, Incomplete: wide.incomplete}
	switch {
	case wide.anywhere && (len(wide.hosts) > maxHostsPerAsk || b.hostBudget <= 0 || b.reservesNamedHosts()):
		result.Hosts = nil
	case b.hostBudget <= 0:
		result.Viable = false
	case len(wide.hosts) > maxHostsPerAsk:
		first := b.Random.IntN(len(wide.hosts))
		result.Hosts = make([]yarn.Host, maxHostsPerAsk)
		result.Incomplete = true
		for i := range result.Hosts {
			result.Hosts[i] = wide.hosts[(first+i)%len(wide.hosts)]
		}
	}
	b.hostBudget -= len(result.Hosts)
	return result
}

// reservesNamedHosts is true of Hadoop's FairScheduler. For an application below its share it reserves
// each full node that an ask names, but only a few nodes for an ask that names none. On a reserved
// node it preempts one GPU more than is needed, or none if the other queue cannot spare that many.
func (b *batch) reservesNamedHosts() bool { return b.underHadoopFairScheduler() }

func (b *batch) underHadoopFairScheduler() bool {
	return b.view.Queues.Type == yarn.FairScheduler && !b.view.Queues.Embedded
}

// candidates are the hosts that could serve a request. It leaves out those where YARN
// would grant a container at once but the ledger would refuse the lease, such as a
// host whose fixed port is taken.
func (b *batch) candidates(request selection.Request, search wideSearch) wideAsk {
	var wide wideAsk
	options := selection.Options{Policy: selection.Policy(b.Master.Settings.Policy), MinPort: b.Master.Settings.MinPort}
	for _, node := range b.manager.Eligible(request) {
		report, _ := b.view.Node(node.Name)
		// YARN takes other servers' GPUs for free ones, and could preempt in vain beside them.
		foreign := report.ForeignGPUs().Len()
		if request.GPUs > report.GPUs-foreign {
			wide.incomplete = true
			continue
		}
		yarnHasRoom := node.FreeMilliCPU >= request.MilliCPU && node.FreeMemoryMB >= request.MemoryMB &&
			(report.Total.GPUs == 0 || node.FreeGPUCount+foreign >= request.GPUs)
		if !yarnHasRoom && search.onlyWithRoom {
			continue
		}
		if yarnHasRoom {
			if _, err := selection.PickOnNode(node, request, options); err != nil {
				wide.incomplete = true
				continue
			}
		}
		wide.hosts = append(wide.hosts, yarn.Host{Name: node.Name, Rack: node.Rack})
	}
	partition := 0
	for _, report := range b.view.Nodes {
		if node, running := b.manager.Node(report.Host); running && node.Label == request.Label {
			partition++
			wide.incomplete = wide.incomplete || node.Closed != "" || request.GPUs > 0 && node.QuarantinedGPUs != 0
		}
	}
	wide.anywhere = len(wide.hosts) == partition
	return wide
}
