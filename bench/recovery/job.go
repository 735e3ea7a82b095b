//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/heddle/heddle/bench/internal/benchkit"
)

const (
	patience = 3 * time.Minute
	// The times come from the ranks, so looking seldom costs no precision.
	lookInterval  = 100 * time.Millisecond
	checkInterval = 3 * time.Second
)

// environment is what every launcher gives its ranks. One thread each is also torchrun's default.
func (o options) environment() []string {
	variables := []string{"OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=lo", "HF_HUB_OFFLINE=1"}
	if o.gpu {
		variables = append(variables, "RECOVERY_ON_GPU=1", "NCCL_SOCKET_IFNAME=lo")
	}
	return variables
}

// job is a training run, seen from outside its launcher.
type job struct {
	name, folder string
	// launcher is nil until the job has been started.
	launcher launcher

	stamps []stamp
	// offset is how much of the file of stamps has been read.
	offset int64
	// ranks are the processes that have last been seen to take a step together.
	ranks map[int]stamp
}

// launcher is what runs one job.
type launcher interface {
	// awaitReady returns once the launcher has done all that it does to prepare for a restart.
	awaitReady(ctx context.Context, j *job) error
	// check fails if the launcher has given the job up.
	check(ctx context.Context) error
	// end leaves none of the job's processes.
	end()
}

// stamp is a rank's word that it has taken a step.
type stamp struct {
	at                     time.Time
	pid, rank, world, step int
}

func (b *bench) newJob() (*job, error) {
	b.jobs++
	name := fmt.Sprintf("job-%03d", b.jobs)
	j := &job{name: name, folder: filepath.Join(b.dir, name)}
	return j, errors.Join(os.Mkdir(j.folder, 0o755), os.WriteFile(j.path("stamps"), nil, 0o644))
}

func (j *job) path(name string) string { return filepath.Join(j.folder, name) }

func (j *job) end() {
	if j != nil && j.launcher != nil {
		j.launcher.end()
		j.launcher = nil
	}
}

func (j *job) readStamps() error {
	file, err := os.Open(j.path("stamps"))
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := io.ReadAll(io.NewSectionReader(file, j.offset, 1<<40))
	if err != nil {
		return err
	}
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	j.offset += int64(len(text))
	for line := range bytes.Lines(text) {
		var s stamp
		var nanos int64
		if _, err := fmt.Sscan(string(line), &nanos, &s.pid, &s.rank, &s.world, &s.step); err != nil {
			return fmt.Errorf("read the stamp %q: %w", line, err)
		}
		s.at = time.Unix(0, nanos)
		j.stamps = append(j.stamps, s)
	}
	return nil
}

// nextRanks finds the first step of every rank of one world, among processes that are not the old ones.
// It returns nil until all have taken theirs.
func nextRanks(stamps []stamp, old map[int]stamp) map[int]stamp {
	ranks := map[int]stamp{}
	for _, s := range stamps {
		if old[s.rank].pid == s.pid || ranks[s.rank].pid == s.pid {
			continue
		}
		if _, replaces := ranks[s.rank]; replaces {
			clear(ranks) // Those processes have failed before all had taken a step.
		}
		ranks[s.rank] = s
		if len(ranks) == s.world {
			return ranks
		}
	}
	return nil
}

// awaitRanks waits until every rank has taken a step in a new process, and returns when the last did.
func (j *job) awaitRanks(ctx context.Context) (time.Time, error) {
	from, checkAt := len(j.stamps), time.Now().Add(checkInterval)
	err := await(ctx, "a step of every rank of "+j.name, func() (bool, error) {
		err := j.readStamps()
		ranks := nextRanks(j.stamps[from:], j.ranks)
		if ranks != nil {
			j.ranks = ranks
		} else if err == nil && time.Now().After(checkAt) {
			checkAt = time.Now().Add(checkInterval)
			err = j.launcher.check(ctx)
		}
		return ranks != nil, err
	})
	if err != nil {
		return time.Time{}, err
	}
	return slices.MaxFunc(slices.Collect(maps.Values(j.ranks)), func(a, b stamp) int { return a.at.Compare(b.at) }).at, nil
}

// recovery returns the seconds from a fault to the next step of every rank.
func (j *job) recovery(ctx context.Context, fault func() error) (float64, error) {
	if err := j.readStamps(); err != nil {
		return 0, err
	}
	began := time.Now()
	if err := fault(); err != nil {
		return 0, err
	}
	stepped, err := j.awaitRanks(ctx)
	return stepped.Sub(began).Seconds(), err
}

func (j *job) killRank(ctx context.Context, rank int) (float64, error) {
	last, known := j.ranks[rank]
	if !known {
		return 0, fmt.Errorf("%s has no rank %d", j.name, rank)
	}
	return j.recovery(ctx, func() error { return syscall.Kill(last.pid, syscall.SIGKILL) })
}

// stepAt is how far the training had come by a time. Steps that were done again count once.
func (j *job) stepAt(at time.Time) (step int) {
	for _, s := range j.stamps {
		if s.rank == 0 && !s.at.After(at) {
			step = max(step, s.step)
		}
	}
	return step
}

// pace is in steps a second, and leaves out the restarts.
func (j *job) pace() float64 {
	var last stamp
	steps, spent := 0, time.Duration(0)
	for _, s := range j.stamps {
		if s.rank != 0 {
			continue
		}
		if s.pid == last.pid {
			steps++
			spent += s.at.Sub(last.at)
		}
		last = s
	}
	return float64(steps) / spent.Seconds()
}

func (j *job) rankPIDs() (pids []int) {
	for _, s := range j.ranks {
		pids = append(pids, s.pid)
	}
	return pids
}

func signalAll(pids []int, signal syscall.Signal) {
	for _, pid := range pids {
		if pid > 0 { // A daemon that is down has 0, which would mean our own group.
			_ = syscall.Kill(pid, signal) // It may have gone by itself.
		}
	}
}

// killAll goes on until the list is empty, since a process may start another before it dies.
func killAll(list func() []int) {
	_ = await(context.Background(), "processes to end", func() (bool, error) { // Nothing more could be done.
		pids := list()
		signalAll(pids, syscall.SIGKILL)
		return len(pids) == 0, nil
	})
}

func await(ctx context.Context, what string, done func() (bool, error)) error {
	return benchkit.Await(ctx, what, patience, lookInterval, done)
}
