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

// widen is the ask for a task whose one host has not answered: other applications
// compete for it, or the queue is full.
func (b *batch) widen(task job.TaskRequest) job.Proposal {
	result := b.askWide(task)
	result.Reason = b.view.QueueLimit(b.Registration.Queue, task.Amount())
	if result.Reason != "" {
		return result
	}
	selected, err := b.selectNode(task)
	if err != nil {
		result.Reason = b.view.ExplainNoFit(b.requestFor(task), err)
		return result
	}
	b.manager.Release(selected) // The selection was only a probe.
	result.Reason = "YARN has not granted the containers yet"
	return result
}

// askWide names every host that could serve. GPUs and ports are chosen at the grant.
func (b *batch) askWide(task job.TaskRequest) job.Proposal {
	wide, known := b.wide[kindOf(task)]
	if task.Avoid.Firm {
		wide = b.candidates(avoiding(b.requestFor(task), task.Avoid))
	} else if !known {
		wide = b.candidates(b.requestFor(task))
		b.wide[kindOf(task)] = wide
	}
	result := job.Proposal{Ask: task.Ask, Viable: len(wide.hosts) > 0, Hosts: wide.hosts, Incomplete: wide.incomplete}
	switch {
	case wide.anywhere && (len(wide.hosts) > maxHostsPerAsk || b.hostBudget <= 0):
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

// candidates are the hosts that could serve a request. It leaves out those where YARN
// would grant a container at once but the ledger would refuse the lease, such as a
// host whose fixed port is taken.
func (b *batch) candidates(request selection.Request) wideAsk {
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
