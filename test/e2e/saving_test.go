package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// downloaded returns a job's outputs as they arrive on the client.
func downloaded(t *testing.T, server *harness.Server, job string) map[string]string {
	t.Helper()
	dest, files := t.TempDir(), map[string]string{}
	server.Output("outputs", job, dest)
	must.Succeed(t, fs.WalkDir(os.DirFS(dest), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[name] = string(must.Get(os.ReadFile(filepath.Join(dest, name)))(t))
		}
		return err
	}))
	return files
}

func awaitListed(t *testing.T, server *harness.Server, job *harness.Job, name string) {
	t.Helper()
	must.Eventually(t, name+" among the outputs", func() bool { return strings.Contains(server.Output("outputs", job.Name), name) })
}

func startMirrored(t *testing.T, options harness.Options) *harness.Server {
	t.Helper()
	t.Parallel()
	return harness.Start(t, harness.Hadoop, options)
}

func TestWhatATaskLeavesInItsWorkingFolderIsKept(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{Config: "am: {work-files-mb: 1}"}, func(t *testing.T, server *harness.Server) {
		server.WriteFile("code/untouched.py", "pass")
		server.WriteFile("code/notes.txt", "a")
		server.WriteFile("code/job.sh", `
			printf b >>notes.txt; printf weights >model.pt; head -c 2M /dev/zero >huge.bin
			mkdir -p logs __pycache__ venv; printf 1 >logs/loss; touch __pycache__/x.pyc venv/pyvenv.cfg venv/lib`)
		result := server.Run("run", server.WriteFile("job.yaml", `
			taskRoles:
			  main: {taskNumber: 1, taskService: {sourceLocations: [code], workingDir: code, entryPoint: bash job.sh}}`))
		must.Equal(t, "the status of "+result.String(), result.Code, 0)
		for _, said := range []string{result.Stderr, server.Output("status", "job")} {
			must.Contain(t, said, `"huge.bin" (2MiB)`, "main/0", "1MiB")
		}
		must.Equal(t, "the outputs", downloaded(t, server, "job"), map[string]string{
			"heddle-workdir/main-0/model.pt": "weights", "heddle-workdir/main-0/notes.txt": "ab", "heddle-workdir/main-0/logs/loss": "1",
		})
	})
}

func TestWorkingFoldersAreNotKeptForFrameworkLaunchersClients(t *testing.T) {
	server := startEmbedded(t, harness.Options{Flags: []string{"--launcher-compat"}})
	job := submit(server, "old", workers(1, `touch scratch $HEDDLE_OUTPUT_DIR/result`))
	job.AwaitExit(0)
	must.Equal(t, "the outputs", downloaded(t, server, job.Name), map[string]string{"result": ""})
}

func TestAFileWhoseWriterIsKilledIsNotRestored(t *testing.T) {
	server := startMirrored(t, harness.Options{})
	job := submit(server, "cut", workers(1, `
		cd $HEDDLE_OUTPUT_DIR
		if [ -e model ]; then echo "found" $(ls) $(cat model rows.csv); exit; fi
		printf whole >model
		until [ -e $SCRATCH/saved ]; do sleep 0.1; done
		exec 4>>rows.csv; printf row >&4
		(printf ha; sleep 0.5; echo $BASHPID >$SCRATCH/writer; exec sleep 600) >model &
		wait $!; sleep 1; exit 1`, retries(1)))
	awaitListed(t, server, job, "model")
	job.Touch("saved")
	harness.Signal(t, must.Get(strconv.Atoi(job.AwaitFile("writer")))(t), syscall.SIGKILL)
	job.AwaitExit(0)
	job.AwaitLog("worker", 0, "found model rows.csv wholerow\n")
}

func TestTheOutputFolderKeepsItsPathAndGoesWithItsContainer(t *testing.T) {
	server := startMirrored(t, harness.Options{})
	job := submit(server, "moved", workers(1, `realpath $HEDDLE_OUTPUT_DIR; `+untilDone))
	path := job.AwaitLog("worker", 0, "\n")
	first := job.Task("worker", 0)
	must.Succeed(t, server.Migrate(t.Context(), job.Name, *first.ContainerID, framework.NodeLevel))
	moved := awaitRerun(job, 0, 1)
	must.Equal(t, "the path on another node", job.AwaitLog("worker", 0, "\n"), path)
	harness.Kill(t, job.ExecutorPID(moved))
	job.Touch("done")
	job.AwaitEnd()
	must.Eventually(t, "the folder's removal", func() bool {
		_, err := os.Stat(strings.TrimSpace(path))
		return os.IsNotExist(err)
	})
}

func TestACheckpointOnSIGTERMIsStored(t *testing.T) {
	server := startMirrored(t, harness.Options{HDFS: true})
	job := submit(server, "stopped", workers(2, `
		trap '(printf sa; sleep 0.3; printf ved) >$HEDDLE_OUTPUT_DIR/shard$TASK_INDEX; exit 143' TERM
		echo ready; sleep 600 & wait`, gangRestart))
	for index := range 2 {
		job.AwaitLog("worker", index, "ready")
	}
	server.Output("stop", job.Name)
	must.Equal(t, "the outputs", downloaded(t, server, job.Name), map[string]string{"shard0": "saved", "shard1": "saved"})
}

func TestADeletedJobSavesItsLastWords(t *testing.T) {
	server := startMirrored(t, harness.Options{})
	job := submit(server, "deleted", workers(1, `trap 'printf last >$HEDDLE_OUTPUT_DIR/words; exit' TERM; echo ready; sleep 600 & wait`))
	job.AwaitLog("worker", 0, "ready")
	server.Output("delete", job.Name)
	awaitListed(t, server, job, "words")
}

func TestTasksThatNeverStopWritingAreSavedWhileTheyRun(t *testing.T) {
	server := startMirrored(t, harness.Options{})
	job := submit(server, "busy", workers(2, `
		cd $HEDDLE_OUTPUT_DIR
		until [ -e $SCRATCH/done ]; do echo $((++step)) >step$TASK_INDEX; done`, gangRestart))
	awaitListed(t, server, job, "step0")
	awaitListed(t, server, job, "step1")
	job.Touch("done")
	must.Equal(t, "the restarts", job.AwaitExit(0).Status.RestartCount, 0)
}

func TestAJobWaitsForItsStore(t *testing.T) {
	server := startMirrored(t, harness.Options{})
	job := submit(server, "patient", workers(1, untilDone+`; printf weights >$HEDDLE_OUTPUT_DIR/model; echo written`))
	job.AwaitRunning(1)
	mend := breakStore(t, server, job)
	job.Touch("done")
	waiting := job.Await("a warning", func(s client.Snapshot) bool {
		return s.Status.OutputWarning != "" && s.Tasks[0].Activity == framework.Saving
	})
	must.Contain(t, waiting.Status.OutputWarning, "cannot be stored", "not a directory")
	job.AwaitReported()
	harness.Kill(t, job.MasterPID())
	mend()
	final := job.AwaitExit(0)
	must.Equal(t, "the warning", final.Status.OutputWarning, "")
	must.Equal(t, "the task's attempt", final.Tasks[0].Attempt, 0)
	must.Equal(t, "the outputs", downloaded(t, server, job.Name), map[string]string{"model": "weights"})
}

func TestAJobWhoseOutputsCannotBeStoredFails(t *testing.T) {
	server := startMirrored(t, harness.Options{Config: "am: {output-patience: 1s}"})
	job := submit(server, "unlucky", workers(1, untilDone+`; printf weights >$HEDDLE_OUTPUT_DIR/model`))
	job.AwaitRunning(1)
	breakStore(t, server, job)
	job.Touch("done")
	job.AwaitExit(framework.ExitOutputsNotStored)
	must.Contain(t, server.Output("status", job.Name), fmt.Sprint(framework.ExitOutputsNotStored), "not a directory")
}

// breakStore puts a file where the server stages a job's outputs.
func breakStore(t *testing.T, server *harness.Server, job *harness.Job) (mend func()) {
	blobs := server.Flags[slices.Index(server.Flags, "--blob-dir")+1]
	places := must.Get(filepath.Glob(filepath.Join(blobs, "outputs", job.Name+"-*")))(t)
	must.Equal(t, "the job's places", len(places), 1)
	obstacle := filepath.Join(places[0], ".heddle-saving")
	must.Succeed(t, os.WriteFile(obstacle, nil, 0o644))
	return func() { must.Succeed(t, os.Remove(obstacle)) }
}
