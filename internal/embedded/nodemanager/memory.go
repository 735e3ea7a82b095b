package nodemanager

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/heddle/heddle/internal/base/pace"
)

// MemoryMonitor holds containers to their memory. The nodes of a machine share
// one, so that the process table is read once for all of them.
type MemoryMonitor struct {
	mu      sync.Mutex
	watched map[treeID]memoryLimit

	// scanning admits one scan at a time, and guards what the last one found.
	scanning sync.Mutex
	scanned  time.Time
	trees    map[treeID][]procfs.ProcStat
	// owners remembers each live process's container, if any, so that a process
	// stays in its container when its parent ends.
	owners map[process]treeID
}

// treeID names a container's processes. It has their user too, or anybody could have a container
// killed by putting its name in the environment of a large process.
type treeID struct {
	// work is the container's folder. Its id will not do, since another server's container may
	// have the same: one of a copied data folder, or of a cluster made in the same millisecond.
	work string
	// uid is 0 for the server's own user.
	uid int
}

func (m *Manager) treeOf(container string, uid int) treeID {
	work := m.dirs.work(container)
	target, _ := os.Readlink(work) // Only another user's folder is a link.
	return treeID{cmp.Or(target, work), uid}
}

type memoryLimit struct {
	shell    process
	limitMB  int64
	exceeded func(usedMB int64)
}

// NewMemoryMonitor returns a monitor that checks nothing until Run is called.
func NewMemoryMonitor() *MemoryMonitor {
	return &MemoryMonitor{watched: map[treeID]memoryLimit{}}
}

// Run checks the containers every second until ctx ends.
func (m *MemoryMonitor) Run(ctx context.Context) {
	for pace.Sleep(ctx, time.Second) == nil {
		m.check()
	}
}

func (m *MemoryMonitor) watch(id treeID, shell process, limitMB int64, exceeded func(usedMB int64)) (unwatch func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watched[id] = memoryLimit{shell: shell, limitMB: limitMB, exceeded: exceeded}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.watched, id)
	}
}

func (m *MemoryMonitor) check() {
	m.mu.Lock()
	watched := maps.Clone(m.watched)
	m.mu.Unlock()
	if len(watched) == 0 {
		return
	}
	trees := m.scan()
	for id, limit := range watched {
		// Resident sizes are cheap to read, but count a page once for each forked
		// worker that shares it. They only decide whether to look closer.
		if sumMB(trees[id], residentBytes) <= limit.limitMB {
			continue
		}
		if usedMB := sumMB(trees[id], proportionalBytes); usedMB > limit.limitMB && !killStandbys(trees[id]) {
			limit.exceeded(usedMB)
		}
	}
}

// killStandbys reports whether a container had standby interpreters. Their executor ends them as memory
// runs short, but a check may come in between, and the task must not pay for them.
func killStandbys(tree []procfs.ProcStat) (found bool) {
	for _, stat := range tree {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", stat.PID)) // It may have ended.
		if strings.HasPrefix(string(line), "standby\x00") {
			processOf(stat).signal(syscall.SIGKILL)
			found = true
		}
	}
	return found
}

// members lists a container's live processes, oldest first.
func (m *MemoryMonitor) members(id treeID) []procfs.ProcStat {
	return slices.DeleteFunc(slices.Clone(m.scan()[id]), func(stat procfs.ProcStat) bool { return !processOf(stat).alive() })
}

// scan groups the machine's processes by container. A process belongs where it
// did at the last scan, or where its parent or its session's leader does. One
// that was orphaned between two scans is known by the variable that it inherited.
func (m *MemoryMonitor) scan() map[treeID][]procfs.ProcStat {
	asked := time.Now()
	m.scanning.Lock()
	defer m.scanning.Unlock()
	if m.scanned.After(asked) { // Containers that end together share a scan.
		return m.trees
	}
	m.scanned = time.Now()

	shells, owners, byPID := m.shells(), map[process]treeID{}, map[int]treeID{}
	trees := map[treeID][]procfs.ProcStat{}
	for _, stat := range processTable() {
		if stat.PID == os.Getpid() {
			continue // A task may have started the server, whose containers are not that task's.
		}
		p := processOf(stat)
		before, seen := m.owners[p]
		owner := cmp.Or(shells[p], before, byPID[stat.PPID], byPID[stat.Session])
		if owner.work == "" && !seen {
			owner = inheritedContainer(stat.PID)
		}
		owners[p] = owner
		byPID[stat.PID] = owner
		if owner.work != "" {
			trees[owner] = append(trees[owner], stat)
		}
	}
	m.owners = owners
	m.trees = trees
	return trees
}

func (m *MemoryMonitor) shells() map[process]treeID {
	m.mu.Lock()
	defer m.mu.Unlock()
	shells := make(map[process]treeID, len(m.watched))
	for id, limit := range m.watched {
		shells[limit.shell] = id
	}
	return shells
}

// processTable lists parents before their children.
func processTable() []procfs.ProcStat {
	procs, _ := procfs.AllProcs() // An unreadable table finds nobody over a limit.
	table := make([]procfs.ProcStat, 0, len(procs))
	for _, proc := range procs {
		if stat, err := proc.Stat(); err == nil {
			table = append(table, stat)
		}
	}
	slices.SortFunc(table, func(a, b procfs.ProcStat) int {
		return cmp.Or(cmp.Compare(a.Starttime, b.Starttime), cmp.Compare(a.PID, b.PID))
	})
	return table
}

func inheritedContainer(pid int) treeID {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return treeID{}
	}
	env, _ := proc.Environ() // One that we may not read is not ours.
	for _, entry := range env {
		work, found := strings.CutPrefix(entry, workVariable+"=")
		if found && ApplicationOf(filepath.Base(work)) != "" {
			return treeAt(work, proc)
		}
	}
	return treeID{}
}

func treeAt(work string, proc procfs.Proc) treeID {
	status, err := proc.NewStatus()
	switch uid := int(status.UIDs[0]); {
	case err != nil:
		return treeID{}
	case uid == os.Geteuid():
		return treeID{work: work}
	default:
		return treeID{work, uid}
	}
}

func sumMB(tree []procfs.ProcStat, size func(procfs.ProcStat) int64) int64 {
	var bytes int64
	for _, stat := range tree {
		bytes += size(stat)
	}
	return bytes >> 20
}

func residentBytes(stat procfs.ProcStat) int64 { return int64(stat.ResidentMemory()) }

// proportionalBytes divides each shared page among the processes that map it.
func proportionalBytes(stat procfs.ProcStat) int64 {
	proc, err := procfs.NewProc(stat.PID)
	if err != nil {
		return 0
	}
	rollup, err := proc.ProcSMapsRollup()
	if err != nil && processOf(stat).alive() {
		return residentBytes(stat)
	}
	return int64(rollup.Pss)
}
