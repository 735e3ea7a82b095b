package mirror_test

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/test/support/must"
)

var seeds = flag.Uint64("seeds", 12, "how many seeds TestCutsAtRandomPoints tries")

const (
	ranks       = 3
	generations = 5
	// kept is how many checkpoints rank 0 keeps.
	kept = 2
	// stepTime is the least that ranks compute between two writes of one name. Heddle tells
	// those apart by time, so it must be more than a busy node's delays.
	stepTime   = 200 * time.Millisecond
	unlinkTime = 10 * time.Millisecond
)

// habit is one of the ways in which scripts write a sharded checkpoint.
type habit struct {
	// shard is where a rank writes, and publish what rank 0 does once all have.
	shard   func(step, rank int) string
	publish func(t *task, step int)
	// published returns the steps that a script would resume from, each with its shards' names.
	published func(files map[string]string) map[int]func(rank int) string
	// most is how many files an undisturbed job has at most.
	most int
}

func inFolder(step, rank int) string { return fmt.Sprintf("step-%d/shard-%d", step, rank) }

// rotate is slow enough for a checkpoint to be saved while it is half deleted, as a large one may be.
func rotate(t *task, step int) {
	entries, _ := os.ReadDir(t.Dir)
	for _, entry := range entries {
		_, old, _ := strings.Cut(entry.Name(), "-")
		if !entry.IsDir() || number(old) > step-kept {
			continue
		}
		files, _ := os.ReadDir(t.path(entry.Name()))
		for _, file := range slices.Backward(files) {
			t.remove(path.Join(entry.Name(), file.Name()))
			time.Sleep(unlinkTime)
		}
		t.remove(entry.Name())
	}
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

func foldersWith(suffix string) func(map[string]string) map[int]func(int) string {
	return func(files map[string]string) map[int]func(int) string {
		steps := map[int]func(int) string{}
		for name := range files {
			if dir, _, _ := strings.Cut(name, "/"); strings.HasPrefix(dir, "step-") && strings.HasSuffix(name, suffix) {
				step := number(dir[len("step-"):])
				steps[step] = func(rank int) string { return inFolder(step, rank) }
			}
		}
		return steps
	}
}

var habits = []habit{{ // A marker beside the shards, as PyTorch's distributed checkpoints have.
	shard: inFolder,
	publish: func(t *task, step int) {
		t.write(fmt.Sprintf("step-%d/done", step), content("done", step))
		rotate(t, step)
	},
	published: foldersWith("/done"),
	most:      (kept + 1) * (ranks + 1),
}, { // A file that names the latest, written in place, as DeepSpeed has.
	shard: inFolder,
	publish: func(t *task, step int) {
		t.write("latest", content("latest", step))
		rotate(t, step)
	},
	published: func(files map[string]string) map[int]func(int) string {
		if files["latest"] == "" {
			return nil
		}
		step := stepOf(files["latest"])
		return map[int]func(int) string{step: func(rank int) string { return inFolder(step, rank) }}
	},
	most: (kept+1)*ranks + 1,
}, { // A folder that gets its name when it is complete, as Orbax has.
	shard: func(step, rank int) string { return fmt.Sprintf("tmp-%d/shard-%d", step, rank) },
	publish: func(t *task, step int) {
		t.rename(fmt.Sprint("tmp-", step), fmt.Sprint("step-", step))
		rotate(t, step)
	},
	published: foldersWith(""),
	most:      (kept + 1) * ranks,
}, { // The same with one temporary name, so that other ranks write over their last shard.
	shard: func(_, rank int) string { return fmt.Sprint("tmp/shard-", rank) },
	publish: func(t *task, step int) {
		t.rename("tmp", fmt.Sprint("step-", step))
		rotate(t, step)
		time.Sleep(stepTime)
	},
	published: foldersWith(""),
	most:      math.MaxInt, // Old checkpoints are spared when the latest lacks a shard.
}}

// content is that of a whole file. Any part of it, or mix of two, is told from it.
func content(owner string, step int) string {
	return strings.Repeat(fmt.Sprintf("%s %d\n", owner, step), 500) + "end"
}

func stepOf(text string) int { return number(strings.Fields(text)[1]) }

// TestCutsAtRandomPoints trains with a gang while transfers are cut, AMs are killed and
// nodes are lost. The seed fixes the faults; the threads' timing varies.
func TestCutsAtRandomPoints(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			job := &training{world: newWorld(t, true), habit: habits[seed%uint64(len(habits))], random: rand.New(rand.NewPCG(seed, 0))}
			job.tree.cutAtRate(0.03, seed)
			job.tasks = make([]*task, ranks)
			for range generations {
				job.restore()
				job.train()
				job.stop()
			}
			job.restore()
			if job.tree.cuts.Load() == 0 {
				t.Fatal("nothing was cut")
			}
		})
	}
}

type training struct {
	*world
	habit
	random *rand.Rand
	tasks  []*task
	// step is the last that rank 0 has published, and safe the last that is known to be stored.
	step, safe int
	// lost is the rank whose node has just gone, or -1.
	lost int
	// losses counts the last generations that each lost a node. Each may have gone back to a
	// moment at which rank 0 had yet to delete an old checkpoint, or had deleted half of it.
	losses int
}

// restore starts a generation, and checks what its ranks find.
func (j *training) restore() {
	for rank, t := range j.tasks {
		if t == nil || j.random.IntN(3) == 0 {
			j.tasks[rank] = j.newTask(rank)
		}
		j.tasks[rank].start()
	}
	files := j.tasks[0].files()
	for _, t := range j.tasks[1:] {
		must.Match(j, "another rank's folder", t.files(), files)
	}
	j.step = j.check(files)
	if j.step < j.safe {
		j.Fatalf("step %d was stored, but the ranks resume from %d", j.safe, j.step)
	}
	if len(files)-j.losses*(ranks+1) > j.most {
		j.Fatalf("checkpoints pile up: %q", slices.Sorted(maps.Keys(files)))
	}
	j.safe = j.step
}

// check returns the step from which a script would resume.
func (j *training) check(files map[string]string) (latest int) {
	for name, text := range files {
		if fields := strings.Fields(text); len(fields) < 2 || text != content(fields[0], stepOf(text)) {
			j.Fatalf("%s is half-written: %d bytes", name, len(text))
		}
	}
	published := j.published(files)
	for step := range published {
		latest = max(latest, step)
	}
	for step, shard := range published {
		halfDeleted := j.losses > 0 && step <= latest-kept
		for rank := range ranks {
			text, present := files[shard(rank)]
			if text != content(strconv.Itoa(rank), step) && (present || !halfDeleted) {
				j.Fatalf("step %d is published without %s: %q", step, shard(rank), slices.Sorted(maps.Keys(files)))
			}
		}
	}
	return latest
}

func (j *training) pause() time.Duration {
	return time.Duration(j.random.IntN(8000)) * time.Microsecond
}

// train writes a few checkpoints. A node may go at any point of the last.
func (j *training) train() {
	j.lost = -1
	for left := 1 + j.random.IntN(5); left > 0; left-- {
		step := j.step + 1
		var writing sync.WaitGroup
		for rank, t := range j.tasks {
			before, within := j.pause(), j.pause()
			writing.Go(func() {
				time.Sleep(before)
				text := content(strconv.Itoa(rank), step)
				write, closeFile := t.create(j.shard(step, rank), os.O_TRUNC)
				write(text[:len(text)/2])
				time.Sleep(within)
				write(text[len(text)/2:])
				closeFile()
			})
		}
		if j.random.IntN(6) == 0 {
			j.restartMaster()
		}
		writing.Wait()
		if left == 1 && j.random.IntN(2) == 0 {
			j.lost = 1 + j.random.IntN(ranks-1)
			time.Sleep(j.pause())
			j.tasks[j.lost].lose()
		}
		j.publish(j.tasks[0], step)
		j.step = step
		time.Sleep(4 * j.pause())
	}
}

// stop ends a generation. Unless a node was lost, all that it wrote must be stored.
func (j *training) stop() {
	results := make([]error, ranks)
	var ending sync.WaitGroup
	for rank, t := range j.tasks {
		ending.Go(func() { results[rank] = t.end() })
	}
	if j.random.IntN(3) == 0 {
		time.Sleep(j.pause())
		j.restartMaster()
	}
	ending.Wait()
	if j.lost >= 0 {
		j.tasks[j.lost] = nil
		j.losses++
		return
	}
	j.losses = 0
	must.Match(j, "the runs' errors", results, make([]error, ranks))
	j.safe = j.step
	stored := j.stored()
	maps.DeleteFunc(stored, func(name, _ string) bool { return outputs.Within(name, outputs.UnfinishedDir) })
	must.Equal(j, "the step that a download has", j.check(stored), j.step)
}
