package stacks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
)

// The evidence that needs no stack.
const (
	UnheardEvidence   = "not heard from, while the others are"
	SuspendedEvidence = "suspended by a signal or a debugger"
)

// backwardPass is where DistributedDataParallel reduces the gradients. But a rank may also be stuck
// there, while under NCCL the others go on until their own code needs a result, as in loss.item().
const backwardPass = "torch/autograd/"

// collectiveFiles are where a rank's innermost Python frame is while it waits for the others.
var collectiveFiles = []string{
	"torch/distributed/", "torch/nn/parallel/distributed.py", backwardPass, "deepspeed/comm/", "horovod/",
	"jax/experimental/multihost_utils.py", "jax/_src/distributed.py",
}

// findSuspects returns the processes that stand out, and why. It returns none rather than guess.
// The groups are sorted by size.
func findSuspects(groups []protocol.Stack) (suspects []framework.Process, evidence string) {
	var ranks []protocol.Stack
	var unheard, suspended []framework.Process
	var someHeard, someAwake bool
	for _, group := range groups {
		if group.Part == protocol.RankStack {
			ranks = append(ranks, group)
		}
		for _, p := range group.Processes {
			someHeard = someHeard || p.PID != 0
			switch {
			case group.Reason == Unheard:
				unheard = append(unheard, p)
			case group.Part == protocol.ThreadStack: // Its process is among the ranks.
			case p.Suspended:
				suspended = append(suspended, p)
			case p.PID != 0 && group.Part != protocol.HelperStack:
				someAwake = true
			}
		}
	}
	switch {
	case len(unheard) > 0 && someHeard:
		return unheard, UnheardEvidence
	case len(suspended) > 0 && someAwake:
		return suspended, SuspendedEvidence
	}
	return oddRanks(ranks)
}

// oddRanks takes a minority that keeps the rest waiting in a collective, or else one that differs
// from a majority. With two ranks, only the first can tell which is at fault.
func oddRanks(ranks []protocol.Stack) (odd []framework.Process, evidence string) {
	if len(ranks) < 2 {
		return nil, ""
	}
	waiting := slices.DeleteFunc(slices.Clone(ranks), func(group protocol.Stack) bool { return !waitsInCollective(group) })
	absent := slices.DeleteFunc(slices.Clone(ranks), waitsInCollective)
	odd = slices.DeleteFunc(processesOf(absent), func(p framework.Process) bool { return hasOwnPart(p, absent, waiting) })
	lead := len(processesOf(waiting)) - len(odd)
	if len(odd) > 0 && (lead > 0 || lead == 0 && !allInBackwardPass(waiting)) {
		return odd, "not in the collective call that the others wait in"
	}

	usual, rest := ranks[len(ranks)-1], ranks[:len(ranks)-1]
	if len(usual.Processes) <= len(processesOf(rest)) {
		return nil, ""
	}
	if len(waiting) > 0 && !waitsInCollective(usual) { // The few may be waiting for the many.
		return nil, ""
	}
	if usual.Moving { // A rank may by chance have been seen at only one place of the others' loop.
		loop := steadyFrames(usual)
		rest = slices.DeleteFunc(slices.Clone(rest), func(group protocol.Stack) bool {
			return sameFrames(group.Frames[:min(len(loop), len(group.Frames))], loop)
		})
	}
	// The tasks of another role, such as parameter servers, may always have other stacks.
	odd = slices.DeleteFunc(processesOf(rest), func(p framework.Process) bool { return !hasRole(usual.Processes, p.TaskRoleName) })
	if len(odd) == 0 {
		return nil, ""
	}
	return odd, fmt.Sprintf("not where the other %d ranks are", len(usual.Processes))
}

func waitsInCollective(group protocol.Stack) bool { return restsIn(group, collectiveFiles...) }

func allInBackwardPass(groups []protocol.Stack) bool {
	return !slices.ContainsFunc(groups, func(group protocol.Stack) bool { return !restsIn(group, backwardPass) })
}

// restsIn reports whether the innermost frame stays in a file whose path has one of the parts.
func restsIn(group protocol.Stack, parts ...string) bool {
	if group.Moving || len(group.Frames) == 0 {
		return false
	}
	file := group.Frames[len(group.Frames)-1].File
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(file, part) })
}

// hasOwnPart reports whether an absent process has neither the role nor the program of any that waits.
func hasOwnPart(p framework.Process, absent, waiting []protocol.Stack) bool {
	own := absent[slices.IndexFunc(absent, func(group protocol.Stack) bool { return slices.Contains(group.Processes, p) })]
	return !slices.ContainsFunc(waiting, func(group protocol.Stack) bool {
		return hasRole(group.Processes, p.TaskRoleName) || scriptOf(group) == scriptOf(own)
	})
}

// scriptOf names the outermost file that is the user's.
func scriptOf(group protocol.Stack) string {
	for _, frame := range group.Frames {
		if !strings.Contains(frame.File, "runpy") {
			return frame.File[strings.LastIndex(frame.File, "/")+1:]
		}
	}
	return ""
}

func hasRole(processes []framework.Process, role string) bool {
	return slices.ContainsFunc(processes, func(p framework.Process) bool { return p.TaskRoleName == role })
}

func processesOf(groups []protocol.Stack) (processes []framework.Process) {
	for _, group := range groups {
		processes = append(processes, group.Processes...)
	}
	return processes
}
