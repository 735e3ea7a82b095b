package conformance

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestLifecycle(t *testing.T) {
	harness.In(t, harness.Clusters, func(t *testing.T, setup harness.Setup) {
		l := start(t, setup, harness.Options{})
		cases := map[string]func(*testing.T, *job){
			"failure": failure, "success-threshold": successThreshold, "failure-threshold": failureThreshold,
			"all-complete": allComplete, "scaling": scaling, "stop": stop, "stop-first": stopFirst, "version": versionChange,
			"migration": migration, "placement": placement, "parents": parents, "delete-and-put": deleteAndPut,
			"yarn-kill": killThroughYARN, "missing-source": missingSource, "large-am": largeMaster, "large-task": largeTask,
		}
		// By default Hadoop leaves memory to cgroups, which the rig does not have.
		if setup == harness.Embedded {
			cases["memory"] = tooMuchMemory
		}
		for name, run := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				run(t, l.job(t, name))
			})
		}
	})
}

func failure(t *testing.T, j *job) {
	j.submit(`if [ $TASK_INDEX = 1 ]; then until [ -e $DIR/go ]; do sleep 0.1; done; echo broken >&2; exit 42; fi; `+idle, role+"taskNumber", "2")
	j.awaitTasks(running, running)
	j.touch("go")
	ended := j.end(`{"applicationExitCode": 42, "applicationExitType": "UNKNOWN", "applicationProgress": 1, "applicationExitTriggerMessage": "*",
		"applicationExitTriggerTaskRoleName": "main", "applicationExitTriggerTaskIndex": 1, "applicationLaunchedTimestamp": "*", "applicationTrackingUrl": "*"}`)
	ended.tasks("main").Expect(t, `[`+stoppedWithJob+`, {"containerExitCode": 42, "containerExitType": "UNKNOWN", "taskServiceStatus": {"serviceVersion": 1}}]`)
	task := ended.tasks("main").At("1")
	diagnostics := ended.framework().At("applicationExitDiagnostics").String()
	must.Contain(t, diagnostics, "broken")
	must.Equal(t, "the diagnostics", diagnostics, task.At("containerExitDiagnostics").String())
	if got := task.At("containerLogHttpAddress").String(); !regexp.MustCompile(`^http://[^/]+/node/containerlogs/` + task.At("containerId").String() + `/default/$`).MatchString(got) {
		t.Errorf("the log address is %s", got)
	}
	must.Equal(t, "stderr after the end", j.Get(t, frameworks+j.name+"/TaskRoles/main/Tasks/1/Logs/stderr").Text, "broken\n")
	must.Contain(t, j.Get(t, frameworks+j.name+"/Master/Logs/stderr").Text, j.name)
}

func successThreshold(t *testing.T, j *job) {
	ended := j.submit(`[ $TASK_INDEX = 0 ] || `+idle, role+"taskNumber", "2", role+"applicationCompletionPolicy.minSucceededTaskCount", "1").
		end(`{"applicationExitCode": 0, "applicationExitType": "SUCCEEDED", "applicationExitTriggerTaskRoleName": "main", "applicationExitTriggerTaskIndex": 0}`)
	ended.tasks("main").Expect(t, `[{"containerExitCode": 0, "containerExitType": "SUCCEEDED", "containerExitDiagnostics": ""}, `+stoppedWithJob+`]`)
}

func failureThreshold(_ *testing.T, j *job) {
	j.submit(`[ $TASK_INDEX = 0 ] && exit 3; until [ -e $DIR/go ]; do sleep 0.1; done; exit 4`,
		role+"taskNumber", "2", role+"applicationCompletionPolicy.minFailedTaskCount", "2")
	j.awaitTasks(`{"taskState": "TASK_COMPLETED", "containerExitCode": 3}`, running)
	j.awaitFramework(`{"applicationProgress": 0.5}`)
	j.touch("go")
	j.end(`{"applicationExitCode": 4, "applicationExitTriggerTaskIndex": 1}`)
}

func allComplete(t *testing.T, j *job) {
	ended := j.submit(`exit $TASK_INDEX`, role+"taskNumber", "2", role+"applicationCompletionPolicy.minFailedTaskCount", "null").
		end(`{"applicationExitCode": 0, "applicationExitDiagnostics": null, "applicationExitTriggerMessage": "*",
			"applicationExitTriggerTaskRoleName": null, "applicationExitTriggerTaskIndex": null}`)
	ended.tasks("main").Expect(t, `[{"containerExitCode": 0}, {"containerExitCode": 1}]`)
}

func inContainer(task value) string {
	return fmt.Sprintf(`{"taskState": "CONTAINER_RUNNING", "containerId": %q}`, task.At("containerId"))
}

func scaling(t *testing.T, j *job) {
	scale := func(tasks int) { j.put("/TaskRoles/main/TaskNumber", fmt.Sprintf(`{"taskNumber": %d}`, tasks)) }
	j.submit(idle, role+"taskNumber", "0").awaitTasks()
	j.awaitFramework(`{"frameworkState": "APPLICATION_WAITING"}`)
	scale(1)
	first := inContainer(j.awaitTasks(running).tasks("main").At("0"))
	scale(3)
	j.awaitTasks(first, running, running)
	scale(1)
	j.awaitTasks(first)

	stored := j.Get(t, frameworks+j.name+"/FrameworkRequest").At("frameworkDescriptor")
	j.put("", edit(t, stored.String(), "taskRoles.added", stored.At("taskRoles.main").String()))
	j.await("the added role", func(s status) bool { return s.tasks("added").Matches(t, "["+running+"]") }).tasks("main").Expect(t, "["+first+"]")
	j.Get(t, frameworks+j.name).At("summarizedFrameworkInfo").Expect(t, `{"totalTaskNumber": 2, "totalTaskRoleNumber": 2, "totalGpuNumber": 0}`)
}

const stopped = `{"applicationExitCode": -7351, "applicationExitType": "NON_TRANSIENT", "applicationExitDiagnostics": null, "applicationExitTriggerMessage": null}`

func stop(t *testing.T, j *job) {
	j.submit(idle, "retryPolicy.maxRetryCount", "-1").awaitTasks(running)
	j.put("/ApplicationProgress", `{"applicationProgress": 0.5}`)
	j.awaitFramework(`{"applicationProgress": 0.5}`)
	j.put("/ExecutionType", `{"executionType": "STOP"}`)
	ended := j.end(edit(t, stopped, "applicationProgress", "0.5"))
	ended.tasks("main").Expect(t, "["+stoppedWithJob+"]")

	// A later framework's end shows that the service has had time for the START.
	j.put("/ExecutionType", `{"executionType": "START"}`)
	stopFirst(t, j.job(t, j.name+"-later"))
	j.Get(t, frameworks+j.name+"/FrameworkStatus").Expect(t, ended.framework().String())
}

func stopFirst(t *testing.T, j *job) {
	ended := j.submit(idle, "executionType", `"STOP"`).end(edit(t, stopped, "applicationId", `"*"`, "applicationLaunchedTimestamp", "null", "applicationTrackingUrl", "null"))
	ended.At("aggregatedTaskRoleStatuses").Expect(t, "{}")
}

func versionChange(t *testing.T, j *job) {
	j.submit(countRun+`[ $RUN = 1 ] && exit 1; `+idle, "version", "5", "retryPolicy.maxRetryCount", "1")
	j.awaitFramework(`{"frameworkState": "APPLICATION_RUNNING", "frameworkRetryPolicyState": {"retriedCount": 1}}`)
	j.put("/ApplicationProgress", `{"applicationProgress": 0.75}`)
	before := j.awaitTasks(running).framework()

	j.submit(idle, "version", "4").await("any status", func(status) bool { return true }).framework().Expect(t, `{"frameworkVersion": 4}`)
	after := j.awaitFramework(`{"frameworkState": "APPLICATION_RUNNING", "applicationProgress": 0.75}`).framework()
	after.Expect(t, `{"frameworkRetryPolicyState": {"retriedCount": 0}, "frameworkCreatedTimestamp": `+before.At("frameworkCreatedTimestamp").String()+`}`)
	j.awaitYARN(before)
	must.Equal(t, "the application is the same", after.At("applicationId") == before.At("applicationId"), false)
}

// Differs: a migration spends no retry, and its level takes effect.
func migration(t *testing.T, j *job) {
	old := j.submit(idle).awaitTasks(running).tasks("main").At("0")
	j.put("/MigrateTasks/"+old.At("containerId").String(), `{"antiAffinityLevel": "NODE"}`)
	moved := j.await("another node", func(s status) bool {
		return s.tasks("main").Matches(t, "["+running+"]") && s.tasks("main").At("0.containerHost") != old.At("containerHost")
	})
	moved.tasks("main").At("0.taskRetryPolicyState.retriedCount").Expect(t, "0")
	j.Get(t, frameworks+j.name+"/History").At("taskAttempts").Expect(t, `[{"containerExitCode": -7153, "containerExitType": "TRANSIENT_NORMAL", "containerExitDiagnostics": null}]`)
	must.Eventually(t, "the AM to delete the request", func() bool {
		return j.Get(t, frameworks+j.name+"/AggregatedFrameworkRequest").At("migrateTaskRequests").Matches(t, "{}")
	})
}

func placement(t *testing.T, j *job) {
	j.submit(idle, role+"taskNumber", "3", platform+"gangAllocation", "true", platform+"antiaffinityAllocation", "true",
		role+platform+"samePortAllocation", "true", resource+"portDefinitions", `{"p1": {"count": 2}}`)
	hosts, ports := map[string]bool{}, map[string]bool{}
	for _, task := range j.awaitTasks(running, running, running).tasks("main").Items() {
		hosts[task.At("containerHost").String()] = true
		ports[task.At("containerPorts").String()] = true
	}
	must.Equal(t, "the number of hosts", len(hosts), 3)
	must.Equal(t, "the number of sets of ports", len(ports), 1)
}

func parents(t *testing.T, j *job) {
	link := func(name string, to *job, follows bool) *job {
		return j.job(t, j.name+"-"+name).submit(idle, role+"taskNumber", "0", "parentFramework",
			fmt.Sprintf(`{"parentFrameworkName": %q, "stopOnParentStopped": %t, "deleteOnParentDeleted": %[2]t}`, to.name, follows))
	}
	j.submit("true").end(`{"applicationExitCode": 0}`)
	child := link("child", j, true)
	grandchild, free := link("grandchild", child, true), link("free", j, false)
	executionType := func(j *job) value { return j.Get(t, frameworks+j.name).At("summarizedFrameworkInfo.executionType") }
	executionType(child).Expect(t, `"START"`) // The parent's completion does nothing.

	j.put("/ExecutionType", `{"executionType": "STOP"}`)
	late := link("late", j, true)
	for _, follower := range []*job{child, grandchild, late} {
		follower.end(stopped)
		executionType(follower).Expect(t, `"STOP"`)
	}
	j.Do(t, remove, frameworks+j.name, "").Require(t, 202)
	for _, follower := range []*job{child, grandchild, late} { // Differs: the deletion cascades at once.
		must.Eventually(t, follower.name+" to be deleted", func() bool { return j.Do(t, get, frameworks+follower.name, "").Status == 404 })
	}
	executionType(free).Expect(t, `"START"`)
}

// Differs: the second PUT always starts afresh.
func deleteAndPut(t *testing.T, j *job) {
	first := j.submit(idle).awaitTasks(running).framework()
	j.Do(t, remove, frameworks+j.name, "").Require(t, 202)
	j.submit("exit 9").end(`{"applicationExitCode": 9}`)
	j.awaitYARN(first)
}

// resourceManager makes requests of YARN itself.
func (j *job) resourceManager() caller {
	rm := caller{URL: j.Get(j.t, "/v1/Server").At("resourceManagers.0").String() + "/ws/v1/cluster/apps/"}
	return rm.With("Authorization", "Bearer "+j.server.Token)
}

// awaitYARN waits until YARN says that a status's application has ended.
func (j *job) awaitYARN(status value) {
	j.t.Helper()
	must.Eventually(j.t, "the old application to end", func() bool {
		return j.resourceManager().Get(j.t, status.At("applicationId").String()).At("app.finalStatus").String() != "UNDEFINED"
	})
}

func killThroughYARN(t *testing.T, j *job) {
	j.With("LaunchClientType", "WEB_UI").Do(t, put, frameworks+j.name, j.descriptor(idle, "user.name", `"alice"`)).Require(t, 202)
	id := j.awaitTasks(running).framework().At("applicationId").String()
	j.resourceManager().Get(t, id).At("app").Expect(t, `{"applicationType": "LAUNCHER", "user": "alice", "name": "[`+j.name+`]_[1]_[WEB_UI]_[127.0.0.1]_[UNKNOWN]"}`)
	j.resourceManager().Do(t, put, id+"/state?user.name=alice", `{"state": "KILLED"}`)
	j.end(`{"applicationExitCode": -7303, "applicationExitType": "TRANSIENT_NORMAL"}`).tasks("main").Expect(t, "["+stoppedWithJob+"]")
}

func missingSource(_ *testing.T, j *job) {
	j.submit("true", service+"sourceLocations", "["+quote("file://"+j.dir+"/absent")+"]").
		end(`{"applicationExitCode": -7251, "applicationExitType": "NON_TRANSIENT"}`)
}

func largeMaster(_ *testing.T, j *job) {
	j.submit("true", platform+"amResource.memoryMB", "9000000").
		end(`{"applicationExitCode": -7300, "applicationExitType": "NON_TRANSIENT", "applicationExitDiagnostics": "*", "applicationLaunchedTimestamp": null}`)
}

func largeTask(t *testing.T, j *job) {
	j.submit("true", resource+"memoryMB", "9000000").
		end(`{"applicationExitCode": -7200, "applicationExitType": "NON_TRANSIENT"}`).
		tasks("main").Expect(t, `[{"containerExitCode": -7400, "containerId": null, "containerCompletedTimestamp": null}]`)
}

func tooMuchMemory(_ *testing.T, j *job) {
	// tail keeps the whole of a line that has no end.
	j.submit(`{ head -c 700M /dev/zero; `+idle+`; } | tail`, resource+"memoryMB", "128").
		end(`{"applicationExitCode": -7122, "applicationExitType": "NON_TRANSIENT", "applicationExitDiagnostics": "*"}`)
}

func TestGangTimeout(t *testing.T) {
	harness.In(t, harness.Clusters, func(t *testing.T, setup harness.Setup) {
		j := start(t, setup, harness.Options{Config: "amGangAllocationTimeoutSec: 2"}).job(t, "gang")
		// There are three nodes, so the last task can have none.
		j.submit("touch $DIR/ran", role+"taskNumber", "4", platform+"gangAllocation", "true", platform+"antiaffinityAllocation", "true")
		j.end(`{"applicationExitCode": -7252, "applicationExitType": "TRANSIENT_CONFLICT"}`)
		if _, err := os.Stat(j.dir + "/ran"); err == nil {
			t.Error("a part of the gang ran")
		}
	})
}

func TestRetention(t *testing.T) {
	harness.In(t, harness.Clusters, func(t *testing.T, setup harness.Setup) {
		l := start(t, setup, harness.Options{Config: "frameworkCompletedRetainSec: 1"})
		kept, expiring := l.job(t, "kept"), l.job(t, "expiring")
		l.With("LaunchClientType", "DATA_DEPLOYMENT").Do(t, put, frameworks+kept.name, kept.descriptor("true", "executionType", "1")).Require(t, 202)
		kept.end(stopped)
		expiring.submit("true", "executionType", "1")
		must.Eventually(t, "the deletion", func() bool { return l.Do(t, get, frameworks+expiring.name, "").Status == 404 })
		l.Get(t, frameworks+kept.name)
	})
}
