package api

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/yarn"
)

func nonEmpty(reasons ...string) []string {
	return slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" })
}

// shownActivities bounds the sources that a waiting reason names.
const shownActivities = 3

// explainActivity adds the sources that tasks are busy with, as in "fetching env (2 tasks)".
func explainActivity(v *view, roles map[string]framework.AggregatedRoleStatus) {
	tasks := map[string]int{}
	for _, role := range roles {
		for i := range role.Tasks.Array {
			if task := &role.Tasks.Array[i]; task.Activity != "" {
				tasks[strings.ToLower(string(task.Activity))+" "+task.ActivitySource]++
			}
		}
	}
	if len(tasks) == 0 || !v.live() {
		return
	}
	reasons := nonEmpty(v.Status.WaitingReason)
	for _, activity := range slices.Sorted(maps.Keys(tasks))[:min(len(tasks), shownActivities)] {
		noun := "tasks"
		if tasks[activity] == 1 {
			noun = "task"
		}
		reasons = append(reasons, fmt.Sprintf("%s (%d %s)", activity, tasks[activity], noun))
	}
	v.Status.WaitingReason = strings.Join(reasons, "; ")
}

func (a *API) getWhy(c *call) (client.Explanation, error) {
	view, roles, err := a.readTasks(c)
	if err != nil {
		return client.Explanation{}, err
	}
	phase, waiting := describePhase(view, roles)
	var now occupancy
	if waiting {
		now = a.occupancy.get(c.ctx, cacheTimeout)
	}
	reasons := nonEmpty(view.Status.WaitingReason)
	if view.wantsRoom(roles) {
		reasons = append(reasons, a.blockersOf(view, roles, now)...)
	}
	reasons = append(reasons, nonEmpty(view.Status.MasterWarning, phase, describeUnhealthy(now.snapshot))...)
	if problem := view.Status.RequestError; problem != "" {
		reasons = append(reasons, "the stored request is ignored: "+problem)
	}
	for _, role := range countTasks(nil, roles) {
		if role.Rollout != nil && role.Rollout.Message != "" {
			reasons = append(reasons, fmt.Sprintf("the update of role %s has halted: %s", role.Name, role.Rollout.Message))
		}
	}
	return client.Explanation{
		FrameworkName:  c.name(),
		FrameworkState: view.Status.FrameworkState,
		Waiting:        waiting,
		Reasons:        reasons,
	}, nil
}

// describeUnhealthy tells of the nodes that take no tasks, as on a full disk. Placement does not count them.
func describeUnhealthy(snapshot *capacity.Snapshot) string {
	if snapshot == nil {
		return ""
	}
	var reports []string
	for i := range snapshot.Nodes {
		if node := &snapshot.Nodes[i]; node.State == yarn.NodeUnhealthy {
			reports = append(reports, fmt.Sprintf("%s is unhealthy: %.500s", node.Host, node.HealthReport))
		}
	}
	switch len(reports) {
	case 0:
		return ""
	case 1:
		return "node " + reports[0]
	}
	return fmt.Sprintf("%d nodes take no tasks; for one, %s", len(reports), reports[0])
}

// describePhase says how far a framework has come, and whether any of it has yet to start.
func describePhase(v *view, roles map[string]framework.AggregatedRoleStatus) (phase string, waiting bool) {
	switch state := v.Status.FrameworkState; {
	case v.Status.Deleting:
		return "the job is deleted, and its tasks are using their grace period; `heddle delete --grace 0` ends it now", false
	case state == framework.FrameworkCompleted:
		return "the job has completed" + describeFailure(v.Status.ApplicationExit), false
	case v.Request.Descriptor.ExecutionType == framework.Stop:
		return "the job is being stopped", false
	case state == framework.FrameworkWaiting && v.Status.WaitingReason != "":
		return "the job waits in Heddle, and holds nothing in YARN", true
	case state == framework.FrameworkWaiting || state == framework.ApplicationCreated:
		return "the application has not been submitted to the ResourceManager yet", true
	case state == framework.ApplicationCompleted:
		return "the job waits to be retried, since its application has ended" + describeFailure(v.Status.ApplicationExit), true
	case state == framework.ApplicationRetrievingDiagnostics || v.job != nil && v.job.Outcome != nil:
		return "the application is ending", false
	case v.job == nil:
		return "the ApplicationMaster has not started yet", true
	}
	total := taskCount(&v.Request.Descriptor)
	unstarted := total
	for _, role := range countTasks(nil, roles) {
		unstarted -= role.States[framework.ContainerRunning] + role.States[framework.TaskCompleted]
	}
	switch {
	case total == 0:
		return "the job has no tasks; scale a role up", true
	case unstarted > 0:
		return fmt.Sprintf("%d of %d tasks are not running yet", unstarted, total), true
	}
	return "every task has started", false
}

// describeFailure gives the exit code and the first line of its cause. A job that a
// queue refuses ends at once, so its user asks why of a completed job.
func describeFailure(exit framework.ApplicationExit) string {
	if ptr.Value(exit.ExitCode) == 0 {
		return ""
	}
	text := fmt.Sprintf(" with exit code %d", *exit.ExitCode)
	if cause := cmp.Or(exit.ExitDiagnostics, exit.ExitDescription); cause != nil && *exit.ExitCode < 0 {
		first, _, _ := strings.Cut(strings.TrimSpace(*cause), "\n")
		text = strings.TrimSuffix(text+": "+first, ": ")
	}
	return text
}
