package harness

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// Alive reports whether a process runs. A zombie does not.
func Alive(pid int) bool {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, err := proc.Stat()
	return err == nil && stat.State != "Z" && stat.State != "X"
}

// Signal sends a signal to one process.
func Signal(t testing.TB, pid int, signal syscall.Signal) {
	t.Helper()
	if pid <= 1 {
		t.Fatalf("%d is not the id of a test's process", pid)
	}
	must.Succeed(t, syscall.Kill(pid, signal))
}

// Kill ends a process with SIGKILL, and waits until it has gone.
func Kill(t testing.TB, pid int) {
	t.Helper()
	Signal(t, pid, syscall.SIGKILL)
	AwaitGone(t, pid)
}

// AwaitGone waits until the processes have ended.
func AwaitGone(t testing.TB, pids ...int) {
	t.Helper()
	if !must.Await(func() bool { return !slices.ContainsFunc(pids, Alive) }) {
		t.Fatalf("waited %s for these processes to end: %v", must.Patience, slices.DeleteFunc(pids, func(pid int) bool { return !Alive(pid) }))
	}
}

// process is a live process, with the environment that it started with.
type process struct {
	procfs.Proc
	env []string
}

func processes() []process {
	procs, _ := procfs.AllProcs()
	var found []process
	for _, proc := range procs {
		// Zombies, and the processes of other users, show no environment.
		if env, _ := proc.Environ(); len(env) > 0 {
			found = append(found, process{proc, env})
		}
	}
	return found
}

func (p process) variable(name string) string {
	for _, entry := range p.env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func (p process) container() string { return p.variable("CONTAINER_ID") }

// application is empty for a process outside any container.
func (p process) application() string {
	id, err := yarn.ParseContainerID(p.container())
	if err != nil {
		return ""
	}
	return id.Attempt.Application.String()
}

// is reports whether the process runs the given heddle subcommand.
func (p process) is(subcommand string) bool {
	arguments, _ := p.CmdLine()
	return len(arguments) > 1 && arguments[1] == subcommand
}

func (p process) String() string {
	arguments, _ := p.CmdLine()
	return strings.Join(arguments, " ")
}
