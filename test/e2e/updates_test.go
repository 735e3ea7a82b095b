package e2e

import (
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// resubmit sends the stored descriptor, after an edit, to the Submit route.
func resubmit(t *testing.T, server *harness.Server, job *harness.Job, edit func(*framework.Descriptor)) (client.Submission, error) {
	descriptor := must.Get(server.Request(t.Context(), job.Name))(t).Descriptor
	edit(&descriptor)
	return server.Client.Submit(t.Context(), job.Name, &descriptor, client.SubmitOptions{})
}

func entryPoint(command string) func(*framework.Descriptor) {
	return func(d *framework.Descriptor) { worker(d).TaskService.EntryPoint = command }
}

func TestASubmissionReachesEveryTaskOfItsRoleAndNoOther(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		job := submit(server, "job", workers(2, `[ $TASK_INDEX = 0 ] || exec sleep 600`,
			func(d *framework.Descriptor) { d.TaskRoles["side"] = smallRole(1, untilDone) }))
		job.AwaitTask("worker", 0, "its end", func(task framework.TaskStatus) bool { return task.TaskState == framework.TaskCompleted })
		side := job.AwaitRunning(2)[:1]

		must.Get(resubmit(t, server, job, entryPoint(`echo new > $SCRATCH/$TASK_INDEX`)))(t)
		job.AwaitFile("0")
		job.AwaitFile("1")
		untouched(t, []framework.TaskStatus{job.Task("side", 0)}, side)
		job.Touch("done")
		must.Equal(t, "the job's attempt", job.AwaitExit(0).FrameworkAttempt, 0)
	})
}

func TestTheSuccessOfACommandThatWasFallenBackToIsNotTheSubmissions(t *testing.T) {
	server := startEmbedded(t, harness.Options{})
	job := submit(server, "job", workers(1, untilDone))
	job.AwaitRunning(1)
	must.Get(resubmit(t, server, job, func(d *framework.Descriptor) {
		worker(d).TaskService.EntryPoint = "exit 9"
		worker(d).RollingUpdate = &framework.RollingUpdate{MaxUnavailable: 1, MinReadySec: 600, TimeoutSec: 600}
	}))(t)
	must.Equal(t, "the task is outdated", awaitRerun(job, 0, 2).Outdated, true)
	job.Touch("done")
	must.Contain(t, *job.AwaitExit(framework.ExitUpdateHalted).Status.ExitDiagnostics, "worker/0 exited with 9")
}

func TestStatusesCountTheGPUsThatTasksHold(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{GPUs: true}, func(t *testing.T, server *harness.Server) {
		job := submit(server, "job", workers(2, "exec sleep 600", gpus(1)))
		before := job.AwaitRunning(2)
		shows := func(gpus, outdated int) {
			t.Helper()
			job.Await("the totals", func(s client.Snapshot) bool {
				return len(harness.Running(s)) == 2 && s.Summary.TotalGPUNumber == gpus && s.Roles[0].Outdated == outdated
			})
			must.Eventually(t, "the list's total", func() bool {
				return must.Get(server.List(t.Context(), client.ListOptions{}))(t).Summaries[0].TotalGPUNumber == gpus
			})
		}
		job.Put(workers(2, "exec sleep 600", gpus(2)))
		shows(2, 2)
		must.Contain(t, server.Output("status", "job"), "2 tasks began with an earlier command")

		_, err := resubmit(t, server, job, gpus(60))
		must.Match(t, "an update that no node could hold", err, client.ErrConflict)
		_, err = resubmit(t, server, job, queue("root"))
		must.Match(t, "an update to a queue that takes no job", err, client.ErrConflict)
		untouched(t, job.AwaitRunning(2), before)

		// The stored descriptor is sent as it is, but the tasks do not have it yet.
		must.Equal(t, "it restarts", must.Get(resubmit(t, server, job, gpus(2)))(t).Restarts, true)
		shows(4, 0)
		must.Equal(t, "the GPUs of a task", job.Task("worker", 1).GPUs.Len(), 2)
	})
}

// The first task to be updated needs the GPUs that the second holds.
func TestAnUpdateDoesNotWaitForRoomThatItsOwnTasksHold(t *testing.T) {
	server := startEmbedded(t, harness.Options{GPUs: true})
	job := submit(server, "job", workers(6, "exec sleep 600", gpus(2)))
	job.AwaitRunning(6)
	must.Get(resubmit(t, server, job, func(d *framework.Descriptor) {
		gpus(4)(d)
		entryPoint("true")(d)
	}))(t)
	ended := job.AwaitExit(0)
	must.Equal(t, "the job's attempt", ended.FrameworkAttempt, 0)
	must.Equal(t, "the update", ended.Roles[0].Rollout.OverallStatus, framework.RolloutSucceeded)
}

func TestAFollowerStaysWithItsRun(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		const job = `{platformSpecificParameters: {amResource: {cpuNumber: 1, memoryMB: 512}}, taskRoles: {w: {taskNumber: 1, taskService: {entryPoint: `
		file := server.WriteFile("job.yaml", job+`"echo first; exec sleep 600"}}}}`)
		running := server.Spawn("run", file)
		running.AwaitOutput("first")
		server.WriteFile("job.yaml", job+`echo second}}}}`)
		server.Output("submit", "--replace", file)
		server.Output("wait", "job")

		result := running.Wait()
		fails(t, result, "job@1 stopped")
		must.Equal(t, "the follower's output", result.Stdout, "first\n")
		must.Equal(t, "the later run's output", server.Output("logs", "job"), "second\n")
	})
}

func TestABatchRolesNewCommandSpendsItsOwnRetriesAndIsTheLastToRun(t *testing.T) {
	server := startEmbedded(t, harness.Options{})
	// The second task is still stopping when the first has failed for good.
	job := submit(server, "job", workers(2, `[ $TASK_INDEX = 0 ] || trap "" TERM; echo old >> $SCRATCH/$TASK_INDEX; sleep 600`,
		func(d *framework.Descriptor) { worker(d).TaskService.StopGraceSec = new(2) }))
	job.AwaitFile("0")
	job.AwaitFile("1")
	must.Get(resubmit(t, server, job, func(d *framework.Descriptor) {
		worker(d).TaskService.EntryPoint = `[ $TASK_INDEX = 0 ] || exec sleep 600; echo new >> $SCRATCH/0; exit 9`
		worker(d).TaskRetryPolicy.MaxRetryCount = 1
	}))(t)
	must.Equal(t, "the job's attempt", job.AwaitExit(9).FrameworkAttempt, 0)
	must.Equal(t, "what ran", strings.Fields(job.AwaitFile("0")), []string{"old", "new", "new"})
}

func TestATaskFallsBackToTheJobsEarlierSettings(t *testing.T) {
	server := startEmbedded(t, harness.Options{})
	job := submit(server, "job", workers(1, `[ $MODE = good ] || exit 9; `+untilDone, func(d *framework.Descriptor) {
		d.Env = map[string]string{"MODE": "good"}
		worker(d).RollingUpdate = &framework.RollingUpdate{MaxUnavailable: 1, MinReadySec: 600, TimeoutSec: 600}
	}))
	job.AwaitRunning(1)
	must.Get(resubmit(t, server, job, func(d *framework.Descriptor) { d.Env["MODE"] = "bad" }))(t)
	must.Equal(t, "the task is outdated", awaitRerun(job, 0, 2).Outdated, true)
	job.Touch("done")
	job.AwaitExit(framework.ExitUpdateHalted)
}
