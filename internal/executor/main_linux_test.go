package executor

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/executortest"
)

// TestMain lets the test binary stand in for heddle.
func TestMain(m *testing.M) {
	switch strings.Join(os.Args[1:], " ") {
	case "executor":
		os.Exit(Main())
	case "keeper":
		os.Exit(keeper.Main())
	}
	_ = flag.Set("test.parallel", "8") // The tests mostly wait.
	_ = flag.Set("rapid.seed", "1")
	os.Exit(rig.Main(m))
}

const (
	forever = "exec sleep 600"
	// longGrace fails a test that waits it out.
	longGrace = 10 * time.Minute
	// daemon leaves a process that has left the session, lost its parent and ignores SIGTERM.
	daemon = `(setsid bash -c 'trap "" TERM; echo $$ >daemon.pid; exec sleep 600' &); until [ -s daemon.pid ]; do sleep 0.01; done; `
)

var (
	check      = executortest.Check
	eventually = executortest.Eventually
	alive      = executortest.Alive
)

func start(t *testing.T, env ...string) *executortest.Container {
	t.Helper()
	binary, err := os.Executable()
	check(t, err)
	return executortest.Start(t, binary, env...)
}

// succeed runs a command that must succeed, and returns its stdout.
func succeed(t *testing.T, c *executortest.Container, run int, spec protocol.Spec) string {
	t.Helper()
	c.Run(run, spec)
	if exit := c.AwaitExit(run); exit.Cause != protocol.Finished || exit.Code != 0 {
		t.Fatalf("run %d ended with %+v", run, exit)
	}
	return c.Log(tasklog.Name(run, tasklog.Stdout))
}

func pidIn(t *testing.T, c *executortest.Container, file string) (pid int) {
	t.Helper()
	eventually(t, file, func() bool {
		text, _ := os.ReadFile(filepath.Join(c.Dir, file))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid != 0
	})
	return pid
}

func write(t *testing.T, path, content string) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), 0o755))
	return path
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %#v, want %#v", what, got, want)
	}
}

func contains(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

func TestRunByHandSaysWhoStartsIt(t *testing.T) {
	for _, command := range []string{"executor", "keeper"} {
		text, err := exec.Command(os.Args[0], command).CombinedOutput()
		if err == nil {
			t.Errorf("%s succeeded", command)
		}
		contains(t, "the message", string(text), "starts this command")
	}
}
