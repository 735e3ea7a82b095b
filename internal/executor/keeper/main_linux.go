package keeper

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/internal/protocol"
)

// Main is `heddle keeper`. It returns the exit status.
func Main() int {
	if text, isGuard := os.LookupEnv(protocol.GuardVariable); isGuard {
		return sweepMain(text)
	}
	conn, err := connect(os.NewFile(socketFD, "the executor's socket"))
	if err != nil {
		fmt.Fprintf(os.Stderr, "heddle keeper: only an executor starts this command: %v\n", err)
		return 1
	}
	if err := becomeSubreaper(); err != nil {
		fmt.Fprintf(os.Stderr, "heddle keeper: %v\n", err)
		return 1
	}
	_ = os.WriteFile("/proc/self/comm", []byte(protocol.KeeperName), 0) // Without it, it is only killed sooner.
	closeInheritedOnExec()
	// A child's death signal is tied to the thread that forked it.
	runtime.LockOSThread()
	// Catch these signals instead of ignoring them, since commands would inherit the ignoring.
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGPIPE)

	s := server{conn: conn, commands: map[int]bool{}, standbys: map[int]bool{}, executor: os.Getppid()}
	s.serve()
	killDescendants()
	// Removing may take long, and the task's next container may want the name. What stays is
	// removed by the next executor that comes by.
	if aside := fmt.Sprint(s.remove, ".", os.Getpid()); s.remove != "" && os.Rename(s.remove, aside) == nil {
		_ = os.RemoveAll(aside)
	}
	return 0
}

// closeInheritedOnExec keeps from commands whatever the NodeManager's own parent
// left open, such as a lock that a task would otherwise hold for weeks.
func closeInheritedOnExec() {
	entries, _ := os.ReadDir("/proc/self/fd") // Nothing else here works without /proc either.
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > unix.Stderr {
			unix.CloseOnExec(fd)
		}
	}
}

// server starts and reaps on one goroutine, so that events are in the order of events.
type server struct {
	conn     *net.UnixConn
	commands map[int]bool
	// standbys are those of the commands that wait to be promoted.
	standbys map[int]bool
	// executor is the keeper's parent, or 0 in a stand-in.
	executor int
	remove   string
	gpuLocks []int
	// inherited are those of gpuLocks that commands get too.
	inherited []int
}

// serve returns when the executor has gone.
func (s *server) serve() {
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, unix.SIGCHLD)
	defer signal.Stop(deaths)
	if s.executor == 0 { // A stand-in's children may have ended already.
		s.collect()
	}
	type call struct {
		request
		fds []int
	}
	calls := make(chan call)
	go func() {
		defer close(calls)
		for {
			var c call
			var err error
			c.fds, err = receive(s.conn, &c.request)
			if err != nil {
				return
			}
			calls <- c
		}
	}()
	for {
		ShedPagesSoon()
		select {
		case c, open := <-calls:
			if !open {
				return
			}
			s.remove = cmp.Or(string(c.Remove), s.remove)
			switch { // Descriptors that are not outputs are locks, held by leaving them open.
			case len(c.Args) > 0:
				s.start(c.request, c.fds)
			case c.Promote != 0:
				delete(s.standbys, c.Promote)
				s.emit(event{Kind: promoted, PID: c.Promote})
			case c.Lock:
				s.gpuLocks = append(s.gpuLocks, c.fds...)
				if c.Inherit {
					s.inherited = append(s.inherited, c.fds...)
				}
			case c.Unlock:
				closeAll(s.gpuLocks)
				s.gpuLocks = nil
				s.inherited = nil
			}
		case <-deaths:
			s.collect()
		}
	}
}

// collect reaps the children that have ended, and says so if only standbys are left.
func (s *server) collect() {
	if reap(s.noteExit) || s.hasOnlyStandbys() {
		s.emit(event{Kind: emptied})
	}
}

func (s *server) start(r request, outputs []int) {
	null, _ := os.Open(os.DevNull) // Without it the command's input is closed.
	defer null.Close()
	files := []uintptr{null.Fd()}
	for _, fd := range outputs {
		files = append(files, uintptr(fd))
	}
	if r.Umask != nil {
		own := unix.Umask(*r.Umask)
		defer unix.Umask(own)
	}
	// With a session of its own, a command's `kill 0` reaches only its own processes.
	sys := &syscall.SysProcAttr{Setsid: true}
	if r.Mark == 0 {
		sys.Pdeathsig = unix.SIGKILL // No guard would kill it.
	} else {
		takeOff := r.Mark.wear()
		defer takeOff()
	}
	if !r.Standby { // It gets the locks along with the other files of the process that it replaces.
		files = withLocks(files, s.inherited)
	}
	pid, err := syscall.ForkExec(string(r.Path), convert[string](r.Args), &syscall.ProcAttr{
		Dir: string(r.Dir), Env: convert[string](r.Env), Files: files, Sys: sys,
	})
	closeAll(outputs)
	if err != nil {
		errno := unix.EINVAL
		errors.As(err, &errno)
		s.emit(event{Kind: started, Errno: errno})
		return
	}
	s.commands[pid] = true
	if r.Standby {
		s.standbys[pid] = true
	}
	s.emit(event{Kind: started, PID: pid, Guarded: r.Mark != 0, Standby: r.Standby})
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}

func (s *server) noteExit(pid, code int, signaled bool) {
	if s.commands[pid] {
		delete(s.commands, pid)
		delete(s.standbys, pid)
		if s.executor == os.Getppid() {
			process{pid: s.executor}.signal(unix.SIGCONT) // The retry must not wait for a suspended executor.
		}
		s.emit(event{Kind: exited, PID: pid, Code: code, Signaled: signaled})
	}
}

func (s *server) emit(e event) {
	_ = send(s.conn, e) // If the executor has gone, the reader sees that too.
}
