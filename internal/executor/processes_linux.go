package executor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/executor/runstate"
	"github.com/heddle/heddle/internal/protocol"
)

// startProcesses starts each copy of the command, in the order of their ranks.
func (r *run) startProcesses(spec *protocol.Spec, env environment) ([]*keeper.Process, error) {
	copies := r.standbyRun(spec, env)
	r.standbys.Begin(copies)
	var processes []*keeper.Process
	for i, own := range copies.Envs {
		command := environment(own).command(commandLine(spec, r.logDir), r.workingDir(spec))
		command.Umask = copies.Umask
		command.Stdout = r.output.stdout[i].input
		command.Stderr = r.output.stderr[i].input
		process, err := r.keeper.Start(command)
		if i == 0 && errors.Is(err, keeper.ErrGone) && r.ensureKeeper() == nil {
			r.ensureGuard()
			copies.Keeper = r.keeper
			r.standbys.Begin(copies)
			process, err = r.keeper.Start(command)
		}
		if err != nil {
			return nil, err
		}
		processes = append(processes, process)
	}
	return processes, nil
}

// await returns when every process has ended. The first that fails ends the others.
func (r *run) await(processes []*keeper.Process, spec *protocol.Spec) protocol.Exit {
	ends := make(chan *keeper.Process, len(processes))
	for _, process := range processes {
		go func() {
			<-process.Done
			ends <- process
		}()
	}
	var failing <-chan struct{}
	if len(processes) == 1 {
		failing = r.standbys.Failing()
	}
	for left := len(processes); left > 0; left-- {
		select {
		case <-failing:
			return r.awaitFailing(processes, spec)
		case order := <-r.stops:
			r.terminate(processes, order)
			exit := r.exitOf(processes, spec)
			return protocol.Exit{Cause: protocol.Stopped, Code: exit.Code, StderrTail: exit.StderrTail}
		case ended := <-ends:
			if ended.Code != 0 && left > 1 {
				// Its data loaders hold its sockets, and the other ranks would wait on those for all their grace.
				ended.KillGroup()
				r.standbys.KillGroupOf(ended.PID)
				r.terminate(processes, runstate.Stop{Deadline: time.Now().Add(min(spec.Grace, protocol.FaultGrace))})
				return r.exitOf(processes, spec)
			}
		}
	}
	return r.exitOf(processes, spec)
}

// awaitFailing tells the AM of a launcher's exit beforehand, so that the rest of the gang stops
// meanwhile. No signal may cut the launcher's report short, unless it takes all its grace.
func (r *run) awaitFailing(processes []*keeper.Process, spec *protocol.Spec) protocol.Exit {
	now, launcher := time.Now(), processes[0]
	foreseen := protocol.Exit{Cause: protocol.Finished, Code: 1, Ended: now, Timestamp: now.UnixMilli()}
	r.emit(func(m *runstate.Machine) runstate.Action { return m.Saving(foreseen) })
	grace, hint := max(spec.Grace, protocol.FaultGrace), ""
	select {
	case <-launcher.Done:
	case <-time.After(grace):
		r.terminate(processes, runstate.Stop{})
		hint = fmt.Sprintf("torchrun was killed, since it had not ended %s after its workers failed; stopGraceSec raises that", grace)
	}
	exit := r.exitOf(processes, spec)
	if hint != "" {
		exit.Code = foreseen.Code
		exit.StderrTail += r.output.addHint(hint)
	}
	exit.Ended = now
	return exit
}

// terminate returns when the processes and all their descendants have ended, since
// a descendant may be the one that saves.
func (r *run) terminate(processes []*keeper.Process, order runstate.Stop) {
	r.cancel()
	if r.mirror != nil {
		r.mirror.Stopping()
	}
	if order.DumpStacks {
		r.output.logStacks()
	}
	ctx, endGrace := context.WithDeadline(context.Background(), order.Deadline)
	defer endGrace()
	terminated := make(chan struct{})
	go func() {
		defer close(terminated)
		r.keeper.Terminate(ctx, processes...)
	}()
	for graceful := true; graceful; {
		select {
		case sooner := <-r.stops:
			time.AfterFunc(time.Until(sooner.Deadline), endGrace)
		case <-terminated:
			graceful = false
		}
	}
	r.watchers.Wait()
	r.keeper.Kill()
	for _, process := range processes {
		<-process.Done
	}
}

// exitOf describes the end of processes by the first that failed, if any did.
func (r *run) exitOf(processes []*keeper.Process, spec *protocol.Spec) protocol.Exit {
	first := 0
	for i, process := range processes {
		if process.Code != 0 && (processes[first].Code == 0 || process.Ended.Before(processes[first].Ended)) {
			first = i
		}
	}
	process := processes[first]
	exit := protocol.Exit{Cause: protocol.Finished, Code: process.Code, StderrTail: r.output.flush(first)}
	if process.Code != 0 {
		exit.Ended = process.Ended
	}
	if process.Code != 0 && len(processes) > 1 {
		exit.Rank = &spec.Processes[first].Rank
	}
	if process.Orphaned {
		exit.Cause = protocol.KeeperLost
		exit.Message = "The command was killed because its keeper process had ended."
	}
	return exit
}
