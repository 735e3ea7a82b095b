package simulation

import (
	"cmp"

	"github.com/heddle/heddle/yarn"
)

// inService is the sum of the running nodes.
func (w *World) inService() (total yarn.Resource) {
	for _, n := range w.nodes {
		if n.state() == yarn.NodeRunning {
			total = total.Plus(w.config.NodeSize)
		}
	}
	return total
}

func (w *World) queueMax() yarn.Resource {
	limit := w.inService()
	limit.GPUs = min(limit.GPUs, cmp.Or(w.config.QueueMax, limit.GPUs))
	return limit
}

func (w *World) queueUsed() (used yarn.Resource) {
	for _, n := range w.nodes {
		if n.state() == yarn.NodeRunning {
			used = used.Plus(n.used)
		}
	}
	return used
}

func (w *World) headroom() yarn.Resource { return w.queueMax().Plus(w.queueUsed().Times(-1)) }

// isBlocked is CapacityScheduler's rule: it takes the applications by age and their asks by
// id, and serves nothing behind the first ask that exceeds the queue's headroom.
func (w *World) isBlocked(a *ask) bool {
	if !w.config.CapacityScheduler {
		return false
	}
	headroom := w.headroom()
	for _, app := range w.rm.live {
		for id, other := range app.master.asks {
			ahead := app != a.master.app || id <= a.ID
			if ahead && !other.closed && !fitsIn(other.Resource, headroom) {
				return true
			}
		}
		if app == a.master.app {
			break
		}
	}
	return false
}

// capacityQueues is the queue tree as CapacityScheduler reports it.
func (w *World) capacityQueues() yarn.Scheduler {
	queue := yarn.Queue{Name: queueName, Used: w.queueUsed(), Demand: w.queueUsed(), Min: w.queueMax(), Max: w.queueMax()}
	for _, app := range w.rm.live {
		for _, a := range app.master.asks {
			if !a.closed {
				queue.Demand = queue.Demand.Plus(a.Resource)
			}
		}
	}
	root := yarn.Queue{Name: "root", Used: queue.Used, Demand: queue.Demand, Max: w.inService(), Children: []yarn.Queue{queue}}
	return yarn.Scheduler{Type: yarn.CapacityScheduler, Root: root}
}

func fitsIn(part, whole yarn.Resource) bool {
	return part.MemoryMB <= whole.MemoryMB && part.VCores <= whole.VCores && part.GPUs <= whole.GPUs
}
