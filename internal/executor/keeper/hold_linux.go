package keeper

import (
	"errors"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// withholdExit keeps a process's parent from learning of its end, until release is
// called. A launcher would otherwise stop the ranks that still save, and a sweep
// would start its next run. Pausing the parent will not do: it may be copying the
// process's output, or serving the store that its ranks meet at.
//
// It works by tracing the process, since the kernel tells a tracer of an exit before the
// parent. Where the system forbids tracing, nothing is withheld.
func withholdExit(pid int) (release func()) {
	attached, released := make(chan struct{}), make(chan struct{})
	onDisposableThread(func() {
		err := unix.PtraceSeize(pid)
		close(attached)
		if err == nil {
			passSignalsOn(pid)
			<-released // The kernel tells the parent when the tracing thread ends.
		}
	})
	<-attached
	return sync.OnceFunc(func() { close(released) })
}

// passSignalsOn lets a traced process run as it would untraced, and returns at its
// end without reaping it.
func passSignalsOn(pid int) {
	const trapped = 4 // CLD_TRAPPED
	for {
		var info unix.Siginfo
		err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOWAIT|unix.WALL, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || info.Code != trapped {
			return
		}
		var status unix.WaitStatus
		if found, _ := unix.Wait4(pid, &status, unix.WNOHANG|unix.WALL, nil); found == pid {
			resume(pid, status)
		}
	}
}

// resume ignores errors, which mean that the process has been killed meanwhile.
func resume(pid int, status unix.WaitStatus) {
	switch signal := unix.Signal(status >> 8 & 0xff); {
	case status>>16 != unix.PTRACE_EVENT_STOP:
		_ = unix.PtraceCont(pid, int(signal))
	case signal == unix.SIGTRAP: // SIGCONT has come.
		_ = unix.PtraceCont(pid, 0)
	default: // A signal has stopped it, and it stays so until SIGCONT.
		_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_LISTEN, uintptr(pid), 0, 0, 0, 0)
	}
}

// onDisposableThread runs work on a thread that ends with it. It returns once
// the thread is chosen.
func onDisposableThread(work func()) {
	chosen := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// Go never ends the main thread. While it is locked here, another is taken.
			onDisposableThread(work)
			runtime.UnlockOSThread()
			close(chosen)
			return
		}
		close(chosen)
		work()
	}()
	<-chosen
}
