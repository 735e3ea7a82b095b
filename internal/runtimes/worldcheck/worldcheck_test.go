package worldcheck

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/runtimes/pyhooks"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

// The checks themselves are tested with the real libraries, in test/training.

func TestPythonStartsAsItWouldWithoutTheCheck(t *testing.T) {
	python, err := exec.LookPath("python3")
	if err != nil {
		shareddata.Missing(t, "python3 is not installed")
	}
	own := t.TempDir()
	must.Succeed(t, os.WriteFile(filepath.Join(own, "sitecustomize.py"), []byte("print('the own one ran')"), 0o644))
	start := func(env map[string]string) string {
		command := exec.Command(python, "-c", "import sys; print(sys.path, sorted(set(sys.modules) - {'sitecustomize'}))")
		command.Env = append(os.Environ(), "PYTHONPATH="+env["PYTHONPATH"], "HEDDLE_PYTHON_HOOKS="+env["HEDDLE_PYTHON_HOOKS"])
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return string(output)
	}
	for runtime, plain := range map[framework.Runtime]map[string]string{framework.PyTorch: {}, framework.JAX: {"PYTHONPATH": own}, "unwatched": {}} {
		checked := maps.Clone(plain)
		if err := Install(t.TempDir(), runtime, checked); err != nil || maps.Equal(checked, plain) {
			t.Fatalf("nothing was installed: %v", err)
		}
		must.Equal(t, "Python's start", start(checked), start(plain))
		pyhooks.Uninstall(checked)
		must.Equal(t, "the environment that is left", checked, plain)
	}
}

func TestTheCheckCanBeSwitchedOff(t *testing.T) {
	env := map[string]string{switchVariable: "0"}
	must.Succeed(t, Install(t.TempDir(), framework.JAX, env))
	must.Equal(t, "the environment", env, map[string]string{switchVariable: "0"})
}
