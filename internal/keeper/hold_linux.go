package keeper

import (
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// hold keeps a process from acting on the end of its child, until release is
// called. It returns nil if the process may have work to do meanwhile, such as
// copying the child's output.
func hold(n *node) (release func()) {
	switch {
	case n.kind == shell:
		n.signal(unix.SIGSTOP)
		return func() {} // SIGCONT follows every SIGTERM.
	case n.kind == supervisor, n.waitsForChild():
		return holdMainThread(n.pid)
	default:
		return nil
	}
}

// holdMainThread stops one thread, as a debugger would. SIGSTOP would also stop
// the thread on which torchrun serves its ranks' store, and a checkpoint may need
// that. Where the system forbids tracing, nothing is held.
func holdMainThread(pid int) (release func()) {
	held, released := make(chan struct{}), make(chan struct{})
	onDisposableThread(func() {
		if unix.PtraceSeize(pid) == nil {
			_ = unix.PtraceInterrupt(pid) // It may have ended.
		}
		close(held)
		<-released // The kernel lets go when the tracing thread ends.
	})
	<-held
	return sync.OnceFunc(func() { close(released) })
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
