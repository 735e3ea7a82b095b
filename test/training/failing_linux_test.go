package training

import (
	"path/filepath"
	"testing"

	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// Rank 1 fails. Its launcher would by itself notice that in an hour, and does not exit until rank 0 has been told to stop.
func TestAGangStopsWhileAFailedTorchrunStillReports(t *testing.T) {
	interpreter := pytorch(t)
	t.Parallel()
	server := harness.Start(t, harness.Embedded, harness.Options{})
	customize := server.WriteFile("sitecustomize.py", `import atexit, os, sys, time
def linger():
    while not os.path.exists(os.environ["SCRATCH"] + "/stopped"):
        time.sleep(0.01)
if sys.argv[0].endswith("torchrun"):
    atexit.register(linger)
`)
	worker := server.WriteFile("worker.sh", `cd "$SCRATCH"
trap 'touch stopped; exit' TERM
touch "ready$RANK"
until [ "$RANK" = 1 ] && [ -e ready0 ]; do sleep 0.01; done
exit 7`)
	descriptor := world{}.descriptor(t, interpreter)
	descriptor.Env["PYTHONPATH"] = filepath.Dir(customize)
	service := &descriptor.TaskRoles["worker"].TaskService
	service.EntryPoint = "torchrun --monitor-interval 3600 --no-python bash " + worker
	service.StopGraceSec = new(600)
	job := server.Job("lingering").Put(descriptor)

	end := job.AwaitEnd().Status
	must.Equal(t, "the exit code", *end.ExitCode, 1)
	must.Equal(t, "the task that is blamed", ptr.Value(end.TriggerTaskIndex), 1)
	must.Contain(t, ptr.Value(end.ExitDiagnostics), "exitcode  : 7")
}

func TestAFailureThatTheCommandSurvivesStopsNothing(t *testing.T) {
	interpreter := pytorch(t)
	t.Parallel()
	server := harness.Start(t, harness.Embedded, harness.Options{})
	for name, command := range map[string]string{
		"shell":   "torchrun --no-python false || true",
		"restart": "torchrun --max-restarts 1 --no-python bash -c 'test $TORCHELASTIC_RESTART_COUNT = 1'",
	} {
		descriptor := world{tasks: 1}.descriptor(t, interpreter)
		descriptor.TaskRoles["worker"].TaskService.EntryPoint = command
		end := server.Job(name).Put(descriptor).AwaitEnd().Status
		must.Equal(t, "the exit code and restarts of "+command, []int{*end.ExitCode, end.RestartCount}, []int{0, 0})
	}
}

func TestAFailedTorchrunThatNeverExitsKeepsItsExitCode(t *testing.T) {
	interpreter := pytorch(t)
	t.Parallel()
	server := harness.Start(t, harness.Embedded, harness.Options{})
	customize := server.WriteFile("sitecustomize.py", "import atexit, time\natexit.register(time.sleep, 3600)")
	descriptor := world{tasks: 1}.descriptor(t, interpreter)
	descriptor.Env["PYTHONPATH"] = filepath.Dir(customize)
	service := &descriptor.TaskRoles["worker"].TaskService
	service.EntryPoint = "torchrun --no-python false"
	service.StopGraceSec = new(0)

	end := server.Job("stuck").Put(descriptor).AwaitEnd().Status
	must.Equal(t, "the exit code", *end.ExitCode, 1)
	must.Contain(t, ptr.Value(end.ExitDiagnostics), "torchrun was killed", "stopGraceSec")
}
