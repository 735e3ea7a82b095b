package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
)

const (
	listPage = 5000
	// shownEnded is how many ended runs a terminal is shown unasked.
	shownEnded = 50
	// shownReason is how much of a reason for waiting a row holds.
	shownReason = 120
)

var jobPhases = []string{waiting.text, running.text, retrying.text, stopping.text, deleting.text, succeeded.text, failed.text, stopped.text}

type listFlags struct {
	options            client.ListOptions
	phases             []string
	names, all, latest bool
}

func (a *app) listCommand() *cobra.Command {
	var f listFlags
	command := &cobra.Command{
		Use:        "list [TEXT]",
		Aliases:    []string{"ls", "ps"},
		SuggestFor: []string{"get", "jobs", "squeue"},
		Short:      "List jobs, oldest first",
		Long: fmt.Sprintf(`List jobs, oldest first: all of them, or those whose name holds TEXT. A name's
earlier runs are listed as NAME@N. On a terminal only the last %d runs to end are shown.`, shownEnded),
		Example: `  heddle list
  heddle list train --state waiting,running
  heddle list train@
  heddle list --state failed --names | xargs -r heddle delete`,
		Args:              arguments("[TEXT]"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.Flags().StringSliceVar(&f.phases, "state", nil, "only jobs in these `STATES`: "+strings.Join(jobPhases, ", "))
	command.Flags().StringVar(&f.options.User, "owner", "", "only this `USER`'s jobs")
	command.Flags().StringVarP(&f.options.Queue, "queue", "q", "", "only the jobs of this `QUEUE`")
	command.Flags().BoolVar(&f.names, "names", false, "print only the names")
	command.Flags().BoolVar(&f.latest, "latest", false, "only the latest run of each name")
	command.Flags().BoolVarP(&f.all, "all", "a", false, "on a terminal too, list every run that has ended")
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
	f.options.EarlierRuns = !f.latest
	f.options.Deleting = true
	brief := s.app.console.out.terminal && !f.all && !f.names && s.app.format != jsonFormat
	jobs, omitted, err := f.fetch(ctx, s, brief)
	if err != nil {
		return err
	}
	slices.SortStableFunc(jobs, func(a, b framework.Summary) int {
		return cmp.Or(cmp.Compare(a.FirstRequestTimestamp, b.FirstRequestTimestamp), cmp.Compare(a.Run, b.Run))
	})

	names := []string{}
	for _, job := range jobs {
		names = append(names, job.FrameworkName)
	}
	text := describeJobs(jobs).render(s.app.console.out)
	if omitted > 0 {
		text += fmt.Sprintf("… and %d more that ended earlier; see --all, or give a part of a name\n", omitted)
	}
	if f.names || len(jobs) == 0 {
		text = strings.Join(names, "\n")
	}
	if len(jobs) == 0 && !f.names && s.app.format != jsonFormat {
		s.app.console.say("No jobs.")
	}
	return s.app.print(framework.SummaryList{Summaries: jobs}, text)
}

// describeJobs has a column of reasons only while some job waits, or seems to hang.
func describeJobs(jobs []framework.Summary) *table {
	titles := []string{"NAME", "STATE", "TASKS", "GPUS", "QUEUE", "USER", "AGE", "EXIT"}
	if slices.ContainsFunc(jobs, func(job framework.Summary) bool { return reasonOf(job) != "" }) {
		titles = append(titles, "REASON")
	}
	rows := newTable(titles...)
	for _, job := range jobs {
		row := []any{
			job.FrameworkName, listedPhase(job), describeTaskNumber(job), job.TotalGPUNumber, job.Queue, job.UserName,
			formatElapsed(job.FirstRequestTimestamp, nil), optional(job.ApplicationExitCode), reasonOf(job),
		}
		rows.add(row[:len(titles)]...)
	}
	return rows
}

func listedPhase(job framework.Summary) cell {
	phase := jobPhase(job)
	if job.Silence != nil {
		return cell{phase.text + " (silent)", yellow}
	}
	return phase
}

func describeTaskNumber(job framework.Summary) string {
	size := describeSize(job.PresentTaskNumber, job.MinTaskNumber, job.TotalTaskNumber)
	if job.SpareTaskNumber > 0 {
		return size + " + " + plural(job.SpareTaskNumber, "spare")
	}
	return size
}

func reasonOf(job framework.Summary) string {
	if job.Silence != nil {
		return fmt.Sprintf("no progress for %s; see 'heddle stacks %s'", formatElapsed(job.Silence.SinceTimestamp, nil), job.FrameworkName)
	}
	return shorten(oneLine(job.WaitingReason), shownReason)
}

// fetch returns the jobs that the flags select. If brief, it leaves out and counts all but the last to end.
func (f *listFlags) fetch(ctx context.Context, s *session, brief bool) (jobs []framework.Summary, omitted int, err error) {
	options := f.options
	if brief && len(f.phases) == 0 {
		options.Recent = shownEnded
		list, err := s.api().List(ctx, options)
		return list.Summaries, list.Omitted, err
	}
	isEnd := func(phase string) bool {
		return phase == succeeded.text || phase == failed.text || phase == stopped.text
	}
	if len(f.phases) > 0 && !slices.ContainsFunc(f.phases, isEnd) {
		options.States = liveStates
	}
	jobs, err = s.listAll(ctx, options)
	jobs = slices.DeleteFunc(jobs, func(job framework.Summary) bool {
		return len(f.phases) > 0 && !slices.Contains(f.phases, jobPhase(job).text)
	})
	if brief {
		// The server cannot tell one end from another, so here the choice is ours.
		end := func(job framework.Summary) int64 { return ptr.Or(job.FrameworkCompletedTimestamp, math.MaxInt64) }
		slices.SortStableFunc(jobs, func(a, b framework.Summary) int { return cmp.Compare(end(a), end(b)) })
		ended := sort.Search(len(jobs), func(i int) bool { return jobs[i].FrameworkCompletedTimestamp == nil })
		omitted = max(0, ended-shownEnded)
	}
	return jobs[omitted:], omitted, err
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
