package conformance

import (
	"slices"
	"strings"
	"testing"
)

// The states in their order. A status passes through them, and a retry starts again.
var (
	frameworkStates = strings.Fields(`FRAMEWORK_WAITING APPLICATION_CREATED APPLICATION_LAUNCHED APPLICATION_WAITING
		APPLICATION_RUNNING APPLICATION_RETRIEVING_DIAGNOSTICS APPLICATION_COMPLETED FRAMEWORK_COMPLETED`)
	taskStates = strings.Fields(`TASK_WAITING CONTAINER_REQUESTED CONTAINER_ALLOCATED CONTAINER_LAUNCHED
		CONTAINER_RUNNING CONTAINER_COMPLETED TASK_COMPLETED`)
)

// presence says that keys are null before one state, and not null from another on.
type presence struct{ keys, nullBefore, setFrom string }

const never = ""

var frameworkPresence = []presence{
	{"frameworkName frameworkVersion frameworkState frameworkRetryPolicyState frameworkCreatedTimestamp", "FRAMEWORK_WAITING", "FRAMEWORK_WAITING"},
	{"applicationId applicationProgress", "APPLICATION_CREATED", "APPLICATION_CREATED"},
	{"applicationLaunchedTimestamp applicationTrackingUrl", "APPLICATION_LAUNCHED", never},
	{"applicationExitCode applicationExitType", "APPLICATION_RETRIEVING_DIAGNOSTICS", "APPLICATION_COMPLETED"},
	{"applicationCompletedTimestamp", "APPLICATION_COMPLETED", "APPLICATION_COMPLETED"},
	{`applicationExitDescription applicationExitDiagnostics applicationExitTriggerMessage
		applicationExitTriggerTaskRoleName applicationExitTriggerTaskIndex`, "APPLICATION_RETRIEVING_DIAGNOSTICS", never},
	{"frameworkCompletedTimestamp", "FRAMEWORK_COMPLETED", "FRAMEWORK_COMPLETED"},
}

var taskPresence = []presence{
	{"taskIndex taskRoleName taskState taskRetryPolicyState taskCreatedTimestamp taskServiceStatus", "TASK_WAITING", "TASK_WAITING"},
	{"containerExitCode containerExitType", "CONTAINER_COMPLETED", "CONTAINER_COMPLETED"},
	{"containerExitDescription containerExitDiagnostics", "CONTAINER_COMPLETED", never},
	{"taskCompletedTimestamp", "TASK_COMPLETED", "TASK_COMPLETED"},
	{"containerIsDecommissioning", never, never},
}

// containerPresence does not bind a task that its application's end cut short.
var containerPresence = []presence{
	{`containerId containerHost containerIp containerPorts containerGpus containerConnectionLostCount
		containerLogHttpAddress`, "CONTAINER_ALLOCATED", "CONTAINER_ALLOCATED"},
	{"containerLaunchedTimestamp", "CONTAINER_LAUNCHED", "CONTAINER_LAUNCHED"},
	{"containerCompletedTimestamp", "CONTAINER_COMPLETED", "CONTAINER_COMPLETED"},
}

func checkPresence(t *testing.T, status value, state string, order []string, table []presence) {
	t.Helper()
	if !slices.Contains(order, state) {
		t.Fatalf("unknown state in %s", status)
	}
	reached := func(other string) bool {
		return other != never && slices.Index(order, state) >= slices.Index(order, other)
	}
	for _, row := range table {
		for _, key := range strings.Fields(row.keys) {
			set := status.At(key).Value != nil
			if !slices.Contains(status.Keys(), key) || set && !reached(row.nullBefore) || !set && reached(row.setFrom) {
				t.Fatalf("%s is %s, or is missing, in %s: %s", key, status.At(key), state, status)
			}
		}
	}
}

const (
	retryState = `{"retriedCount": "*", "succeededRetriedCount": "*", "transientNormalRetriedCount": "*",
		"transientConflictRetriedCount": "*", "nonTransientRetriedCount": "*", "unKnownRetriedCount": "*"}`
	noRollout = `{"overallRolloutStatus": "UNKNOWN", "currentRolloutStatus": "UNKNOWN", "overallRolloutServiceVersion": null,
		"overallRolloutStartTimestamp": null, "overallRolloutEndTimestamp": null, "currentRolloutScaleUnit": null,
		"currentRolloutTaskIndexes": null, "currentRolloutStartTimestamp": null, "currentRolloutEndTimestamp": null}`
	summaryKeys = `applicationExitCode executionType firstRequestTimestamp frameworkCompletedTimestamp frameworkDescription frameworkName
		frameworkRetryPolicyState frameworkState frameworkVersion lastRequestTimestamp queue run totalGpuNumber totalTaskNumber totalTaskRoleNumber userName`
)

// checkInfo holds a FrameworkInfo to the rules of responses. Every lifecycle case
// passes it every one that it reads.
func checkInfo(t *testing.T, info value) {
	t.Helper()
	status := info.At("aggregatedFrameworkStatus.frameworkStatus")
	state := status.At("frameworkState").String()
	checkPresence(t, status, state, frameworkStates, frameworkPresence)
	status.At("frameworkRetryPolicyState").Expect(t, retryState)
	if summary := info.At("summarizedFrameworkInfo"); !slices.Equal(summary.Keys(), strings.Fields(summaryKeys)) || summary.At("frameworkState").String() != state {
		t.Fatalf("in %s the summary is %s", state, summary)
	}
	running, ended := false, strings.HasSuffix(state, "_COMPLETED")
	for _, role := range info.At("aggregatedFrameworkStatus.aggregatedTaskRoleStatuses").Items() {
		identity := `"taskRoleName": "*", "frameworkVersion": ` + status.At("frameworkVersion").String()
		role.Expect(t, `{"taskRoleStatus": {`+identity+`, "taskRoleRolloutStatus": `+noRollout+`}, "taskStatuses": {`+identity+`, "taskStatusArray": "*"}}`)
		for i, task := range role.At("taskStatuses.taskStatusArray").Items() {
			taskState := task.At("taskState").String()
			if task.At("taskIndex").Value != float64(i) || ended && taskState != "TASK_COMPLETED" {
				t.Fatalf("in %s, position %d holds %s", state, i, task)
			}
			checkTask(t, task, taskState)
			running = running || taskState == "CONTAINER_RUNNING"
		}
	}
	if state == "APPLICATION_WAITING" && running || state == "APPLICATION_RUNNING" && !running {
		t.Fatalf("the state disagrees with the tasks: %s", info.At("aggregatedFrameworkStatus"))
	}
}

func checkTask(t *testing.T, task value, state string) {
	t.Helper()
	checkPresence(t, task, state, taskStates, taskPresence)
	task.At("taskRetryPolicyState").Expect(t, retryState)
	if task.At("containerExitCode").String() != "-7400" {
		checkPresence(t, task, state, taskStates, containerPresence)
	} else if !task.Matches(t, `{"containerId": null, "containerCompletedTimestamp": null}`) {
		task.Expect(t, `{"containerId": "*", "containerCompletedTimestamp": "*"}`)
	}
}
