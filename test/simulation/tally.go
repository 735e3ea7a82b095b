package simulation

import (
	"github.com/heddle/heddle/framework"
)

// Tally is what a benchmark needs to know of a World. It is cheap where the checks
// are not, since it reads only the nodes.
type Tally struct {
	// Running counts the live commands, and Reruns the runs that they have had before.
	Running, Reruns int
	// Adopted counts those whose executor has had an order from a restarted AM.
	Adopted int
	// SharedGPUs counts the commands that were given a GPU that another has.
	SharedGPUs int
}

// Tally counts over all frameworks.
func (w *World) Tally() (t Tally) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, n := range w.nodes {
		var given framework.GPUSet
		for _, e := range n.executors {
			c := e.command
			if c == nil || c.ended {
				continue
			}
			if given.Overlaps(c.spec.GPUs) {
				t.SharedGPUs++
			}
			given = given.Union(c.spec.GPUs)
			if !c.live {
				continue
			}
			t.Running++
			t.Reruns += c.run
			if e.masterAttempt > 1 {
				t.Adopted++
			}
		}
	}
	return t
}

// FailCommand makes one live command exit with status 1.
func (w *World) FailCommand(pick func(n int) int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var live []*command
	for _, n := range w.nodes {
		for _, e := range n.executors {
			if e.command != nil && e.command.live {
				live = append(live, e.command)
			}
		}
	}
	one(live, pick, (*command).fail)
}
