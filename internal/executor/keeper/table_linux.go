package keeper

import (
	"bytes"
	"encoding/binary"
	"maps"
	"os"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// table has processes by their parents.
type table map[int][]process

// listing has the inode of each process's folder in /proc. A pid that is used again has another.
type listing map[int]uint64

// strangers are the processes that are known not to descend from this one, and so never will.
// A large machine has thousands, and a restart would wait for each to be read several times.
var strangers atomic.Pointer[listing]

// descendants lists the processes below root, parents before their children. Root is this
// process or one of its descendants.
func descendants(root int) []process { return readOwnTable().takeBelow(root) }

// readTable has all of the machine's processes.
func readTable() table { return listProcesses().read() }

// readOwnTable has this process's descendants, and maybe others.
func readOwnTable() table {
	listed, known, left := listProcesses(), strangers.Load(), listing{}
	maps.DeleteFunc(listed, func(pid int, inode uint64) bool {
		isKnown := known != nil && (*known)[pid] == inode
		if isKnown {
			left[pid] = inode
		}
		return isKnown
	})
	t := listed.read()
	// Under docker exec, this process's line does not lead to init.
	if parent := os.Getppid(); listed[parent] != 0 {
		left[parent] = listed[parent]
	}

	// A process whose parent has ended during the reading may be a descendant, so only a stranger's child is a stranger.
	others, parents := maps.Clone(t), append(slices.Collect(maps.Keys(left)), 0)
	delete(others, os.Getpid())
	// Init and the kernel's threads begin the line. Any process may seem to have no parent while it calls exec.
	others[0] = slices.DeleteFunc(slices.Clone(others[0]), func(p process) bool { return p.pid > 2 })
	for _, parent := range parents {
		for _, p := range others.takeBelow(parent) {
			left[p.pid] = listed[p.pid]
		}
	}
	delete(left, os.Getpid())
	strangers.Store(&left)
	return t
}

// listProcesses may give only a part. That is of use, and whoever kills looks again.
func listProcesses() listing {
	const sizeAt, nameAt = 16, 19 // In a linux_dirent64, which begins with the inode.
	dir, err := unix.Open("/proc", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(dir)
	listed, buffer := listing{}, make([]byte, 8<<10)
	for {
		n, _ := unix.Getdents(dir, buffer)
		if n <= 0 {
			return listed
		}
		for entries := buffer[:n]; len(entries) > 0; entries = entries[binary.NativeEndian.Uint16(entries[sizeAt:]):] {
			name, _, _ := bytes.Cut(entries[nameAt:], []byte{0})
			if pid, err := strconv.Atoi(string(name)); err == nil {
				listed[pid] = binary.NativeEndian.Uint64(entries)
			}
		}
	}
}

func (l listing) read() table {
	t := table{}
	for _, pid := range slices.Sorted(maps.Keys(l)) {
		if p, ok := readProcess(pid); ok {
			t[p.ppid] = append(t[p.ppid], p)
		}
	}
	return t
}

func (t table) all() []process { return slices.Concat(slices.Collect(maps.Values(t))...) }

// takeBelow removes the descendants of root, and returns them.
func (t table) takeBelow(root int) []process {
	found := t[root]
	delete(t, root)
	for i := 0; i < len(found); i++ {
		found = append(found, t[found[i].pid]...)
		delete(t, found[i].pid)
	}
	return found
}
