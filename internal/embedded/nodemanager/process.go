package nodemanager

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/heddle/heddle/internal/base/pace"
)

// process names one process for good. A pid alone does not, because the kernel reuses it.
type process struct {
	PID int `json:"pid"`
	// StartTicks is the start time in clock ticks since Boot.
	StartTicks uint64 `json:"startTicks"`
	Boot       string `json:"boot"`
}

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Without it the start time must do.
	return strings.TrimSpace(string(id))
})

func processOf(stat procfs.ProcStat) process {
	return process{PID: stat.PID, StartTicks: stat.Starttime, Boot: bootID()}
}

func readStat(pid int) (procfs.ProcStat, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return proc.Stat()
}

type processState int

const (
	running processState = iota
	zombie
	gone
	// replaced means that the pid now belongs to another process.
	replaced
	// unknown means that /proc could not be read, as when the server has run out of files.
	unknown
)

func (p process) state() processState {
	if p.PID <= 1 || p.Boot != bootID() {
		return replaced
	}
	stat, err := readStat(p.PID)
	switch {
	case errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ESRCH):
		return gone
	case err != nil:
		return unknown
	case processOf(stat) != p:
		return replaced
	case stat.State == "Z" || stat.State == "X":
		return zombie
	}
	return running
}

func (p process) alive() bool {
	state := p.state()
	return state == running || state == unknown
}

// await reports whether the process ended before ctx did.
func (p process) await(ctx context.Context) bool {
	sleepUntilExit(ctx, p)
	return poll(ctx, func() bool { return !p.alive() })
}

// poll reports whether done came true before ctx ended.
func poll(ctx context.Context, done func() bool) bool {
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if pace.Sleep(ctx, pause) != nil {
			return false
		}
	}
	return true
}

func (p process) signal(signal syscall.Signal) {
	if p.state() == running {
		_ = syscall.Kill(p.PID, signal) // It may have just ended.
	}
}

// signalGroup signals the group that p leads or has just led. The kernel does
// not reuse a pid while a group of that number has members.
func (p process) signalGroup(signal syscall.Signal) {
	if p.state() != replaced {
		_ = syscall.Kill(-p.PID, signal) // The group may be empty.
	}
}

func (p process) groupGone() bool {
	return p.state() == replaced || errors.Is(syscall.Kill(-p.PID, 0), syscall.ESRCH)
}

// reap collects the status of an ended process, which only its parent can do.
func (p process) reap() (status int, ok bool) {
	if p.state() != zombie {
		return 0, false
	}
	var wait syscall.WaitStatus
	if pid, err := syscall.Wait4(p.PID, &wait, syscall.WNOHANG, nil); err != nil || pid != p.PID {
		return 0, false
	}
	if wait.Signaled() {
		return 128 + int(wait.Signal()), true
	}
	return wait.ExitStatus(), true
}
