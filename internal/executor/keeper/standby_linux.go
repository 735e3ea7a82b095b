package keeper

import (
	"errors"
	"maps"
	"os"
	"slices"
)

// A standby is the keeper's child, wherever in a command's tree the process is that it replaces.
// That process stays as a stand-in, for its parent to wait for. All that reads the tree sees the
// standby in its place.

// ErrEnded means that a process has ended.
var ErrEnded = errors.New("the process has ended")

// Promote makes a standby one of the descendants, in place of another.
func (k *Keeper) Promote(standby *Process, replaced int) error {
	k.calling.Lock()
	defer k.calling.Unlock()
	k.mu.Lock()
	if _, alive := k.standbys[standby.PID]; alive {
		k.standbys[standby.PID] = replaced
	}
	k.mu.Unlock()
	alive, err := k.call(request{Promote: standby.PID})
	if err == nil && alive == nil {
		return ErrEnded
	}
	return err
}

// Acting returns the standby that has replaced a process, or else the same pid.
func (k *Keeper) Acting(pid int) int {
	k.mu.Lock()
	defer k.mu.Unlock()
	for standby, replaced := range k.standbys {
		if replaced == pid {
			return standby
		}
	}
	return pid
}

// Ancestors lists those of a process below the keeper, its parent first. It reports false if
// the process is no descendant.
func (k *Keeper) Ancestors(pid int) (ancestors []int, isDescendant bool) {
	for root := k.root(); ; {
		p, alive := readProcess(pid)
		if !alive || p.ppid == root {
			return ancestors, alive
		}
		pid = p.ppid
		ancestors = append(ancestors, pid)
	}
}

// IsLauncher reports whether a process is known to start ranks, or another program, and only wait for them.
func IsLauncher(pid int) bool {
	p, _ := readProcess(pid)
	return kindOf(p, p.link("exe"), fromScript(p.args())[0]) == wrapper
}

// ContainerPIDs lists the caller and all its descendants, whose memory a NodeManager adds up.
func ContainerPIDs() []int {
	pids := []int{os.Getpid()}
	for _, p := range descendants(os.Getpid()) {
		pids = append(pids, p.pid)
	}
	return pids
}

// descendants lists the run's processes, parents before their children.
func (k *Keeper) descendants() []process {
	root, all := k.root(), k.readTableOfRun()
	k.mu.Lock()
	standbys := maps.Clone(k.standbys)
	k.mu.Unlock()
	for _, standby := range slices.Clone(all[root]) {
		if replaced := standbys[standby.pid]; replaced != 0 {
			all.graft(standby, replaced)
		}
	}
	return all.takeBelow(root)
}

// withStandIns lists the run's processes as the kernel has them.
func (k *Keeper) withStandIns() []process { return k.readTableOfRun().takeBelow(k.root()) }

func (k *Keeper) readTableOfRun() table {
	// No standby starts meanwhile, so none is taken for one of the run's processes.
	k.reading.RLock()
	defer k.reading.RUnlock()
	root, all, waiting := k.root(), readOwnTable(), k.waitingStandbys()
	if len(waiting) > 0 {
		all[root] = slices.DeleteFunc(all[root], func(p process) bool { return waiting[p.pid] })
	}
	return all
}

// graft moves a standby to the place of the process that it has replaced, which leaves the table.
func (t table) graft(standby process, replaced int) {
	standIn, alive := readProcess(replaced)
	if !alive {
		return
	}
	t[standby.ppid] = slices.DeleteFunc(t[standby.ppid], func(p process) bool { return p.pid == standby.pid })
	t[standIn.ppid] = slices.DeleteFunc(t[standIn.ppid], func(p process) bool { return p.pid == replaced })
	standby.ppid = standIn.ppid
	standby.started = standIn.started
	t[standIn.ppid] = append(t[standIn.ppid], standby)
	for _, child := range t[replaced] {
		child.ppid = standby.pid
		t[standby.pid] = append(t[standby.pid], child)
	}
}

func (k *Keeper) waitingStandbys() map[int]bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	waiting := map[int]bool{}
	for pid, replaced := range k.standbys {
		if replaced == 0 {
			waiting[pid] = true
		}
	}
	return waiting
}

func (k *Keeper) addStandby(pid int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.standbys[pid] = 0
}

func (k *Keeper) forgetStandby(pid int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.standbys, pid)
}

// hasOnlyStandbys reports whether all the keeper's children wait to be promoted. Only the keeper reaps
// them, so the table lacks none that it had when the reading began, and any new one descends from those.
func (s *server) hasOnlyStandbys() bool {
	if len(s.standbys) == 0 || len(s.commands) > len(s.standbys) {
		return false
	}
	children := readOwnTable()[os.Getpid()]
	return len(children) > 0 && !slices.ContainsFunc(children, func(p process) bool { return !s.standbys[p.pid] })
}
