package training

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestAScriptWithADataLoaderSavesWhenStopped(t *testing.T) {
	interpreter := pytorch(t)
	t.Parallel()
	for setup, launchers := range map[harness.Setup][]string{harness.Embedded: {"python", "torchrun --nproc-per-node 2"}, harness.Hadoop: {"python"}} {
		t.Run(string(setup), func(t *testing.T) {
			server := harness.Start(t, setup, harness.Options{})
			for i, launcher := range launchers {
				saveWhenStopped(t, server.Job(fmt.Sprint("saver-", i)), interpreter, launcher, i+1)
			}
		})
	}
}

func TestTorchrunInAScriptSharesTheTasksCPUs(t *testing.T) {
	path := pytorch(t).path()
	t.Parallel()
	server := harness.Start(t, harness.Embedded, harness.Options{})
	server.Env = slices.DeleteFunc(server.Env, func(entry string) bool { return strings.HasPrefix(entry, "OMP_NUM_THREADS=") })
	script := server.WriteFile("launch.sh", "torchrun --nproc-per-node 2 --no-python printenv OMP_NUM_THREADS")
	threads := server.Output("run", "--cpus", "8", "--runtime", "pytorch", "-e", "PATH="+path, "--", "bash", script)
	must.Equal(t, "the workers' threads", threads, "4\n4\n")
}

// saveWhenStopped runs one task, whose launcher starts so many ranks.
func saveWhenStopped(t *testing.T, job *harness.Job, interpreter python, launcher string, ranks int) {
	script := must.Get(filepath.Abs("testdata/save_on_stop.py"))(t)
	descriptor := world{tasks: 1, command: launcher + " " + script + " 2>&1 | tee log"}.descriptor(t, interpreter)
	descriptor.TaskRoles["worker"].TaskService.StopGraceSec = new(600)
	job.Put(descriptor)
	for rank := range ranks {
		job.AwaitFile(fmt.Sprint("training", rank))
	}
	job.Stop()
	job.AwaitEnd()
	must.Equal(t, "the checkpoint under "+launcher, job.File("checkpoint"), "after 1 signal\n")
}
