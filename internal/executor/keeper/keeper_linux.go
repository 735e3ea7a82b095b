package keeper

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/internal/base/pace"
)

// ErrGone means that the keeper's process has ended.
var ErrGone = errors.New("the keeper has ended")

// Keeper is the executor's handle on a keeper process.
type Keeper struct {
	// gone is closed once the keeper and all its descendants have ended.
	gone chan struct{}
	// helpers last as long as the keeper's process, or its stand-in.
	helpers sync.WaitGroup

	// locks are those that were given to Hold.
	locks []*os.File
	guard atomic.Pointer[guard]

	// reading is held to read the tree, and for writing while a standby starts.
	reading sync.RWMutex
	// calling admits one request at a time, so that a reply needs no id.
	calling sync.Mutex
	replies chan reply

	mu sync.Mutex
	// pid and conn change at most once, when the executor stands in, and calling is held too then.
	pid     int
	conn    *net.UnixConn
	closing bool
	empty   chan struct{}
	// standbys has, for each live standby, the process that it has replaced, or 0 while it waits.
	standbys map[int]int
}

type reply struct {
	process *Process
	err     error
}

// Command is a program to run. Its input is empty.
type Command struct {
	// Path is the program's, and Args[0] if it is empty.
	Path           string
	Args           []string
	Env            []string
	Dir            string
	Stdout, Stderr *os.File
	// Umask, unless nil, takes the place of the keeper's.
	Umask *int
	// Standby keeps the process out of all that the Keeper does to descendants, until Promote.
	// Only Close ends it.
	Standby bool
}

// Process is a started Command. It leads a session of its own.
type Process struct {
	PID int
	// Done is closed when it has ended, though its descendants may live on.
	Done chan struct{}
	// Code is then its status, 128+n for signal n, and Orphaned says that it was
	// killed because the keeper had ended.
	Code     int
	Orphaned bool
	// Signaled tells a signal from a status that looks like one.
	Signaled bool
	// Ended is when the executor heard of its end.
	Ended time.Time

	guarded bool
}

func (p *Process) end(code int) {
	p.Code = code
	p.Ended = time.Now()
	close(p.Done)
}

// KillGroup kills the process and the descendants that stayed in its group.
func (p *Process) KillGroup() {
	_ = unix.Kill(-p.PID, unix.SIGKILL) // The group may be empty.
}

// Launch starts `heddle keeper` from the running binary. It makes the caller a
// subreaper that takes all its descendants for the keeper's when that ends, so
// the caller starts every other child through the keeper.
func Launch() (*Keeper, error) {
	if err := becomeSubreaper(); err != nil {
		return nil, err
	}
	conn, far, err := socketPair()
	if err != nil {
		return nil, fmt.Errorf("connect to the keeper: %w", err)
	}
	defer far.Close()
	null, err := os.Open(os.DevNull)
	if err != nil {
		conn.Close()
		return nil, err
	}
	defer null.Close()
	// This path works even after an upgrade has replaced the binary's file.
	pid, err := syscall.ForkExec("/proc/self/exe", []string{os.Args[0], "keeper"}, &syscall.ProcAttr{
		// The first value of a name counts. One processor saves memory on large machines.
		Env:   append([]string{"GOMAXPROCS=1"}, os.Environ()...),
		Files: []uintptr{null.Fd(), os.Stderr.Fd(), os.Stderr.Fd(), socketFD: far.Fd()},
		// A suspended keeper must wake to clear up after its executor.
		Sys: &syscall.SysProcAttr{Setsid: true, Pdeathsig: unix.SIGCONT},
	})
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("start the keeper: %w", err)
	}
	k := &Keeper{pid: pid, conn: conn, gone: make(chan struct{}), replies: make(chan reply, 1), empty: make(chan struct{}), standbys: map[int]int{}}
	close(k.empty)
	k.helpers.Go(func() { keepAwake(pid) })
	go k.listen(conn)
	return k, nil
}

// Start runs a command. If the kernel refuses it, the error is a syscall.Errno.
func (k *Keeper) Start(command Command) (*Process, error) {
	if command.Standby {
		k.reading.Lock()
		defer k.reading.Unlock()
	}
	k.calling.Lock()
	defer k.calling.Unlock()
	r := request{
		Path: []byte(cmp.Or(command.Path, command.Args[0])), Dir: []byte(command.Dir), Umask: command.Umask, Standby: command.Standby,
		Args: convert[[]byte](command.Args), Env: convert[[]byte](command.Env),
	}
	if g := k.guard.Load(); g.watches() {
		r.Mark = g.mark
	}
	return k.call(r, command.Stdout, command.Stderr)
}

// call needs the lock on calling.
func (k *Keeper) call(r request, files ...*os.File) (*Process, error) {
	if err := send(k.conn, r, files...); err != nil {
		k.Close()
		return nil, ErrGone
	}
	select {
	case r := <-k.replies:
		return r.process, r.err
	case <-k.gone:
		return nil, ErrGone
	}
}

// RemoveAtEnd makes the keeper share a folder's lock, and remove the folder when it ends.
func (k *Keeper) RemoveAtEnd(dir *os.File) error {
	return k.hand(request{Remove: []byte(dir.Name())}, dir)
}

func (k *Keeper) hand(r request, files ...*os.File) error {
	k.calling.Lock()
	defer k.calling.Unlock()
	if err := send(k.conn, r, files...); err != nil {
		k.Close()
		return ErrGone
	}
	return nil
}

// Empty returns a channel that is closed once all that was started so far has
// ended, with all its descendants.
func (k *Keeper) Empty() <-chan struct{} {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.empty
}

// Gone reports whether the keeper's process has ended. Another may be launched after Close.
func (k *Keeper) Gone() bool { return pace.Closed(k.gone) || k.isStandIn() }

func (k *Keeper) isStandIn() bool { return k.root() == os.Getpid() }

// root is the process that all commands descend from.
func (k *Keeper) root() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.pid
}

// Close ends the keeper, and returns when it and every descendant are gone.
func (k *Keeper) Close() {
	k.mu.Lock()
	k.closing = true
	k.conn.Close()
	k.mu.Unlock()
	<-k.gone
	k.guard.Swap(nil).dismiss()
}

// listen follows the keeper's events, and takes over when they end.
func (k *Keeper) listen(conn *net.UnixConn) {
	running := map[int]*Process{}
	k.follow(conn, running)
	// Wait for the keeper instead of killing it: it may be killing descendants, or tidying up.
	k.helpers.Wait()
	if conn := k.standIn(running); conn != nil {
		k.follow(conn, running)
		k.helpers.Wait()
	}
	killDescendants()
	close(k.gone)
	k.setEmpty(true)
	for _, p := range running {
		p.Orphaned = true
		p.end(killedCode)
	}
}

func (k *Keeper) follow(conn *net.UnixConn, running map[int]*Process) {
	defer conn.Close()
	for {
		var e event
		if _, err := receive(conn, &e); err != nil {
			return
		}
		switch {
		case e.Kind == started && e.Errno != 0:
			k.replies <- reply{err: e.Errno}
		case e.Kind == started:
			running[e.PID] = &Process{PID: e.PID, Done: make(chan struct{}), guarded: e.Guarded}
			if e.Standby {
				k.addStandby(e.PID)
			} else {
				k.setEmpty(false)
			}
			k.replies <- reply{process: running[e.PID]}
		case e.Kind == promoted:
			if running[e.PID] != nil {
				k.setEmpty(false)
			}
			k.replies <- reply{process: running[e.PID]}
		case e.Kind == exited:
			k.forgetStandby(e.PID)
			running[e.PID].Signaled = e.Signaled
			running[e.PID].end(e.Code)
			delete(running, e.PID)
		case e.Kind == emptied:
			k.setEmpty(true)
		}
	}
}

// keepAwake resumes the keeper whenever it is suspended, and returns once it has ended.
func keepAwake(pid int) {
	for {
		var status unix.WaitStatus
		_, err := unix.Wait4(pid, &status, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err == nil && status.Stopped():
			process{pid: pid}.signal(unix.SIGCONT)
		default:
			return
		}
	}
}

func (k *Keeper) setEmpty(empty bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch was := pace.Closed(k.empty); {
	case empty && !was:
		close(k.empty)
	case !empty && was:
		k.empty = make(chan struct{})
	}
}
