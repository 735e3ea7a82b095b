package stacks

import (
	"cmp"
	"path"
	"slices"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/protocol"
)

// partBytes bounds the frames of each part. Together they fit into one call to an AM.
var partBytes = map[protocol.StackPart]int{protocol.RankStack: 512 << 10, protocol.ThreadStack: 96 << 10, protocol.HelperStack: 96 << 10}

// frameOverhead is what JSON adds to a frame's names.
const frameOverhead = 48

// The reasons for which a stack is missing, other than those that an executor gives.
const (
	// Unheard is for a task whose executor has not answered.
	Unheard = "its node was not heard in time"
	// Ended begins the reason of a task or a rank that has exited.
	Ended   = "it has ended"
	tooMany = "there are too many different stacks to show"
)

// Task is a task whose stacks are wanted.
type Task struct {
	framework.Process
	Container string
}

// Gathering groups stacks as they come, so that a large job's are never all in memory.
// The zero value is empty.
type Gathering struct {
	groups []protocol.Stack
	bytes  map[protocol.StackPart]int
}

// Add puts a stack's processes into the group of like stacks.
func (g *Gathering) Add(stack protocol.Stack) {
	if len(stack.Processes) == 0 {
		return
	}
	if at := slices.IndexFunc(g.groups, func(group protocol.Stack) bool { return alike(group, stack) }); at >= 0 {
		g.groups[at].Processes = append(g.groups[at].Processes, stack.Processes...)
		return
	}
	size := 0
	for _, frame := range stack.Frames {
		size += len(frame.File) + len(frame.Function) + frameOverhead
	}
	if g.bytes[stack.Part]+size > partBytes[stack.Part] {
		g.AddUnread(tooMany, stack.Processes...)
		return
	}
	if g.bytes == nil {
		g.bytes = map[protocol.StackPart]int{}
	}
	g.bytes[stack.Part] += size
	stack.Processes = slices.Clone(stack.Processes)
	g.groups = append(g.groups, stack)
}

// AddUnread records why some tasks or processes have no stack.
func (g *Gathering) AddUnread(reason string, processes ...framework.Process) {
	g.Add(protocol.Stack{Part: protocol.UnreadStack, Reason: reason, StackGroup: framework.StackGroup{Processes: processes}})
}

// AddTask adds an executor's answer.
func (g *Gathering) AddTask(task framework.Process, answer []protocol.Stack) {
	for _, stack := range answer {
		stack.Processes = slices.Clone(stack.Processes)
		for i := range stack.Processes {
			p := &stack.Processes[i]
			p.TaskRoleName = task.TaskRoleName
			p.TaskIndex = task.TaskIndex
			p.Host = task.Host
		}
		g.Add(stack)
	}
}

// Groups is what has been gathered, for another Gathering to take.
func (g *Gathering) Groups() []protocol.Stack { return g.groups }

// Stacks sorts what has been gathered, and finds the ranks that stand out.
func (g *Gathering) Stacks() framework.Stacks {
	for i := range g.groups {
		group := &g.groups[i]
		slices.SortFunc(group.Processes, compareProcesses)
		// A process may have several threads with one stack.
		group.Processes = slices.CompactFunc(group.Processes, func(a, b framework.Process) bool { return compareProcesses(a, b) == 0 })
	}
	slices.SortStableFunc(g.groups, func(a, b protocol.Stack) int {
		return cmp.Or(len(a.Processes)-len(b.Processes), slices.CompareFunc(a.Processes, b.Processes, compareProcesses))
	})
	suspects, evidence := findSuspects(g.groups)
	all := framework.Stacks{
		Ranks: g.part(protocol.RankStack), Threads: g.part(protocol.ThreadStack), Helpers: g.part(protocol.HelperStack),
		Unread: []framework.UnreadGroup{}, Suspects: []framework.Process{},
	}
	for _, group := range g.groups {
		if group.Part == protocol.UnreadStack {
			all.Unread = append(all.Unread, framework.UnreadGroup{Processes: group.Processes, Reason: group.Reason})
		}
	}
	// A group that stands out comes first, even if another is as rare.
	if at := slices.IndexFunc(all.Ranks, func(group framework.StackGroup) bool { return slices.Contains(suspects, group.Processes[0]) }); at > 0 {
		odd := all.Ranks[at]
		all.Ranks = slices.Insert(slices.Delete(all.Ranks, at, at+1), 0, odd)
	}
	all.Suspects = append(all.Suspects, suspects...)
	slices.SortFunc(all.Suspects, compareProcesses)
	all.Evidence = evidence
	return all
}

func (g *Gathering) part(part protocol.StackPart) []framework.StackGroup {
	groups := []framework.StackGroup{}
	for _, group := range g.groups {
		if group.Part == part {
			group.Frames = append([]framework.Frame{}, group.Frames...)
			groups = append(groups, group.StackGroup)
		}
	}
	return groups
}

// alike is also true of stacks that move within the same call.
func alike(a, b protocol.Stack) bool {
	return a.Part == b.Part && a.Reason == b.Reason &&
		(sameFrames(a.Frames, b.Frames) || a.Moving && b.Moving && a.Steady > 0 && sameFrames(steadyFrames(a), steadyFrames(b)))
}

func steadyFrames(stack protocol.Stack) []framework.Frame {
	return stack.Frames[:min(max(stack.Steady, 0), len(stack.Frames))]
}

// sameFrames leaves out the folders, since each node unpacks a job's files in its own.
func sameFrames(a, b []framework.Frame) bool {
	return slices.EqualFunc(a, b, func(a, b framework.Frame) bool {
		return a.Line == b.Line && a.Function == b.Function && path.Base(a.File) == path.Base(b.File)
	})
}

func compareProcesses(a, b framework.Process) int {
	return cmp.Or(cmp.Compare(a.TaskRoleName, b.TaskRoleName), a.TaskIndex-b.TaskIndex, ptr.Value(a.Rank)-ptr.Value(b.Rank), a.PID-b.PID)
}

// Shorten leaves out the middle of a stack, so that at most limit frames are left.
func Shorten(frames []framework.Frame, limit int) []framework.Frame {
	if len(frames) <= limit {
		return frames
	}
	outer := limit / 2
	return slices.Concat(frames[:outer], []framework.Frame{{}}, frames[len(frames)-(limit-outer-1):])
}
