package executor

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

const checkpointBytes = 2 << 30

// BenchmarkCheckpoint times the saving of one large file by a job on Hadoop, from just before
// its command ends until its task has completed. The targets are 1.5 times a plain copy to
// the same store, and 64 MiB for the executor.
func BenchmarkCheckpoint(b *testing.B) {
	checkpoint := filepath.Join(b.TempDir(), "checkpoint")
	file := must.Get(os.Create(checkpoint))(b)
	defer file.Close()
	must.Get(io.CopyN(file, rand.Reader, checkpointBytes))(b)
	must.Succeed(b, file.Sync())

	b.Run("HDFS", func(b *testing.B) {
		server := harness.Start(b, harness.Hadoop, harness.Options{HDFS: true})
		files := must.Get(hdfs.New(hdfs.Config{Address: server.Cluster.NameNodeAddress()}))(b)
		name := server.Root + "/plain"
		compareSaving(b, server, checkpoint,
			func() error { return files.Upload(b.Context(), name, file) },
			func() error { return files.Tree(name).RemoveAll(b.Context(), ".") })
	})
	b.Run("BlobFolder", func(b *testing.B) {
		server := harness.Start(b, harness.Hadoop, harness.Options{})
		name := filepath.Join(server.Flags[slices.Index(server.Flags, "--blob-dir")+1], "plain")
		compareSaving(b, server, checkpoint,
			func() error {
				return exec.Command("sh", "-c", `cp --reflink=never "$0" "$1" && sync "$1"`, checkpoint, name).Run()
			},
			func() error { return os.Remove(name) })
	})
}

func compareSaving(b *testing.B, server *harness.Server, checkpoint string, plainCopy, removeCopy func() error) {
	var plain, saved []float64
	peak := 0.0
	for b.Loop() {
		must.Succeed(b, exec.Command("sync").Run())
		began := time.Now()
		must.Succeed(b, plainCopy())
		plain = append(plain, time.Since(began).Seconds())
		must.Succeed(b, removeCopy())

		seconds, mebibytes := save(b, server, checkpoint, fmt.Sprint("save-", len(plain)))
		saved = append(saved, seconds)
		peak = max(peak, mebibytes)
	}
	ratio := median(saved) / median(plain)
	atMost(b, "the time against a plain copy", ratio, 1.5)
	atMost(b, "the executor's peak MiB", peak, 64)
	b.ReportMetric(median(plain), "plain-s")
	b.ReportMetric(median(saved), "saved-s")
	b.ReportMetric(ratio, "ratio")
	b.ReportMetric(peak, "executor-MiB")
	b.ReportMetric(peakMiB(server.PID()), "server-MiB")
	b.ReportMetric(0, "ns/op")
}

func save(b *testing.B, server *harness.Server, checkpoint, name string) (seconds, mebibytes float64) {
	job := server.Submit(name, fmt.Sprintf(`
		taskRoles:
		  main: {taskNumber: 1, taskService: {entryPoint: 'until [ -e $SCRATCH/go ]; do sleep 0.01; done; ln %s $HEDDLE_OUTPUT_DIR'}}`, checkpoint))
	executor := job.ExecutorPID(job.AwaitRunning(1)[0])
	must.Succeed(b, exec.Command("sync").Run())
	began := time.Now()
	job.Touch("go")
	job.AwaitTask("main", 0, "its end", func(task framework.TaskStatus) bool {
		mebibytes = max(mebibytes, peakMiB(executor))
		return task.TaskState == framework.TaskCompleted
	})
	seconds = time.Since(began).Seconds()
	job.AwaitExit(0)
	must.Contain(b, server.Output("outputs", name, "-o", "json"), strconv.Itoa(checkpointBytes))
	server.Output("delete", "--outputs", name)
	return seconds, mebibytes
}

// peakMiB is the most that a process has had resident, or 0 once it has ended.
func peakMiB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes / 1024
}
