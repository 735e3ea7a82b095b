package standby_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/executor"
	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/executortest"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

// These tests run real executors and Pythons, with small packages. test/training has the real libraries.

var pythonFlag = flag.String("python", "python3", "the interpreter that the tests' tasks run")

// TestMain lets the test binary stand in for heddle.
func TestMain(m *testing.M) {
	switch strings.Join(os.Args[1:], " ") {
	case "executor":
		os.Exit(executor.Main())
	case "keeper":
		os.Exit(keeper.Main())
	}
	_ = flag.Set("test.parallel", "16") // The tests mostly wait.
	os.Exit(m.Run())
}

// files maps paths to contents. Those that begin with site/ are installed.
type files map[string]string

// heavy is a package that every task has. It lists, in the file imports, the processes that import it.
// A shell does the writing, since a standby leaves out a package that writes.
const heavy = `import os
os.system("echo $PPID >>%s/imports")
`

// hold ends each script. It keeps a run going while the file of that name is there.
const hold = `
import os as _os, time as _time
if _os.path.exists(_os.environ["HOLD"]):
    open(_os.environ["HOLD"] + str(_os.getpid()), "w").close()
    _time.sleep(600)
`

// task is a container whose command has a Python environment of its own.
type task struct {
	*executortest.Container
	t         *testing.T
	env, site string
	spec      protocol.Spec
	run       int
}

func newTask(t *testing.T, command string, content files) *task {
	t.Helper()
	python, err := exec.LookPath(*pythonFlag)
	if err != nil {
		shareddata.Missing(t, *pythonFlag+" is not installed")
	}
	env := t.TempDir()
	must.Succeed(t, exec.Command(python, "-m", "venv", "--without-pip", env).Run())
	k := inContainer(t, env, command)
	k.write(files{"site/heavy.py": fmt.Sprintf(heavy, env)})
	k.write(content)
	return k
}

func inContainer(t *testing.T, env, command string) *task {
	t.Helper()
	return &task{
		Container: executortest.Start(t, must.Get(os.Executable())(t)), t: t, run: -1,
		env: env, site: must.Get(filepath.Glob(env + "/lib/*/site-packages"))(t)[0],
		spec: protocol.Spec{
			EntryPoint: command, Standby: protocol.StandbySpec{Enabled: true},
			Env: map[string]string{"PATH": env + "/bin:/usr/bin:/bin", "HOLD": env + "/hold", "RANK": "0", "PYTHONDONTWRITEBYTECODE": "1"},
		},
	}
}

func (k *task) write(content files) {
	k.t.Helper()
	for name, text := range content {
		path := filepath.Join(k.Dir, name)
		if installed, found := strings.CutPrefix(name, "site/"); found {
			path = filepath.Join(k.site, installed)
		}
		if strings.HasSuffix(name, "train.py") {
			text += hold
		}
		must.Succeed(k.t, os.MkdirAll(filepath.Dir(path), 0o755))
		must.Succeed(k.t, os.WriteFile(path, []byte(text), 0o755))
	}
}

// start begins the next run, with a restart count.
func (k *task) start(restarts int) {
	k.run++
	spec := k.spec
	spec.Env = maps.Clone(spec.Env)
	spec.Env["HEDDLE_RESTART_COUNT"] = strconv.Itoa(restarts)
	k.Run(k.run, spec)
}

// startHeld begins a run that goes on, and returns the pids of its scripts once they are at their ends.
func (k *task) startHeld(scripts int) (pids []int) {
	k.t.Helper()
	marks := func() []string { return must.Get(filepath.Glob(k.env + "/hold?*"))(k.t) }
	for _, mark := range marks() {
		must.Succeed(k.t, os.Remove(mark))
	}
	must.Succeed(k.t, os.WriteFile(k.env+"/hold", nil, 0o644))
	k.start(k.run + 1)
	must.Eventually(k.t, "the end of the script", func() bool { return len(marks()) == scripts })
	for _, mark := range marks() {
		pids = append(pids, must.Get(strconv.Atoi(strings.TrimPrefix(mark, k.env+"/hold")))(k.t))
	}
	return pids
}

func (k *task) await(what string, wanted func(framework.Warmth) bool) protocol.Report {
	k.t.Helper()
	return k.Await(what, func(r protocol.Report) bool { return r.Run == k.run && wanted(r.Standby.Warmth) })
}

func (k *task) awaitReady() protocol.Report {
	k.t.Helper()
	return k.await("ready standbys", func(w framework.Warmth) bool { return w.StandbyReady })
}

// importers lists the processes that have imported heavy.
func (k *task) importers() (pids []int) {
	text, _ := os.ReadFile(k.env + "/imports")
	for word := range strings.FieldsSeq(string(text)) {
		pids = append(pids, must.Get(strconv.Atoi(word))(k.t))
	}
	return pids
}

// result is all that a user sees of a run.
type result struct {
	Stdout, Stderr string
	Code           int
}

// finish runs the command to its end, as the first restart.
func (k *task) finish() (result, framework.Warmth) {
	k.t.Helper()
	must.Succeed(k.t, os.RemoveAll(k.env+"/hold"))
	k.start(1)
	report := k.AwaitPhase(k.run, protocol.Exited)
	return result{k.Log(tasklog.Name(k.run, tasklog.Stdout)), k.Log(tasklog.Name(k.run, tasklog.Stderr)), report.Exit.Code}, report.Standby.Warmth
}
