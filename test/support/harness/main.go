package harness

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"testing"

	"github.com/heddle/heddle/test/rig"
)

// minParallel is above a small machine's cores, since these tests mostly wait.
const minParallel = 6

// runDir holds what lasts as long as the test binary. It is empty without Main.
var runDir string

// Main runs a package's tests and returns their exit code. It includes [rig.Main].
func Main(m *testing.M) int {
	if os.Getenv(cleanerVariable) != "" {
		return runCleaner(os.Stdin)
	}
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "harness:", err)
		return 1
	}
	return code
}

func run(m *testing.M) (code int, err error) {
	// The command line is parsed later, and so still wins.
	if err := flag.Set("test.parallel", strconv.Itoa(max(runtime.GOMAXPROCS(0), minParallel))); err != nil {
		return 0, err
	}
	runDir, err = os.MkdirTemp("", "heddle-test-")
	if err != nil {
		return 0, err
	}
	dismiss, err := startCleaner()
	if err != nil {
		return 0, err
	}
	code = rig.Main(m)
	return code, dismiss()
}

// Setup is a choice of store and cluster.
type Setup string

// The set-ups.
const (
	// Embedded needs nothing but the binary.
	Embedded Setup = "embedded"
	// ZooKeeper is real ZooKeeper with the embedded ResourceManager.
	ZooKeeper Setup = "zookeeper"
	// Hadoop is real ZooKeeper with real Hadoop.
	Hadoop Setup = "hadoop"
)

var (
	// All is every set-up.
	All = []Setup{Embedded, ZooKeeper, Hadoop}
	// Clusters is for behaviour that cannot depend on the store.
	Clusters = []Setup{Embedded, Hadoop}
)

// On is like [In], and starts a server in each set-up.
func On(t *testing.T, setups []Setup, options Options, test func(*testing.T, *Server)) {
	t.Helper()
	In(t, setups, func(t *testing.T, setup Setup) { test(t, Start(t, setup, options)) })
}

// In runs test in the given set-ups, in parallel with each other and with other tests.
func In(t *testing.T, setups []Setup, test func(*testing.T, Setup)) {
	t.Helper()
	t.Parallel()
	for _, setup := range setups {
		t.Run(string(setup), func(t *testing.T) {
			t.Parallel()
			test(t, setup)
		})
	}
}
