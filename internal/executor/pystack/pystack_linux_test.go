package pystack

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

// forEachPython tests python3, those that pyenv has, and those that HEDDLE_TEST_PYTHONS lists as PATH does.
func forEachPython(t *testing.T, test func(t *testing.T, python string)) {
	python, err := exec.LookPath("python3")
	if err != nil {
		shareddata.Missing(t, "python3 is not installed")
	}
	installed, _ := filepath.Glob(os.ExpandEnv("$HOME/.pyenv/versions/[23].*/bin/python"))
	for _, python := range slices.Concat([]string{python}, installed, filepath.SplitList(os.Getenv("HEDDLE_TEST_PYTHONS"))) {
		t.Run(python, func(t *testing.T) {
			t.Parallel()
			test(t, python)
		})
	}
}

type script struct {
	*Process
	pid    int
	input  io.WriteCloser
	output *bufio.Reader
	// first is the first line that it has printed.
	first string
}

func start(t *testing.T, python, source string) script {
	t.Helper()
	file := filepath.Join(t.TempDir(), "träin 训练.py")
	must.Succeed(t, os.WriteFile(file, []byte(source), 0o644))
	command := exec.CommandContext(t.Context(), python, "-u", file)
	command.Env = append(os.Environ(), "LC_ALL=C.UTF-8")
	command.Stderr = t.Output()
	s := script{input: must.Get(command.StdinPipe())(t), output: bufio.NewReader(must.Get(command.StdoutPipe())(t))}
	must.Succeed(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() })
	s.first = must.Get(s.output.ReadString('\n'))(t)
	s.pid = command.Process.Pid
	s.Process = must.Get(new(Opener).Open(s.pid))(t)
	t.Cleanup(s.Close)
	return s
}

// The script prints what Python itself takes its stacks for, and on the same line waits in a
// native call that holds the GIL, and that any signal would end.
const waits = `
import ctypes, json, os, sys, threading, time, traceback
libc, lock, own = ctypes.PyDLL(None), threading.Lock(), []
def note():
    own.append([dict(file=f[0], line=f[1], function=f[2]) for f in traceback.extract_stack()[:-1]])
def aside():
    note(); lock.acquire()
class Model(object):
    def __init__(self, last):
        if last:
            next(batches())
def batches():
    values = [
        1,
` + manyLines + `
    ]
    yield note(), print_own(), libc.poll(ctypes.byref((ctypes.c_int * 2)(0, 1)), 1, -1) == 1 or os._exit(1)
def print_own():
    print(json.dumps(own[::-1]))
def train():
    for step in range(100):
        Model(
            step == 99)
os.environ["RANK"] = "7"
lock.acquire()
thread = threading.Thread(target=aside)
thread.daemon = True
thread.start()
while not own:
    time.sleep(0.01)
train()
print("unharmed")
`

// manyLines need the long forms of a step in the table of lines.
const (
	tenLines  = "\n\n\n\n\n\n\n\n\n\n"
	fifty     = tenLines + tenLines + tenLines + tenLines + tenLines
	manyLines = fifty + fifty + fifty + fifty + fifty + fifty
)

func TestStacksAreThoseThatPythonTells(t *testing.T) {
	forEachPython(t, func(t *testing.T, python string) {
		s := start(t, python, waits)
		var want, got [][]framework.Frame
		must.Succeed(t, json.Unmarshal([]byte(s.first), &want))
		read := func() bool {
			got = nil
			for _, thread := range must.Get(s.Threads())(t) {
				got = append(got, thread.Frames)
			}
			return len(got[0]) == len(want[0])
		}
		must.Eventually(t, "the native call", read)
		must.Equal(t, "the stacks", got, want)
		must.Equal(t, "a variable that it has set", s.Variables()["RANK"], "7")
		must.Equal(t, "moving", s.Watch(must.Get(s.Threads())(t)[0]).Moving, false)

		must.Succeed(t, syscall.Kill(s.pid, syscall.SIGSTOP))
		read()
		must.Equal(t, "the stacks while it is suspended", got, want)
		must.Succeed(t, syscall.Kill(s.pid, syscall.SIGCONT))
		must.Succeed(t, s.input.Close())
		must.Equal(t, "its last line", must.Get(s.output.ReadString('\n'))(t), "unharmed\n")
	})
}

func TestABusyThreadIsReadWhole(t *testing.T) {
	forEachPython(t, func(t *testing.T, python string) {
		s := start(t, python, `
def descend(depth):
    return depth and descend(depth - 1)
def train():
    print("ready")
    while True:
        descend(20)
train()`)
		thread := s.Watch(must.Get(s.Threads())(t)[0])
		must.Equal(t, "the outer functions", []string{thread.Frames[0].Function, thread.Frames[1].Function}, []string{"<module>", "train"})
		for _, frame := range thread.Frames[2:] {
			must.Equal(t, "an inner function", frame.Function, "descend")
		}
	})
}

func TestAnotherProgramIsNotPython(t *testing.T) {
	_, err := new(Opener).Open(os.Getpid())
	must.Equal(t, "not Python", errors.Is(err, ErrNotPython), true)
}

func TestSummarize(t *testing.T) {
	at := func(lines ...int) (frames []framework.Frame) {
		for _, line := range lines {
			frames = append(frames, framework.Frame{Line: line})
		}
		return frames
	}
	asleep, awake := at(1, 5, 9), at(1, 4)
	polls := summarize([][]framework.Frame{awake, asleep, asleep, asleep, asleep})
	must.Equal(t, "a thread that mostly sleeps", []any{polls.Frames, polls.Moving}, []any{asleep, false})
	works := summarize([][]framework.Frame{awake, asleep, asleep, at(1, 5, 8)})
	must.Equal(t, "one that works", []any{works.Frames, works.Moving, works.Steady}, []any{asleep, true, 1})
}

// The tables come from another process's memory, and may hold anything.
func FuzzLineTables(f *testing.F) {
	f.Add([]byte{0xf0, 0x43, 0x01, 0x80, 0x00, 0xe8}, 4)
	f.Fuzz(func(t *testing.T, table []byte, offset int) {
		for _, l := range layouts {
			l.lineAt(table, 1, offset)
			must.Equal(t, "the line before the first instruction", l.lineAt(table, 1, -1), 1)
		}
	})
}
