package keeper

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// process is a line of the kernel's process table.
type process struct {
	pid, ppid int
	state     byte
	threads   int
	// started counts clock ticks from the machine's boot.
	started int
	// name is the main thread's, which a program may set.
	name                     string
	blocked, ignored, caught signalSet
}

// signalSet has bit n-1 set for signal n.
type signalSet uint64

func (s signalSet) has(signal unix.Signal) bool { return s>>(signal-1)&1 != 0 }

// readProcess uses bare system calls, as it runs for every process of the machine.
func readProcess(pid int) (process, bool) {
	fd, err := unix.Open(procPath(pid, "stat"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return process{}, false
	}
	defer unix.Close(fd)
	var line [1024]byte
	n, err := unix.Read(fd, line[:])
	if err != nil {
		return process{}, false
	}
	return parseStat(pid, line[:n])
}

// parseStat reads /proc/PID/stat. The name in its second field may hold any byte.
func parseStat(pid int, line []byte) (process, bool) {
	const state, parent, threads, started, blocked, ignored, caught = 0, 1, 17, 19, 29, 30, 31 // Counted from after the name.
	opens, closes := bytes.IndexByte(line, '('), bytes.LastIndexByte(line, ')')
	if opens < 0 || closes < opens {
		return process{}, false
	}
	fields := bytes.Fields(line[closes+1:])
	if len(fields) <= caught {
		return process{}, false
	}
	valid := true
	number := func(field int) uint64 {
		n, err := strconv.ParseUint(string(fields[field]), 10, 64)
		valid = valid && err == nil
		return n
	}
	p := process{
		pid: pid, name: string(line[opens+1 : closes]), state: fields[state][0], ppid: int(number(parent)), started: int(number(started)),
		threads: int(number(threads)), blocked: signalSet(number(blocked)), ignored: signalSet(number(ignored)), caught: signalSet(number(caught)),
	}
	return p, valid
}

func procPath(pid int, file string) string { return "/proc/" + strconv.Itoa(pid) + "/" + file }

func (p process) signal(signal unix.Signal) {
	_ = unix.Kill(p.pid, signal) // It may have ended since it was listed.
}

func (p process) isStopped() bool { return p.state == 'T' || p.state == 't' }

// holdsResources is false for a zombie, unless only its main thread has ended.
func (p process) holdsResources() bool { return p.state != 'Z' || p.threads > 1 }

func (p process) hasEnded() bool {
	now, ok := readProcess(p.pid)
	return !ok || now.state == 'Z'
}

// awaitState returns when the process has ended or is as wanted, or the time is up.
func (p process) awaitState(limit time.Duration, wanted func(process) bool) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if now, alive := readProcess(p.pid); !alive || now.state == 'Z' || wanted(now) {
			return
		}
	}
}

func (p process) args() []string {
	line, _ := os.ReadFile(procPath(p.pid, "cmdline")) // An ended process has no arguments.
	return strings.Split(strings.TrimRight(string(line), "\x00"), "\x00")
}

// link reads one of the process's links, such as exe or fd/0. It is empty if there is none.
func (p process) link(name string) string {
	target, _ := os.Readlink(procPath(p.pid, name))
	return target
}

// waitsForChild reports whether the main thread sleeps until a child ends.
func (p process) waitsForChild() bool {
	function, _ := os.ReadFile(procPath(p.pid, "wchan")) // Some kernels do not tell.
	return string(function) == "do_wait"
}
