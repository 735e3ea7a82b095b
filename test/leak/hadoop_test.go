//go:build soak

package leak

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// afterRestartsOnHadoop bounds the growth of an AM in a container. Its disk is its log.
var afterRestartsOnHadoop = usage{ResidentMiB: 24, Goroutines: 20, Files: 20, DiskMiB: 8}

// An AM on Hadoop has connections to the RM and the nodes that one in a server has not.
func TestTaskRestartsLeakNothingInAContainer(t *testing.T) {
	job := submitRestless(harness.Start(t, harness.Hadoop, harness.Options{Config: quickRetries, GPUs: true}))
	job.AwaitReported()
	before := endAndRead(t, job.MasterPID())
	master := job.MasterPID()
	failRepeatedly(t, job)
	must.Equal(t, "the AM's process", job.MasterPID(), master)
	after := endAndRead(t, master)
	t.Logf("before: %s\nafter:  %s", before, after)
	if !after.within(before, afterRestartsOnHadoop) {
		t.Errorf("that has grown by more than: %s", afterRestartsOnHadoop)
	}
}

// endAndRead measures an AM, whose goroutines show only in the dump with which it dies.
func endAndRead(t *testing.T, pid int) usage {
	time.Sleep(5 * time.Second) // It sheds the pages that only its start has touched.
	process := must.Get(procfs.NewProc(pid))(t)
	stat := must.Get(process.Stat())(t)
	files := must.Get(process.FileDescriptorsLen())(t)
	logFile := must.Get(filepath.EvalSymlinks(fmt.Sprintf("/proc/%d/fd/2", pid)))(t)

	harness.Signal(t, pid, syscall.SIGQUIT)
	harness.AwaitGone(t, pid)
	text := must.Get(os.ReadFile(logFile))(t)
	log, dump, _ := strings.Cut(string(text), "SIGQUIT")
	goroutines := len(regexp.MustCompile(`(?m)^goroutine \d+ `).FindAllString(dump, -1))
	if goroutines == 0 {
		t.Fatalf("%s holds no dump", logFile)
	}
	return usage{
		ResidentMiB: float64(stat.ResidentMemory()) / mebibyte, Goroutines: float64(goroutines),
		Files: float64(files), DiskMiB: float64(len(log)) / mebibyte,
	}
}
