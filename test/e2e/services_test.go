package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// healthCheck probes each second. The target is a URL or a command.
func healthCheck(target string, failures int, failureType framework.HealthFailureType) func(*framework.Descriptor) {
	check := framework.HealthCheck{
		HealthCheckType: framework.CommandCheck, EntryPoint: &target,
		IntervalSeconds: 1, TimeoutSeconds: 60, ConsecutiveFailures: failures, HealthCheckFailureType: failureType,
	}
	if strings.HasPrefix(target, "http://") {
		check.HealthCheckType = framework.WebCheck
		check.EntryPoint = nil
		check.WebURL = &target
	}
	return func(d *framework.Descriptor) { d.Platform.TaskServiceHealthCheck = &check }
}

func healthy(task framework.TaskStatus) bool { return task.Health == framework.Healthy }

func TestAFailedHealthCheckEndsTheRunWithItsFailureType(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		start := func(failureType framework.HealthFailureType) *harness.Job {
			return submit(server, string(failureType), workers(1, `[ $HEDDLE_RESTART_COUNT = 0 ] || rm $SCRATCH/sick; exec sleep 600`,
				healthCheck(`[ ! -e $SCRATCH/sick ] || { echo the pool is exhausted; exit 1; }`, 2, failureType),
				func(d *framework.Descriptor) { worker(d).TaskRetryPolicy.FancyRetryPolicy = true }))
		}
		transient, fatal := start(framework.TransientError), start(framework.NonTransientError)
		for _, job := range []*harness.Job{transient, fatal} {
			job.AwaitTask("worker", 0, "health", healthy)
			job.Touch("sick")
		}
		must.Contain(t, *fatal.AwaitExit(framework.ExitHealthCheckFatal).Status.ExitDiagnostics, "2 times in a row", "the pool is exhausted")
		again := transient.AwaitTask("worker", 0, "a healthy retry", func(task framework.TaskStatus) bool { return task.Attempt == 1 && healthy(task) })
		must.Equal(t, "the counters", again.RetryState, framework.RetryState{TransientNormalRetriedCount: 1})
	})
}

func TestARollingUpdateKeepsTheServiceUp(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		serve := "exec " + taskProgram(t) + " serve "
		job := server.Job("service")
		release := func(version int, command string, timeoutSec int) {
			job.Put(workers(6, command, ports("http", 0, 1), healthCheck("http://$CONTAINER_IP:$HEDDLE_PORT_HTTP/", 1000, framework.TransientError),
				func(d *framework.Descriptor) {
					worker(d).TaskService.Version = version
					worker(d).RollingUpdate = &framework.RollingUpdate{MaxUnavailable: 1, TimeoutSec: timeoutSec}
				}))
		}
		// settled waits for the outcome of an update, and for six healthy tasks of one version.
		settled := func(version int, outcome framework.RolloutState, running int) client.Snapshot {
			return job.Await("the update to be "+string(outcome), func(s client.Snapshot) bool {
				good := 0
				for _, task := range harness.Running(s) {
					if healthy(task) && task.TaskServiceStatus.ServiceVersion == running {
						good++
					}
				}
				rollout := s.Roles[0].Rollout
				return good == 6 && (outcome == "" || rollout != nil && *rollout.OverallServiceVersion == version && rollout.OverallStatus == outcome)
			})
		}
		release(1, serve+"0s", 600)
		settled(1, "", 1)
		outages := pollService(t, job)

		release(2, serve+"300ms", 600)
		updated := settled(2, framework.RolloutSucceeded, 2).Tasks
		for name, address := range serving(job) {
			must.Equal(t, "the answer", fetch(address), name+" v2")
		}

		release(3, "echo bad build >&2; exit 1", 600)
		must.Contain(t, settled(3, framework.RolloutFailed, 2).Roles[0].Rollout.Message, "version 3 halted", "exited with 1")
		release(4, serve+"1h", 3)
		final := settled(4, framework.RolloutFailed, 2)
		must.Contain(t, final.Roles[0].Rollout.Message, "version 4 halted", "not ready within 3 s")
		untouched(t, final.Tasks[1:], updated[1:])
		must.Equal(t, "the retries spent", harness.RetriesSpent(final.Tasks), 0)
		must.Equal(t, "the times that the client found two tasks down", outages(), 0)
		must.Equal(t, "the fewest tasks that served", fewestServing(job), 5)
	})
}

// serving maps each task that has ever served to its latest address.
func serving(job *harness.Job) map[string]string {
	addresses := map[string]string{}
	for line := range strings.Lines(job.File("journal")) {
		if fields := strings.Fields(line); len(fields) == 3 {
			addresses[fields[1]] = fields[2]
		}
	}
	return addresses
}

// fewestServing replays the tasks' journal from the moment when all six were up.
func fewestServing(job *harness.Job) int {
	up, fewest := 0, 6
	for line := range strings.Lines(job.File("journal")) {
		if strings.HasPrefix(line, "up") {
			up++
		} else {
			up--
			fewest = min(fewest, up)
		}
	}
	return fewest
}

// pollService calls every task in turn, until the function that it returns is called.
func pollService(t *testing.T, job *harness.Job) (outages func() int) {
	count := 0
	stop := repeat(t, 50*time.Millisecond, func() {
		firstDown := ""
		for name, address := range serving(job) {
			switch {
			case fetch(address) != "":
			case firstDown == "":
				firstDown = address
			// A round takes time, so the first must be seen to be down on both sides of the second.
			case fetch(serving(job)[name]) == "" && fetch(firstDown) == "":
				count++
			}
		}
	})
	return func() int {
		stop()
		return count
	}
}

func TestRolesComeAndGoAndWaitForEachOther(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		descriptor := workers(1, "touch healthy; exec sleep 600", healthCheck("test -e healthy", 1000, framework.TransientError))
		job := submit(server, "stack", descriptor)
		first := job.AwaitRunning(1)

		descriptor.TaskRoles["database"] = smallRole(1, untilDone+"; touch healthy; exec sleep 600")
		descriptor.TaskRoles["frontend"] = smallRole(1, "[ -e $SCRATCH/done ] && exec sleep 600")
		descriptor.TaskRoles["frontend"].DependsOn = []string{"database"}
		job.Put(descriptor)
		job.AwaitTask("database", 0, "a failed probe", func(task framework.TaskStatus) bool { return task.Health == framework.Unhealthy })
		awaitReason(job, "frontend", "database")
		must.Equal(t, "the state of the task that waits", job.Task("frontend", 0).TaskState, framework.TaskWaiting)
		job.Touch("done")
		job.AwaitRunning(3)

		added := []int{job.Task("database", 0).PID, job.Task("frontend", 0).PID}
		delete(descriptor.TaskRoles, "database")
		delete(descriptor.TaskRoles, "frontend")
		job.Put(descriptor)
		harness.AwaitGone(t, added...)
		untouched(t, job.AwaitRunning(1), first)
	})
}
