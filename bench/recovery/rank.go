//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/heddle/heddle/bench/internal/benchkit"
	"github.com/heddle/heddle/internal/base/pace"
)

const (
	leastSpeedUp = 10
	sketchAim    = 2
	// settle lets a launcher that has just got ready come to rest, and a new job save a checkpoint.
	settle = 1500 * time.Millisecond
)

var commandNames = []string{"python", "torchrun", "trainer"}

func (b *bench) command(name string) command {
	switch name {
	case "torchrun":
		return command{program: b.torchrun, script: b.script("train.py")}
	case "trainer":
		return command{program: b.python, script: b.script("finetune.py")}
	}
	return b.train()
}

// peerTimes are the recoveries of one script without Heddle.
type peerTimes struct{ torchrun, sketch []float64 }

// killRanks is the row of a killed rank. Only one job runs at a time.
func (b *bench) killRanks(ctx context.Context) (failures error) {
	times := b.report.newTable("A killed rank: seconds to the next step of every rank.",
		"Command", "Cluster", "Heddle", "Heddle, cold", "torchrun `--max-restarts`", "Sketch", "torchrun ÷ Heddle", "Heddle ÷ sketch")
	memory := b.report.newTable("The standbys of one rank, in MiB.", "Command", "Cluster", "Processes", "RSS", "PSS", "The running rank's RSS")
	peers := map[string]peerTimes{}
	for _, name := range b.commands {
		c := b.command(name)
		if _, timed := peers[c.script]; !timed {
			measured, err := b.timePeers(ctx, c)
			if err != nil {
				return errors.Join(failures, err)
			}
			peers[c.script] = measured
		}
		peer := peers[c.script]
		b.report.keep(peer.torchrun, "rank", name, "torchrun")
		b.report.keep(peer.sketch, "rank", name, "sketch")
		for _, h := range b.servers {
			warm, err := b.timeHeddle(ctx, h, c, nil)
			if err != nil {
				log.Printf("%s on %s: %v", name, h.cluster, err)
				failures = errors.Join(failures, fmt.Errorf("%s on %s: %w", name, h.cluster, err))
				continue
			}
			without, err := b.timeHeddle(ctx, h, c, cold)
			if err != nil {
				return errors.Join(failures, err)
			}
			b.report.keep(warm.seconds, "rank", name, h.cluster, "warm")
			b.report.keep(without.seconds, "rank", name, h.cluster, "cold")
			median := benchkit.Median(warm.seconds)
			speedUp, slowdown := benchkit.Median(peer.torchrun)/median, median/benchkit.Median(peer.sketch)
			aim := "within"
			if slowdown > sketchAim {
				aim = "**beyond**"
			}
			times.add(name, h.cluster, spread(warm.seconds), spread(without.seconds), spread(peer.torchrun), spread(peer.sketch),
				b.report.judge(figure(speedUp), speedUp >= leastSpeedUp, fmt.Sprint("≥ ", leastSpeedUp)),
				fmt.Sprintf("%s (%s the aim of %d)", figure(slowdown), aim, sketchAim))
			for _, reason := range warm.coldStarts {
				times.notes = append(times.notes, fmt.Sprintf("A restart of %s on %s was cold: %s", name, h.cluster, reason))
			}
			memory.add(name, h.cluster, fmt.Sprint(warm.standbys.processes), figure(warm.standbys.rss), figure(warm.standbys.pss), figure(warm.ranks.rss))
		}
	}
	return failures
}

// timePeers gives them no healthy spell between kills, since they have no back-off.
func (b *bench) timePeers(ctx context.Context, c command) (times peerTimes, err error) {
	measure := func(name string, start func(context.Context, command) (*job, error)) (seconds []float64, err error) {
		j, err := start(ctx, c)
		if err != nil {
			return nil, err
		}
		defer j.end()
		for range b.kills {
			took, err := j.killWhenReady(ctx, time.Time{})
			if err != nil {
				return nil, err
			}
			seconds = append(seconds, took)
		}
		log.Printf("%s under %s: %s s", filepath.Base(c.script), name, spread(seconds))
		return seconds, nil
	}
	times.torchrun, err = measure("torchrun", b.startTorchrun)
	if err == nil {
		times.sketch, err = measure("the sketch", b.startSketch)
	}
	return times, err
}

// killWhenReady kills rank 1 at a random point of a step, and no sooner than notBefore.
func (j *job) killWhenReady(ctx context.Context, notBefore time.Time) (float64, error) {
	if err := j.launcher.awaitReady(ctx, j); err != nil {
		return 0, err
	}
	if err := pace.Sleep(ctx, max(settle, time.Until(notBefore))+rand.N(200*time.Millisecond)); err != nil {
		return 0, err
	}
	return j.killRank(ctx, 1)
}

// heddleTimes is what one job of Heddle's has shown.
type heddleTimes struct {
	seconds         []float64
	coldStarts      []string
	standbys, ranks footprint
}

func (b *bench) timeHeddle(ctx context.Context, h *heddle, c command, flags []string) (times heddleTimes, err error) {
	j, submitted, err := b.submit(ctx, h, flags, c)
	if err != nil {
		return times, err
	}
	defer j.end()
	if err := submitted.awaitReady(ctx, j); err != nil {
		return times, err
	}
	times.standbys = footprintOf(standbysOf(j, submitted), len(j.ranks))
	times.ranks = footprintOf(j.rankPIDs(), len(j.ranks))
	var healthy time.Time // A first failure needs no healthy spell before it.
	for range b.kills {
		took, err := j.killWhenReady(ctx, healthy)
		if err != nil {
			return times, err
		}
		healthy = time.Now().Add(b.rest)
		times.seconds = append(times.seconds, took)
		if !submitted.warm {
			continue
		}
		reason, err := submitted.coldStart(ctx)
		if err != nil {
			return times, err
		}
		if reason != "" {
			times.coldStarts = append(times.coldStarts, reason)
		}
	}
	log.Printf("%s %s on %s %v: %s s", filepath.Base(c.program), filepath.Base(c.script), h.cluster, flags, spread(times.seconds))
	return times, nil
}

// standbysOf finds the Pythons of a job that are neither its ranks, nor the torchrun above them.
func standbysOf(j *job, submitted *heddleJob) []int {
	working := j.rankPIDs()
	for _, pid := range j.rankPIDs() {
		for pid > 1 {
			pid = parentOf(pid)
			working = append(working, pid)
		}
	}
	return slices.DeleteFunc(submitted.processes(), func(pid int) bool {
		program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)) // The process may have gone.
		return slices.Contains(working, pid) || !strings.HasPrefix(filepath.Base(program), "python")
	})
}

// parentOf is 0 for a process that has gone.
func parentOf(pid int) int {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	stat, _ := process.Stat()
	return stat.PPID
}

// footprint is what some processes take for each rank, in MiB.
type footprint struct{ processes, rss, pss float64 }

func footprintOf(pids []int, ranks int) (f footprint) {
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		memory, _ := process.ProcSMapsRollup() // One that has gone takes nothing.
		f.processes += 1 / float64(ranks)
		f.rss += float64(memory.Rss) / (1 << 20) / float64(ranks)
		f.pss += float64(memory.Pss) / (1 << 20) / float64(ranks)
	}
	return f
}
