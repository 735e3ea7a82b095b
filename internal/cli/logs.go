package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/base/ptr"
)

type logsFlags struct {
	selection      logSelection
	follow, master bool
	stream         string
}

func (a *app) logsCommand() *cobra.Command {
	var f logsFlags
	command := &cobra.Command{
		Use:     "logs NAME [ROLE[/INDEX]]",
		Aliases: []string{"log"},
		Short:   "Show or follow the output of a job's tasks",
		Long: `Show the output of each task's latest attempt, with stdout on stdout and stderr
on stderr. Lines of several tasks carry a prefix; one task's bytes pass unchanged.`,
		Example: `  heddle logs -f train
  heddle logs train worker/3 --tail 100
  heddle logs train --role worker --index 0 --attempt 1 --stream stderr`,
		Args:              arguments("NAME", "[ROLE]"),
		ValidArgsFunction: a.completeJobThen(completeTasks),
	}
	flags := command.Flags()
	flags.BoolVarP(&f.follow, "follow", "f", false, "go on, across retries, until the job ends")
	flags.Var(optionalNumber{&f.selection.tail}, "tail", "begin with the last N lines of each log")
	flags.StringVar(&f.selection.role, "role", "", "only the tasks of this `ROLE`")
	flags.Var(optionalNumber{&f.selection.index}, "index", "only the tasks of index N")
	flags.Var(optionalNumber{&f.selection.attempt}, "attempt", "only attempt N of each task, counted from 0")
	flags.BoolVar(&f.selection.fromStart, "all-attempts", false, "every attempt of each task, in order")
	flags.Var(optionalNumber{&f.selection.frameworkAttempt}, "job-attempt", "attempt N of the whole job, and not the latest")
	flags.StringVar(&f.stream, "stream", "", "only this `STREAM`, on stdout: stdout, stderr, or executor for Heddle's own")
	flags.BoolVar(&f.selection.noPrefix, "no-prefix", false, "leave out the tasks' names")
	flags.BoolVar(&f.master, "master", false, "show the log of the job's ApplicationMaster")
	command.MarkFlagsMutuallyExclusive("attempt", "all-attempts")
	completeFlag(command, "stream", string(client.Stdout), string(client.Stderr), string(client.ExecutorLog))
	return a.online(command, f.run)
}

func (f *logsFlags) run(ctx context.Context, s *session, args []string) error {
	name := args[0]
	switch stream := client.Stream(strings.ToLower(f.stream)); stream {
	case "":
	case client.Stdout, client.Stderr, client.ExecutorLog:
		f.selection.streams = []client.Stream{stream}
	default:
		return invalid("--stream is %q, but must be stdout, stderr or executor", f.stream)
	}
	if len(args) > 1 {
		if err := f.selection.narrow(args[1]); err != nil {
			return err
		}
	}
	now, err := s.api().Tasks(ctx, name, f.selection.taskOptions())
	if err != nil {
		return err
	}
	if !f.follow && now.Status.FrameworkState == framework.FrameworkWaiting && now.FrameworkAttempt == 0 && now.Status.WaitingReason != "" {
		s.app.console.say("%s has no logs yet, since it waits: %s", name, oneLine(now.Status.WaitingReason))
	}
	if f.master {
		return f.showMaster(ctx, s, nameOfRun(now.Status))
	}
	if err := f.check(now); err != nil {
		return err
	}
	f.selection.asJSON = s.app.format == jsonFormat
	logs := newFollower(s, name, f.selection)
	if f.follow {
		_, err = (&watcher{session: s, name: name, run: now.Status.Run, logs: logs}).watch(ctx)
	} else {
		err = logs.drain(ctx, now)
	}
	if err == nil && logs.lost.Load() {
		return exitError{status: exitFailure}
	}
	return err
}

// narrow reads ROLE or ROLE/INDEX.
func (l *logSelection) narrow(task string) error {
	role, index, indexed := strings.Cut(task, "/")
	l.role = role
	if indexed && (optionalNumber{&l.index}).Set(index) != nil {
		return invalid("%q is not a task such as worker/0", task)
	}
	return nil
}

// check refuses a selection that would silently show nothing.
func (f *logsFlags) check(now client.Snapshot) error {
	l, name := f.selection, now.Summary.FrameworkName
	if l.role != "" {
		if _, err := findRole(now, l.role); err != nil {
			return err
		}
	}
	tasks, attempts := 0, 1
	for _, role := range now.Roles {
		if l.role == "" || l.role == role.Name {
			tasks = max(tasks, role.TaskNumber)
		}
	}
	for _, task := range now.Tasks {
		attempts = max(attempts, task.Attempt+1)
	}
	mayCome := f.follow && now.Status.FrameworkState != framework.FrameworkCompleted
	switch {
	case l.index != nil && *l.index >= tasks && l.role == "":
		return notFound("%s has no task of index %d", name, *l.index)
	case ptr.Value(l.frameworkAttempt) > now.FrameworkAttempt && !mayCome:
		return notFound("%s has no job attempt %d; its latest is %d", name, *l.frameworkAttempt, now.FrameworkAttempt)
	case l.frameworkAttempt == nil && ptr.Value(l.attempt) >= attempts && len(now.Tasks) > 0 && !mayCome:
		return notFound("%s has no attempt %d; the latest is %d", name, *l.attempt, attempts-1)
	}
	return nil
}

func (f *logsFlags) showMaster(ctx context.Context, s *session, name string) error {
	log := &logStream{name: client.Stderr, tail: f.selection.tail}
	if len(f.selection.streams) > 0 {
		log.name = f.selection.streams[0]
	}
	fetch := func(options client.LogOptions) (client.LogChunk, error) {
		options.FrameworkAttempt = f.selection.frameworkAttempt
		options.Attempt = f.selection.attempt
		chunk, err := s.api().MasterLogs(ctx, name, options)
		if len(chunk.Data) > 0 { // Offsets mean nothing in another attempt's log.
			f.selection.frameworkAttempt = &chunk.FrameworkAttempt
			f.selection.attempt = &chunk.Attempt
		}
		return chunk, err
	}
	to := lineWriter{Writer: s.app.console.out}
	if s.app.format == jsonFormat {
		to.render = jsonLines(logLine{Stream: log.name})
	}
	for {
		_, err := log.copy(to, fetch, true)
		log.warn(s.app.console, "the ApplicationMaster")
		if err != nil || log.done || !f.follow {
			return err
		}
		if err := pace.Sleep(ctx, maxLogPause); err != nil {
			return err
		}
	}
}
