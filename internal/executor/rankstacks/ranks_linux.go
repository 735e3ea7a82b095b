package rankstacks

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle/heddle/framework"
)

// call is a function in a file whose name ends so. With no function, it is any in that file.
type call struct{ file, function string }

var (
	// workerCalls are in the stack of a process that works for a rank.
	workerCalls = []call{
		{"torch/utils/data/_utils/worker.py", "_worker_loop"}, {"multiprocessing/pool.py", "worker"},
		{"concurrent/futures/process.py", "_process_worker"}, {"multiprocessing/resource_tracker.py", "main"},
		{"multiprocessing/semaphore_tracker.py", "main"}, {"multiprocessing/managers.py", "_run_server"},
		{"torch/_inductor/compile_worker/__main__.py", ""},
	}
	// launcherCalls are in that of a process that only starts ranks, whatever its name.
	launcherCalls = []call{
		{"torch/distributed/launcher/api.py", "launch_agent"}, {"torch/multiprocessing/spawn.py", "join"},
	}
	// processWaits and threadWaits wait for the end of a process and of a thread.
	processWaits = []call{{"multiprocessing/process.py", "join"}, {"subprocess.py", "wait"}}
	threadWaits  = []call{{"threading.py", "join"}, {"threading.py", "_shutdown"}, {"concurrent/futures/_base.py", ""}}
	// idleCalls are innermost in a thread that waits for work.
	idleCalls = []call{{"threading.py", ""}, {"queue.py", ""}, {"selectors.py", ""}, {"concurrent/futures/thread.py", "_worker"}}
)

func hasCall(frames []framework.Frame, calls []call) bool {
	return slices.ContainsFunc(frames, func(frame framework.Frame) bool {
		return slices.ContainsFunc(calls, func(c call) bool {
			return strings.HasSuffix(frame.File, "/"+c.file) && cmp.Or(c.function, frame.Function) == frame.Function
		})
	})
}

func innermost(frames []framework.Frame, count int) []framework.Frame {
	return frames[max(len(frames)-count, 0):]
}

func (p *process) mainFrames() []framework.Frame {
	if len(p.threads) == 0 {
		return nil
	}
	return p.threads[0].Frames
}

// ranks finds those at and below the process.
func (p *process) ranks() []*process {
	if p.Helper || hasCall(p.mainFrames(), workerCalls) {
		return nil
	}
	var below []*process
	for _, child := range p.children {
		below = append(below, child.ranks()...)
	}
	switch {
	case !p.isPython(), p.isForkServer():
		return withoutSidecars(below)
	case len(below) > 0 && p.onlyLaunches(below):
		return below
	}
	// Under Lightning, rank 0 starts the others. A launcher with no rank yet stands for them.
	return append([]*process{p}, slices.DeleteFunc(below, func(child *process) bool { return !child.hasOtherRankThan(p) })...)
}

// isForkServer tells multiprocessing's server from its children, whose stacks begin with its own.
func (p *process) isForkServer() bool {
	const file = "multiprocessing/forkserver.py"
	return hasCall(p.mainFrames(), []call{{file, "main"}}) && !hasCall(p.mainFrames(), []call{{file, "_serve_one"}})
}

// onlyLaunches reports whether the processes below do the work in its place.
func (p *process) onlyLaunches(below []*process) bool {
	// A forked child's stack begins with its parent's, so a call counts only near the end.
	frames := innermost(p.mainFrames(), 6)
	if p.Launcher || hasCall(frames, launcherCalls) || len(below) > 1 && hasCall(frames, processWaits) {
		return true
	}
	// A script that gives its children ranks is none itself if one of them has the script's.
	for _, other := range below {
		if other.hasOtherRankThan(p) {
			return slices.ContainsFunc(below, func(child *process) bool { return child.Signature == other.Signature && !child.hasOtherRankThan(p) })
		}
	}
	return false
}

// withoutSidecars drops, of the programs that a shell runs side by side, those such as TensorBoard
// that serve the one in the foreground or the last.
func withoutSidecars(programs []*process) []*process {
	if len(programs) == 0 {
		return nil
	}
	main := programs[len(programs)-1]
	if at := slices.IndexFunc(programs, func(p *process) bool { return !p.Background }); at >= 0 {
		main = programs[at]
	}
	return slices.DeleteFunc(programs, func(p *process) bool { return p.Signature != main.Signature && !p.hasOtherRankThan(main) })
}

// rankVariables tell a rank, the likeliest to be right first: a launcher sets its own, and leaves Heddle's.
var rankVariables = []string{"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "HEDDLE_RANK"}

func (p *process) hasOtherRankThan(other *process) bool {
	return slices.ContainsFunc(append([]string{"LOCAL_RANK"}, rankVariables...), func(name string) bool {
		return p.variables[name] != "" && p.variables[name] != other.variables[name]
	})
}

// numberRanks reads the ranks' numbers. Where several have inherited their task's, as under
// Lightning, their local ranks tell them apart, and without those they get none.
func numberRanks(ranks []*process) map[*process]*int {
	holders := map[int][]*process{}
	for _, p := range ranks {
		for _, name := range rankVariables {
			if number, err := strconv.Atoi(p.variables[name]); err == nil {
				holders[number] = append(holders[number], p)
				break
			}
		}
	}
	numbers := map[*process]*int{}
	for number, processes := range holders {
		if len(processes) == 1 {
			numbers[processes[0]] = &number
			continue
		}
		slices.SortFunc(processes, func(a, b *process) int { return a.localRank() - b.localRank() })
		if slices.ContainsFunc(processes, func(p *process) bool { return p.localRank() != slices.Index(processes, p) }) {
			continue
		}
		for local, p := range processes {
			numbers[p] = new(number*len(processes) + local)
		}
	}
	return numbers
}

func (p *process) localRank() int {
	local, _ := strconv.Atoi(p.variables["LOCAL_RANK"]) // The process that starts the others may have none.
	return local
}

// workingThread is the main one, unless that only waits for another.
func (p *process) workingThread() int {
	if !hasCall(innermost(p.mainFrames(), 2), threadWaits) {
		return 0
	}
	for i, thread := range p.threads {
		if i > 0 && len(thread.Frames) > 0 && !hasCall(innermost(thread.Frames, 1), idleCalls) {
			return i
		}
	}
	return 0
}
