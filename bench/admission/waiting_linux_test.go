package admission

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

var (
	jobs      = flag.Int("jobs", 1000, "how many jobs wait")
	watchTime = flag.Duration("watch", time.Minute, "how long the server's CPU is measured")
)

const targetPercent = 5

func descriptor(user string, tasks, gpus, memoryMB int, runtime, command string) string {
	return fmt.Sprintf(`{user: {name: %s}, runtime: %q, taskRoles: {worker: {taskNumber: %d, taskService:
		{entryPoint: %q, resource: {cpuNumber: 1, memoryMB: %d, gpuNumber: %d}}}}}`, user, runtime, tasks, command, memoryMB, gpus)
}

// BenchmarkWaiting fills the GPUs, and has ten users' gangs, loose tasks and impossible jobs wait.
func BenchmarkWaiting(b *testing.B) {
	for _, setup := range harness.Clusters {
		b.Run(fmt.Sprint(setup), func(b *testing.B) {
			server := harness.Start(b, setup, harness.Options{GPUs: true})
			nodes := len(must.Get(server.Nodes(b.Context()))(b))
			server.Submit("holder", descriptor("holder", nodes, 4, 256, "", "exec sleep 3600")).AwaitRunning(nodes)
			random := rand.New(rand.NewPCG(1, 1))
			for i := range *jobs {
				user, runtime := fmt.Sprint("user", random.IntN(10)), []string{"", "pytorch"}[random.IntN(2)]
				server.Submit(fmt.Sprint("job-", i), descriptor(user, 1+random.IntN(8), 1+random.IntN(5), 128*(1+random.IntN(16)), runtime, "true"))
			}
			must.Eventually(b, "a reason for every job", func() bool { return countHeld(b, server) == *jobs })

			before, began := cpuSeconds(b, server), time.Now()
			time.Sleep(*watchTime)
			percent := 100 * (cpuSeconds(b, server) - before) / time.Since(began).Seconds()
			must.Equal(b, "the jobs that still wait without an application", countHeld(b, server), *jobs)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(percent, "%core")
			if percent >= targetPercent {
				b.Errorf("%d waiting jobs cost %.1f%% of a core; the target is under %d%%", *jobs, percent, targetPercent)
			}
		})
	}
}

// BenchmarkHandover times one job's end to the submission of the next, which waits for its GPUs.
func BenchmarkHandover(b *testing.B) {
	const row = 8
	for _, setup := range harness.Clusters {
		b.Run(fmt.Sprint(setup), func(b *testing.B) {
			server := harness.Start(b, setup, harness.Options{GPUs: true})
			nodes := len(must.Get(server.Nodes(b.Context()))(b))
			var all []*harness.Job
			for i := range row {
				all = append(all, server.Submit(fmt.Sprint("job-", i), descriptor("alice", nodes, 4, 256, "pytorch", "sleep 2")))
			}
			var gaps []int64
			var lastEnd int64
			for i, job := range all {
				final := job.AwaitExit(0)
				if i > 0 {
					gaps = append(gaps, *final.Status.ApplicationLaunchedTimestamp-lastEnd)
				}
				for _, task := range final.Tasks {
					lastEnd = max(lastEnd, *task.CompletedTimestamp)
				}
			}
			slices.Sort(gaps)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(gaps[len(gaps)/2]), "median-ms")
			b.ReportMetric(float64(gaps[len(gaps)-1]), "worst-ms")
		})
	}
}

func countHeld(b *testing.B, server *harness.Server) (held int) {
	for _, job := range must.Get(server.List(b.Context(), client.ListOptions{Limit: *jobs + 1}))(b).Summaries {
		if job.FrameworkState == framework.FrameworkWaiting && job.WaitingReason != "" {
			held++
		}
	}
	return held
}

func cpuSeconds(b *testing.B, server *harness.Server) float64 {
	return must.Get(must.Get(procfs.NewProc(server.PID()))(b).Stat())(b).CPUTime()
}
