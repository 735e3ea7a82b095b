package keeper

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// node is a process in the tree of a command that is being stopped.
type node struct {
	process
	kind   kind
	script string
	// background marks what a shell started with &, and what has lost its parent.
	background bool
	// stdin and outputs name the pipes behind the standard streams, where they are pipes.
	stdin   string
	outputs []string
	// due marks a shell that was held while its program ended. It is next.
	due bool

	above    *node
	children []*node
}

func newNode(p process, above *node) *node {
	n := &node{process: p, above: above, script: scriptOf(p.args()), stdin: p.pipe("fd/0")}
	n.kind = kindOf(p, p.link("exe"), n.script)
	n.outputs = slices.DeleteFunc([]string{p.pipe("fd/1"), p.pipe("fd/2")}, func(pipe string) bool { return pipe == "" })
	// A shell without job control starts a background command with SIGINT and
	// SIGQUIT ignored, and few programs undo both.
	n.background = n.ignoresKeyboard() && !above.ignoresKeyboard()
	return n
}

func (p process) pipe(descriptor string) string {
	if target := p.link(descriptor); strings.HasPrefix(target, "pipe:") {
		return target
	}
	return ""
}

// ignoresKeyboard looks at the one signal that each kind of process does not
// ignore by itself: bash ignores SIGQUIT, and Python's workers often SIGINT.
func (n *node) ignoresKeyboard() bool {
	if n.kind == shell {
		return n.ignored.has(unix.SIGINT)
	}
	return n.ignored.has(unix.SIGQUIT)
}

// handlesStop reports whether SIGTERM would run the user's code in the process.
func (n *node) handlesStop() bool {
	switch n.kind {
	case program:
		return n.caught.has(unix.SIGTERM) || n.blocked.has(unix.SIGTERM)
	case shell:
		// For a trap on EXIT, bash catches every fatal signal.
		return n.caught.has(unix.SIGTERM) && !n.caught.has(unix.SIGSEGV)
	default:
		return false
	}
}

func (n *node) split() (foreground, background []*node) {
	for _, child := range n.children {
		if child.background {
			background = append(background, child)
		} else {
			foreground = append(foreground, child)
		}
	}
	return foreground, background
}

// targets are the processes below the root that get SIGTERM next. Those that can
// save go first, while all else still runs.
func targets(root *node) []*node {
	chosen := savers(root)
	if len(chosen) == 0 {
		chosen = outermostPrograms(root)
	}
	// Of a pipeline only the head is signalled, and the rest read what it still writes.
	heads := slices.DeleteFunc(slices.Clone(chosen), func(n *node) bool { return n.readsFrom(chosen) })
	if len(heads) == 0 { // The pipes form a ring.
		return chosen
	}
	return heads
}

func (n *node) readsFrom(writers []*node) bool {
	return slices.ContainsFunc(writers, func(writer *node) bool { return slices.Contains(writer.outputs, n.stdin) })
}

// savers finds, at or below n, the outermost programs that handle SIGTERM. What
// runs in the background is taken to serve what runs in the foreground.
func savers(n *node) []*node {
	foreground, background := n.split()
	if n.kind == program && n.handlesStop() {
		// A shell execs its last command, which then has the earlier ones as children.
		return withTwins([]*node{n}, background)
	}
	if found := gather(foreground, savers); len(found) > 0 {
		return withTwins(found, background)
	}
	switch {
	case n.handlesStop() && len(foreground) > 0:
		// A shell runs its trap only when its foreground command has ended.
		return awaitedBy(n)
	case n.due && len(foreground) == 0:
		return []*node{n}
	}
	if found := gather(background, savers); len(found) > 0 || !n.handlesStop() {
		return found
	}
	return []*node{n}
}

// awaitedBy lists n and, through shells and wrappers, all that it waits for.
func awaitedBy(n *node) []*node {
	if n.kind == program {
		return []*node{n}
	}
	foreground, _ := n.split()
	return append([]*node{n}, gather(foreground, awaitedBy)...)
}

// withTwins adds the background's copies of the found programs. They are ranks
// that were started by hand, and a checkpoint may need them all.
func withTwins(found, background []*node) []*node {
	for _, candidate := range gather(background, savers) {
		isTwin := func(n *node) bool { return n.kind == program && n.script == candidate.script }
		if slices.ContainsFunc(found, isTwin) {
			found = append(found, candidate)
		}
	}
	return found
}

// outermostPrograms looks through the shells and wrappers at and below n.
func outermostPrograms(n *node) []*node {
	if n.kind == program || n.kind == helper || len(n.children) == 0 {
		return []*node{n}
	}
	foreground, background := n.split()
	if len(foreground) == 0 {
		foreground = background
	}
	return gather(foreground, outermostPrograms)
}

func gather(nodes []*node, find func(*node) []*node) (found []*node) {
	for _, n := range nodes {
		found = append(found, find(n)...)
	}
	return found
}
