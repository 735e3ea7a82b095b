package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/outputs/mirror"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
)

type files = map[string]string

func started(w *world, index int) *task {
	t := w.newTask(index)
	t.start()
	return t
}

func TestAFolderComesBackAsItWas(t *testing.T) {
	w := newWorld(t, false)
	first := started(w, 0)
	first.write("a b/12:30 \xff%41.pt", "odd name")
	first.write("empty", "")
	first.write("run.sh", "true")
	must.Succeed(t, os.Chmod(first.path("run.sh"), 0o755))
	must.Succeed(t, os.Mkdir(first.path("hollow"), 0o755))
	must.Succeed(t, os.Symlink(first.path("a b"), first.path("latest")))
	must.Succeed(t, os.Symlink("/data", first.path("data")))
	must.Succeed(t, syscall.Mkfifo(first.path("pipe"), 0o600))
	must.Succeed(t, first.end())

	next := started(w, 0)
	must.Equal(t, "the files", next.files(), files{"a b/12:30 \xff%41.pt": "odd name", "empty": "", "run.sh": "true", "latest": "a b", "data": "/data"})
	must.Equal(t, "the empty folder", must.Get(os.Stat(next.path("hollow")))(t).IsDir(), true)
	before, after := must.Get(os.Stat(first.path("run.sh")))(t), must.Get(os.Stat(next.path("run.sh")))(t)
	must.Equal(t, "the script's mode", after.Mode()&0o100, 0o100)
	must.Equal(t, "its time", after.ModTime().UnixMilli(), before.ModTime().UnixMilli())
}

func TestAnUnchangedFileTravelsOnce(t *testing.T) {
	w := newWorld(t, true)
	a, b := started(w, 0), started(w, 1)
	big := strings.Repeat("x", 2<<20)
	a.write("tmp/a", big)
	b.write("tmp/b", big)
	w.awaitStored(files{"tmp/a": big, "tmp/b": big})
	a.rename("tmp", "final")
	a.write("note", "1")
	w.awaitStored(files{"final/a": big, "final/b": big, "note": "1"})
	a.rename("final/a", "best")
	must.Succeed(t, a.end())
	must.Succeed(t, b.end())
	w.restartMaster()
	a.start()
	must.Equal(t, "the bytes fetched by a restart in place", w.tree.fetched.Load(), int64(len(big)))
	must.Succeed(t, a.end())
	must.Equal(t, "the outputs", w.stored(), files{"best": big, "final/b": big, "note": "1"})
	must.Equal(t, "the bytes sent", w.tree.sent.Load(), int64(2*len(big)+1))
}

func TestALoneTaskRestartsWithoutTheStore(t *testing.T) {
	w := newWorld(t, false)
	task := started(w, 0)
	task.write("model", "1")
	must.Succeed(t, task.end())
	w.tree.cutAtRate(1, 0)
	task.start()
	must.Equal(t, "the folder", task.files(), files{"model": "1"})
	must.Succeed(t, task.end())
}

func TestEachRankMayRotateForItself(t *testing.T) {
	w := newWorld(t, true)
	tasks := []*task{started(w, 0), started(w, 1)}
	for step := range 3 {
		want := files{}
		for rank, task := range tasks {
			name, text := fmt.Sprint("/shard", rank), fmt.Sprint("step ", step)
			task.write("tmp"+name, text)
			if step > 0 {
				task.rename("last", "old")
			}
			task.rename("tmp", "last")
			task.remove("old")
			want["last"+name] = text
		}
		w.awaitStored(want)
	}
}

func TestAFolderThatIsUsedAgainKeepsItsNewFiles(t *testing.T) {
	w := newWorld(t, true)
	a, b := started(w, 0), started(w, 1)
	a.write("results/a", "old")
	w.awaitStored(files{"results/a": "old"})
	w.tree.cutAtRate(1, 0)
	a.remove("results")
	b.write("results/b", "new")
	must.Succeed(t, os.Chtimes(b.path("results/b"), time.Time{}, time.Now().Add(time.Second)))
	w.tree.cutAtRate(0, 0)
	w.awaitStored(files{"results/b": "new"})
}

func TestAFileAndAFolderOfOneNameDoNotStopTheSaving(t *testing.T) {
	w := newWorld(t, false)
	a, b := started(w, 0), started(w, 1)
	a.write("x", "file")
	must.Succeed(t, a.end())
	b.write("x/y", "inner")
	must.Succeed(t, b.end())
	stored := w.stored()
	must.Equal(t, "the later", stored["x/y"], "inner")
	must.Contain(t, fmt.Sprint(stored), "heddle-unfinished/conflict-", "/x:file")
}

func TestAnOpenFileKeepsItsLastWholeVersion(t *testing.T) {
	w := newWorld(t, false)
	task := started(w, 0)
	task.write("model", "whole")
	w.awaitStored(files{"model": "whole"})
	write, closeModel := task.create("model", os.O_TRUNC)
	write("ha")
	appendRow, closeRows := task.create("rows.csv", os.O_APPEND)
	defer closeRows()
	appendRow("1\n")
	appendPart, closeParts := task.create("parts.bin", os.O_APPEND)
	appendPart("\x00")
	task.write("note", "x")
	w.awaitStored(files{"model": "whole", "rows.csv": "1\n", "note": "x"})
	task.remove("parts.bin")
	closeParts()

	// The writer outlives the command, and is killed.
	task.Ending()
	closeModel()
	task.ends <- mirror.End{}
	must.Succeed(t, <-task.saved)
	must.Equal(t, "the outputs", w.stored(), files{"model": "whole", "rows.csv": "1\n", "note": "x", "heddle-unfinished/worker-0/model": "ha"})
	task.start()
	must.Equal(t, "the next run's folder", task.files(), files{"model": "whole", "rows.csv": "1\n", "note": "x"})
	task.write("model", "new")
	must.Succeed(t, task.end())
	must.Equal(t, "the outputs at the end", w.stored(), files{"model": "new", "rows.csv": "1\n", "note": "x"})
	must.Match(t, "what is left of the unfinished", must.Get(filepath.Glob(w.store+"/heddle-*"))(t), nil)
}

func TestFoldersThatNeverStandStillAreSaved(t *testing.T) {
	w := newWorld(t, true)
	ctx, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	defer writing.Wait()
	defer stop()
	for rank := range 2 {
		task := started(w, rank)
		writing.Go(func() {
			for step := 0; ctx.Err() == nil; step++ {
				task.write(fmt.Sprint("tmp", rank), fmt.Sprint(step))
				task.rename(fmt.Sprint("tmp", rank), fmt.Sprint("step", rank))
			}
		})
	}
	must.Eventually(t, "both ranks' files", func() bool {
		stored := w.stored()
		return stored["step0"] != "" && stored["step1"] != ""
	})
}

// slowDisk is a command that rewrites a file in a loop, where emptying it takes nearly all the time.
// Only a pause finds it closed.
type slowDisk struct {
	path string
	// turn is held during each write, and each pause.
	turn   sync.Mutex
	file   *os.File
	paused atomic.Bool
}

func (d *slowDisk) Writers() map[string]keeper.Writer {
	if d.paused.Load() {
		return nil
	}
	return map[string]keeper.Writer{d.path: {PID: os.Getpid()}}
}

func (d *slowDisk) finish() {
	_, _ = d.file.WriteString("whole")
	d.file.Close()
}

func (d *slowDisk) begin() { d.file, _ = os.Create(d.path) }

func (d *slowDisk) Pause(func()) func() {
	d.turn.Lock()
	d.finish()
	d.paused.Store(true)
	return func() {
		d.paused.Store(false)
		d.begin()
		d.turn.Unlock()
	}
}

func TestAFileThatOnlyAPauseFindsWholeIsSaved(t *testing.T) {
	w := newWorld(t, false)
	task := w.newTask(0)
	disk := &slowDisk{path: task.path("step")}
	task.Processes = disk
	task.start()
	ctx, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	defer writing.Wait()
	defer stop()
	disk.turn.Lock()
	disk.begin()
	disk.turn.Unlock()
	writing.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			disk.turn.Lock()
			disk.finish()
			disk.begin()
			disk.turn.Unlock()
		}
	})
	w.awaitStored(files{"step": "whole"})
}

func TestTasksThatSaveAloneFindEachOthersFiles(t *testing.T) {
	w := newWorld(t, false)
	want := files{}
	var ending sync.WaitGroup
	for index := range 20 {
		task := w.newTask(index)
		task.saver.Alone = true
		task.start()
		task.write(fmt.Sprint(index), "done")
		want[fmt.Sprint(index)] = "done"
		ending.Go(func() { must.Succeed(t, task.end()) })
	}
	ending.Wait()
	must.Equal(t, "a later task's folder", started(w, 0).files(), want)
}

func TestAStoreThatFails(t *testing.T) {
	w := newWorld(t, false)
	w.patience = 0
	w.restartMaster()
	task := started(w, 0)
	w.tree.cutAtRate(1, 0)
	task.write("model", "weights")
	must.Contain(t, fmt.Sprint(task.end()), `"model"`, errCut.Error())
	must.Eventually(t, "the job to be told", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return strings.HasPrefix(w.trouble, "The outputs cannot be stored")
	})

	w.tree.cutAtRate(0, 0)
	task.start()
	must.Succeed(t, task.end())
	must.Equal(t, "what a retry in place has saved", w.stored()["model"], "weights")

	w.tree.cutAtRate(1, 0)
	err := w.newTask(1).Warm(t.Context(), 0, protocol.Mirror{})
	must.Contain(t, fmt.Sprint(err), "restore the outputs", errCut.Error())
}

func TestACommandMayEmptyItsFolderByRemovingIt(t *testing.T) {
	w := newWorld(t, false)
	task := started(w, 0)
	task.write("old", "1")
	w.awaitStored(files{"old": "1"})
	task.remove(".")
	task.write("new", "2")
	must.Succeed(t, task.end())
	must.Equal(t, "the outputs", w.stored(), files{"new": "2"})
}

func TestATaskStartsThoughAnotherKeepsSaving(t *testing.T) {
	w := newWorld(t, false)
	busy := started(w, 0)
	ctx, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	defer writing.Wait()
	defer stop()
	for file := range 200 {
		busy.write(fmt.Sprint("data/", file), "x")
	}
	writing.Go(func() {
		for step := 0; ctx.Err() == nil; step++ {
			busy.write("step", fmt.Sprint(step))
			time.Sleep(time.Millisecond)
		}
	})
	must.Eventually(t, "a first commit", func() bool { return w.stored()["step"] != "" })
	must.Equal(t, "the files that a new task finds", len(started(w, 1).files()), 201)
}

func TestRankZeroSwapsFoldersForAll(t *testing.T) {
	w := newWorld(t, true)
	tasks := []*task{started(w, 0), started(w, 1)}
	want := files{}
	for step := range 5 {
		if step == 3 { // From here on both have all shards.
			must.Succeed(t, errors.Join(tasks[0].end(), tasks[1].end()))
			tasks[0].start()
			tasks[1].start()
		}
		for rank, task := range tasks {
			name := fmt.Sprint("/shard", rank)
			task.write("tmp"+name, fmt.Sprint("step ", step))
			if step > 0 {
				want["previous"+name] = want["latest"+name]
			}
			want["latest"+name] = fmt.Sprint("step ", step)
		}
		if step > 0 {
			tasks[0].remove("previous")
			tasks[0].rename("latest", "previous")
		}
		tasks[0].rename("tmp", "latest")
		must.Succeed(t, os.Mkdir(tasks[0].path("tmp"), 0o755))
		w.awaitStored(want)
	}
}

func TestACheckpointWhoseShardWasOverwrittenIsSetAside(t *testing.T) {
	w := newWorld(t, true)
	a, b := started(w, 0), started(w, 1)
	w.tree.cutAtRate(1, 0)
	for _, step := range []string{"1", "2"} {
		a.write("tmp/a", step)
		b.write("tmp/b", step)
		a.rename("tmp", "step-"+step)
		must.Eventually(t, "a failed round", func() bool { return w.tree.cuts.Swap(0) > 0 })
	}
	w.tree.cutAtRate(0, 0)
	w.awaitStored(files{"step-2/a": "2", "step-2/b": "2", "heddle-unfinished/incomplete/step-1/a": "1"})
}

func TestRemovingAnEmptyFolderLeavesOtherTasksFiles(t *testing.T) {
	w := newWorld(t, false)
	a, b := started(w, 0), started(w, 1)
	a.write("results/trial-0", "0.9")
	must.Succeed(t, a.end())
	b.write("results/scratch", "x")
	b.remove("results")
	b.write("done", "1")
	must.Succeed(t, b.end())
	must.Equal(t, "the outputs", w.stored(), files{"results/trial-0": "0.9", "done": "1"})
}

func TestWhatAnotherTaskOverwritesUnseenIsKept(t *testing.T) {
	w := newWorld(t, false)
	a, b := started(w, 0), started(w, 1)
	a.write("config", "same")
	a.write("results.csv", "a,1")
	must.Succeed(t, a.end())
	b.write("config", "same")
	b.write("results.csv", "b,2")
	must.Succeed(t, b.end())
	want := files{"config": "same", "results.csv": "b,2", "heddle-unfinished/overwritten/worker-0/results.csv": "a,1"}
	must.Equal(t, "the outputs", w.stored(), want)

	a.start()
	a.write("results.csv", "b,2;a,3")
	must.Succeed(t, a.end())
	want["results.csv"] = "b,2;a,3"
	must.Equal(t, "the outputs after a task has changed what it saw", w.stored(), want)
}

func TestAFileThatAForkedWorkerKeepsOpenIsWholeOnceRenamed(t *testing.T) {
	w := newWorld(t, false)
	task := started(w, 0)
	write, closeFile := task.create("model.tmp", os.O_TRUNC)
	write("weights")
	task.rename("model.tmp", "model")
	task.mu.Lock()
	task.open[task.path("model")] = task.open[task.path("model.tmp")]
	task.mu.Unlock()
	w.awaitStored(files{"model": "weights"})
	task.Ending()
	closeFile()
	task.ends <- mirror.End{}
	must.Succeed(t, <-task.saved)
	must.Equal(t, "the outputs", w.stored(), files{"model": "weights"})
}

func TestAWriteThatAStopInterruptsIsSetAsideUntilItIsRedone(t *testing.T) {
	w := newWorld(t, false)
	task := started(w, 0)
	writeModel, closeModel := task.create("model", os.O_TRUNC)
	writeRows, closeRows := task.create("rows.csv", os.O_TRUNC)
	writeModel("ha")
	writeRows("1\n")
	task.Stopping()
	closeModel()
	closeRows()
	must.Succeed(t, task.end())
	must.Equal(t, "what is cut off", task.CutOff(), []string{"model"})

	next := started(w, 0)
	next.write("other", "x")
	must.Succeed(t, next.end())
	must.Equal(t, "the outputs", w.stored(), files{"rows.csv": "1\n", "other": "x", "heddle-unfinished/worker-0/model": "ha"})
}

func TestAFolderThatTheNodeLosesIsNoDeletion(t *testing.T) {
	w := newWorld(t, false)
	w.patience = 0
	w.restartMaster()
	task := started(w, 0)
	task.write("model", "weights")
	w.awaitStored(files{"model": "weights"})
	must.Succeed(t, errors.Join(os.RemoveAll(task.Scratch), os.RemoveAll(task.Dir)))
	must.Contain(t, fmt.Sprint(task.end()), "the node has lost the output folder")
	must.Equal(t, "the outputs", w.stored(), files{"model": "weights"})
}

func TestOldCheckpointsStayIfTheLatestLacksAShard(t *testing.T) {
	w := newWorld(t, true)
	a, b := started(w, 0), started(w, 1)
	a.write("step-1/a", "1")
	b.write("step-1/b", "1")
	w.awaitStored(files{"step-1/a": "1", "step-1/b": "1"})
	w.tree.cutAtRate(1, 0)
	a.write("tmp/a", "2")
	b.write("tmp/b", "2")
	a.rename("tmp", "step-2")
	a.remove("step-1")
	must.Eventually(t, "a failed round", func() bool { return w.tree.cuts.Load() > 0 })
	b.write("tmp/b", "3")
	must.Succeed(t, os.Chtimes(b.path("tmp/b"), time.Time{}, time.Now().Add(time.Minute)))
	w.tree.cutAtRate(0, 0)
	w.awaitStored(files{"step-1/a": "1", "step-1/b": "1", "tmp/b": "3", "heddle-unfinished/incomplete/step-2/a": "2"})
}

func TestARestoredCopyDoesNotReplaceItsOwnersNewShard(t *testing.T) {
	for _, savedFirst := range []bool{false, true} {
		w := newWorld(t, true)
		earlier := started(w, 1)
		earlier.write("tmp/b", "old")
		must.Succeed(t, os.Chtimes(earlier.path("tmp/b"), time.Time{}, time.Now().Add(-time.Minute)))
		must.Succeed(t, earlier.end())
		a, b := started(w, 0), started(w, 1)
		if !savedFirst {
			w.tree.cutAtRate(1, 0)
		}
		b.write("tmp/b", "new")
		if savedFirst {
			w.awaitStored(files{"tmp/b": "new"})
		}
		a.rename("tmp", "final")
		w.tree.cutAtRate(0, 0)
		w.awaitStored(files{"final/b": "new"})
	}
}

func TestAMarkerWaitsForAShardThatAStopMayHaveCutOff(t *testing.T) {
	w := newWorld(t, true)
	a, b := started(w, 0), started(w, 1)
	a.write("step-1/done", "1")
	w.awaitStored(files{"step-1/done": "1"})
	write, closeShard := b.create("step-2/b", os.O_TRUNC)
	write("\x00")
	a.Stopping()
	b.Stopping()
	write("rest")
	closeShard()
	a.write("step-2/done", "2")
	var ending sync.WaitGroup
	for _, task := range []*task{a, b} {
		ending.Go(func() { _ = task.end() })
	}
	ending.Wait()
	must.Equal(t, "the outputs", w.stored(), files{
		"step-1/done": "1", "heddle-unfinished/worker-0/step-2/done": "2", "heddle-unfinished/worker-1/step-2/b": "\x00rest",
	})
}
