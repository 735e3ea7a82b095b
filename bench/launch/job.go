//go:build linux

package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle/heddle/bench/internal/benchkit"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/yarn"
)

const (
	taskMemoryMB = 256
	patience     = 5 * time.Minute
	// The times come from the tasks, so looking seldom costs no precision.
	lookInterval = 100 * time.Millisecond
)

// job is one application, seen from outside its launcher.
type job struct {
	name  string
	tasks int
	gang  bool
	// file describes it, command is each task's, and stamps is where they write.
	file, command, stamps string

	// starts has the time at which each process of a task began.
	starts map[int]time.Time
	// application and master, the AM's process, are set by locate.
	application string
	master      int
}

func (b *bench) newJob(t scenario) (*job, error) {
	b.jobs++
	name := fmt.Sprintf("bench-%d-%03d", os.Getpid(), b.jobs)
	j := &job{name: name, tasks: t.tasks, gang: t.gang, stamps: filepath.Join(b.dir, name), starts: map[int]time.Time{}}
	j.file = j.stamps + ".yaml"
	j.command = filepath.Join(b.bin, "task") + " " + j.stamps
	return j, os.Mkdir(j.stamps, 0o755)
}

// time returns the seconds from an action to the last of the starts that it causes.
func (j *job) time(ctx context.Context, starts int, action func() error) (float64, error) {
	want, began := len(j.starts)+starts, time.Now()
	if err := action(); err != nil {
		return 0, err
	}
	err := await(ctx, fmt.Sprintf("%d tasks of %s to start", starts, j.name), func() (bool, error) {
		err := j.readStamps()
		return len(j.starts) >= want, err
	})
	if err != nil {
		return 0, err
	}
	if len(j.starts) > want {
		return 0, fmt.Errorf("%s has started %d processes, and should have started %d", j.name, len(j.starts), want)
	}
	return slices.MaxFunc(slices.Collect(maps.Values(j.starts)), time.Time.Compare).Sub(began).Seconds(), nil
}

func (j *job) readStamps() error {
	files, err := os.ReadDir(j.stamps)
	for _, file := range files {
		pid, _ := strconv.Atoi(file.Name()) // Only tasks write here.
		if _, known := j.starts[pid]; known {
			continue
		}
		text, _ := os.ReadFile(filepath.Join(j.stamps, file.Name())) // It is read again until it is whole.
		digits, whole := strings.CutSuffix(string(text), "\n")
		if nanos, err := strconv.ParseInt(digits, 10, 64); whole && err == nil {
			j.starts[pid] = time.Unix(0, nanos)
		}
	}
	return err
}

// locate finds the job's application and its AM, which is the largest process of
// the first container.
func (j *job) locate(ctx context.Context, rm *yarn.Client) error {
	applications, err := rm.Applications(ctx, yarn.ApplicationFilter{States: []yarn.ApplicationState{yarn.ApplicationRunning}})
	if err != nil {
		return err
	}
	i := slices.IndexFunc(applications, func(a yarn.Application) bool { return strings.Contains(a.Name, j.name) })
	if i < 0 {
		return fmt.Errorf("%s has no running application", j.name)
	}
	j.application = applications[i].ID
	pids := j.processes("01_000001\x00")
	if len(pids) == 0 {
		return fmt.Errorf("the first AM of %s has gone", j.application)
	}
	j.master = slices.MaxFunc(pids, func(a, b int) int { return residentKiB(a) - residentKiB(b) })
	return nil
}

// processes lists those of the application's containers whose attempt and number
// begin with the given text.
func (j *job) processes(container string) []int {
	return rig.ProcessesWith("CONTAINER_ID=" + strings.Replace(j.application, "application", "container", 1) + "_" + container)
}

// residentKiB is 0 for a process that has gone.
func residentKiB(pid int) (size int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmRSS:")
	_, _ = fmt.Sscan(rest, &size)
	return size
}

func await(ctx context.Context, what string, done func() (bool, error)) error {
	return benchkit.Await(ctx, what, patience, lookInterval, done)
}
