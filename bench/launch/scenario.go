//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"
)

const (
	// nodeHeartbeat is Hadoop's default. Each action falls at a random point of it.
	nodeHeartbeat = time.Second
	// settleTime lets the nodes finish what the last action began.
	settleTime = 500 * time.Millisecond
	// memoryAge is how long after the last start the AM is weighed.
	memoryAge = 2 * time.Second
)

// scenario is the life of one job. Each of its rows is a step, after the start.
type scenario struct {
	tasks int
	gang  bool
	// start is the row that the start counts for, if any.
	start string
	steps []string
}

var (
	// The first job of each kind runs on cold JVMs, and is not counted.
	warmUp        = scenario{tasks: 8}
	smallScenario = scenario{tasks: 8, start: start8, steps: []string{scale, kill}}
	largeScenario = scenario{tasks: 48, start: start48, steps: []string{memory}}
	gangScenario  = scenario{tasks: 48, gang: true, steps: []string{gang}}
)

type turn struct {
	contender string
	scenario  scenario
}

// plan lists a round's scenarios, less the steps that nobody asked for.
func (b *bench) plan() (plan []turn) {
	for _, name := range b.contenders {
		scenarios := []scenario{smallScenario, largeScenario}
		if !isPeer(name) {
			scenarios = append(scenarios, slices.Repeat(scenarios, max(b.extra, 0))...)
		}
		if name == heddleName {
			scenarios = append(scenarios, gangScenario)
		}
		for _, t := range scenarios {
			t.steps = slices.DeleteFunc(slices.Clone(t.steps), func(row string) bool {
				return !slices.Contains(b.rows, row) || row == kill && name == bareName
			})
			if len(t.steps) > 0 || slices.Contains(b.rows, t.start) {
				plan = append(plan, turn{name, t})
			}
		}
	}
	return plan
}

func (b *bench) try(ctx context.Context, name string, c contender, t scenario) error {
	j, err := b.newJob(t)
	if err == nil {
		err = c.describe(j)
	}
	if err == nil {
		err = errors.Join(b.play(ctx, name, c, t, j), b.clear(context.WithoutCancel(ctx), c, j))
	}
	if err != nil {
		return fmt.Errorf("%s with %d tasks: %w", name, t.tasks, err)
	}
	return nil
}

func (b *bench) play(ctx context.Context, name string, c contender, t scenario, j *job) error {
	pause()
	seconds, err := j.time(ctx, j.tasks, func() error { return c.submit(ctx, j) })
	err = errors.Join(err, j.locate(context.WithoutCancel(ctx), b.rm))
	if err != nil {
		return err
	}
	b.record(t.start, name, seconds)
	for _, row := range t.steps {
		value, err := step(ctx, c, j, row)
		if err != nil {
			return fmt.Errorf("%s: %w", row, err)
		}
		b.record(row, name, value)
	}
	return nil
}

func step(ctx context.Context, c contender, j *job, row string) (float64, error) {
	if row == memory {
		time.Sleep(memoryAge)
		if size := residentKiB(j.master); size > 0 {
			return float64(size) / 1024, nil
		}
		return 0, errors.New("the AM has gone")
	}
	pause()
	if row == scale {
		return j.time(ctx, 1, func() error { return c.grow(ctx, j) })
	}
	restarts, pids := 1, slices.Collect(maps.Keys(j.starts))
	if row == gang {
		restarts = j.tasks
	}
	victim := pids[rand.IntN(len(pids))]
	return j.time(ctx, restarts, func() error { return syscall.Kill(victim, syscall.SIGKILL) })
}

func pause() { time.Sleep(settleTime + rand.N(nodeHeartbeat)) }

func (b *bench) record(row, name string, value float64) {
	if slices.Contains(b.rows, row) {
		log.Printf("%-12s %-8s %8.3f", name, row, value)
		b.samples.add(row, name, value)
	}
}

// clear returns once the job has no process left to slow the next.
func (b *bench) clear(ctx context.Context, c contender, j *job) error {
	if err := c.forget(ctx, j); err != nil || j.application == "" {
		return err
	}
	if err := b.rm.Kill(ctx, j.application, "The measurement is over."); err != nil {
		return err
	}
	return await(ctx, j.application+" to end", func() (bool, error) {
		report, err := b.rm.Application(ctx, j.application)
		return report.State.Ended() && len(j.processes("")) == 0, err
	})
}
