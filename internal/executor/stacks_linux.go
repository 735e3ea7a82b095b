package executor

import (
	"context"
	"strconv"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/executor/rankstacks"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/stacks"
)

// answerStacks reads the stacks that an order asks for. A system call that is stuck may hold the
// lock on its process's memory, and then the reading waits too. No second one is begun meanwhile.
func (l *link) answerStacks(ctx context.Context, e *executor, request string) {
	ctx, cancel := context.WithTimeout(ctx, protocol.StacksTimeout)
	defer cancel()
	answer := protocol.TaskStacks{Request: request}
	select {
	case read := <-l.readingStacks.DoChan("", func() (any, error) { return e.readStacks(), nil }):
		answer.Stacks = read.Val.([]protocol.Stack)
	case <-time.After(protocol.StacksTimeout - time.Second):
		answer.Stacks = unread("reading it takes too long, as when a system call is stuck")
	}
	if err := l.call(ctx, protocol.StacksPath, answer, &struct{}{}); err != nil {
		l.log.WithError(err).Warn("The AM did not take the stacks")
	}
}

func unread(reason string) []protocol.Stack {
	var found stacks.Gathering
	found.AddUnread(reason, framework.Process{})
	return found.Groups()
}

func (e *executor) readStacks() []protocol.Stack {
	r, k := e.runningRun()
	if r == nil {
		return unread("its command is not running")
	}
	task := rankstacks.Task{Dirs: []string{e.dir, r.output.workingDir}, Mask: r.output.mask}
	byCommand := task.Read(k.Trees(r.commands))
	r.output.lastStacks.Store(&byCommand)
	var found stacks.Gathering
	for i, own := range byCommand {
		if len(own) == 0 {
			found.AddUnread(stacks.Ended, framework.Process{PID: r.commands[i].PID, Rank: r.output.rankOf(i)})
		}
		for _, stack := range own {
			found.Add(stack)
		}
	}
	return found.Groups()
}

// runningRun returns nil unless a command runs. The keeper is replaced only while none does.
func (e *executor) runningRun() (*run, *keeper.Keeper) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.machine.Report().Phase != protocol.Running {
		return nil, nil
	}
	return e.run, e.keeper
}

// logStacks writes to a hung run's stderr the stacks that the AM has just asked for. They are
// not read again, since the end of another rank may have woken this one by now.
func (o *output) logStacks() {
	byCommand := o.lastStacks.Load()
	if byCommand == nil {
		return
	}
	for i, own := range *byCommand {
		var found stacks.Gathering
		found.AddTask(o.task, own)
		if all := found.Stacks(); len(all.Ranks)+len(all.Helpers) > 0 {
			o.stderr[i].annotate("\nheddle: the stacks at the hang:\n" + stacks.Format(all))
		}
	}
}

// taskOf names the task that a run belongs to.
func taskOf(spec *protocol.Spec) framework.Process {
	index, _ := strconv.Atoi(spec.Env["TASK_INDEX"]) // The AM always sets it.
	return framework.Process{TaskRoleName: spec.Env["TASK_ROLE_NAME"], TaskIndex: index}
}
