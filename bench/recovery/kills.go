//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/heddle/heddle/bench/internal/benchkit"
	"github.com/heddle/heddle/internal/base/pace"
)

// leastShare is in percent.
const leastShare = 95

// victim is a job whose ranks are killed again and again.
type victim struct {
	launcher string
	start    func(context.Context) (*job, error)

	steps      int
	pace       float64
	recoveries []float64
}

// keepKilling is the row of a long run with many kills. Its steps mostly wait, so the victims
// can share the machine, with their kills spread evenly. That can only slow them. The undisturbed
// run must not be slowed, so it has the machine to itself, before and after, and its better pace counts.
func (b *bench) keepKilling(ctx context.Context) error {
	victims := []*victim{{launcher: "torchrun `--max-restarts`", start: func(ctx context.Context) (*job, error) { return b.startTorchrun(ctx, b.train()) }}}
	for _, h := range b.servers {
		victims = append(victims, &victim{launcher: "Heddle, " + h.cluster, start: func(ctx context.Context) (*job, error) {
			j, _, err := b.submit(ctx, h, nil, b.train())
			return j, err
		}})
	}
	together, calm := len(victims), min(b.length, 20*time.Second)
	if b.apart {
		together = 1
		calm = b.length
	}
	before, err := b.undisturbedPace(ctx, calm)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(victims, together) {
		if err := b.killTogether(ctx, some); err != nil {
			return err
		}
	}
	after, err := b.undisturbedPace(ctx, min(calm, 20*time.Second))
	if err != nil {
		return err
	}
	b.report.keep([]float64{before, after}, "kills", "undisturbed steps a second")

	// If something else has slowed both of those, a victim's pace between its kills is the truer one.
	best := max(before, after)
	for _, v := range victims {
		best = max(best, v.pace)
	}
	undisturbed := best * b.length.Seconds()
	t := b.report.newTable(fmt.Sprintf("%v with a kill every %v.", b.length, b.interval), "Launcher", "Kills", "Seconds to the next step", "Steps", "Share of an undisturbed run's")
	t.add("Undisturbed", "0", "", fmt.Sprintf("%.0f", undisturbed), "100%")
	for i, v := range victims {
		b.report.keep(v.recoveries, "kills", v.launcher)
		share := 100 * float64(v.steps) / undisturbed
		cell := fmt.Sprintf("%.1f%%", share)
		if i > 0 {
			cell = b.report.judge(cell, share >= leastShare, fmt.Sprintf("≥ %d%%", leastShare))
		}
		t.add(v.launcher, fmt.Sprint(len(v.recoveries)), spread(v.recoveries), fmt.Sprint(v.steps), cell)
	}
	return nil
}

// undisturbedPace is in steps a second, under torchrun, which does nothing beside its workers.
func (b *bench) undisturbedPace(ctx context.Context, length time.Duration) (float64, error) {
	j, err := b.startTorchrun(ctx, b.train())
	if err != nil {
		return 0, err
	}
	defer j.end()
	if err := pace.Sleep(ctx, length); err != nil {
		return 0, err
	}
	if err := j.readStamps(); err != nil {
		return 0, err
	}
	return j.pace(), nil
}

func (b *bench) killTogether(ctx context.Context, victims []*victim) error {
	var jobs []*job
	for _, v := range victims {
		j, err := v.start(ctx)
		if err != nil {
			return err
		}
		defer j.end()
		jobs = append(jobs, j)
	}
	for _, j := range jobs {
		if err := j.launcher.awaitReady(ctx, j); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for i, v := range victims {
		began := time.Now().Add(b.interval * time.Duration(i) / time.Duration(len(victims)))
		group.Go(func() error { return b.killOnSchedule(ctx, v, jobs[i], began) })
	}
	return group.Wait()
}

// killOnSchedule begins each interval with a kill, of each rank in turn, whether or not the launcher is ready for it.
func (b *bench) killOnSchedule(ctx context.Context, v *victim, j *job, began time.Time) error {
	ended := began.Add(b.length)
	for kill := 0; ; kill++ {
		at := began.Add(time.Duration(kill) * b.interval)
		if !at.Before(ended) {
			break
		}
		if err := pace.Sleep(ctx, time.Until(at)); err != nil {
			return err
		}
		took, err := j.killRank(ctx, (kill+1)%len(j.ranks))
		if err != nil {
			return fmt.Errorf("%s: %w", v.launcher, err)
		}
		v.recoveries = append(v.recoveries, took)
	}
	if err := pace.Sleep(ctx, time.Until(ended)); err != nil {
		return err
	}
	if err := j.readStamps(); err != nil {
		return err
	}
	v.pace = j.pace()
	v.steps = j.stepAt(ended) - j.stepAt(began)
	log.Printf("%s: %d steps, and a median of %s s after a kill", v.launcher, v.steps, figure(benchkit.Median(v.recoveries)))
	return nil
}
