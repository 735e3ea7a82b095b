//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
)

const (
	// A round is four turns: with standbys, twice without, and with them again. Short turns in
	// that order spread the machine's own changes of speed evenly.
	turn  = 100 * time.Millisecond
	round = 4 * turn
	// mostOverhead is in percent.
	mostOverhead = 2
)

// weighStandbys is the row of steps a second, with standbys and without. The steps never wait,
// so the two ranks keep two cores busy, and whatever else runs in their containers slows them.
//
// Two jobs differ in speed by chance, which hides so small a change. So the same ranks take all turns, and
// for those without standbys everything else in their containers is frozen.
func (b *bench) weighStandbys(ctx context.Context) error {
	t := b.report.newTable("Steps a second while standbys wait, with the 95% confidence interval of the change.", "Cluster", "With standbys", "Without", "Change")
	for _, h := range b.servers {
		with, without, err := b.timeRounds(ctx, h)
		if err != nil {
			return err
		}
		b.report.keep(with, "standbys", h.cluster, "with")
		b.report.keep(without, "standbys", h.cluster, "without")
		slowed, _ := meanWithin(with)
		free, _ := meanWithin(without)
		var changes []float64
		for i := range with {
			changes = append(changes, 100*(with[i]-without[i])/free)
		}
		change, margin := meanWithin(changes)
		t.add(h.cluster, figure(slowed), figure(free),
			b.report.judge(fmt.Sprintf("%+.1f%% ± %.1f", change, margin), change-margin >= -mostOverhead, fmt.Sprintf("all of it ≥ -%d%%", mostOverhead)))
	}
	return nil
}

// timeRounds returns the steps a second of each round's turns.
func (b *bench) timeRounds(ctx context.Context, h *heddle) (with, without []float64, err error) {
	j, submitted, err := b.submit(ctx, h, nil, b.train("--wait", "0", "--save-every", "1000000000"))
	if err != nil {
		return nil, nil, err
	}
	defer j.end()
	if err := submitted.awaitReady(ctx, j); err != nil {
		return nil, nil, err
	}
	standbys, kept := standbysOf(j, submitted), slices.Concat(submitted.master(), j.rankPIDs())
	others := slices.DeleteFunc(submitted.processes(), func(pid int) bool { return slices.Contains(kept, pid) })
	times := []time.Time{time.Now()}
	for range b.turns / round {
		for _, signal := range []syscall.Signal{syscall.SIGCONT, syscall.SIGSTOP, syscall.SIGSTOP, syscall.SIGCONT} {
			signalAll(others, signal)
			if err := pace.Sleep(ctx, turn); err != nil {
				return nil, nil, err
			}
			times = append(times, time.Now())
		}
	}
	now, err := submitted.status(ctx)
	if err != nil {
		return nil, nil, err
	}
	if left := standbysOf(j, submitted); now.Status.RestartCount > 0 || len(left) == 0 || !slices.Equal(left, standbys) {
		return nil, nil, fmt.Errorf("%s has had %d restarts, and its standbys %v are now %v", j.name, now.Status.RestartCount, standbys, left)
	}
	if err := j.readStamps(); err != nil {
		return nil, nil, err
	}
	for ; len(times) > 4; times = times[4:] {
		with = append(with, (j.rate(times[0], times[1])+j.rate(times[3], times[4]))/2)
		without = append(without, j.rate(times[1], times[3]))
	}
	return with, without, nil
}

// rate is in steps a second.
func (j *job) rate(from, to time.Time) float64 {
	return float64(j.stepAt(to)-j.stepAt(from)) / to.Sub(from).Seconds()
}
