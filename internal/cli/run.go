package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
)

func (a *app) runCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run {FILE | -- COMMAND...}",
		Short: "Run a job, show its output, and exit with its result",
		Long: `Run a descriptor or a command, show its progress and its tasks' output, and exit
with its result. Ctrl-C stops the job; a second one returns without waiting.

On this machine a job has your environment, and a command runs in the current
folder. Elsewhere it runs in a copy of that folder, less what .heddleignore lists.`,
		Example: `  heddle run examples/hello.yaml
  heddle run -n 4 --gpus 1 --runtime pytorch --retries 3 -- python train.py
  heddle run --nodes 2 --node-gpus 2 -n 4 --gpus 1 -- 'echo GPU $CUDA_VISIBLE_DEVICES'`,
	}
	return a.withJob(command, (*session).run)
}

func (s *session) run(ctx context.Context, j *job) error {
	if err := s.prepare(ctx, j); err != nil {
		return err
	}
	return s.attend(ctx, func() (client.Submission, error) { return s.startRun(ctx, j) })
}

// startRun starts a job under a name that is free, or whose job has ended. If someone else
// gets in between, it looks again.
func (s *session) startRun(ctx context.Context, j *job) (client.Submission, error) {
	for {
		to, err := s.findIdleName(ctx, j)
		if err != nil {
			return client.Submission{}, err
		}
		submission, err := s.send(ctx, j, to, false)
		if !errors.Is(err, client.ErrExists) && !errors.Is(err, client.ErrChanged) {
			s.tellChanges(submission, j.flags.resume)
			return submission, err
		}
		if err := pace.Sleep(ctx, minLogPause); err != nil {
			return submission, err
		}
	}
}

// attend starts a run, shows its progress and output, and returns its result. A signal stops it.
func (s *session) attend(ctx context.Context, start func() (client.Submission, error)) error {
	// SIGHUP is not caught: when an ssh session drops, this command dies and the job runs on.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	defer signal.Stop(signals)
	started, err := start()
	if err != nil {
		return err
	}

	ctx, leave := context.WithCancel(ctx)
	defer leave()
	interrupted, name := make(chan struct{}), started.FrameworkName
	go s.stopOnSignal(ctx, name, started.Run, signals, interrupted, leave)
	w := &watcher{session: s, name: name, run: started.Run, progress: newProgress(s, name), logs: newFollower(s, name, logSelection{fromStart: true})}
	last, err := w.watch(ctx)
	if err == nil {
		err = s.reportResult(ctx, last, w.logs)
	}
	select {
	case <-interrupted:
		return exitError{status: exitInterrupted}
	default:
		return err
	}
}

// stopRun stops a run, unless a later one has taken its name, which has stopped it already.
func (s *session) stopRun(ctx context.Context, name string, run int) error {
	for {
		now, err := s.api().Tasks(ctx, name, client.TaskOptions{Limit: -1})
		if err != nil || now.Status.Run != run {
			return err
		}
		if err := s.api().IfMatch(now.ETag).SetExecutionType(ctx, name, framework.Stop); !errors.Is(err, client.ErrChanged) {
			return err
		}
	}
}

// stopOnSignal stops the job at the first signal, and leaves at the next.
func (s *session) stopOnSignal(ctx context.Context, name string, run int, signals <-chan os.Signal, interrupted chan<- struct{}, leave func()) {
	select {
	case <-ctx.Done():
		return
	case <-signals:
	}
	close(interrupted)
	s.app.console.say("Stopping %s. Interrupt again to return at once.", name)
	go func() {
		err := s.retry(ctx, func() error { return s.stopRun(ctx, name, run) })
		if err != nil && ctx.Err() == nil {
			s.app.console.fail(err.Error())
			leave()
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return
		case received := <-signals:
			if received != syscall.SIGPIPE { // Each write to a closed pipe brings one.
				s.app.console.say("Not waiting. 'heddle status %s' tells whether it has stopped.", name)
				leave()
			}
		}
	}
}
