package harness

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

// BinaryVariable names a heddle binary to test in place of the work tree's.
const BinaryVariable = "HEDDLE_TEST_BINARY"

// Binary returns the path of the heddle binary.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv(BinaryVariable); path != "" {
		return path
	}
	return Build(t, "./cmd/heddle")
}

// builds maps a build's key to a func() (string, error) that does it once.
var builds sync.Map

// Build compiles a main package, named from the repository's root, and returns
// the program's path. Test packages share the work. There is no race detector
// in it, which would slow every one of a test's processes.
func Build(t testing.TB, pkg string, flags ...string) string {
	t.Helper()
	needMain(t)
	root := must.Get(shareddata.RepositoryRoot())(t)
	key := fmt.Sprintf("%.6x", sha256.Sum256(fmt.Appendln(nil, root, pkg, flags)))
	once, _ := builds.LoadOrStore(key, sync.OnceValues(func() (string, error) { return build(root, key, pkg, flags) }))
	return must.Get(once.(func() (string, error))())(t)
}

func needMain(t testing.TB) {
	t.Helper()
	if runDir == "" {
		t.Fatal("the package needs: func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }")
	}
}

// build keeps its result from run to run, so that go build can find it up to date.
func build(root, key, pkg string, flags []string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	shared := filepath.Join(cache, "heddle", "test-builds", key)
	if err := os.MkdirAll(filepath.Dir(shared), 0o755); err != nil {
		return "", err
	}
	lock, err := lockFile(shared + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	command := exec.Command("go", append(append([]string{"build", "-race=false", "-buildvcs=false", "-o", shared}, flags...), pkg)...)
	command.Dir = root
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	// A copy keeps this run on one build. Another process writes it: one that this
	// process had open could be inherited by a fork, and then not be executed.
	own := filepath.Join(runDir, key, filepath.Base(pkg))
	if output, err := exec.Command("install", "-D", shared, own).CombinedOutput(); err != nil {
		return "", fmt.Errorf("copy %s: %w\n%s", shared, err, output)
	}
	return own, dependOnSources(root)
}

// dependOnSources reads every folder of the repository. Otherwise go test would
// repeat a cached result after a change to code that the test does not import.
func dependOnSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return nil
	})
}
