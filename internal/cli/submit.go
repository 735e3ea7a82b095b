package cli

import (
	"context"
	"errors"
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
		Long: `Start a job and print its name, without waiting. If the job is live it is updated:
what has changed restarts, and nothing else. If it has ended it runs anew, with empty
outputs unless you give --resume, and the earlier run is kept. A name that is taken
from the file's never touches a live job that came from another file.`,
		Example: `  heddle submit job.yaml
  heddle submit --dry-run job.yaml
  heddle wait $(heddle submit -n 2 --gpus 4 -- ./train.sh)`,
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "show what would restart, or where the tasks would go, and change nothing")
	command.Flags().BoolVar(&replace, "replace", false, "stop the job if it is live, and start a new run")
	return a.withJob(command, func(s *session, ctx context.Context, j *job) error {
		j.dryRun = dryRun
		return s.submit(ctx, j, replace)
	})
}

// jobResult is the JSON result of a command that changes a job.
type jobResult struct {
	Name string `json:"frameworkName"`
}

func (s *session) submit(ctx context.Context, j *job, replace bool) error {
	// Uploads may take minutes. The job is read before them, so that what others do to it
	// meanwhile is not undone.
	to, err := s.findName(ctx, j)
	if err != nil {
		return err
	}
	if err := s.prepare(ctx, j); err != nil {
		return err
	}
	submission, err := s.send(ctx, j, to, replace)
	for errors.Is(err, client.ErrExists) && !j.named { // A job from elsewhere has just taken the name.
		to, err = s.findName(ctx, j)
		if err == nil {
			submission, err = s.send(ctx, j, to, replace)
		}
	}
	switch {
	case errors.Is(err, client.ErrChanged), errors.Is(err, client.ErrExists):
		return fmt.Errorf("%w, so nothing was submitted; see 'heddle status %s', and submit again if you still mean to", err, to.name)
	case err != nil:
		return err
	case j.dryRun:
		return s.dryRun(ctx, j, submission)
	}
	s.tellChanges(submission, j.flags.resume)
	return s.app.print(submission, submission.FrameworkName)
}

// dryRunResult is the JSON result of submit --dry-run.
type dryRunResult struct {
	client.Plan
	Submission client.Submission `json:"submission"`
}

func (s *session) dryRun(ctx context.Context, j *job, submission client.Submission) error {
	plan, err := s.api().DryRun(ctx, submission.FrameworkName, &j.descriptor)
	if err != nil {
		return err
	}
	told := func(warning string) bool { return slices.Contains(submission.Warnings, warning) }
	s.app.console.warn(slices.DeleteFunc(slices.Clone(plan.Warnings), told)...)
	var text strings.Builder
	if submission.Action != client.Created {
		for _, change := range submission.Changes {
			fmt.Fprintf(&text, "%s: %s\n", submission.FrameworkName, printable(change))
		}
	}
	if submission.Action == client.Updated || submission.Action == client.Unchanged {
		text.WriteString("Nothing was submitted.\n") // The placement would have the job wait for its own tasks.
	} else {
		text.WriteString(describePlan(plan, s.app.console.out))
	}
	if err := s.app.print(dryRunResult{plan, submission}, text.String()); err != nil {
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
