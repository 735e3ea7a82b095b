package keeper

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sys/unix"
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
	t := termination{keeper: k.pid, empty: k.Empty(), commands: map[int]bool{}, held: map[int]func(){}, drained: map[string]bool{}}
	for _, command := range commands {
		t.commands[command.PID] = true
	}
	defer t.releaseAll()
	for ctx.Err() == nil && !isClosed(t.empty) {
		t.round(ctx)
	}
}

// termination is what Terminate remembers between rounds.
type termination struct {
	keeper   int
	empty    <-chan struct{}
	commands map[int]bool
	// held are the ancestors of signalled processes, each with its release.
	held map[int]func()
	// drained are the pipes that a checkpoint may have been written to. A reader
	// that SIGTERM would kill is not signalled: it ends when it has read it all.
	drained map[string]bool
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
	// A checkpoint may need any process, also one that someone else had stopped.
	for _, n := range all {
		if t.held[n.pid] == nil && (n.isStopped() || n.kind == shell) {
			n.signal(unix.SIGCONT)
		}
	}
	relays := slices.DeleteFunc(all, func(n *node) bool { return !t.relays(n, chosen) })
	t.await(ctx, chosen)
	if len(relays) > 0 {
		linger, cancel := context.WithTimeout(ctx, lingerTime)
		defer cancel()
		t.await(linger, relays)
	}
}

// pauseTrappingShells reports whether it has stopped any. A shell puts off its trap
// until its foreground command ends, so it must start none between the look at
// the tree and its signal.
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

// relays reports whether n may be copying the output of one of the programs.
func (t *termination) relays(n *node, programs []*node) bool {
	isParent := slices.ContainsFunc(programs, func(program *node) bool { return program.above == n })
	return n.readsFrom(programs) || isParent && t.held[n.pid] == nil
}

// readTree lists the keeper's live descendants, and links those that may be
// signalled under root.
func (t *termination) readTree() (root *node, all []*node) {
	root = &node{kind: wrapper}
	nodes := map[int]*node{t.keeper: root}
	for _, p := range descendants(t.keeper) {
		above := nodes[p.parent]
		if above == nil || p.state == 'Z' {
			continue
		}
		n := newNode(p, above)
		if above == root {
			n.background = !t.commands[p.pid]
		}
		n.due = t.held[p.pid] != nil
		nodes[p.pid] = n
		all = append(all, n)
	}
	t.followPipelines(all)
	for _, n := range all {
		if !t.drained[n.stdin] || n.handlesStop() {
			n.above.children = append(n.above.children, n)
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
// saved, and a supervisor from stopping the ranks that still save.
func (t *termination) holdAncestors(n *node, chosen []*node) {
	for ancestor := n.above; ancestor.above != nil; ancestor = ancestor.above {
		if t.held[ancestor.pid] == nil && !slices.Contains(chosen, ancestor) {
			t.held[ancestor.pid] = hold(ancestor)
		}
	}
}

func (t *termination) terminate(n *node) {
	if n.handlesStop() {
		t.drainOutputs(n)
	}
	n.signal(unix.SIGTERM)
	if release := t.held[n.pid]; release != nil {
		release()
	}
	n.signal(unix.SIGCONT)
}

func (t *termination) releaseAll() {
	for _, release := range t.held {
		if release != nil {
			release()
		}
	}
}

// await returns when the processes have ended. Given none, it waits one period.
func (t *termination) await(ctx context.Context, nodes []*node) {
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
		if !slices.ContainsFunc(nodes, func(n *node) bool { return !n.hasEnded() }) {
			return
		}
	}
}

// Kill kills every descendant, and returns when they are gone.
func (k *Keeper) Kill() {
	empty := k.Empty()
	killUntil(k.pid, func(pause time.Duration) bool {
		select {
		case <-empty:
		case <-time.After(pause):
		}
		return isClosed(empty)
	})
}

// Suspended reports whether a descendant is stopped by a signal or a debugger.
func (k *Keeper) Suspended() bool {
	return slices.ContainsFunc(descendants(k.pid), process.isStopped)
}
