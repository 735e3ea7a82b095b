package mirror_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/outputs/coordinator"
	"github.com/heddle/heddle/internal/outputs/mirror"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
)

var quiet = &logrus.Logger{Out: io.Discard}

// world is a job's real mirrors and coordinator, on real folders. The test plays the
// commands, and the part of the AM that knows which runs have started.
type world struct {
	*testing.T
	store    string
	tree     *cutTree
	gang     bool
	patience time.Duration

	mu         sync.Mutex
	master     *coordinator.Coordinator
	masterCtx  context.Context
	stopMaster func()
	attempts   int
	containers int
	started    map[string]protocol.Saver
	torn       bool
	trouble    string
}

func newWorld(t *testing.T, gang bool) *world {
	w := &world{T: t, store: filepath.Join(t.TempDir(), "store"), gang: gang, patience: must.Patience, started: map[string]protocol.Saver{}}
	w.tree = &cutTree{Tree: outputs.NewFolder(w.store)}
	w.restartMaster()
	t.Cleanup(func() { w.stopMaster() })
	return w
}

// restartMaster kills the AM wherever it is, and starts the next.
func (w *world) restartMaster() {
	if w.stopMaster != nil {
		w.stopMaster()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.attempts++
	master := coordinator.New(coordinator.Config{
		Tree: w.tree, Epoch: framework.Epoch{MasterAttempt: w.attempts}, Period: 5 * time.Millisecond, Patience: w.patience, Log: quiet,
		Notice:  func(_, text string) { go w.setTrouble(text) },
		Trouble: func(reason string) { go w.setTrouble(reason) },
	})
	inherited := protocol.Savers{Torn: w.torn}
	for _, saver := range w.started {
		saver.Inherited = true
		inherited.Changes = append(inherited.Changes, saver)
	}
	master.Update(inherited)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = master.Run(ctx) })
	w.master = master
	w.masterCtx = ctx
	w.stopMaster = func() {
		cancel()
		running.Wait()
	}
}

func (w *world) setTrouble(reason string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trouble = cmp.Or(reason, w.trouble)
}

func (w *world) tell(saver protocol.Saver) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.started[saver.Container] = saver
	if saver.Ended {
		delete(w.started, saver.Container)
	}
	w.torn = w.torn && (saver.Ended || len(w.started) > 1) || saver.Lost && saver.Gang
	w.master.Update(protocol.Savers{Changes: []protocol.Saver{saver}, Torn: w.torn})
}

// stored returns the outputs as a reader outside the job finds them.
func (w *world) stored() map[string]string {
	files := map[string]string{}
	for _, entry := range must.Get(outputs.List(w.Context(), w.tree.Tree))(w) {
		if !entry.Mode.IsDir() {
			content, _ := os.ReadFile(filepath.Join(w.store, entry.Name))
			files[entry.Name] = cmp.Or(entry.Target, string(content))
		}
	}
	return files
}

func (w *world) awaitStored(want map[string]string) {
	w.Helper()
	must.Await(func() bool { return maps.Equal(w.stored(), want) })
	must.Match(w, "the outputs", w.stored(), want)
}

// task is a container, and its command's open files.
type task struct {
	*mirror.Mirror
	w     *world
	saver protocol.Saver
	lose  func()
	ends  chan mirror.End
	saved chan error

	// running is held by a command for each of its steps, and by Pause.
	running sync.RWMutex
	mu      sync.Mutex
	open    map[string]keeper.Writer
}

func (w *world) newTask(index int) *task {
	w.containers++
	dir := w.TempDir()
	t := &task{w: w, saver: protocol.Saver{Container: fmt.Sprint("c", w.containers), Run: -1, Gang: w.gang}, open: map[string]keeper.Writer{}}
	t.Mirror = must.Get(mirror.New(mirror.Config{
		Dir: dir + "/outputs", Scratch: dir + "/scratch", Container: t.saver.Container, Task: fmt.Sprint("worker-", index),
		Tree: w.tree, Processes: t, Settle: time.Millisecond, Log: quiet, Call: t.call,
	}))(w)
	return t
}

func (t *task) call(ctx context.Context, report protocol.SaveReport) (protocol.SaveOrder, error) {
	t.w.mu.Lock()
	master, alive := t.w.master, t.w.masterCtx
	t.w.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(alive, cancel)()
	return master.Exchange(ctx, t.saver.Container, report)
}

func (t *task) Writers() map[string]keeper.Writer {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.open)
}

func (t *task) Pause(aim func()) func() {
	aim()
	t.running.Lock()
	return t.running.Unlock
}

// start begins the next run, and returns once its command could.
func (t *task) start() {
	t.saver.Run++
	t.w.tell(t.saver)
	ctx, lose := context.WithCancel(context.Background())
	t.lose = lose
	must.Succeed(t.w, t.Restore(ctx, t.saver.Run, protocol.Mirror{Gang: t.saver.Gang, Alone: t.saver.Alone}))
	t.ends = make(chan mirror.End, 1)
	t.saved = make(chan error, 1)
	saver, ends, saved := t.saver, t.ends, t.saved
	var following sync.WaitGroup
	following.Go(func() {
		err := t.Follow(ctx, ends)
		saver.Ended = true
		saver.Lost = err != nil || ctx.Err() != nil
		t.w.tell(saver)
		saved <- err
	})
	t.w.Cleanup(func() {
		lose()
		following.Wait()
	})
}

// end ends the command by an exit of its own, and waits until the run is over.
func (t *task) end() error {
	t.Ending()
	t.ends <- mirror.End{Succeeded: true}
	return <-t.saved
}

func (t *task) path(name string) string { return filepath.Join(t.Dir, name) }

// step does one thing that a command may do, unless the task is paused.
func (t *task) step(err func() error) {
	t.running.RLock()
	defer t.running.RUnlock()
	if err := err(); err != nil {
		t.w.Errorf("the command failed: %v", err)
	}
}

// create opens a file for writing, as a command does.
func (t *task) create(name string, flags int) (write func(string), closeFile func()) {
	var file *os.File
	t.step(func() (err error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.open[t.path(name)] = keeper.Writer{PID: os.Getpid(), Appends: flags&os.O_APPEND != 0}
		if err := os.MkdirAll(filepath.Dir(t.path(name)), 0o755); err != nil {
			return err
		}
		file, err = os.OpenFile(t.path(name), os.O_WRONLY|os.O_CREATE|flags, 0o644)
		return err
	})
	write = func(text string) {
		t.step(func() error {
			_, err := file.WriteString(text)
			return err
		})
	}
	return write, func() {
		t.step(func() error {
			t.mu.Lock()
			defer t.mu.Unlock()
			delete(t.open, t.path(name))
			return file.Close()
		})
	}
}

func (t *task) write(name, content string) {
	write, closeFile := t.create(name, os.O_TRUNC)
	write(content)
	closeFile()
}

func (t *task) rename(from, to string) {
	t.step(func() error { return os.Rename(t.path(from), t.path(to)) })
}

func (t *task) remove(name string) { t.step(func() error { return os.RemoveAll(t.path(name)) }) }

// files returns what the command would find in its folder.
func (t *task) files() map[string]string {
	files := map[string]string{}
	must.Succeed(t.w, filepath.WalkDir(t.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		target, _ := os.Readlink(path)
		content, _ := os.ReadFile(path)
		files[strings.TrimPrefix(path, t.Dir+"/")] = cmp.Or(target, string(content))
		return nil
	}))
	return files
}

var errCut = errors.New("the connection was cut")

// cutTree fails calls at random: before they take effect, part of the way, or after.
type cutTree struct {
	outputs.Tree
	// sent and fetched count the bytes of outputs, and cuts the failures.
	sent, fetched, cuts atomic.Int64

	mu     sync.Mutex
	random *rand.Rand
	rate   float64
}

func (c *cutTree) cutAtRate(rate float64, seed uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rate = rate
	c.random = rand.New(rand.NewPCG(seed, 1))
}

// cut returns how far into a call to cut it, from 0 to 1, and whether to.
func (c *cutTree) cut() (float64, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.rate == 0 || c.random.Float64() >= c.rate {
		return 0, false
	}
	c.cuts.Add(1)
	if c.rate == 1 { // The store is down, and nothing reaches it.
		return 0, true
	}
	return c.random.Float64(), true
}

func (c *cutTree) change(do func() error) error {
	at, cut := c.cut()
	if !cut {
		return do()
	}
	if at > 0.5 {
		_ = do()
	}
	return errCut
}

func (c *cutTree) Rename(ctx context.Context, from, to string) error {
	return c.change(func() error { return c.Tree.Rename(ctx, from, to) })
}

func (c *cutTree) RemoveAll(ctx context.Context, name string) error {
	return c.change(func() error { return c.Tree.RemoveAll(ctx, name) })
}

func (c *cutTree) ReadDir(ctx context.Context, name string) ([]outputs.Entry, error) {
	if _, cut := c.cut(); cut {
		return nil, errCut
	}
	return c.Tree.ReadDir(ctx, name)
}

// Create leaves behind the part of a file that has arrived, as HDFS does.
func (c *cutTree) Create(ctx context.Context, entry outputs.Entry, content io.Reader) error {
	at, cut := c.cut()
	if cut {
		entry.Size = int64(at * float64(entry.Size))
		_ = c.Tree.Create(ctx, entry, content)
		return errCut
	}
	if entry.Modified != 0 {
		c.sent.Add(entry.Size)
	}
	return c.Tree.Create(ctx, entry, content)
}

func (c *cutTree) Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	file, err := c.Tree.Open(ctx, name, offset)
	if err != nil {
		return nil, err
	}
	entry, _ := c.Stat(ctx, name)
	if !outputs.Within(name, outputs.PrivateDir) {
		c.fetched.Add(entry.Size)
	}
	at, cut := c.cut()
	if !cut {
		return file, nil
	}
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(io.LimitReader(file, int64(at*float64(entry.Size))), iotest.ErrReader(errCut)), file}, nil
}
