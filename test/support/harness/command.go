package harness

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/test/support/must"
)

// Command is a running heddle command.
type Command struct {
	t       testing.TB
	command *exec.Cmd
	// Output goes to files, since a pipe would stay open in a background server.
	stdout, stderr string
	ended          chan struct{}
}

// Result is how a command ended.
type Result struct {
	// Code is -1 after a signal.
	Code           int
	Stdout, Stderr string
}

func (r Result) String() string {
	return fmt.Sprintf("exit code %d\nstdout:\n%s\nstderr:\n%s", r.Code, r.Stdout, r.Stderr)
}

// Run runs a heddle command to its end.
func (s *Sandbox) Run(arguments ...string) Result {
	s.t.Helper()
	return s.Spawn(arguments...).Wait()
}

// Output runs a heddle command that must succeed, and returns its stdout.
func (s *Sandbox) Output(arguments ...string) string {
	s.t.Helper()
	result := s.Run(arguments...)
	if result.Code != 0 {
		s.t.Fatalf("heddle %s: %s", strings.Join(arguments, " "), result)
	}
	return result.Stdout
}

// Spawn starts a heddle command.
func (s *Sandbox) Spawn(arguments ...string) *Command {
	s.t.Helper()
	return s.spawn(s.Env, append([]string{s.Binary}, arguments...))
}

func (s *Sandbox) spawn(env, argv []string) *Command {
	s.t.Helper()
	output := func(stream string) *os.File {
		return must.Get(os.CreateTemp(s.footprint.Dir, "command-*."+stream))(s.t)
	}
	stdout, stderr := output("stdout"), output("stderr")
	defer stdout.Close()
	defer stderr.Close()
	c := &Command{t: s.t, command: exec.Command(argv[0], argv[1:]...), stdout: stdout.Name(), stderr: stderr.Name(), ended: make(chan struct{})}
	c.command.Dir = s.Dir
	c.command.Env = env
	c.command.Stdout = stdout
	c.command.Stderr = stderr
	c.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must.Succeed(s.t, c.command.Start())
	go func() {
		_ = c.command.Wait() // Wait reports the exit code.
		close(c.ended)
	}()
	return c
}

// PID is the command's process id.
func (c *Command) PID() int { return c.command.Process.Pid }

// Running reports whether the command has yet to end.
func (c *Command) Running() bool { return !pace.Closed(c.ended) }

// Interrupt does what Ctrl-C does: it sends SIGINT to the command's whole process group.
func (c *Command) Interrupt() {
	c.t.Helper()
	must.Succeed(c.t, syscall.Kill(-c.PID(), syscall.SIGINT))
}

// AwaitOutput waits until the command has written text to either stream.
func (c *Command) AwaitOutput(text string) {
	c.t.Helper()
	written := func() bool { return strings.Contains(readText(c.stdout)+readText(c.stderr), text) }
	must.Await(func() bool { return written() || !c.Running() })
	if !written() {
		c.t.Fatalf("%s has not written %q:\n%s%s", c.command, text, readText(c.stdout), readText(c.stderr))
	}
}

// Wait waits for the command to end.
func (c *Command) Wait() Result {
	c.t.Helper()
	select {
	case <-c.ended:
	case <-time.After(must.Patience):
		c.t.Fatalf("waited %s for %s to end:\n%s%s", must.Patience, c.command, readText(c.stdout), readText(c.stderr))
	}
	return Result{Code: c.command.ProcessState.ExitCode(), Stdout: readText(c.stdout), Stderr: readText(c.stderr)}
}

// readText is empty for a file that is not there yet.
func readText(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}
