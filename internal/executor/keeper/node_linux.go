package keeper

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/internal/runtimes/worldcheck"
)

// node is a process in the tree of a command that is being stopped.
type node struct {
	process
	kind kind
	// signature says what it runs, and is the same for all ranks of one program.
	signature string
	isPython  bool
	// background marks what a shell started with &, and what has lost its parent.
	background bool
	// stdin and outputs name the pipes behind the standard streams, where they are pipes.
	stdin   string
	outputs []string
	// deferred marks an ancestor of a signalled process, whose own signal comes later.
	deferred bool

	parent *node
	// children are in the order in which they started.
	children []*node
}

func newNode(p process, parent *node) *node {
	args := p.args()
	n := &node{process: p, parent: parent, signature: signatureOf(args), isPython: isPythonName(args[0]), stdin: p.pipe("fd/0")}
	n.kind = kindOf(p, p.link("exe"), fromScript(args)[0])
	n.outputs = slices.DeleteFunc([]string{p.pipe("fd/1"), p.pipe("fd/2")}, func(pipe string) bool { return pipe == "" })
	// A shell without job control starts a background command with SIGINT and
	// SIGQUIT ignored, and most programs leave them so.
	n.background = n.ignoresKeyboard() && !parent.ignoresKeyboard()
	return n
}

// signatureOf is a command's script and, as in `main.py serve`, its subcommand, less their numbers.
func signatureOf(args []string) string {
	words := fromScript(args)
	signature := words[0]
	if len(words) > 1 && !strings.ContainsAny(words[1], "-./=") {
		signature += " " + words[1]
	}
	return strings.Join(strings.FieldsFunc(signature, unicode.IsDigit), "")
}

func (p process) pipe(descriptor string) string {
	if target := p.link(descriptor); strings.HasPrefix(target, "pipe:") {
		return target
	}
	return ""
}

// ignoresKeyboard reports whether a shell has set the process to ignore SIGINT and SIGQUIT. It
// tests the one that the process would not ignore anyway: bash ignores SIGQUIT by itself, and
// Python's workers often SIGINT.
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

// isOwnRank reports whether the process's parent started it as one of its ranks.
func (n *node) isOwnRank() bool { return n.isMarkedAsRank() && !n.parent.isMarkedAsRank() }

func (p process) isMarkedAsRank() bool {
	environment, _ := os.ReadFile(procPath(p.pid, "environ")) // Another user's is not signalled either.
	return bytes.Contains(environment, []byte(worldcheck.RankVariable+"="))
}

func (n *node) readsFrom(writers []*node) bool {
	return slices.ContainsFunc(writers, func(writer *node) bool { return slices.Contains(writer.outputs, n.stdin) })
}

// lastCommand is the last of the nodes, after those that are piped into it.
func lastCommand(nodes []*node) []*node {
	first := max(len(nodes)-1, 0)
	for first > 0 && nodes[first].readsFrom(nodes[first-1:first]) {
		first--
	}
	return nodes[first:]
}

// foreground are the children that the process waits for. A shell waits for its last command only.
func (n *node) foreground() []*node {
	children := n.children
	if n.kind == shell {
		children = lastCommand(children)
	}
	return slices.DeleteFunc(slices.Clone(children), func(child *node) bool { return child.background })
}
