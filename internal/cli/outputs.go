package cli

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/text"
	"github.com/heddle/heddle/internal/outputs/fetch"
)

const (
	// namedPaths is how many paths a message names.
	namedPaths = 10
	// livePause is the least time between two drawings of a download's line on a terminal.
	livePause = 100 * time.Millisecond
)

func (a *app) outputsCommand() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:        "outputs NAME [DEST]",
		SuggestFor: []string{"download", "fetch", "results", "artifacts"},
		Short:      "List a job's outputs, or download them",
		Long: `List what a job has in its HEDDLE_OUTPUT_DIR, or download it into the folder DEST.
Both work while the job runs, and after it has been deleted.

A download skips the files that DEST has already, and deletes nothing there.
If it is interrupted, the next one goes on where it was.`,
		Example: `  heddle outputs train
  heddle outputs train results
  heddle outputs train@1 first-run`,
		Args: arguments("NAME", "[DEST]"),
	}
	command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 1 {
			return nil, cobra.ShellCompDirectiveFilterDirs
		}
		return a.completeJobThen(nil)(command, args, typed)
	}
	command.Flags().BoolVar(&force, "force", false, "replace your files in DEST even where they are newer")
	return a.online(command, func(ctx context.Context, s *session, args []string) error {
		if len(args) == 1 {
			return s.listOutputs(ctx, args[0])
		}
		return s.downloadOutputs(ctx, args[0], args[1], force)
	})
}

func (s *session) listOutputs(ctx context.Context, name string) error {
	list, err := s.api().Outputs(ctx, name)
	if err != nil {
		return err
	}
	if len(list.Files) == 0 {
		s.app.console.say("%s has no outputs in %s.", name, list.OutputDir)
		return s.app.print(list, "")
	}
	rows, total := newTable("PATH", "SIZE", "MODIFIED"), int64(0)
	for _, file := range list.Files {
		total += file.Size
		if file.Link != "" {
			rows.add(file.Path+" -> "+file.Link, "", "")
		} else {
			rows.add(file.Path, text.Size(file.Size), formatTime(file.ModifiedTimestamp))
		}
	}
	err = s.app.print(list, rows.render(s.app.console.out))
	s.app.console.say("%s, %s, in %s", plural(len(list.Files), "file"), text.Size(total), list.OutputDir)
	return err
}

// runOutputs is a fetch.Source that stays with the run that it first listed, and rides out outages from then on.
type runOutputs struct {
	session *session
	name    string
	listed  bool
}

func (r *runOutputs) List(ctx context.Context) (list client.Outputs, err error) {
	call := func() error {
		list, err = r.session.api().Outputs(ctx, r.name)
		return err
	}
	if r.listed {
		err = r.session.retryBriefly(ctx, call)
		return list, err
	}
	if err := call(); err != nil {
		return list, err
	}
	name, _ := framework.SplitRun(r.name)
	r.name = framework.RunName(name, list.Run)
	r.listed = true
	return list, nil
}

func (r *runOutputs) Open(ctx context.Context, path string, options client.OutputOptions) (content client.OutputContent, err error) {
	err = r.session.retryBriefly(ctx, func() (err error) {
		content, err = r.session.api().OpenOutput(ctx, r.name, path, options)
		return err
	})
	return content, err
}

// retryBriefly is retry for a call that may fail for good, as the read of a lost block does.
func (s *session) retryBriefly(ctx context.Context, call func() error) error {
	giveUp := time.Now().Add(time.Minute)
	var last error
	err := s.retry(ctx, func() error {
		last = call()
		if time.Now().After(giveUp) {
			return nil
		}
		return last
	})
	if err != nil {
		return err
	}
	return last
}

// downloadReport is the JSON of a download.
type downloadReport struct {
	client.Outputs
	Destination     string           `json:"destination"`
	DownloadedFiles int              `json:"downloadedFiles"`
	DownloadedBytes int64            `json:"downloadedBytes"`
	SkippedFiles    int              `json:"skippedFiles"`
	Conflicts       []fetch.Conflict `json:"conflicts,omitempty"`
}

func (s *session) downloadOutputs(ctx context.Context, name, dest string, force bool) error {
	if dest == "" {
		return invalid("DEST is empty; name a folder, such as .")
	}
	console, began := s.app.console, time.Now()
	meter := &downloadMeter{console: console, name: name, began: began}
	result, err := fetch.Download(ctx, &runOutputs{session: s, name: name}, dest, fetch.Options{Force: force, Progress: meter.show})
	console.setStatus("")
	if err != nil {
		return err
	}
	if len(result.Restless) > 0 {
		console.warn("the job is still writing these, so they may be newer than the rest: " + listSome(result.Restless, ", "))
	}
	summary := fmt.Sprintf("Downloaded %s (%s) to %s in %s", plural(result.Fetched, "file"), text.Size(result.Bytes), dest, formatDuration(time.Since(began)))
	switch {
	case len(result.Outputs.Files) == 0:
		summary = fmt.Sprintf("%s has no outputs in %s", name, result.Outputs.OutputDir)
	case result.Skipped > 0:
		summary += fmt.Sprintf("; it had %d already", result.Skipped)
	}
	err = s.app.print(downloadReport{result.Outputs, dest, result.Fetched, result.Bytes, result.Skipped, result.Conflicts}, printable(summary))
	if err != nil || len(result.Conflicts) == 0 {
		return err
	}
	var lines []string
	for _, conflict := range result.Conflicts {
		lines = append(lines, conflict.Path+": "+conflict.Reason)
	}
	return fmt.Errorf("%s of the job's could not go into %s; name another folder, or give --force to replace files and links:\n%s",
		plural(len(lines), "path"), dest, indent(listSome(lines, "\n")))
}

func listSome(items []string, separator string) string {
	text := strings.Join(items[:min(len(items), namedPaths)], separator)
	if more := len(items) - namedPaths; more > 0 {
		text += fmt.Sprintf("%sand %d more", separator, more)
	}
	return text
}

// downloadMeter shows a download's progress: on a terminal in a live line, and elsewhere in a line now and then.
type downloadMeter struct {
	console *console
	name    string
	began   time.Time

	mutex   sync.Mutex
	shownAt time.Time
}

func (m *downloadMeter) show(now fetch.Progress) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	pause := progressPause
	if m.console.err.terminal {
		pause = livePause
	}
	if now.TotalFiles == 0 || time.Since(m.shownAt) < pause {
		return
	}
	m.shownAt = time.Now()
	line := fmt.Sprintf("Downloading %s: %d%%, %s of %s, %d of %s", m.name, min(100, 100*now.Bytes/max(now.TotalBytes, 1)),
		text.Size(now.Bytes), text.Size(now.TotalBytes), now.Files, plural(now.TotalFiles, "file"))
	if m.console.err.terminal {
		m.console.setStatus(line)
	} else {
		m.console.say("%s", line)
	}
}
