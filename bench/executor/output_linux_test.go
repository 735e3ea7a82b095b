package executor

import (
	"bytes"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/heddle/heddle/bench/internal/benchkit"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/executortest"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

const (
	bytesPerSecond = 100e6
	floodBytes     = 200e6
	rateTolerance  = 0.25
	// logLimit makes the logs rotate during each flood.
	logLimit = 128 << 20
)

// BenchmarkOutput runs a task that computes between writes just enough to produce
// 100 MB a second, in turns under an executor and with a file as its stdout, which
// is what YARN alone gives it. The target is a ratio of 1.10.
func BenchmarkOutput(b *testing.B) {
	self := must.Get(os.Executable())(b)
	for _, size := range []int{256, 4 << 10, 64 << 10} {
		b.Run(fmt.Sprint(size, "-byte-writes"), func(b *testing.B) {
			c := executortest.Start(b, harness.Binary(b))
			command := func(work int) string { return fmt.Sprintf("exec '%s' flood %d %d", self, size, work) }
			work := calibrate(func(work int) cost { return toFile(b, command(work)) }, size)
			var rates, wall, cpu, own []float64
			for run := 0; b.Loop(); run++ {
				peer, before := toFile(b, command(work)), cpuTime(b, c.PID)
				c.Run(run, protocol.Spec{EntryPoint: command(work), LogLimitBytes: logLimit})
				under := parseCost(b, c.AwaitExit(run).StderrTail)
				rates = append(rates, floodBytes/1e6/peer.wall)
				wall = append(wall, under.wall/peer.wall)
				cpu = append(cpu, under.cpu/peer.cpu)
				own = append(own, 100*(cpuTime(b, c.PID)-before).Seconds()/(floodBytes/bytesPerSecond))
			}
			if rate := median(rates); math.Abs(rate*1e6/bytesPerSecond-1) > rateTolerance {
				b.Fatalf("the flood was calibrated badly: it wrote %.0f MB a second to a file", rate)
			}
			b.ReportMetric(median(rates), "file-MB/s")
			b.ReportMetric(median(wall), "time-ratio")
			b.ReportMetric(median(cpu), "task-CPU-ratio")
			b.ReportMetric(median(own), "executor-%core")
			b.ReportMetric(0, "ns/op")
			atMost(b, "the ratio of times", median(wall), 1.10)
		})
	}
}

// calibrate finds the work per write at which a flood to a file has the wanted rate.
// It takes the least of several costs, because the first writes to fresh memory can
// cost more than the sample's work.
func calibrate(measure func(work int) cost, sample int) int {
	least := func(work int) float64 { return min(measure(work).cpu, measure(work).cpu, measure(work).cpu) }
	writing, working := least(0), least(sample)
	return max(int(float64(sample)*(floodBytes/bytesPerSecond-writing)/(working-writing)), 0)
}

// cost is a flood's duration and CPU time, in seconds.
type cost struct{ wall, cpu float64 }

func parseCost(b *testing.B, stderr string) (c cost) {
	if _, err := fmt.Sscan(stderr, &c.wall, &c.cpu); err != nil {
		b.Fatalf("the flood said %q", stderr)
	}
	return c
}

func toFile(b *testing.B, command string) cost {
	path := filepath.Join(b.TempDir(), "stdout")
	defer os.Remove(path)
	stderr := must.Get(exec.Command("bash", "-c", command+` >"$0"`, path).CombinedOutput())(b)
	return parseCost(b, string(stderr))
}

// flood is the task. Its arguments are the size of a write and the work before each.
func flood(arguments []string) {
	size, _ := strconv.Atoi(arguments[0]) // The benchmark writes both.
	work, _ := strconv.Atoi(arguments[1])
	line := append(bytes.Repeat([]byte("x"), size-1), '\n')
	state, began, cpuBefore := uint64(1), time.Now(), benchkit.CPUTime()
	for range floodBytes / size {
		for range work {
			state = state*6364136223846793005 ^ state>>29
		}
		line[0] = 'a' + byte(state%26)
		if _, err := os.Stdout.Write(line); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Fprintln(os.Stderr, time.Since(began).Seconds(), (benchkit.CPUTime() - cpuBefore).Seconds())
}
