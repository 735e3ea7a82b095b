package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/executor/runstate"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/signs"
)

// run is one execution of the user's command. Its goroutine, execute, emits events to the
// state machine in the order that runstate describes.
type run struct {
	*container
	number int
	log    logrus.FieldLogger
	emit   func(event)

	starts chan *protocol.Spec
	// stops holds the latest Stop. The first one also cancels ctx.
	stops  chan runstate.Stop
	ctx    context.Context
	cancel context.CancelFunc

	// owned ends when nobody waits for the run's outputs any more.
	owned  context.Context
	disown context.CancelFunc

	output *output
	// commands are the started processes, in the order of their ranks.
	commands []*keeper.Process
	// saving is set once the command is about to start.
	saving   *saving
	watchers sync.WaitGroup
}

func newRun(c *container, number int, emit func(event)) *run {
	r := &run{
		container: c, number: number, log: c.log.WithField("run", number), emit: emit,
		starts: make(chan *protocol.Spec, 1), stops: make(chan runstate.Stop, 1),
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.owned, r.disown = context.WithCancel(context.Background())
	return r
}

// stop is called by one goroutine at a time, and does not block.
func (r *run) stop(order runstate.Stop) {
	select {
	case unread := <-r.stops:
		order.DumpStacks = order.DumpStacks || unread.DumpStacks
	default:
	}
	r.stops <- order
	r.cancel()
}

func (r *run) execute(spec *protocol.Spec) {
	exit := r.mask.exit(r.runToExit(spec))
	exit.Ended = cmp.Or(exit.Ended, time.Now())
	exit.Timestamp = exit.Ended.UnixMilli()
	if r.output != nil {
		_, exit.Habit = r.output.habit.read()
	}
	r.log.WithFields(logrus.Fields{"cause": exit.Cause, "code": exit.Code}).Info(strings.TrimSpace("The run has ended. " + exit.Message))
	exit = r.mask.exit(r.windUp(exit))
	r.emit(func(m *runstate.Machine) runstate.Action { return m.Exited(exit) })
	r.disown()
	if r.output != nil {
		r.output.close()
	}
	r.emit((*runstate.Machine).Cleared)
}

// windUp kills what the command has left, and saves its outputs. If that takes more than an
// instant the AM hears of the exit meanwhile, so that it can stop the rest of a gang.
func (r *run) windUp(exit protocol.Exit) protocol.Exit {
	told := make(chan struct{})
	tell := time.AfterFunc(quietSaving, func() {
		defer close(told)
		r.emit(func(m *runstate.Machine) runstate.Action { return m.Saving(exit) })
	})
	r.cancel()
	r.standbys.End()
	r.watchers.Wait() // A health check may be starting a process.
	if r.saving != nil && r.mirror != nil {
		r.mirror.Ending()
	}
	r.keeper.Kill()
	saved := r.finishSaving(exit)
	if !tell.Stop() {
		<-told
	}
	return saved
}

func (r *run) runToExit(spec *protocol.Spec) protocol.Exit {
	if err := r.prepare(spec); err != nil {
		return r.neverStarted(err)
	}
	select {
	case spec = <-r.starts:
	case <-r.ctx.Done():
		return protocol.Exit{Cause: protocol.Stopped}
	}
	processes, err := r.start(spec)
	if err != nil {
		return r.neverStarted(err)
	}
	exit := r.await(processes, spec)
	if hint := shmHintAfter(exit); hint != "" {
		exit.StderrTail += r.output.addHint(hint)
	}
	r.saving.noteEnd(exit, processes)
	return exit
}

func (r *run) prepare(spec *protocol.Spec) error {
	if err := r.ensureKeeper(); err != nil {
		return err
	}
	if err := r.acceptGPUs(spec); err != nil {
		return err
	}
	if err := r.sources.provide(r.ctx, spec, r.reportActivity); err != nil {
		return err
	}
	if err := r.loadCallerEnv(r.ctx, spec); err != nil {
		return err
	}
	if err := checkWorkingDir(r.workingDir(spec)); err != nil {
		return err
	}
	if err := r.prepareOutputs(spec); err != nil {
		return err
	}
	// Check the ports after locking the GPUs: the container that had those GPUs may have had these
	// ports too, and is gone by then.
	if err := r.claimGPUs(r.ctx); err != nil {
		return err
	}
	if err := checkPorts(spec.Ports); err != nil {
		return err
	}
	r.ensureGuard()
	r.warmUp(spec)
	var topology string
	if spec.ReportTopology {
		topology = r.topology(r.ctx)
	}
	r.emit(func(m *runstate.Machine) runstate.Action { return m.Prepared(topology) })
	return nil
}

func (r *run) reportActivity(activity framework.Activity, source string) {
	r.emit(func(m *runstate.Machine) runstate.Action { return m.Busy(activity, source) })
}

func (r *run) watchForFaults(spec *protocol.Spec) *signs.Watch {
	return signs.Compile(spec.NodeFaults, spec.GPUFaults, r.log).Watch(spec.GPUs != 0, func(quotes string) {
		r.emit(func(m *runstate.Machine) runstate.Action { return m.ShowedFaults(quotes) })
	})
}

func checkWorkingDir(dir string) error {
	info, err := os.Stat(dir)
	if err == nil && !info.IsDir() {
		err = fmt.Errorf("%s is not a folder", dir)
	}
	if err == nil {
		_, err = os.Stat(dir + "/.") // Unlike the folder's own name, this takes the right to enter it.
	}
	if errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("the task runs as uid %d, which may not enter the folder %s", os.Getuid(), dir)
	}
	if err != nil {
		return badSpec(fmt.Errorf("workingDir: %w", err))
	}
	return nil
}

// start starts the command's processes and their watchers.
func (r *run) start(spec *protocol.Spec) ([]*keeper.Process, error) {
	if err := r.peers.await(r.ctx); err != nil {
		return nil, err
	}
	if err := r.beginSaving(spec); err != nil {
		return nil, err
	}
	// Another program may have taken a port during the wait at the barrier.
	if err := checkPorts(spec.Ports); err != nil {
		return nil, err
	}
	if err := resetProgressFile(r.progressFile()); err != nil {
		return nil, err
	}
	// The order to start may bring newer secrets than the one to prepare, and the logs must mask those.
	opened, err := r.openSecrets(spec)
	if err != nil {
		return nil, err
	}
	r.output, err = r.openOutput(r.number, spec, r.watchForFaults(spec))
	if err != nil {
		return nil, err
	}
	env, err := r.environment(r.ctx, spec, opened)
	if err != nil {
		return nil, err
	}
	processes, err := r.startProcesses(spec, env)
	if err != nil {
		return nil, explainStart(err)
	}
	r.commands = processes
	pid := processes[0].PID
	r.emit(func(m *runstate.Machine) runstate.Action { return m.Started(pid) })
	r.standbys.Started(pid)
	r.log.WithField("pid", pid).Info("The command has started")

	began := time.Now()
	if spec.HealthCheck != nil {
		r.watchers.Go(func() {
			r.watchHealth(*spec.HealthCheck, r.newProbe(*spec.HealthCheck, env, r.workingDir(spec)), began)
		})
	}
	r.watchers.Go(func() { r.watchProgress(spec, began) })
	return processes, nil
}

func (r *run) neverStarted(err error) protocol.Exit {
	if r.ctx.Err() != nil {
		return protocol.Exit{Cause: protocol.Stopped}
	}
	exit := protocol.Exit{Cause: protocol.SetupFailed, Message: err.Error()}
	if taken, ok := errors.AsType[portsTaken](err); ok {
		exit.Cause = protocol.PortsTaken
		exit.Ports = taken.ports
	} else if held, ok := errors.AsType[gpuTaken](err); ok {
		exit.Cause = protocol.GPUTaken
		exit.Hold = held.ForeignHold
	} else if _, ok := errors.AsType[gpuQuarantined](err); ok {
		exit.Cause = protocol.GPUQuarantined
	} else if isBadSpec(err) {
		exit.Cause = protocol.BadSpec
	}
	return exit
}

// specError is a fault that no retry and no other node would mend.
type specError struct{ error }

func (e specError) Unwrap() error { return e.error }

func badSpec(err error) error { return specError{err} }

func isBadSpec(err error) bool {
	_, ok := errors.AsType[specError](err)
	return ok
}
