package keeper

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// killedCode is the exit code of a process that SIGKILL ended.
const killedCode = signalBase + int(unix.SIGKILL)

const signalBase = 128

func becomeSubreaper() error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	return nil
}

// reap collects the children that have ended, and reports whether none is left.
// A subreaper with no child has no descendant either.
func reap(ended func(pid, code int, signaled bool)) bool {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return true
		case pid == 0:
			return false
		case status.Signaled():
			ended(pid, signalBase+int(status.Signal()), true)
		default:
			ended(pid, status.ExitStatus(), false)
		}
	}
}

// killDescendants returns when the calling subreaper has no descendant left.
func killDescendants() {
	killUntil(func() []process { return descendants(os.Getpid()) }, func(pause time.Duration) bool {
		time.Sleep(pause)
		return reap(func(int, int, bool) {})
	})
}

// killUntil kills the processes that find lists until gone, which may wait for the
// given time, says so. One pass would miss a process that is forked during it.
// There is no deadline: a process stuck in a GPU driver still owns that GPU.
func killUntil(find func() []process, gone func(pause time.Duration) bool) {
	const firstPause, longestPause = time.Millisecond, time.Second
	for pause := time.Duration(0); !gone(pause); pause = min(max(2*pause, firstPause), longestPause) {
		for _, p := range find() {
			p.signal(unix.SIGKILL)
		}
	}
}
