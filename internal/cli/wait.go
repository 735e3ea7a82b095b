package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
)

type waitFlags struct {
	until   string
	timeout time.Duration
}

func (a *app) waitCommand() *cobra.Command {
	var f waitFlags
	command := &cobra.Command{
		Use:   "wait NAME",
		Short: "Wait for a job, and exit with its result",
		Long:  "Wait for a job to end, and exit with its result. Neither Ctrl-C nor --timeout touches the job.",
		Example: `  heddle wait train && heddle submit evaluate.yaml
  heddle wait server --for running --timeout 5m`,
		Args:              arguments("NAME"),
		ValidArgsFunction: a.completeJobThen(nil),
	}
	command.Flags().StringVar(&f.until, "for", "completed", "the `STATE` to wait for: completed, or running for every task to have started and any update to be over")
	timeFlag(command.Flags(), &f.timeout, "timeout", "give up after this TIME, with status 124")
	completeFlag(command, "for", "completed", "running")
	return a.online(command, f.run)
}

func (f *waitFlags) run(ctx context.Context, s *session, args []string) error {
	w := &watcher{session: s, name: args[0], progress: newProgress(s, args[0])}
	switch f.until {
	case "completed":
	case "running":
		w.until = func(now client.Snapshot) bool {
			return haltedUpdate(now) != "" || countTasks(now.Roles...).started() && !isRollingOut(now)
		}
	default:
		return invalid("--for is %q, but must be completed or running", f.until)
	}
	if f.timeout != 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, f.timeout)
		defer cancel()
	}
	last, err := w.watch(ctx)
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return exitError{exitTimeout, fmt.Errorf("%s is not %s after %v", w.name, f.until, f.timeout)}
	case err != nil:
		return err
	case last.Status.FrameworkState == framework.FrameworkCompleted:
		return s.reportResult(ctx, last, nil)
	case haltedUpdate(last) != "":
		return fmt.Errorf("%s: %s", w.name, haltedUpdate(last))
	}
	s.app.console.say("%s is running", w.name)
	return s.app.print(last, "")
}
