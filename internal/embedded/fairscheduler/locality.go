package fairscheduler

// locality is how near a node is to the hosts that an ask names.
type locality int

const (
	onHost locality = iota
	onRack
	anywhere
)

func (k *ask) distanceTo(n *node) locality {
	distance := anywhere
	for _, host := range k.hosts {
		if host.Name == n.Name {
			return onHost
		}
		if host.Rack == n.Rack {
			distance = onRack
		}
	}
	return distance
}

// settlesFor counts an offer to a relaxed ask, widens the ask's reach if it has
// passed up enough of them, and reports whether the node is within that reach.
func (s *Scheduler) settlesFor(k *ask, n *node) bool {
	if !k.relax || len(k.hosts) == 0 || k.reach == anywhere {
		return true
	}
	thresholds := [...]float64{onHost: s.config.LocalityThresholdNode, onRack: s.config.LocalityThresholdRack}
	if thresholds[onHost] < 0 || thresholds[onRack] < 0 {
		return true
	}
	k.passed++
	if float64(k.passed) > float64(len(s.nodes))*min(thresholds[k.reach], 1) {
		k.reach++
		k.passed = 0
	}
	return k.distanceTo(n) <= k.reach
}
