//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"syscall"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
)

const (
	// turn is how long one job of a pair runs while the other is frozen. Short turns spread
	// the machine's own changes of speed over both.
	turn = 200 * time.Millisecond
	// mostOverhead is in percent.
	mostOverhead = 2
)

// weighStandbys is the row of steps a second, with standbys and without. The steps never wait,
// so the two ranks keep two cores busy, and whatever else runs in their containers slows them.
func (b *bench) weighStandbys(ctx context.Context) error {
	t := b.report.newTable("Steps a second while standbys wait, with the 95% confidence interval of the change.", "Cluster", "With standbys", "Without", "Change")
	for _, h := range b.servers {
		var with, without, changes []float64
		for pair := range b.pairs {
			rates, err := b.timePair(ctx, h, pair%2 == 0)
			if err != nil {
				return err
			}
			log.Printf("%s: %s steps a second with standbys, %s without", h.cluster, figure(rates[true]), figure(rates[false]))
			with = append(with, rates[true])
			without = append(without, rates[false])
			changes = append(changes, 100*(rates[true]/rates[false]-1))
		}
		b.report.keep(with, "standbys", h.cluster, "with")
		b.report.keep(without, "standbys", h.cluster, "without")
		change, margin := meanWithin(changes)
		t.add(h.cluster, spread(with), spread(without),
			b.report.judge(fmt.Sprintf("%+.1f%% ± %.1f", change, margin), change >= -mostOverhead, fmt.Sprintf("≥ -%d%%", mostOverhead)))
	}
	return nil
}

// runner is a job that takes turns.
type runner struct {
	*job
	submitted *heddleJob
	// processes are those of its tasks' containers: executors, keepers, ranks and standbys.
	processes []int
	turns     [][2]time.Time
}

// timePair returns the steps a second of two new jobs, by whether they have standbys.
func (b *bench) timePair(ctx context.Context, h *heddle, warmFirst bool) (map[bool]float64, error) {
	var runners []*runner
	for _, warm := range []bool{warmFirst, !warmFirst} {
		flags := cold
		if warm {
			flags = nil
		}
		j, submitted, err := b.submit(ctx, h, flags, b.train("--wait", "0", "--save-every", "1000000000"))
		if err != nil {
			return nil, err
		}
		defer j.end()
		signalAll(j.rankPIDs(), syscall.SIGSTOP) // That frees the cores for the standbys' imports, and the other job's.
		runners = append(runners, &runner{job: j, submitted: submitted})
	}
	for _, r := range runners {
		if err := r.submitted.awaitReady(ctx, r.job); err != nil {
			return nil, err
		}
		master := r.submitted.master()
		r.processes = slices.DeleteFunc(r.submitted.processes(), func(pid int) bool { return slices.Contains(master, pid) })
	}
	if err := takeTurns(ctx, runners, b.turns); err != nil {
		return nil, err
	}
	rates := map[bool]float64{}
	for _, r := range runners {
		if err := r.checkUndisturbed(ctx); err != nil {
			return nil, err
		}
		rates[r.submitted.warm] = r.rate()
	}
	return rates, nil
}

func takeTurns(ctx context.Context, runners []*runner, length time.Duration) error {
	for _, r := range runners {
		signalAll(r.processes, syscall.SIGSTOP)
		defer signalAll(r.processes, syscall.SIGCONT)
	}
	const warmUp = 2
	for i := range warmUp + int(length/turn) {
		r, began := runners[i%2], time.Now()
		signalAll(r.processes, syscall.SIGCONT)
		err := pace.Sleep(ctx, turn)
		signalAll(r.processes, syscall.SIGSTOP)
		if err != nil {
			return err
		}
		if i >= warmUp {
			r.turns = append(r.turns, [2]time.Time{began, time.Now()})
		}
	}
	return nil
}

// checkUndisturbed makes sure that the job has kept its ranks, and its standbys if it had any.
func (r *runner) checkUndisturbed(ctx context.Context) error {
	now, err := r.submitted.status(ctx)
	if err != nil {
		return err
	}
	standbys := standbysOf(r.job, r.submitted)
	kept := !slices.ContainsFunc(standbys, func(pid int) bool { return !slices.Contains(r.processes, pid) })
	if now.Status.RestartCount > 0 || !kept || r.submitted.warm != (len(standbys) > 0) {
		return fmt.Errorf("%s has had %d restarts, and now has the standbys %v", r.name, now.Status.RestartCount, standbys)
	}
	return r.readStamps()
}

func (r *runner) rate() float64 {
	steps, spent := 0, time.Duration(0)
	for _, t := range r.turns {
		steps += r.stepAt(t[1]) - r.stepAt(t[0])
		spent += t[1].Sub(t[0])
	}
	return float64(steps) / spent.Seconds()
}
