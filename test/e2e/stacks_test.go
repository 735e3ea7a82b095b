package e2e

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

// In oddRank, rank 2 waits in native code that holds the GIL, and that any signal would end.
const oddRank = `
	import ctypes, os, signal, sys, time
	from pathlib import Path
	scratch, rank = Path(os.environ["SCRATCH"]), os.environ["HEDDLE_RANK"]
	def load_batch():
	    (scratch / "pid").write_text(str(os.getpid()))
	    ctypes.PyDLL(None).pause()
	    sys.exit("the native call was cut short")
	def wait_for_the_others():
	    time.sleep(600)
	def stop(*_):
	    (scratch / ("stopped-" + rank)).write_text("by SIGTERM")
	    sys.exit(0)
	signal.signal(signal.SIGTERM, stop)
	Path(os.environ["HEDDLE_PROGRESS_FILE"]).touch()
	load_batch() if rank == sys.argv[1] else wait_for_the_others()`

func pythonJob(t *testing.T, server *harness.Server, argument string, edits ...func(*framework.Descriptor)) *framework.Descriptor {
	if _, err := exec.LookPath("python3"); err != nil {
		shareddata.Missing(t, err.Error())
	}
	d := workers(2, "python3 "+server.WriteFile("train.py", oddRank)+" "+argument, edits...)
	worker(d).TaskService.Processes = 2
	return d
}

func TestStacksShowTheOddRankWithoutHarm(t *testing.T) {
	harness.In(t, harness.Clusters, func(t *testing.T, setup harness.Setup) {
		server := harness.Start(t, setup, harness.Options{})
		descriptor := pythonJob(t, server, "2")
		descriptor.TaskRoles["shell"] = smallRole(1, "sleep 600")
		job := submit(server, "stuck", descriptor)
		before := job.AwaitRunning(3)
		var found framework.Stacks
		must.Eventually(t, "the ranks to hang", func() bool {
			must.Succeed(t, json.Unmarshal([]byte(server.Output("stacks", "stuck", "-o", "json")), &found))
			return len(found.Ranks) == 2 && len(found.Ranks[1].Processes) == 3 && job.File("pid") != ""
		})
		must.Contain(t, server.Output("stacks", "stuck"),
			"rank 2 (worker/1 on ", "pid "+job.File("pid")+") is not where the other 3 ranks are", "in load_batch\n",
			"Ranks 0, 1, 3 (worker/0, worker/1):", "in wait_for_the_others\n", "(shell/0 on ", "it is not Python")
		untouched(t, job.AwaitRunning(3), before)
		job.Stop()
		job.AwaitEnd()
		fails(t, server.Run("stacks", "stuck"), "has ended")
	})
}

func TestAHangReportNamesARankOnlyOnEvidence(t *testing.T) {
	server := startEmbedded(t, harness.Options{})
	odd := submit(server, "odd", pythonJob(t, server, "2", gangRestart, progressTimeout(2, 60)))
	alike := submit(server, "alike", pythonJob(t, server, "none", gangRestart, retries(1), progressTimeout(2, 60)))

	status := odd.AwaitExit(framework.ExitTaskHung).Status
	must.Equal(t, "the task and rank", []int{*status.TriggerTaskIndex, *status.TriggerRank}, []int{1, 2})
	must.Contain(t, server.Output("status", "odd"), "worker/1 (rank 2)", "stands out", "in load_batch\n", "Ranks 0, 1, 3", "in wait_for_the_others\n")
	for _, rank := range []string{"0", "1", "2", "3"} {
		must.Equal(t, "the end of rank "+rank, odd.File("stopped-"+rank), "by SIGTERM")
	}
	must.Contain(t, server.Output("logs", "odd", "--stream", string(client.Stderr)), "the stacks at the hang", "in load_batch\n")

	status = alike.AwaitExit(framework.ExitTaskHung).Status
	must.Equal(t, "the restarts", status.RestartCount, 1)
	must.Equal(t, "the task", status.TriggerTaskIndex, nil)
	must.Contain(t, status.RestartReason, "the gang hung", "No rank stands out")
	must.Equal(t, "the reason names a task", strings.Contains(status.RestartReason, "worker"), false)
	must.Contain(t, *status.ExitDiagnostics, "The gang hung", "Ranks 0-3", "in wait_for_the_others")
}
