package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
)

const listPage = 5000

var jobPhases = []string{waiting.text, running.text, retrying.text, stopping.text, succeeded.text, failed.text, stopped.text}

type listFlags struct {
	options client.ListOptions
	phases  []string
	names   bool
}

func (a *app) listCommand() *cobra.Command {
	var f listFlags
	command := &cobra.Command{
		Use:        "list [TEXT]",
		Aliases:    []string{"ls", "ps"},
		SuggestFor: []string{"get", "jobs", "squeue"},
		Short:      "List jobs, oldest first",
		Long:       "List jobs, oldest first: all of them, or those whose name holds TEXT.",
		Example: `  heddle list
  heddle list train --state waiting,running
  heddle list --state failed --names | xargs -r heddle delete`,
		Args:              arguments("[TEXT]"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.Flags().StringSliceVar(&f.phases, "state", nil, "only jobs in these `STATES`: "+strings.Join(jobPhases, ", "))
	command.Flags().StringVar(&f.options.User, "owner", "", "only this `USER`'s jobs")
	command.Flags().StringVarP(&f.options.Queue, "queue", "q", "", "only the jobs of this `QUEUE`")
	command.Flags().BoolVar(&f.names, "names", false, "print only the names")
	completeFlag(command, "state", jobPhases...)
	return a.online(command, f.run)
}

func (f *listFlags) run(ctx context.Context, s *session, args []string) error {
	for i, phase := range f.phases {
		f.phases[i] = strings.ToLower(strings.TrimSpace(phase))
		if !slices.Contains(jobPhases, f.phases[i]) {
			return invalid("--state is %q, but must be one of %s", phase, strings.Join(jobPhases, ", "))
		}
	}
	f.options.Search = strings.Join(args, "")
	jobs, err := s.listAll(ctx, f.options)
	if err != nil {
		return err
	}
	jobs = slices.DeleteFunc(jobs, func(job framework.Summary) bool {
		return len(f.phases) > 0 && !slices.Contains(f.phases, jobPhase(job).text)
	})
	slices.SortStableFunc(jobs, func(a, b framework.Summary) int { return int(a.FirstRequestTimestamp - b.FirstRequestTimestamp) })

	rows, names := newTable("NAME", "STATE", "TASKS", "GPUS", "QUEUE", "USER", "AGE", "EXIT"), []string{}
	for _, job := range jobs {
		names = append(names, job.FrameworkName)
		rows.add(job.FrameworkName, jobPhase(job), job.TotalTaskNumber, job.TotalGPUNumber, job.Queue, job.UserName,
			formatElapsed(job.FirstRequestTimestamp, nil), optional(job.ApplicationExitCode))
	}
	text := rows.render(s.app.console.out)
	if f.names || len(jobs) == 0 {
		text = strings.Join(names, "\n")
	}
	if len(jobs) == 0 && !f.names && s.app.format != jsonFormat {
		s.app.console.say("No jobs.")
	}
	return s.app.print(framework.SummaryList{Summaries: jobs}, text)
}

func (s *session) listAll(ctx context.Context, options client.ListOptions) ([]framework.Summary, error) {
	jobs := []framework.Summary{}
	for options.Limit = listPage; ; {
		page, err := s.api().List(ctx, options)
		jobs = append(jobs, page.Summaries...)
		if err != nil || page.Next == "" {
			return jobs, err
		}
		options.After = page.Next
	}
}
