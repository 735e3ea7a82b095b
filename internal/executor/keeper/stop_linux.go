package keeper

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/internal/base/pace"
)

// lingerTime is how long a wrapper or a pipeline may take to pass on its program's
// last output and end by itself, before it is signalled too.
const lingerTime = 500 * time.Millisecond

// Terminate stops the commands gracefully, and returns when no descendant is left
// or ctx ends.
//
// Signalling every process at once would end the data loader's workers, the tee
// and the cache that a program needs for its last checkpoint. Signalling only the
// command would miss a program behind a shell. So it goes in rounds: the programs
// that can save get SIGTERM, and when they have ended, the same is done with what
// is left. No process gets it twice, and no wrapper gets it while it could pass it on.
func (k *Keeper) Terminate(ctx context.Context, commands ...*Process) {
	t := termination{
		keeper: k, empty: k.Empty(), commands: map[int]bool{},
		deferred: map[int]bool{}, withheld: map[int]withheld{}, drained: map[string]bool{},
	}
	for _, command := range commands {
		t.commands[k.Acting(command.PID)] = true
	}
	defer t.release(func(*node) bool { return true })
	for ctx.Err() == nil && !pace.Closed(t.empty) {
		t.round(ctx)
	}
}

// termination is what Terminate remembers between rounds.
type termination struct {
	keeper   *Keeper
	empty    <-chan struct{}
	commands map[int]bool
	// deferred are the ancestors of signalled processes, which get the signal in a later
	// round. They must not react when a child exits before then. So a shell is paused,
	// and from any other process the exit is withheld.
	deferred map[int]bool
	withheld map[int]withheld
	// drained are the pipes that a checkpoint may have been written to. A reader
	// that SIGTERM would kill is not signalled: it ends when it has read it all.
	drained map[string]bool
}

// withheld is a process's end, of which its parent is not yet told.
type withheld struct {
	parent  *node
	release func()
}

func (t *termination) round(ctx context.Context) {
	root, all := t.readTree()
	if pauseTrappingShells(all) {
		root, all = t.readTree()
	}
	var chosen []*node
	if len(root.children) > 0 {
		chosen = targets(root)
	}
	for _, n := range chosen {
		t.holdAncestors(n, chosen)
	}
	for _, n := range chosen {
		t.terminate(n)
	}
	t.release(func(parent *node) bool { return !t.deferred[parent.pid] || parent.hasEnded() })
	// A checkpoint may need any process, also one that someone else had stopped.
	for _, n := range all {
		if n.kind == shell && !t.deferred[n.pid] || n.kind != shell && n.isStopped() {
			n.signal(unix.SIGCONT)
		}
	}
	t.await(ctx, chosen, process.hasEnded)
	if copiers := slices.DeleteFunc(all, func(n *node) bool { return !n.copiesOutputOf(chosen) }); len(copiers) > 0 {
		linger, cancel := context.WithTimeout(ctx, lingerTime)
		defer cancel()
		t.await(linger, copiers, func(p process) bool { return p.hasEnded() || t.deferred[p.pid] && p.waitsForChild() })
	}
}

// pauseTrappingShells stops the shells that trap SIGTERM, and reports whether it found any. A
// shell runs its trap only after its foreground command, so it must not start a new one
// between the reading of the tree and its signal.
func pauseTrappingShells(all []*node) (paused bool) {
	for _, n := range all {
		if n.kind == shell && n.handlesStop() && !n.isStopped() {
			n.signal(unix.SIGSTOP)
			n.awaitState(lingerTime, process.isStopped)
			paused = true
		}
	}
	return paused
}

// copiesOutputOf reports whether n reads what one of the programs writes.
func (n *node) copiesOutputOf(programs []*node) bool {
	return n.readsFrom(programs) || n.kind != shell && slices.ContainsFunc(programs, func(program *node) bool {
		return program.parent == n && !slices.Equal(program.outputs, n.outputs)
	})
}

// readTree lists the keeper's live descendants, and links those that may be
// signalled under root.
func (t *termination) readTree() (root *node, all []*node) {
	root = &node{kind: wrapper}
	keeper := t.keeper.root()
	nodes := map[int]*node{keeper: root}
	for _, p := range t.keeper.descendants() {
		parent := nodes[p.ppid]
		if parent == nil || p.state == 'Z' {
			continue
		}
		n := newNode(p, parent)
		if parent == root {
			n.background = !t.commands[p.pid]
		}
		n.deferred = t.deferred[p.pid]
		nodes[p.pid] = n
		all = append(all, n)
	}
	t.followPipelines(all)
	slices.SortStableFunc(all, func(a, b *node) int { return a.started - b.started })
	for _, n := range all {
		if !t.drained[n.stdin] || n.handlesStop() {
			n.parent.children = append(n.parent.children, n)
		}
	}
	return root, all
}

// followPipelines adds the pipes that the readers of drained ones write to.
func (t *termination) followPipelines(all []*node) {
	for known := 0; known < len(t.drained); {
		known = len(t.drained)
		for _, n := range all {
			if t.drained[n.stdin] {
				t.drainOutputs(n)
			}
		}
	}
}

func (t *termination) drainOutputs(n *node) {
	for _, pipe := range n.outputs {
		t.drained[pipe] = true
	}
}

// holdAncestors keeps a shell from running its next command when the program has
// saved, and a launcher from stopping the ranks that still save.
func (t *termination) holdAncestors(n *node, chosen []*node) {
	for ; n.parent.parent != nil; n = n.parent {
		parent := n.parent
		_, isWithheld := t.withheld[n.pid]
		switch {
		case slices.Contains(chosen, parent):
			continue
		case parent.kind == shell:
			parent.signal(unix.SIGSTOP)
		case !isWithheld && !t.keeper.isStandIn(): // A stand-in's reaping would take the tracer's events.
			t.withheld[n.pid] = withheld{parent, withholdExit(n.pid)}
		}
		t.deferred[parent.pid] = true
	}
}

func (t *termination) terminate(n *node) {
	if n.handlesStop() {
		t.drainOutputs(n)
	}
	delete(t.deferred, n.pid)
	n.signal(unix.SIGTERM)
}

// release tells the parents that match of their children's ends.
func (t *termination) release(matches func(parent *node) bool) {
	for pid, exit := range t.withheld {
		if matches(exit.parent) {
			exit.release()
			delete(t.withheld, pid)
		}
	}
}

// await returns when all the processes are done. Given none, it waits one period.
func (t *termination) await(ctx context.Context, nodes []*node, done func(process) bool) {
	const firstPause, longestPause = time.Millisecond, 20 * time.Millisecond
	pause := firstPause
	if len(nodes) == 0 {
		pause = longestPause
	}
	for ; ; pause = min(2*pause, longestPause) {
		select {
		case <-ctx.Done():
			return
		case <-t.empty:
			return
		case <-time.After(pause):
		}
		if !slices.ContainsFunc(nodes, func(n *node) bool { return !done(n.process) }) {
			return
		}
	}
}

// Kill kills every descendant, and returns when they are gone.
func (k *Keeper) Kill() {
	empty := k.Empty()
	killUntil(k.withStandIns, func(pause time.Duration) bool {
		select {
		case <-empty:
		case <-time.After(pause):
		}
		return pace.Closed(empty)
	})
}

// Suspended reports whether a descendant is stopped by a signal or a debugger.
func (k *Keeper) Suspended() bool {
	return slices.ContainsFunc(k.descendants(), process.isStopped)
}
