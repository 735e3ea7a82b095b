package executor

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shell"
)

const stampScript = `import os, time; os.write(1, f"running at {time.time_ns()}\n".encode())`

// BenchmarkColdStart times from the command to the first line of Python in the
// later of two ranks. Heddle starts with no server and an empty data folder.
func BenchmarkColdStart(b *testing.B) {
	python := must.Get(exec.LookPath(cmp.Or(os.Getenv("HEDDLE_TEST_PYTHON"), "python3")))(b)
	var heddle, torchrun []float64
	for b.Loop() {
		sandbox := harness.NewSandbox(b)
		script := sandbox.WriteFile("stamp.py", stampScript)
		heddle = append(heddle, untilBothRun(b, func() string {
			return sandbox.Output("run", "-n", "2", "--runtime", "pytorch", "--", python, script)
		}))
		torchrun = append(torchrun, untilBothRun(b, func() string {
			return shell.Output(b, exec.Command(filepath.Join(filepath.Dir(python), "torchrun"), "--nproc-per-node", "2", script))
		}))
	}
	b.ReportMetric(median(heddle), "heddle-s")
	b.ReportMetric(median(torchrun), "torchrun-s")
	b.ReportMetric(median(heddle)/median(torchrun), "time-ratio")
	b.ReportMetric(0, "ns/op")
	atMost(b, "the ratio of times", median(heddle)/median(torchrun), 1)
}

func untilBothRun(b *testing.B, launch func() string) (seconds float64) {
	began := time.Now()
	output := launch()
	stamps := regexp.MustCompile(`running at (\d+)`).FindAllStringSubmatch(output, -1)
	if len(stamps) != 2 {
		b.Fatalf("want two ranks:\n%s", output)
	}
	for _, stamp := range stamps {
		nanoseconds := must.Get(strconv.ParseInt(stamp[1], 10, 64))(b)
		seconds = max(seconds, time.Unix(0, nanoseconds).Sub(began).Seconds())
	}
	return seconds
}
