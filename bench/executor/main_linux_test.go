package executor

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "flood" {
		flood(os.Args[2:])
		return
	}
	os.Exit(harness.Main(m))
}

// nodeBinary is a copy of heddle that shares no page with any other, as each
// application has on each node.
func nodeBinary(b *testing.B) string {
	path := filepath.Join(b.TempDir(), "heddle")
	must.Succeed(b, exec.Command("cp", harness.Binary(b), path).Run())
	return path
}

// cpuTime sums the live threads of the processes. Go never ends a thread.
func cpuTime(b *testing.B, pids ...int) (total time.Duration) {
	for _, pid := range pids {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		if len(threads) == 0 {
			b.Fatalf("process %d has no scheduler statistics: %v", pid, err)
		}
		for _, thread := range threads {
			total += time.Duration(numberAfter(b, thread, ""))
		}
	}
	return total
}

func numberAfter(b *testing.B, path, label string) int64 {
	text := must.Get(os.ReadFile(path))(b)
	_, rest, found := strings.Cut(string(text), label)
	if !found {
		b.Fatalf("%s lacks %q", path, label)
	}
	return must.Get(strconv.ParseInt(strings.Fields(rest)[0], 10, 64))(b)
}

func atMost(b *testing.B, what string, value, target float64) {
	if value > target {
		b.Errorf("%s is %.3g, which misses the target of %g", what, value, target)
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
