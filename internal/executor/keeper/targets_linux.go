package keeper

import "slices"

// targets are the processes below the root that get SIGTERM next. Those that can
// save go first, while all else still runs.
func targets(root *node) []*node {
	if chosen := savers(root); len(chosen) > 0 {
		return chosen
	}
	// Of a pipeline only the head is signalled, and the rest read what it has written.
	chosen := outermostPrograms(root)
	heads := slices.DeleteFunc(slices.Clone(chosen), func(n *node) bool { return n.readsFrom(chosen) })
	if len(heads) == 0 { // The pipes form a ring.
		return chosen
	}
	return heads
}

// savers finds, at or below n, the outermost program that handles SIGTERM, with its
// other ranks. Of several, what runs in the background or was started earlier is
// taken to serve the rest.
func savers(n *node) []*node {
	if n.kind == program && n.handlesStop() {
		// A shell execs its last command, which then has the earlier ones as children.
		ranks := slices.DeleteFunc(slices.Clone(n.children), func(child *node) bool { return !child.background && !child.isOwnRank() })
		return withOtherRanks([]*node{n}, gather(ranks, savers))
	}
	below := map[*node][]*node{}
	for _, child := range n.children {
		below[child] = savers(child)
	}
	foreground := n.foreground()
	if found := pick(n, foreground, below); len(found) > 0 {
		return found
	}
	switch {
	case n.handlesStop() && len(foreground) > 0:
		// A shell runs its trap only when its foreground command has ended.
		return awaitedBy(n)
	case n.deferred && len(foreground) == 0:
		return []*node{n}
	}
	if found := pick(n, n.children, below); len(found) > 0 || !n.handlesStop() {
		return found
	}
	return []*node{n}
}

// pick chooses among the savers that are below some of a parent's children.
func pick(parent *node, children []*node, below map[*node][]*node) []*node {
	saversOf := func(child *node) []*node { return below[child] }
	if parent.kind == wrapper { // Its children are all ranks.
		return gather(children, saversOf)
	}
	for len(children) > 0 {
		command := lastCommand(children)
		children = children[:len(children)-len(command)]
		// In a pipeline, Python is likelier to train than what feeds it, and the
		// head than what logs for it.
		chosen := slices.IndexFunc(command, func(child *node) bool { return len(below[child]) > 0 && below[child][0].isPython })
		if chosen < 0 {
			chosen = slices.IndexFunc(command, func(child *node) bool { return len(below[child]) > 0 })
		}
		if chosen >= 0 {
			return withOtherRanks(below[command[chosen]], gather(parent.children, saversOf))
		}
	}
	return nil
}

// withOtherRanks adds the candidates that run the same as a found program. They are its
// other ranks, and a checkpoint may need them all.
func withOtherRanks(found, candidates []*node) []*node {
	all := slices.Clone(found)
	for _, candidate := range candidates {
		isSame := func(n *node) bool { return n.kind == candidate.kind && n.signature == candidate.signature }
		if !slices.Contains(all, candidate) && slices.ContainsFunc(found, isSame) {
			all = append(all, candidate)
		}
	}
	return all
}

// awaitedBy lists n and, through shells and wrappers, all that it waits for.
func awaitedBy(n *node) []*node {
	if n.kind == program {
		return []*node{n}
	}
	return append([]*node{n}, gather(n.foreground(), awaitedBy)...)
}

// outermostPrograms looks through the shells and wrappers at and below n.
func outermostPrograms(n *node) []*node {
	if n.kind == program || n.kind == helper || len(n.children) == 0 {
		return []*node{n}
	}
	if foreground := n.foreground(); len(foreground) > 0 {
		return gather(foreground, outermostPrograms)
	}
	return gather(n.children, outermostPrograms)
}

func gather(nodes []*node, find func(*node) []*node) (found []*node) {
	for _, n := range nodes {
		found = append(found, find(n)...)
	}
	return found
}
