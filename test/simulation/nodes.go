package simulation

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/yarn"
)

// lookupTimeout is how long a name that hangs takes to fail.
const lookupTimeout = 5 * time.Second

var errNoSuchHost = errors.New("no such host")

// nodeTrouble is what ails a node that can be reached.
type nodeTrouble struct {
	// away is the state in which the RM grants nothing on it, or "".
	away yarn.NodeState
	// stuck says that the RM lists it as running, and yet grants nothing on it.
	stuck bool
	// Its name does not resolve until namelessUntil.
	namelessUntil time.Time
	lookupHangs   bool
}

func (n *node) state() yarn.NodeState {
	switch {
	case n.lost:
		return yarn.NodeLost
	case n.away != "":
		return n.away
	}
	return yarn.NodeRunning
}

// announce tells every application a node's state. Like Hadoop, it keeps only the latest.
func (w *World) announce(n *node) {
	w.note("%s is %s", n.host, n.state())
	for _, app := range w.rm.live {
		app.news.Nodes = slices.DeleteFunc(app.news.Nodes, func(update yarn.NodeUpdate) bool { return update.Host == n.host })
		app.news.Nodes = append(app.news.Nodes, yarn.NodeUpdate{Host: n.host, State: n.state()})
	}
}

// DrainNode decommissions a node gracefully, and takes it back into service later.
func DrainNode(w *World, pick func(int) int, length time.Duration) {
	one(w.nodes, pick, func(n *node) {
		w.takeAway(n, yarn.NodeDecommissioning)
		w.after(length, func() { w.bringBack(n) })
	})
}

func (w *World) takeAway(n *node, state yarn.NodeState) {
	for _, c := range n.containers {
		w.program(c.app.config.Framework).disturbed = true
	}
	n.away = state
	w.announce(n)
}

func (w *World) bringBack(n *node) {
	n.away = ""
	w.announce(n)
}

// BreakName has the lookups of a node's name fail, at once or after a wait.
func BreakName(w *World, pick func(int) int, length time.Duration) {
	one(w.nodes, pick, func(n *node) { w.breakName(n, pick(2) == 0, length) })
}

func (w *World) breakName(n *node, hangs bool, length time.Duration) {
	w.note("the name of %s does not resolve for %s (hanging: %t)", n.host, length, hangs)
	n.namelessUntil = time.Now().Add(length)
	n.lookupHangs = hangs
}

func (m *master) resolve(ctx context.Context, host string) (string, error) {
	m.perhapsPanic(host)
	m.mu.Lock()
	trouble := m.rm.hosts[host].nodeTrouble
	m.mu.Unlock()
	if !time.Now().Before(trouble.namelessUntil) {
		return host, nil
	}
	if trouble.lookupHangs {
		pace.Pause(ctx, lookupTimeout)
	}
	return "", errNoSuchHost
}
