package mirror

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// fate is what had become of a writer when its file was closed.
type fate int

const (
	unknown fate = iota
	// unharmed means that it lived on, or exited of its own accord.
	unharmed
	signalled
)

// process is a writer that is no child of the executor's, so that its status goes to another.
type process struct {
	pid int
	// handle gives the status even after that, from Linux 6.15 on.
	handle *os.File
	seen   fate
}

func follow(pid int) *process {
	p := &process{pid: pid}
	if fd, err := unix.PidfdOpen(pid, 0); err == nil {
		p.handle = os.NewFile(uintptr(fd), "pidfd") // The garbage collector closes it.
	}
	return p
}

// look is called as its file is closed. A process that has died is still listed, with its
// status, until its parent has asked for that.
func (p *process) look() {
	const exitCode = 49 // Counted from after the name, which may hold any byte.
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/stat")
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) > exitCode {
		status, _ := strconv.Atoi(fields[exitCode])
		p.seen = fateOf(status)
	}
}

func (p *process) fate() fate {
	info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
	if p.seen == unknown && p.handle != nil && unix.IoctlPidfdInfo(int(p.handle.Fd()), &info) == nil && info.Mask&unix.PIDFD_INFO_EXIT != 0 {
		p.seen = fateOf(int(info.Exit_code))
	}
	return p.seen
}

// fateOf takes the status of a process that lives, which is 0, or has been stopped, for unharmed.
func fateOf(status int) fate {
	if signal := unix.WaitStatus(status); signal.Signaled() && signal.Signal() != unix.SIGSTOP {
		return signalled
	}
	return unharmed
}
