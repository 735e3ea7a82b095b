package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
)

type resumeFlags struct {
	set       *pflag.FlagSet
	timeLimit time.Duration
	retries   int
	tasks     taskNumbers
	follow    bool
}

func (a *app) resumeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:        "resume NAME[@RUN]",
		SuggestFor: []string{"continue", "restart", "rerun"},
		Short:      "Run an ended job again with the same outputs",
		Long: `Run an ended job again, as a new run with the same command, sources, environment
and outputs, so that it can go on from its checkpoints. Its retries and its time
limit start afresh. Like submit, this prints the job's name and does not wait.`,
		Example: `  heddle resume train
  heddle resume train --time-limit 12h --retries 3 -n 8 --follow
  heddle resume train@2 -n worker=4`,
		Args:              arguments("NAME"),
		ValidArgsFunction: a.completeJobThen(nil),
	}
	f := &resumeFlags{set: command.Flags()}
	f.set.SortFlags = false
	timeFlag(f.set, &f.timeLimit, "time-limit", "end the job after this TIME; 0 is no limit (default: as before)")
	f.set.Var(numberFlag(&f.retries, 0), "retries", "retry a failed task up to `N` times; -1 is for ever (default: as before)")
	f.set.VarP(&f.tasks, "tasks", "n", "run so many tasks, as `[ROLE=]N` (default: as before)")
	f.set.BoolVarP(&f.follow, "follow", "f", false, "show the job's output and exit with its result, as run does")
	configs.AddFlags(f.set, nodeFlags...)
	return a.online(command, f.run)
}

func (f *resumeFlags) run(ctx context.Context, s *session, args []string) error {
	resumption := client.Resumption{TaskNumber: f.tasks.only, TaskNumbers: f.tasks.byRole}
	if f.set.Changed("time-limit") {
		resumption.MaxRunTimeSec = new(seconds(f.timeLimit))
	}
	if f.set.Changed("retries") {
		resumption.Retries = &f.retries
	}
	before, err := s.api().Tasks(ctx, args[0], client.TaskOptions{Limit: -1})
	if err != nil {
		return err
	}
	if err := s.checkLocalNodes(ctx, args[0]); err != nil {
		return err
	}
	resume := func() (client.Submission, error) {
		submission, err := s.api().IfMatch(before.ETag).Resume(ctx, args[0], resumption)
		s.tellChanges(submission, true)
		return submission, err
	}
	if f.follow {
		return s.attend(ctx, resume)
	}
	submission, err := resume()
	if err != nil {
		return err
	}
	return s.app.print(submission, submission.FrameworkName)
}

// checkLocalNodes refuses a job that a background server could never start. The server that
// ran it has mostly exited, and took with it the nodes that flags had declared.
func (s *session) checkLocalNodes(ctx context.Context, name string) error {
	if !s.info.Background {
		return nil
	}
	request, err := s.api().Request(ctx, name)
	if err != nil {
		return err
	}
	name, _ = framework.SplitRun(name)
	plan, _ := s.api().DryRun(ctx, name, &request.Descriptor) // Resume will give any refusal of its own.
	for _, tasks := range plan.Unplaced {
		if tasks.Never && len(plan.Placements) == 0 {
			return fmt.Errorf("the tasks of role %s could never start: %s; give the --nodes and --node-* flags that the job first ran with", tasks.Role, tasks.Reason)
		}
	}
	return nil
}

// taskNumbers is a flag that takes N, or ROLE=N any number of times.
type taskNumbers struct {
	only   *int
	byRole map[string]int
}

func (*taskNumbers) String() string { return "" }
func (*taskNumbers) Type() string   { return "[ROLE=]N" }

func (t *taskNumbers) Set(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		cut := strings.IndexByte(item, '=')
		number, err := strconv.Atoi(item[cut+1:])
		if err != nil || number < 0 || number > framework.MaxTaskNumber {
			return errors.New("must be N or ROLE=N, with a whole number from 0 to " + strconv.Itoa(framework.MaxTaskNumber))
		}
		if cut < 0 {
			t.only = &number
			continue
		}
		if t.byRole == nil {
			t.byRole = map[string]int{}
		}
		t.byRole[item[:cut]] = number
	}
	return nil
}

// resumeHint is advice for a job that has ended without finishing its work, or "".
func resumeHint(job framework.Summary) string {
	if job.FrameworkState != framework.FrameworkCompleted || jobPhase(job) == succeeded {
		return ""
	}
	hint := fmt.Sprintf("'heddle resume %s' runs it again with the same outputs", job.FrameworkName)
	if ptr.Value(job.ApplicationExitCode) == framework.ExitMaxRunTimeExceeded {
		hint += "; --time-limit gives it longer"
	}
	if _, earlier := framework.SplitRun(job.FrameworkName); earlier == 0 {
		hint += ". To run edited code on them, give --resume to submit or run"
	}
	return hint
}
