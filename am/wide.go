package am

import (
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
func (b *batch) widen(n TaskRequest) proposal {
	result := b.askWide(n)
	result.reason = b.view.QueueLimit(b.registration.Queue, n.amount())
	if result.reason == "" {
		placement, err := b.selectNode(n)
		result.reason = "YARN has not granted the containers yet"
		if err != nil {
			result.reason = err.Error()
		} else {
			b.manager.Release(placement)
		}
	}
	return result
}

// askWide names every host that could serve. GPUs and ports are chosen at the grant.
func (b *batch) askWide(n TaskRequest) proposal {
	wide, known := b.wide[n.kind()]
	if n.avoid.Firm {
		wide = b.candidates(avoiding(b.requestFor(n), n.avoid))
	} else if !known {
		wide = b.candidates(b.requestFor(n))
		b.wide[n.kind()] = wide
	}
	result := proposal{ask: n.ask, viable: len(wide.hosts) > 0, hosts: wide.hosts, incomplete: wide.incomplete}
	switch {
	case wide.anywhere && (len(wide.hosts) > maxHostsPerAsk || b.hostBudget <= 0):
		result.hosts = nil
	case b.hostBudget <= 0:
		result.viable = false
	case len(wide.hosts) > maxHostsPerAsk:
		first := b.random.IntN(len(wide.hosts))
		result.hosts = make([]yarn.Host, maxHostsPerAsk)
		result.incomplete = true
		for i := range result.hosts {
			result.hosts[i] = wide.hosts[(first+i)%len(wide.hosts)]
		}
	}
	b.hostBudget -= len(result.hosts)
	return result
}

// candidates leaves out the nodes on which YARN would grant at once what the ledger
// then refuses, such as one whose fixed port is taken.
func (b *batch) candidates(request selection.Request) wideAsk {
	var wide wideAsk
	options := selection.Options{Policy: selection.Policy(b.config.Settings.Policy), MinPort: b.config.Settings.MinPort}
	for _, node := range b.manager.Eligible(request) {
		report, _ := b.view.Node(node.Name)
		yarnHasRoom := node.FreeMilliCPU >= request.MilliCPU && node.FreeMemoryMB >= request.MemoryMB &&
			(report.Total.GPUs == 0 || node.FreeGPUCount >= request.GPUs)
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
