package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestATaskThatFailsTwiceIsRetriedAndRemembered(t *testing.T) {
	harness.On(t, harness.All, harness.Options{}, func(t *testing.T, server *harness.Server) {
		job := submit(server, "flaky", workers(1, `
			echo >>$SCRATCH/runs; run=$(wc -l <$SCRATCH/runs)
			echo "out $run"; echo "err $run" >&2
			[ $run = 3 ] || exit $((40 + run))`, retries(2)))
		final := job.AwaitExit(0)
		must.Equal(t, "the task's counters", final.Tasks[0].RetryState, framework.RetryState{RetriedCount: 2, UnknownRetriedCount: 2})
		must.Equal(t, "the framework's counters", final.Status.RetryState, framework.RetryState{})

		for i, attempt := range history(t, server, job, 3) {
			must.Equal(t, "the exit code", *attempt.ExitCode, []int{41, 42, 0}[i])
			must.Equal(t, "the container", *attempt.ContainerID, *final.Tasks[0].ContainerID)
			must.Equal(t, "the node", *attempt.Host, *final.Tasks[0].Host)
			must.Equal(t, "the end of stderr", attempt.StderrTail, fmt.Sprintln("err", i+1))
			must.Equal(t, "it ended after it began", *attempt.CompletedTimestamp >= *attempt.LaunchedTimestamp, true)
			log := must.Get(server.Logs(t.Context(), job.Name, "worker", 0, client.LogOptions{Attempt: &attempt.Attempt}))(t)
			must.Equal(t, "its log", string(log.Data), fmt.Sprintln("out", i+1))
		}
	})
}

func TestTheHistorySpansFrameworkAttempts(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		job := submit(server, "twice", workers(1, `echo $APP_ID; mkdir $SCRATCH/first 2>/dev/null || exit 0; echo broken >&2; exit 9`,
			func(d *framework.Descriptor) { d.RetryPolicy.MaxRetryCount = 1 }))
		must.Equal(t, "the framework's counters", job.AwaitExit(0).Status.RetryState, framework.RetryState{RetriedCount: 1, UnknownRetriedCount: 1})

		tasks := history(t, server, job, 2)
		must.Contain(t, tasks[0].StderrTail, "broken")
		applications := must.Get(server.History(t.Context(), job.Name, client.HistoryOptions{}))(t).Frameworks
		must.Equal(t, "the applications' exit codes", each(applications, func(a client.FrameworkAttempt) int { return *a.ExitCode }), []int{9, 0})
		for _, application := range applications {
			options := client.LogOptions{FrameworkAttempt: &application.Attempt}
			must.Equal(t, "the task's log", string(must.Get(server.Logs(t.Context(), job.Name, "worker", 0, options))(t).Data), *application.ApplicationID+"\n")
			must.Contain(t, string(must.Get(server.MasterLogs(t.Context(), job.Name, options))(t).Data), "The application ends")
		}
	})
}

func TestScalingLeavesRunningTasksAlone(t *testing.T) {
	harness.On(t, harness.All, harness.Options{}, func(t *testing.T, server *harness.Server) {
		job := submit(server, "elastic", workers(2, "exec sleep 600"))
		ways := []func(int){func(n int) { must.Succeed(t, server.Scale(t.Context(), job.Name, "worker", n)) }}
		if server.Setup != harness.Embedded {
			ways = append(ways, func(n int) { scaleInZooKeeper(t, server, job, n) })
		}
		first := job.AwaitRunning(2)
		for _, scale := range ways {
			scale(5)
			grown := job.AwaitRunning(5)
			untouched(t, grown[:2], first)

			scale(2)
			harness.AwaitGone(t, pids(grown[2:])...)
			untouched(t, job.Await("two tasks", func(s client.Snapshot) bool { return len(s.Tasks) == 2 }).Tasks, first)
		}
	})
}

// scaleInZooKeeper edits the request as a program would that knows nothing of Heddle.
func scaleInZooKeeper(t *testing.T, server *harness.Server, job *harness.Job, n int) {
	conn, path := server.ZooKeeper(), server.Root+"/Requests/"+job.Name
	text, stat, err := conn.Get(path)
	must.Succeed(t, err)
	var request map[string]any
	must.Succeed(t, json.Unmarshal(text, &request))
	role := request
	for _, key := range []string{"frameworkDescriptor", "taskRoles", "worker"} {
		role = role[key].(map[string]any)
	}
	role["taskNumber"] = n
	must.Get(conn.Set(path, must.Get(json.Marshal(request))(t), stat.Version))(t)
}

func TestATaskGetsItsVariablesByteForByte(t *testing.T) {
	const awkward = "say \"hi\" $(id) `id` 'x' \\n\n{\"a\":{\"b\":1}} {{HOME}} <LOG_DIR> é\n"
	harness.On(t, harness.All, harness.Options{}, func(t *testing.T, server *harness.Server) {
		job := submit(server, "variables", workers(1, `[ -d "$LAUNCHER_LOG_DIR" ] && env -0 >$SCRATCH/env`, ports("http", 0, 2), func(d *framework.Descriptor) {
			d.Version = 3
			d.Env = map[string]string{"FOR_ALL": awkward}
			worker(d).TaskService.Version = 4
			worker(d).TaskService.Env = map[string]string{"FOR_ROLE": awkward}
		}))
		final := job.AwaitExit(0)
		env := variablesIn(job.File("env"))
		task, application := final.Tasks[0], *final.Status.ApplicationID
		want := map[string]string{
			"FOR_ALL": awkward, "FOR_ROLE": awkward,
			"FRAMEWORK_NAME": job.Name, "FRAMEWORK_VERSION": "3", "SERVICE_VERSION": "4", "AM_VERSION": "0",
			"TASK_ROLE_NAME": "worker", "TASK_INDEX": "0", "HADOOP_USER_NAME": "default",
			"APP_ID": application, "ATTEMPT_ID": strings.Replace(application, "application", "appattempt", 1) + "_000001",
			"CONTAINER_ID": *task.ContainerID, "CONTAINER_IP": *task.IP, "CONTAINER_PORTS": *task.Ports,
			"CONTAINER_GPUS": "0", "CUDA_VISIBLE_DEVICES": "",
		}
		if server.Setup != harness.Embedded {
			want["ZK_ROOT_DIR"] = server.Root
		}
		for name, value := range want {
			got, set := env[name]
			must.Equal(t, name+" is set", set, true)
			must.Equal(t, name, got, value)
		}
		must.Equal(t, "the server's token is among them", strings.Contains(job.File("env"), server.Token), false)
	})
}
