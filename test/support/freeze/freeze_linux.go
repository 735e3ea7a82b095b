package freeze

import (
	"errors"
	"runtime"
	"sync"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Hold keeps a process still until thaw is called, which must be done after an error too. Unlike
// SIGSTOP it outlasts SIGCONT, by which executors and keepers are resumed.
func Hold(pid int) (thaw func(), err error) {
	frozen, thawing := make(chan error), make(chan struct{})
	var tracer sync.WaitGroup
	tracer.Go(func() {
		runtime.LockOSThread() // Only the thread that traces may let go.
		held := map[int]bool{}
		frozen <- holdThreads(pid, held)
		<-thawing
		for thread := range held {
			_ = unix.PtraceDetach(thread) // It may have been killed.
		}
	})
	thaw = sync.OnceFunc(func() {
		close(thawing)
		tracer.Wait()
	})
	return thaw, <-frozen
}

// holdThreads looks again after each, since a running thread may start another.
func holdThreads(pid int, held map[int]bool) error {
	threads, err := procfs.AllThreads(pid)
	if err != nil {
		return err
	}
	for _, thread := range threads {
		if held[thread.PID] {
			continue
		}
		held[thread.PID] = true
		if err := errors.Join(unix.PtraceSeize(thread.PID), unix.PtraceInterrupt(thread.PID)); err != nil {
			return err
		}
		if _, err := unix.Wait4(thread.PID, nil, unix.WALL, nil); err != nil {
			return err
		}
		return holdThreads(pid, held)
	}
	return nil
}
