package training

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func example(t *testing.T, name string) string {
	root := must.Get(shareddata.RepositoryRoot())(t)
	return filepath.Join(root, "examples", name)
}

// python is the path of an interpreter.
type python string

// pythonWith returns the interpreter that a variable names, if it has the module.
func pythonWith(t *testing.T, variable, module string) python {
	const find = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"
	path, err := exec.LookPath(cmp.Or(os.Getenv(variable), "python3"))
	if err == nil {
		err = exec.Command(path, "-c", find, module).Run()
	}
	if err != nil {
		shareddata.Missing(t, fmt.Sprintf("set %s to a Python that has %s: %v", variable, module, err))
	}
	return python(path)
}

func pytorch(t *testing.T) python { return pythonWith(t, "HEDDLE_TEST_PYTHON", "torch") }

// path is a PATH on which the interpreter and its scripts come first.
func (p python) path() string { return filepath.Dir(string(p)) + ":" + os.Getenv("PATH") }

// runExample runs a descriptor as a user would, and returns its tasks' output.
func (p python) runExample(t *testing.T, setup harness.Setup, name string) string {
	return harness.Start(t, setup, harness.Options{}).Output("run", "--env", "PATH="+p.path(), example(t, name))
}

// find returns the pattern's group at its last match.
func find(t *testing.T, pattern, text string) string {
	t.Helper()
	matches := regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1)
	if matches == nil {
		t.Fatalf("nothing matches %q in:\n%s", pattern, text)
	}
	return matches[len(matches)-1][1]
}
