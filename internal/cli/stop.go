package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
)

func (a *app) stopCommand() *cobra.Command {
	var noWait bool
	var grace graceFlag
	command := &cobra.Command{
		Use:               "stop NAME...",
		Aliases:           []string{"cancel", "kill"},
		Short:             "Stop jobs, and keep their status and logs",
		Long:              "Stop jobs, and wait until they have ended. Tasks get SIGTERM and then their grace period.",
		Example:           "  heddle stop train\n  heddle stop train --grace 0",
		Args:              arguments("NAME..."),
		ValidArgsFunction: a.completeJobs,
	}
	command.Flags().BoolVar(&noWait, "no-wait", false, "return as soon as the server has the request")
	grace.add(command.Flags())
	return a.online(command, func(ctx context.Context, s *session, names []string) error {
		runs, deleted := map[string]int{}, map[string]bool{}
		asked, err := eachJob(names, func(name string) error {
			status, _ := s.statusEvenIfDeleting(ctx, name) // If this fails, so does the stop.
			runs[name] = status.Run
			deleted[name] = status.Deleting
			if status.Deleting {
				return grace.delete(ctx, s, nameOfRun(status))
			}
			return grace.stop(ctx, s, name)
		})
		if noWait {
			return errors.Join(err, a.printChanged(asked, func(string) string { return "is stopping" }))
		}
		outcomes := map[string]string{}
		ended, waitErr := eachJob(asked, func(name string) error {
			if deleted[name] {
				outcomes[name] = "is being deleted"
				return nil
			}
			a.console.setStatus("Stopping " + name)
			refused := func(now client.Snapshot) bool { return now.Status.KillError != "" }
			last, err := (&watcher{session: s, name: name, run: runs[name], until: refused}).watch(ctx)
			outcomes[name] = "stopped"
			if jobPhase(last.Summary) != stopped {
				outcomes[name] = "had already " + jobPhase(last.Summary).text
			}
			return cmp.Or(err, killError(name, last.Status))
		})
		return errors.Join(err, waitErr, a.printChanged(ended, func(name string) string { return outcomes[name] }))
	})
}

// killError is nil unless YARN refuses to end a job.
func killError(name string, status framework.Status) error {
	if status.KillError == "" {
		return nil
	}
	return fmt.Errorf("%s has not ended: %s", name, status.KillError)
}

// eachJob goes on past a failure, and returns the names for which change succeeded.
func eachJob(names []string, change func(name string) error) (changed []string, err error) {
	for _, name := range names {
		if failure := change(name); failure != nil {
			err = errors.Join(err, failure)
		} else {
			changed = append(changed, name)
		}
	}
	return changed, err
}

func (a *app) printChanged(names []string, outcome func(name string) string) error {
	var text strings.Builder
	for _, name := range names {
		text.WriteString(name + " " + outcome(name) + "\n")
	}
	return a.print(map[string][]string{"frameworkNames": append([]string{}, names...)}, text.String())
}
