package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
)

// endingPoll is how often delete --outputs asks whether a job has ended.
const endingPoll = 200 * time.Millisecond

type deleteFlags struct {
	ignoreMissing, outputs, uploads bool
	grace                           graceFlag
}

// deletion is what became of one job.
type deletion struct {
	Name string `json:"frameworkName"`
	client.OutputDeletion
	// run is NAME@N, and empty for a job that had been deleted before.
	run string
	// hadSecrets is set only for a name's latest run.
	hadSecrets bool
}

func (a *app) deleteCommand() *cobra.Command {
	var f deleteFlags
	command := &cobra.Command{
		Use:     "delete NAME...",
		Aliases: []string{"rm"},
		Short:   "Stop jobs and forget them",
		Long: `Stop jobs and forget them, so that their names are free. NAME is the latest run
of a name, and NAME@N its run N. A job is listed as deleting until its tasks have
used their grace period, which --grace can still shorten.

Outputs stay, and 'heddle outputs' still reaches them, unless you give --outputs.
That also works for a job that has been deleted already.`,
		Example: `  heddle delete train evaluate
  heddle delete train@1 --outputs`,
		Args: func(command *cobra.Command, names []string) error {
			if f.uploads && len(names) == 0 {
				return nil
			}
			return arguments("NAME...")(command, names)
		},
		ValidArgsFunction: a.completeJobs,
	}
	command.Flags().BoolVar(&f.outputs, "outputs", false, "delete the outputs too, and the UserStore on HDFS")
	command.Flags().BoolVar(&f.uploads, "uploads", false, "drop all your uploads that no job needs; NAME may then be left out")
	command.Flags().BoolVar(&f.ignoreMissing, "ignore-not-found", false, "succeed even if there is no such job")
	f.grace.add(command.Flags())
	return a.online(command, f.run)
}

func (f *deleteFlags) run(ctx context.Context, s *session, names []string) error {
	// All jobs are told to stop before any is waited for.
	deletions := map[string]*deletion{}
	deleted, err := eachJob(names, func(name string) (err error) {
		deletions[name], err = f.deleteJob(ctx, s, name)
		return err
	})
	if f.outputs {
		var outputsErr error
		deleted, outputsErr = eachJob(deleted, func(name string) error { return f.deleteOutputs(ctx, s, deletions[name]) })
		err = errors.Join(err, outputsErr)
	}
	if f.uploads {
		err = errors.Join(err, dropUploads(ctx, s))
	}
	var text strings.Builder
	reports := []*deletion{}
	for _, name := range deleted {
		text.WriteString(name + " deleted\n")
		reports = append(reports, deletions[name])
	}
	printErr := s.app.print(map[string]any{"frameworkNames": append([]string{}, deleted...), "outputs": reports}, text.String())
	for _, d := range reports {
		d.sayOutputs(s.app.console)
		d.sayEarlierSecrets(ctx, s)
	}
	return errors.Join(err, printErr)
}

func dropUploads(ctx context.Context, s *session) error {
	if err := s.api().DeleteUnusedUploads(ctx); err != nil {
		return err
	}
	s.app.console.say("Dropped your uploads that no job needs.")
	return nil
}

func (f *deleteFlags) deleteJob(ctx context.Context, s *session, name string) (*deletion, error) {
	d := &deletion{Name: name}
	// The API deletes an unknown name without a word, which would hide a misspelling.
	status, err := s.statusEvenIfDeleting(ctx, name)
	switch missing := errors.Is(err, client.ErrNotFound); {
	case missing && (f.outputs || f.ignoreMissing):
		return d, nil
	case missing, err != nil && f.outputs:
		return d, err
	case err == nil && status.Run > 0:
		bare, _ := framework.SplitRun(name)
		d.run = framework.RunName(bare, status.Run)
		d.OutputDir = status.OutputDir
		request, _ := s.api().Request(ctx, name) // It is read only for a hint.
		d.hadSecrets = bare == name && len(request.Descriptor.Secrets) > 0
	}
	if status.Deleting {
		name = d.run // The bare name is free, and someone may take it at any moment.
	}
	if err := f.grace.delete(ctx, s, name); err != nil {
		return d, err
	}
	return d, d.refusal(ctx, s)
}

// refusal is nil unless the job is left because YARN refuses to end it.
func (d *deletion) refusal(ctx context.Context, s *session) error {
	if d.run == "" {
		return nil
	}
	left, _ := s.api().Tasks(ctx, d.run, client.TaskOptions{Limit: 1}) // Most jobs are not found by now.
	return killError(d.Name, left.Status)
}

// deleteOutputs waits for the job to end. It never moves on to a new run of the name.
func (f *deleteFlags) deleteOutputs(ctx context.Context, s *session, d *deletion) error {
	defer s.app.console.setStatus("")
	for {
		name := d.run
		if name == "" {
			name = d.Name
			if _, err := s.api().Status(ctx, name); err == nil {
				return errors.New("a new job has taken the name " + name + "; name the old one as " + name + "@N")
			}
		}
		reply, err := s.api().DeleteOutputs(ctx, name)
		switch {
		case errors.Is(err, client.ErrNotFound) && (d.run != "" || f.ignoreMissing):
			d.OutputDir = "" // It was deleted before the service gave it a place.
			return nil
		case !errors.Is(err, client.ErrConflict):
			d.OutputDeletion = reply
			return err
		}
		if err := d.refusal(ctx, s); err != nil {
			return err
		}
		s.app.console.setStatus("Waiting for " + d.Name + " to end")
		if err := pace.Sleep(ctx, endingPoll); err != nil {
			return err
		}
	}
}

func (d *deletion) sayOutputs(console *console) {
	switch {
	case d.Left != "":
		console.warn(d.Left)
	case d.OutputDir == "":
	case d.Deleted && len(d.EarlierRuns) > 0:
		console.say("Deleted its outputs in %s, which were also those of %s", d.OutputDir, strings.Join(d.EarlierRuns, ", "))
	case d.Deleted:
		console.say("Deleted its outputs in %s", d.OutputDir)
	default:
		console.say("Its outputs stay in %s (to download: heddle outputs %s DEST; to delete: heddle delete --outputs %[2]s)", d.OutputDir, d.run)
	}
}

// sayEarlierSecrets tells whoever deletes a job to be rid of its secrets that each run has its own.
func (d *deletion) sayEarlierSecrets(ctx context.Context, s *session) {
	if !d.hadSecrets {
		return
	}
	list, _ := s.api().List(ctx, client.ListOptions{Search: d.Name + "@", EarlierRuns: true}) // The deletion has succeeded anyway.
	var runs []string
	for _, summary := range list.Summaries {
		if name, _ := framework.SplitRun(summary.FrameworkName); name == d.Name {
			runs = append(runs, summary.FrameworkName)
		}
	}
	if len(runs) > 0 {
		s.app.console.say("Its earlier runs stay, with any secrets of their own (to delete: heddle delete %s)", strings.Join(runs, " "))
	}
}
