package keeper

// FaultHandlerVariable makes Python print every thread's stack when it crashes.
const FaultHandlerVariable = "PYTHONFAULTHANDLER"

// Member is a process in a command's tree, as far as it can be told from outside.
type Member struct {
	PID  int
	Name string
	// Signature says what it runs, and is the same for all ranks of one program.
	Signature string
	// Launcher marks a shell or a wrapper such as torchrun, and Helper a process such as a DataLoader's worker.
	Launcher, Helper bool
	// Background marks what a shell started with &.
	Background bool
	Suspended  bool
	// Children are in the order in which they started.
	Children []*Member
}

// Trees returns each command with its descendants, or nil for one that has ended.
func (k *Keeper) Trees(commands []*Process) []*Member {
	root, _ := (&termination{keeper: k}).readTree()
	trees := make([]*Member, len(commands))
	for i, command := range commands {
		for _, n := range root.children {
			if n.pid == k.Acting(command.PID) {
				trees[i] = n.member()
			}
		}
	}
	return trees
}

func (n *node) member() *Member {
	m := &Member{
		PID: n.pid, Name: n.name, Signature: n.signature, Launcher: n.kind == shell || n.kind == wrapper, Helper: n.kind == helper,
		Background: n.background, Suspended: n.isStopped(),
	}
	for _, child := range n.children {
		m.Children = append(m.Children, child.member())
	}
	return m
}
