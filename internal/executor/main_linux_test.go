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
	"github.com/heddle/heddle/test/support/must"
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

func start(t *testing.T, env ...string) *executortest.Container {
	t.Helper()
	return executortest.Start(t, must.Get(os.Executable())(t), env...)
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
	must.Eventually(t, file, func() bool {
		text, _ := os.ReadFile(filepath.Join(c.Dir, file))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid != 0
	})
	return pid
}

func write(t *testing.T, path, content string) string {
	t.Helper()
	must.Succeed(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must.Succeed(t, os.WriteFile(path, []byte(content), 0o755))
	return path
}

func TestRunByHandSaysWhoStartsIt(t *testing.T) {
	for _, command := range []string{"executor", "keeper"} {
		text, err := exec.Command(os.Args[0], command).CombinedOutput()
		must.Equal(t, command+" fails", err != nil, true)
		must.Contain(t, string(text), "starts this command")
	}
}
