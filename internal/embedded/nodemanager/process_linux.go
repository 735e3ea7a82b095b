package nodemanager

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// sleepUntilExit waits on a pidfd in Go's poller, which costs no thread and
// works for a process that is not a child. It returns early if ctx ends or the
// kernel has no pidfds, so the caller must check the process itself.
func sleepUntilExit(ctx context.Context, p process) {
	fd, err := unix.PidfdOpen(p.PID, 0)
	if err != nil {
		return
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		_ = unix.Close(fd)
		return
	}
	file := os.NewFile(uintptr(fd), "pidfd")
	defer file.Close()
	conn, err := file.SyscallConn()
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })()
	// The first call comes before any wait, and so also catches a pid that was reused before the open.
	_ = conn.Read(func(uintptr) bool { return p.state() != running })
}
