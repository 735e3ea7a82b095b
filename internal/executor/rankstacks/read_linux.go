package rankstacks

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/executor/pystack"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/secrets"
	"github.com/heddle/heddle/internal/stacks"
)

const (
	// maxProcesses is for one task, and maxThreads for one process.
	maxProcesses = 512
	maxThreads   = 64
	maxFrames    = 128
	maxNameBytes = 200
	// hooksFolder has the Python that Heddle itself runs in a task.
	hooksFolder = "/heddle-python-hooks/"
)

var errTooMany = errors.New("its task has too many processes to read them all")

// process is a member of a command's tree, with what was read of it.
type process struct {
	*keeper.Member
	reading
	children []*process
}

type reading struct {
	// python is nil if there is an err.
	python    *pystack.Process
	err       error
	threads   []pystack.Thread
	variables map[string]string
}

// Task says how to show a task's stacks.
type Task struct {
	// Dirs are left out of the names of files below them.
	Dirs []string
	Mask *secrets.Mask
}

// Read returns the stacks in each tree.
func (task Task) Read(trees []*keeper.Member) [][]protocol.Stack {
	roots := openAll(trees)
	ranks := make([][]*process, len(roots))
	for i, root := range roots {
		if root != nil {
			ranks[i] = root.ranks()
		}
	}
	all := slices.Concat(ranks...)
	watch(all)
	numbers := numberRanks(all)
	found := make([][]protocol.Stack, len(roots))
	for i, root := range roots {
		for _, p := range root.family() {
			// Of what is not Python, only a command without any and what is suspended need a word.
			isRank, isLone := slices.Contains(ranks[i], p), p == root && len(ranks[i]) == 0
			if p.isPython() || p.Suspended || isLone {
				found[i] = append(found[i], task.stacksOf(p, isRank, numbers[p])...)
			}
			p.close()
		}
	}
	return found
}

// openAll reads all processes at once, the outermost first if there are too many.
func openAll(trees []*keeper.Member) []*process {
	roots := make([]*process, len(trees))
	var all []*process
	for i, tree := range trees {
		if tree != nil {
			roots[i] = &process{Member: tree}
			all = append(all, roots[i])
		}
	}
	var opener pystack.Opener
	var opening sync.WaitGroup
	for i := 0; i < len(all); i++ {
		p := all[i]
		for _, child := range p.Children {
			p.children = append(p.children, &process{Member: child})
		}
		all = append(all, p.children...)
		if i >= maxProcesses {
			p.err = errTooMany
			continue
		}
		opening.Go(func() { p.reading = open(&opener, p.PID) })
	}
	opening.Wait()
	return roots
}

func open(opener *pystack.Opener, pid int) reading {
	python, err := opener.Open(pid)
	if err != nil {
		return reading{err: err}
	}
	threads, err := python.Threads()
	if err != nil {
		python.Close()
		return reading{err: err}
	}
	return reading{python: python, threads: threads[:min(len(threads), maxThreads)], variables: python.Variables()}
}

func (r reading) close() {
	if r.python != nil {
		r.python.Close()
	}
}

// isPython is also true where that could not be told, unless the process has ended meanwhile.
func (p *process) isPython() bool {
	return !errors.Is(p.err, pystack.ErrNotPython) && !errors.Is(p.err, fs.ErrNotExist) && (p.err == nil || !p.Launcher)
}

// family is the process and all its descendants.
func (p *process) family() []*process {
	if p == nil {
		return nil
	}
	family := []*process{p}
	for _, child := range p.children {
		family = append(family, child.family()...)
	}
	return family
}

// watch takes a longer look at the thread that does each rank's work, and puts it first.
func watch(ranks []*process) {
	var watching sync.WaitGroup
	for _, p := range ranks {
		if p.err == nil {
			working := p.workingThread()
			p.threads[0], p.threads[working] = p.threads[working], p.threads[0]
			watching.Go(func() { p.threads[0] = p.python.Watch(p.threads[0]) })
		}
	}
	watching.Wait()
}

func (task Task) stacksOf(p *process, isRank bool, rank *int) (found []protocol.Stack) {
	processes := []framework.Process{{PID: p.PID, Rank: rank, Suspended: p.Suspended}}
	if p.err != nil {
		reason := task.clean(p.err.Error())
		return []protocol.Stack{{Part: protocol.UnreadStack, Reason: reason, StackGroup: framework.StackGroup{Processes: processes}}}
	}
	for i, thread := range p.threads {
		stack := protocol.Stack{Part: protocol.HelperStack, StackGroup: framework.StackGroup{Processes: processes, Moving: thread.Moving}}
		switch {
		case i > 0 && (!isRank || len(thread.Frames) == 0):
			continue
		case isRank && i == 0:
			stack.Part = protocol.RankStack
		case isRank:
			stack.Part = protocol.ThreadStack
		}
		stack.Frames = task.show(thread.Frames)
		stack.Steady = min(len(task.show(thread.Frames[:thread.Steady])), maxFrames/2)
		found = append(found, stack)
	}
	return found
}

// show leaves out Heddle's own frames, which only some ranks may have.
func (task Task) show(frames []framework.Frame) []framework.Frame {
	frames = slices.DeleteFunc(slices.Clone(frames), func(f framework.Frame) bool { return strings.Contains(f.File, hooksFolder) })
	frames = stacks.Shorten(frames, maxFrames)
	for i := range frames {
		frames[i].File = task.clean(task.shortPath(task.Mask.Text(frames[i].File)))
		frames[i].Function = task.clean(frames[i].Function)
	}
	return frames
}

func (task Task) shortPath(file string) string {
	for _, folder := range []string{"/site-packages/", "/dist-packages/"} {
		if at := strings.LastIndex(file, folder); at >= 0 {
			return file[at+len(folder):]
		}
	}
	for _, dir := range task.Dirs {
		if rest, below := strings.CutPrefix(file, dir+"/"); below {
			return rest
		}
	}
	return file
}

// clean masks before it cuts, so that no part of a secret is left.
func (task Task) clean(name string) string {
	name = task.Mask.Text(name)
	name = strings.ToValidUTF8(name[max(len(name)-maxNameBytes, 0):], "?")
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) { // Such as an escape, or a mark that reverses the text after it.
			return '?'
		}
		return r
	}, name)
}
