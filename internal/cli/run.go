package cli

import (
	"context"
	"errors"
	"fmt"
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
	// SIGHUP is not caught: when an ssh session drops, this command dies and the job runs on.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	defer signal.Stop(signals)
	if err := s.create(ctx, j); err != nil {
		return err
	}

	ctx, leave := context.WithCancel(ctx)
	defer leave()
	interrupted := make(chan struct{})
	go s.stopOnSignal(ctx, j.name, signals, interrupted, leave)
	w := &watcher{session: s, name: j.name, progress: newProgress(s, j.name), logs: newFollower(s, j.name, logSelection{fromStart: true})}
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

// create submits a new job. If the name is taken by a finished job of the same user,
// that job is replaced. If any other has it, a number is added to the name, unless
// --name gave it.
func (s *session) create(ctx context.Context, j *job) error {
	for base, number := j.name, 1; ; {
		warnings, err := s.api().Create(ctx, j.name, &j.descriptor)
		if !errors.Is(err, client.ErrExists) {
			if err == nil && j.name != base {
				s.app.console.say("The name %s is in use, so this job is %s.", base, j.name)
			}
			s.app.console.warn(unseenWarnings(warnings, j.warned)...)
			return err
		}
		other, err := s.api().Tasks(ctx, j.name, client.TaskOptions{Limit: -1})
		switch {
		case errors.Is(err, client.ErrNotFound):
			err = pace.Sleep(ctx, minLogPause)
		case err != nil:
		case other.Status.FrameworkState == framework.FrameworkCompleted && other.Summary.UserName == j.descriptor.User.Name:
			err = s.api().Delete(ctx, j.name)
		case j.flags.name != "":
			err = fmt.Errorf("%s's job %s exists; stop or delete it, or give another --name", other.Summary.UserName, j.name)
		default:
			number++
			j.name = fmt.Sprintf("%s-%d", base, number)
		}
		if err != nil {
			return err
		}
	}
}

// stopOnSignal stops the job at the first signal, and leaves at the next.
func (s *session) stopOnSignal(ctx context.Context, name string, signals <-chan os.Signal, interrupted chan<- struct{}, leave func()) {
	select {
	case <-ctx.Done():
		return
	case <-signals:
	}
	close(interrupted)
	s.app.console.say("Stopping %s. Interrupt again to return at once.", name)
	go func() {
		err := s.retry(ctx, func() error { return s.api().SetExecutionType(ctx, name, framework.Stop) })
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
