package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestEachProcessHasItsRank(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{GPUs: true}, func(t *testing.T, server *harness.Server) {
		output := server.Output("run", "--no-folder", "-n", "2", "--gpus", "2", "--procs", "gpu", "--runtime", "pytorch", "--",
			`set -- ${CUDA_VISIBLE_DEVICES//,/ }; echo $RANK of $WORLD_SIZE, $LOCAL_RANK of $LOCAL_WORLD_SIZE in $GROUP_RANK, $# GPUs`)
		must.Equal(t, "the output", slices.Sorted(strings.Lines(output)), []string{
			"worker/0 | [rank 0] 0 of 4, 0 of 2 in 0, 2 GPUs\n", "worker/0 | [rank 1] 1 of 4, 1 of 2 in 0, 2 GPUs\n",
			"worker/1 | [rank 2] 2 of 4, 0 of 2 in 1, 2 GPUs\n", "worker/1 | [rank 3] 3 of 4, 1 of 2 in 1, 2 GPUs\n",
		})
	})
}

func TestTheRankThatFailedFirstIsNamed(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		result := server.Run("run", "--no-folder", "--name", "job", "-n", "2", "--procs", "2", "--runtime", "tensorflow", "--retries", "1", "--",
			`[ $HEDDLE_RANK = 3 ] || exec sleep 600; echo "$TF_CONFIG"; echo broken >&2; exit 7`)
		must.Equal(t, "the exit status", result.Code, 7)
		must.Contain(t, result.Stderr, "worker/1 (rank 3) ended with exit code 7")
		status := server.Job("job").Snapshot().Status
		must.Contain(t, status.RestartReason, "task worker/1 (rank 3)")
		must.Contain(t, *status.TriggerMessage, "worker/1 (rank 3) failed")
		must.Contain(t, *status.ExitDiagnostics, "[rank 3] broken")

		ports := slices.DeleteFunc(strings.Split(result.Stdout, `"`), func(word string) bool { return !strings.HasPrefix(word, "127.") })
		must.Equal(t, "distinct addresses in two generations", len(slices.Compact(slices.Sorted(slices.Values(ports)))), 8)
	})
}

func TestSeveralGPUsForOneProcessDrawAHint(t *testing.T) {
	server := startEmbedded(t, harness.Options{})
	for flags, want := range map[string]int{
		"-n 2 --gpus 2 --runtime pytorch -- true":       1,
		"--gpus 2 --runtime pytorch --procs 1 -- true":  0,
		"--gpus 1 --runtime pytorch -- true":            0,
		"--gpus 2 --runtime jax -- true":                0,
		"--gpus 2 --runtime pytorch -- true torchrun x": 0,
	} {
		result := server.Run(append([]string{"run"}, strings.Fields(flags)...)...)
		must.Equal(t, flags, strings.Count(result.Stderr, "--procs gpu"), want)
	}
}

func TestEveryPlannedStopLetsTheProgramSave(t *testing.T) {
	const saver = `bash -c 'trap "kill -0 $helper && echo saved; exit" TERM; echo >$SCRATCH/up$TASK_INDEX; sleep 600 & wait'`
	const command = `sleep 600 & export helper=$!; ` + saver + ` | tee -a $SCRATCH/log$TASK_INDEX; touch $SCRATCH/next`
	server := startEmbedded(t, harness.Options{})
	for name, stop := range map[string]func(*harness.Job){
		"stop": (*harness.Job).Stop,
		"migration": func(job *harness.Job) {
			must.Succeed(t, server.Migrate(t.Context(), job.Name, *job.Task("worker", 1).ContainerID, framework.AnyLevel))
		},
		"scaling": func(job *harness.Job) { must.Succeed(t, server.Scale(t.Context(), job.Name, "worker", 1)) },
		"limit": func(job *harness.Job) {
			job.Put(workers(2, command, func(d *framework.Descriptor) { d.MaxRunTimeSec = 1 }))
		},
	} {
		job := submit(server, name, workers(2, command))
		job.AwaitFile("up1")
		stop(job)
		must.Equal(t, name, job.AwaitFile("log1"), "saved")
		job.Stop()
		job.AwaitEnd()
		if _, err := os.Stat(filepath.Join(job.Dir, "next")); err == nil {
			t.Errorf("after the %s, the shell ran its next command", name)
		}
	}
	must.Eventually(t, "the end of every process", func() bool { return len(server.ContainerPIDs()) == 0 })
}
