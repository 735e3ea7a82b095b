package job

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/stacks"
)

const (
	// reportedStackBytes bounds the stacks in a hang report, and reportCopies the tasks whose
	// diagnostics have more than its first line.
	reportedStackBytes = 5 << 10
	reportCopies       = 8
	// taskHung begins the diagnostics of a task that a hang is laid to.
	taskHung = "It hung"
)

// hang is tasks that hang together, and what is known of why.
type hang struct {
	tasks  []*task
	since  time.Time
	stacks framework.Stacks
	isGang bool
}

// weigh adds what the AM knows itself. An executor that has long been unheard explains a hang
// better than any stack, and a suspended process does where no stack does.
func (h *hang) weigh() {
	var cutOff, suspended []framework.Process
	for _, t := range h.tasks {
		if t.Detail.silentSince.IsZero() {
			cutOff = append(cutOff, processOf(t))
		} else if t.Detail.suspended {
			suspended = append(suspended, processOf(t))
		}
	}
	switch {
	case len(cutOff) > 0:
		h.stacks.Suspects = cutOff
		h.stacks.Evidence = stacks.UnheardEvidence
	case len(h.stacks.Ranks)+len(h.stacks.Suspects) == 0 && len(suspended) > 0 && len(suspended) < len(h.tasks):
		h.stacks.Suspects = suspended
		h.stacks.Evidence = stacks.SuspendedEvidence
	}
}

// suspectsIn are those of the task's processes that stand out.
func (h *hang) suspectsIn(t *task) (suspects []framework.Process) {
	for _, p := range h.stacks.Suspects {
		if p.TaskRoleName == t.TaskRoleName && p.TaskIndex == t.TaskIndex {
			suspects = append(suspects, p)
		}
	}
	return suspects
}

// hasPeers reports whether there are, or were, ranks to compare.
func (h *hang) hasPeers() bool {
	return len(h.tasks) > 1 || stacks.Exits(h.stacks) != "" ||
		len(h.stacks.Ranks) > 1 || len(h.stacks.Ranks) == 1 && len(h.stacks.Ranks[0].Processes) > 1
}

// report goes on from "It hung" or the like. Its first line can stand alone.
func (h *hang) report() string {
	headline := fmt.Sprintf(": no output or progress since %s.", h.since.UTC().Format(time.RFC3339))
	if h.hasPeers() {
		headline += " " + stacks.Verdict(h.stacks)
	}
	return strings.TrimSpace(headline + "\n" + stacks.Brief(h.stacks, reportedStackBytes))
}

// stopHung stops tasks of a hang. Those that it is laid to fail with ExitTaskHung, and all do if it
// is laid to none. In a gang that restarts as one, the first of these pays for the restart.
func (j *Job) stopHung(h hang, victims []*task) {
	j.noteHang(h.since)
	h.weigh()
	report, together := h.report(), h.isGang && h.hasPeers()
	j.status.HangReport = stacks.GangHung + report
	if !together {
		j.status.HangReport = fmt.Sprintf("Task %s hung%s", name(h.tasks[0]), report)
	}
	j.changed = true
	j.Log.Warn(firstLine(j.status.HangReport))

	unheard := h.stacks.Evidence == stacks.UnheardEvidence
	restarts := h.isGang && j.plan.Gang.Generations
	copies := 0
	for _, t := range victims {
		order := stopOrder{Code: framework.ExitTaskHung, Message: stacks.GangHung, Grace: min(j.grace(t), protocol.FaultGrace), DumpStacks: true}
		suspects := h.suspectsIn(t)
		switch isSuspect := len(suspects) > 0; {
		case restarts && unheard && isSuspect:
			// If it does not answer this order either, its container is lost, and the restart is free.
			order.Code = framework.ExitGangRestarted
		case restarts && !unheard && !isSuspect && len(h.stacks.Suspects) > 0:
			order.Code = framework.ExitGangRestarted
		case isSuspect || !together:
			order.Message = taskHung
		}
		if len(suspects) == 1 && h.sharesTask(suspects[0]) {
			order.Rank = suspects[0].Rank
		}
		if order.Code == framework.ExitTaskHung && copies < reportCopies {
			order.Message += report
			copies++
		} else {
			order.Message += firstLine(report)
		}
		j.stop(t, order)
	}
}

// sharesTask reports whether a process's task has other ranks.
func (h *hang) sharesTask(p framework.Process) bool {
	return slices.ContainsFunc(h.stacks.Ranks, func(group framework.StackGroup) bool {
		return slices.ContainsFunc(group.Processes, func(other framework.Process) bool {
			return other.TaskRoleName == p.TaskRoleName && other.TaskIndex == p.TaskIndex && other.PID != p.PID
		})
	})
}

// describeHang is the reason for a restart, if a hang has ended the task's run.
func describeHang(t *task) (reason string, hung bool) {
	line := firstLine(ptr.Value(t.ExitDiagnostics))
	switch {
	case strings.HasPrefix(line, stacks.GangHung):
		return stacks.Uncapitalize(line), true
	case strings.HasPrefix(line, taskHung):
		return fmt.Sprintf("task %s on %s hung%s", nameWithRank(t), *t.Host, strings.TrimPrefix(line, taskHung)), true
	}
	return "", false
}

// explainHang keeps the application's exit from naming a task that only hung with its gang.
func (j *Job) explainHang(t *task, exit *framework.ApplicationExit) {
	diagnostics := ptr.Value(t.ExitDiagnostics)
	if *t.ExitCode != framework.ExitTaskHung || !strings.HasPrefix(diagnostics, stacks.GangHung) {
		return
	}
	report := j.status.HangReport
	if _, stderr, found := strings.Cut(diagnostics, protocol.StderrHeading); found {
		report += protocol.StderrHeading + stderr
	}
	exit.ExitDescription = new(stacks.GangHung + ": no rank showed progress in time")
	exit.ExitDiagnostics = &report
	exit.TriggerMessage = new(firstLine(diagnostics))
	exit.TriggerTaskRoleName = nil
	exit.TriggerTaskIndex = nil
	exit.TriggerRank = nil
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}
