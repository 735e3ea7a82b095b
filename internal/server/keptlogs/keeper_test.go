package keptlogs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/base/disk"
	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/test/support/formattest"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

const limit = 2 << 20

var start = time.UnixMilli(1_700_000_000_000)

// world is a Keeper whose node is a folder.
type world struct {
	*testing.T
	*Keeper
	node  string
	full  error
	space disk.Space
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, node: t.TempDir()}
	w.Keeper = New(Config{
		Dir: t.TempDir(), StreamBytes: limit, CheckRoom: func(int64) error { return w.full },
		Space:    func() disk.Space { return w.space },
		LocalDir: func(id string) string { return filepath.Join(w.node, id) },
	})
	return w
}

func ended(n int) Container {
	return Container{ID: fmt.Sprintf("container_1_0001_01_%06d", n), Node: "node:1", Ended: start.UnixMilli()}
}

func completed(uid string, containers ...Container) Run {
	return Run{Owner: Owner{UID: uid}, Containers: containers, Completed: start.UnixMilli()}
}

// noise does not compress, and a longer one begins with a shorter one.
func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

func (w *world) write(c Container, name, text string) {
	must.Succeed(w, os.MkdirAll(filepath.Join(w.node, c.ID), 0o700))
	must.Succeed(w, os.WriteFile(filepath.Join(w.node, c.ID, name), []byte(text), 0o600))
}

// copy returns how long after the start the next turn is due, or 0.
func (w *world) copy(run Run, at time.Duration) time.Duration {
	w.Helper()
	next := must.Get(w.Copy(w.Context(), run, start.Add(at)))(w)
	if next.IsZero() {
		return 0
	}
	return next.Sub(start)
}

// kept returns the unbroken parts of a stdout by their offsets.
func (w *world) kept(uid string, c Container, run int) map[int64]string {
	parts := map[int64]string{}
	for offset := int64(0); ; {
		span, err := tasklog.Open(w.Context(), &copyFolder{dir: w.copyOf(uid, c.ID)}, run, tasklog.Stdout, offset, 1<<30)
		if err == nil && span.Length == 0 || IsMissing(err) || errors.Is(err, tasklog.ErrNoOutput) {
			return parts
		}
		must.Succeed(w, err)
		parts[span.Offset] = string(must.Get(io.ReadAll(span))(w))
		offset = span.Next()
	}
}

func TestALogIsLinkedAtOnceAndCheckedAgainWhenItHasSettled(t *testing.T) {
	w, c := newWorld(t), ended(2)
	w.write(c, "stdout", "one\n")
	w.write(c, "launch_container.sh", "secret")
	must.Equal(t, "the next turn", w.copy(completed("a", c), 0), settleTime)
	original, copied := must.Get(os.Stat(filepath.Join(w.node, c.ID, "stdout")))(t), must.Get(os.Stat(w.copyOf("a", c.ID).path("stdout")))(t)
	must.Equal(t, "one file", os.SameFile(original, copied), true)
	must.Equal(t, "done", w.Done("a", start.UnixMilli()), false)

	w.write(c, "stdout.at4", "late\n")
	w.Reset()
	must.Equal(t, "the next turn", w.copy(completed("a", c), settleTime), 0)
	must.Equal(t, "done", w.Done("a", start.UnixMilli()), true)
	must.Succeed(t, os.RemoveAll(w.node))
	must.Equal(t, "stdout", w.kept("a", c, 0), map[int64]string{0: "one\nlate\n"})
	must.Equal(t, "files beside the state", len(must.Get(os.ReadDir(string(w.copyOf("a", c.ID))))(t))-1, 2)
}

func TestAGrowingLogKeepsItsStartAndItsEnd(t *testing.T) {
	w, c := newWorld(t), ended(2)
	c.Ended = 0
	c.Running = true
	run := Run{Owner: Owner{UID: "a"}, Containers: []Container{c}}
	at := w.copy(run, 0)
	must.Equal(t, "the first copy", at, settleTime)
	for _, size := range []int{100, limit, limit + 1, limit + 5000, 3*limit + 7} {
		text := noise(size)
		w.write(c, "stdout", text)
		at = w.copy(run, at)
		want := map[int64]string{0: text}
		if tail := size - limit/4*3; size > limit {
			want = map[int64]string{0: text[:limit/4], int64(tail): text[tail:]}
		}
		must.Equal(t, fmt.Sprint("the copy of ", size, " bytes is right"), fmt.Sprint(w.kept("a", c, 0)) == fmt.Sprint(want), true)
		_, kept, stored := extent(must.Get(w.copyOf("a", c.ID).pieces(t.Context()))(t))
		must.Equal(t, "the bytes kept", kept, int64(min(size, limit)))
		must.Equal(t, "the room that is counted", w.unfinished["a"].used.Load(), stored)
		w.Reset()
		w.copy(run, 0)
		must.Equal(t, "the room that the next leader counts", w.unfinished["a"].used.Load(), stored)
	}
}

func TestAFailedCopyOfARunningContainerDoesNotPutOffItsLast(t *testing.T) {
	w, c := newWorld(t), ended(2)
	w.write(c, "stdout", "text")
	running := Run{Owner: Owner{UID: "a"}, Containers: []Container{{ID: c.ID, Node: c.Node, Running: true}}}
	w.copy(running, -2*settleTime)
	w.full = disk.ErrFull
	_, err := w.Copy(t.Context(), running, start.Add(-settleTime))
	must.Match(t, "the error", err, disk.ErrFull)
	w.copy(completed("a", c), 0)
	must.Equal(t, "stdout", w.kept("a", c, 0), map[int64]string{0: "text"})
}

func TestARunPastItsRoomKeepsLessAndTakesNothingFromAnother(t *testing.T) {
	w := newWorld(t)
	w.config.StreamBytes = 2 * tasklog.LeastKept
	text, greedy, other := noise(2*tasklog.LeastKept), completed("greedy"), ended(99)
	w.write(other, "stdout", text)
	for n := range streamsPerRun + 1 {
		greedy.Containers = append(greedy.Containers, ended(n))
		w.write(ended(n), "stdout", text)
	}
	w.copy(greedy, 0)
	w.copy(greedy, settleTime)
	w.copy(completed("other", other), settleTime)
	must.Equal(t, "the first is whole", w.kept("greedy", ended(0), 0)[0] == text, true)
	must.Equal(t, "the start of the last", len(w.kept("greedy", ended(streamsPerRun), 0)[0]), tasklog.LeastKept/4)
	must.Equal(t, "the other run's is whole", w.kept("other", other, 0)[0] == text, true)
}

func TestWhatTheHistoryNoLongerListsGoes(t *testing.T) {
	w, old, looping := newWorld(t), ended(2), ended(3)
	w.write(old, "stdout", "old")
	w.write(looping, "stdout", "run 0")
	run := Run{Owner: Owner{UID: "a"}, Containers: []Container{old, looping}}
	w.copy(run, settleTime)
	w.write(looping, "stdout.run1", "run 1")
	looping.FirstRun = 1
	looping.Ended++
	run.Containers = []Container{looping}
	w.copy(run, settleTime)
	must.Equal(t, "the old container", w.kept("a", old, 0), map[int64]string{})
	must.Equal(t, "run 0", w.kept("a", looping, 0), map[int64]string{})
	must.Equal(t, "run 1", w.kept("a", looping, 1), map[int64]string{0: "run 1"})
}

func TestMissingLogsAreGivenUpButAFullDiskIsWaitedOut(t *testing.T) {
	w, c := newWorld(t), ended(2)
	must.Equal(t, "the next look", w.copy(completed("missing", c), 4*time.Minute), 5*time.Minute)
	must.Equal(t, "the look after that", w.copy(completed("missing", c), 2*missingPatience), 0)

	w.write(c, "stdout", noise(limit+1))
	w.full = errors.New("full")
	next, err := w.Copy(t.Context(), completed("a", c), start.Add(2*failurePatience))
	must.Match(t, "the error", err, w.full)
	w.full = nil
	must.Equal(t, "the next turn", w.copy(completed("a", c), next.Sub(start)), 0)
	must.Equal(t, "the start", len(w.kept("a", c, 0)[0]), limit/4)
}

func TestAnIDThatIsAPathIsIgnored(t *testing.T) {
	w := newWorld(t)
	c := Container{ID: "sub/dir", Node: "node:1", Ended: start.UnixMilli()}
	w.write(c, "stdout", "text")
	must.Equal(t, "the next turn", w.copy(completed("a", c), 0), 0)
	must.Equal(t, "copies", must.Get(subfolders(w.runDir("a")))(t), nil)
}

func TestASweepRemovesOnlyRunsThatHaveGone(t *testing.T) {
	w := newWorld(t)
	for n, uid := range []string{"kept", "gone"} {
		w.write(ended(n), "stdout", uid)
		w.copy(completed(uid, ended(n)), 0)
	}
	var erased map[string]bool
	w.config.Erase = func(_ context.Context, ids map[string]bool) error {
		erased = ids
		return nil
	}
	last := map[string]string{"kept": "application_9_0001", "never copied": "application_9_0002"}
	must.Match(t, "a sweep that cannot tell", w.Sweep(t.Context(), last, func() (map[string]bool, error) { return nil, fs.ErrClosed }), fs.ErrClosed)
	must.Succeed(t, w.Sweep(t.Context(), last, func() (map[string]bool, error) { return map[string]bool{"kept": true}, nil }))
	must.Equal(t, "runs", must.Get(subfolders(w.config.Dir))(t), []string{"kept"})
	copied := must.Get(yarn.ParseContainerID(ended(1).ID))(t).Attempt.Application.String()
	must.Equal(t, "what the cluster erases", erased, map[string]bool{copied: true, "application_9_0002": true})
}

func TestTheLastMasterIsFoundInItsLogURL(t *testing.T) {
	const id = "container_e03_1_0001_02_000001"
	must.Equal(t, "masters", masterAt("http://node:8042/node/containerlogs/"+id+"/alice"), []Master{{2, id, "node:8042"}})
}

func TestFieldsThatOutliveABuildAreKept(t *testing.T) {
	formattest.Keep(t, map[string]any{"state": copyState{}, "master": Master{}})
}
