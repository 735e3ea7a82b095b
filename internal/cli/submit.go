package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
)

func (a *app) submitCommand() *cobra.Command {
	var dryRun, replace bool
	command := &cobra.Command{
		Use:   "submit {FILE | -- COMMAND...}",
		Short: "Start or update a job, and print its name",
		Long: `Start a job and print its name, without waiting. If a job of that name exists
it is updated: task numbers and service versions apply while it runs, and a new
top-level version starts it afresh.`,
		Example: `  heddle submit job.yaml
  heddle submit --dry-run job.yaml
  heddle wait $(heddle submit -n 2 --gpus 4 -- ./train.sh)`,
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "show where the tasks would go, and change nothing")
	command.Flags().BoolVar(&replace, "replace", false, "first delete the job of the same name, if there is one")
	return a.withJob(command, func(s *session, ctx context.Context, j *job) error {
		j.dryRun = dryRun
		if err := s.prepare(ctx, j); err != nil {
			return err
		}
		if dryRun {
			return s.dryRun(ctx, j)
		}
		return s.submit(ctx, j, replace)
	})
}

// jobResult is the JSON result of a command that changes a job.
type jobResult struct {
	Name string `json:"frameworkName"`
}

func (s *session) submit(ctx context.Context, j *job, replace bool) error {
	if replace {
		// The old job is deleted only once the server has said that it would take the new one.
		if _, err := s.api().DryRun(ctx, j.name, &j.descriptor); err != nil {
			return err
		}
		if err := s.api().Delete(ctx, j.name); err != nil {
			return err
		}
	}
	warnings, err := s.api().Put(ctx, j.name, &j.descriptor)
	if err != nil {
		return err
	}
	s.app.console.warn(unseenWarnings(warnings, j.warned)...)
	return s.app.print(jobResult{j.name}, j.name)
}

func (s *session) dryRun(ctx context.Context, j *job) error {
	plan, err := s.api().DryRun(ctx, j.name, &j.descriptor)
	if err != nil {
		return err
	}
	s.app.console.warn(unseenWarnings(plan.Warnings, j.warned)...)
	if err := s.app.print(plan, describePlan(plan, s.app.console.out)); err != nil {
		return err
	}
	if slices.ContainsFunc(plan.Unplaced, func(tasks client.Unplaced) bool { return tasks.Never }) {
		return exitError{status: exitFailure}
	}
	return nil
}

func describePlan(plan client.Plan, to *stream) string {
	var text strings.Builder
	if len(plan.Placements) > 0 {
		placed := newTable("TASK", "NODE", "GPUS", "PORTS")
		for _, p := range plan.Placements {
			placed.add(taskID{p.Role, p.Index}, p.Host, framework.GPUsOf(p.GPUs...), strings.TrimSuffix(p.Ports, ";"))
		}
		for _, task := range tasksLeftOut(plan) {
			placed.add(task, "", "", "")
		}
		text.WriteString(placed.render(to))
	}
	for _, unplaced := range plan.Unplaced {
		verdict := to.paint(yellow, "would wait")
		if unplaced.Never {
			verdict = to.paint(red, "could never start")
		}
		fmt.Fprintf(&text, "%s of role %s %s: %s\n", plural(unplaced.TaskNumber, "task"), unplaced.Role, verdict, printable(unplaced.Reason))
	}
	if plan.Fits {
		text.WriteString("Every task fits now. Nothing was submitted.\n")
	}
	return text.String()
}

// maxRowsLeftOut keeps a large job's plan readable. The lines below the table give the full counts.
const maxRowsLeftOut = 100

// tasksLeftOut lists the tasks that got no node, so that the table shows the whole job.
func tasksLeftOut(plan client.Plan) []taskID {
	listed := map[taskID]bool{}
	for _, p := range plan.Placements {
		listed[taskID{p.Role, p.Index}] = true
	}
	var tasks []taskID
	for _, unplaced := range plan.Unplaced {
		wanted := min(len(tasks)+unplaced.TaskNumber, maxRowsLeftOut)
		for index := 0; len(tasks) < wanted; index++ {
			task := taskID{unplaced.Role, index}
			if !listed[task] {
				listed[task] = true
				tasks = append(tasks, task)
			}
		}
	}
	return tasks
}
