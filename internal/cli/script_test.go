package cli

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // The tests mostly wait.
	os.Exit(harness.Main(m))
}

// TestScripts runs the real binary as a user who has no server would.
func TestScripts(t *testing.T) {
	t.Parallel()
	runScripts(t, "testdata/script", harness.NewSandbox)
}

func TestScriptsOnHadoop(t *testing.T) {
	t.Parallel()
	runScripts(t, "testdata/hadoop", func(t testing.TB) *harness.Sandbox {
		return harness.Start(t, harness.Hadoop, harness.Options{}).Sandbox
	})
}

func runScripts(t *testing.T, dir string, sandbox func(testing.TB) *harness.Sandbox) {
	testscript.Run(t, testscript.Params{
		Dir:  dir,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
		Setup: func(env *testscript.Env) error {
			for _, entry := range withHeddleOnPath(env.T().(testing.TB), sandbox(env.T().(testing.TB))) {
				if name, value, _ := strings.Cut(entry, "="); name == "PATH" || strings.HasPrefix(name, "HEDDLE") || name == "XDG_STATE_HOME" {
					env.Setenv(name, value)
				}
			}
			return nil
		},
	})
}

func withHeddleOnPath(t testing.TB, sandbox *harness.Sandbox) []string {
	bin := t.TempDir()
	must.Succeed(t, os.Symlink(sandbox.Binary, filepath.Join(bin, "heddle")))
	return append(sandbox.Env, "PATH="+bin+":"+os.Getenv("PATH"))
}

// exits is exec with the status that the command must end with.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
		err = nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("the status is %d, want %s", status, args[0])
	}
}
