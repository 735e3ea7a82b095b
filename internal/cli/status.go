package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
)

// shownTasks is how many tasks, and how many past attempts, status lists unasked.
const shownTasks = 50

type statusFlags struct {
	options      client.TaskOptions
	all, history bool
}

func (a *app) statusCommand() *cobra.Command {
	var f statusFlags
	command := &cobra.Command{
		Use:        "status NAME",
		Aliases:    []string{"describe"},
		SuggestFor: []string{"show", "inspect"},
		Short:      "Show a job, its roles and its tasks",
		Long:       "Show a job, its roles and its tasks. NAME means the job's latest run, and NAME@N its run N.",
		Example: `  heddle status train
  heddle status train@2
  heddle status train --failed --history
  heddle status train -o json | jq -r .frameworkStatus.frameworkState`,
		Args:              arguments("NAME"),
		ValidArgsFunction: a.completeJobThen(nil),
	}
	command.Flags().StringVar(&f.options.Role, "role", "", "list only the tasks of this `ROLE`")
	command.Flags().BoolVar(&f.options.Failed, "failed", false, "list only the tasks that have failed")
	command.Flags().BoolVar(&f.all, "all", false, fmt.Sprintf("list every task, and not the first %d, and all the restarts on record", shownTasks))
	command.Flags().BoolVar(&f.history, "history", false, "list finished attempts in place of tasks")
	return a.online(command, f.run)
}

func (f *statusFlags) run(ctx context.Context, s *session, args []string) error {
	if !f.all && s.app.format != jsonFormat {
		f.options.Limit = shownTasks
	}
	now, err := s.api().Tasks(ctx, args[0], f.options)
	if err == nil && f.options.Role != "" {
		_, err = findRole(now, f.options.Role)
	}
	if err != nil {
		return err
	}
	out := s.app.console.out
	text := describeJob(now, s.describeRun(ctx, now.Summary), out) + "\n"
	if now.TasksLost {
		text += "Its tasks and history are not in this server's blob folder.\n"
	} else {
		text += describeRoles(now).render(out)
	}
	if f.history {
		history, err := s.api().History(ctx, args[0], client.HistoryOptions{Role: f.options.Role, Limit: f.options.Limit})
		if err != nil {
			return err
		}
		history.Tasks = slices.DeleteFunc(history.Tasks, func(past framework.TaskAttempt) bool {
			return f.options.Failed && exitPhase(past.ExitCode) != failed
		})
		return s.app.print(history, text+"\n"+describeAttempts(history.Tasks).render(out))
	}
	if len(now.Tasks) > 0 {
		text += "\n" + describeTasks(now.Tasks).render(out)
	}
	if more := now.Matched - len(now.Tasks); more > 0 {
		text += fmt.Sprintf("… and %d more; see --all, --role and --failed\n", more)
	}
	restarts := shownRestarts
	if f.all {
		restarts = framework.MaxSpans
	}
	for _, rows := range []*table{describeSpares(now.Status.Spares, f.options.Role), describeRestarts(now.Status, restarts)} {
		if len(*rows) > 0 {
			text += "\n" + rows.render(out)
		}
	}
	return s.app.print(now, text)
}

func describeJob(now client.Snapshot, run string, to *stream) string {
	job, status := now.Summary, now.Status
	fields := &table{}
	add := func(label string, value any) {
		if value != "" {
			fields.add(cell{label + ":", bold}, value)
		}
	}
	phase := jobPhase(job)
	if phase == running && countTasks(now.Roles...).running == 0 && status.WaitingReason != "" {
		phase = waiting // Only its ApplicationMaster runs.
	}
	add("Name", job.FrameworkName)
	add("Run", run)
	add("Description", shorten(oneLine(ptr.Value(job.FrameworkDescription)), 200))
	add("State", cell{fmt.Sprintf("%s (%s)", phase.text, status.FrameworkState), phase.tone})
	add("Waiting", status.WaitingReason)
	if silence := describeSilence(job); silence != "" {
		add("May hang", cell{silence, yellow})
	}
	add("Bad request", status.RequestError)
	add("User", job.UserName)
	add("Queue", job.Queue)
	add("Submitted", formatTime(job.FirstRequestTimestamp))
	if end := status.FrameworkCompletedTimestamp; end != nil {
		add("Ended", formatTime(*end)+", after "+formatElapsed(job.FirstRequestTimestamp, end))
	}
	add("Application", ptr.Value(status.ApplicationID))
	add("Outputs", describeOutputs(status))
	for line := range strings.Lines(strings.TrimSpace(status.MasterWarning + "\n" + status.OutputWarning)) {
		add("Warning", cell{strings.TrimSpace(line), yellow})
	}
	if now.FrameworkAttempt > 0 {
		add("Attempt", now.FrameworkAttempt)
	}
	if status.RestartCount > 0 {
		add("Restarts", fmt.Sprintf("%d, the last because %s", status.RestartCount, status.RestartReason))
	}
	add("Last restart", describeLastStart(sumWarmth(now.Roles)))
	add("Standbys", describeStandbys(sumWarmth(now.Roles)))
	add("Goodput", describeGoodput(status.Goodput))
	add("Outdated", describeOutdated(now))
	add("Resume", resumeHint(job))
	if status.ExitCode != nil {
		add("Result", describeExit(status.ExitCode, status.ExitDescription))
	}
	if phase == failed && status.TriggerTaskRoleName != nil {
		add("Failed task", taskID{*status.TriggerTaskRoleName, ptr.Value(status.TriggerTaskIndex)}.withRank(status.TriggerRank))
	}
	if details := ptr.Value(status.ExitDiagnostics); phase == failed && details != "" {
		return fields.render(to) + indent(excerptOfDiagnostics(status)) + "\n"
	}
	if status.HangReport != "" {
		return fields.render(to) + "The last hang:\n" + indent(status.HangReport) + "\n"
	}
	return fields.render(to)
}

func describeRoles(now client.Snapshot) *table {
	titles := []string{"ROLE", "TASKS", "WAITING", "RUNNING", "SUCCEEDED", "FAILED"}
	updating := slices.ContainsFunc(now.Roles, func(role client.RoleCounts) bool { return role.Rollout != nil })
	if updating {
		titles = append(titles, "UPDATE")
	}
	rows := newTable(titles...)
	for _, role := range now.Roles {
		t := countTasks(role)
		unstarted := max(0, t.total-t.running-t.done)
		if now.Status.FrameworkState == framework.FrameworkCompleted {
			unstarted = 0 // A job that ended before it had an AM has no tasks to count as stopped.
		}
		row := []any{role.Name, describeSize(now.Status.ElasticSizes[role.Name], role.MinTaskNumber, role.TaskNumber), unstarted, t.running, role.Succeeded, role.Failed}
		if updating {
			row = append(row, describeRollout(role.Rollout))
		}
		rows.add(row...)
	}
	return rows
}

func describeRollout(rollout *framework.RolloutStatus) string {
	if rollout == nil {
		return ""
	}
	state := strings.ToLower(strings.ReplaceAll(string(rollout.OverallStatus), "_", " "))
	return strings.TrimSuffix(fmt.Sprintf("to version %d %s: %s", ptr.Value(rollout.OverallServiceVersion), state, rollout.Message), ": ")
}

func describeTasks(tasks []framework.TaskStatus) *table {
	rows := newTable("TASK", "STATE", "ATTEMPT", "NODE", "GPUS", "PORTS", "TIME", "EXIT")
	for _, task := range tasks {
		rows.add(idOf(task), taskPhase(task), task.Attempt, ptr.Value(task.Host), ptr.Value(task.GPUs),
			shorten(strings.TrimSuffix(ptr.Value(task.Ports), ";"), 40), runTime(task.ContainerStatus), optional(task.ExitCode))
	}
	return rows
}

func describeAttempts(attempts []framework.TaskAttempt) *table {
	rows := newTable("TASK", "JOB ATTEMPT", "ATTEMPT", "NODE", "GPUS", "TIME", "EXIT", "REASON")
	for _, past := range attempts {
		rows.add(taskID{past.TaskRoleName, past.TaskIndex}, past.FrameworkAttempt, past.Attempt, ptr.Value(past.Host), ptr.Value(past.GPUs),
			runTime(past.ContainerStatus), optional(past.ExitCode), shorten(oneLine(ptr.Value(past.ExitDescription)), 80))
	}
	return rows
}

func runTime(container framework.ContainerStatus) string {
	if container.LaunchedTimestamp == nil {
		return ""
	}
	return formatElapsed(*container.LaunchedTimestamp, container.CompletedTimestamp)
}

// findRole takes no name to mean a job's only role.
func findRole(now client.Snapshot, name string) (client.RoleCounts, error) {
	for _, role := range now.Roles {
		if role.Name == name || name == "" && len(now.Roles) == 1 {
			return role, nil
		}
	}
	names := strings.Join(roleNames(now), ", ")
	if name == "" {
		return client.RoleCounts{}, invalid("%s has several roles, so name one: %s", now.Summary.FrameworkName, names)
	}
	return client.RoleCounts{}, notFound("%s has no role %q; it has %s", now.Summary.FrameworkName, name, names)
}
