//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/freeze"
)

// The faults of a machine. A killed one's kernel resets its connections, and a frozen one's peers hear nothing.
const (
	killed = "killed"
	frozen = "frozen"
)

const mostMachineSeconds = 15

// remedy is a way to prepare a job for the loss of one of the three nodes.
type remedy struct {
	name          string
	flags         []string
	tasks, spares int
	hasTarget     bool
}

var remedies = []remedy{
	{name: "`-n 2 --spares 1`", flags: []string{"--spares", "1"}, tasks: 2, spares: 1, hasTarget: true},
	{name: "`-n 2:3`", flags: []string{"-n", "2:3"}, tasks: 3, hasTarget: true},
	{name: "`-n 2`", tasks: 2},
}

// killMachines is the row of a lost machine. YARN has its default expiry of ten minutes.
func (b *bench) killMachines(ctx context.Context) (failures error) {
	if b.hadoop == nil {
		return nil
	}
	t := b.report.newTable("A lost machine on Hadoop: seconds to the next step of every rank. The target is for the slowest.", append([]string{"Job"}, b.faults...)...)
	for _, r := range remedies {
		cells := []string{r.name}
		for _, fault := range b.faults {
			var seconds []float64
			for range b.machineKills {
				if ctx.Err() != nil {
					return failures
				}
				took, err := b.loseMachine(ctx, r, fault)
				if err != nil {
					log.Printf("%s, %s: %v", r.name, fault, err)
					failures = errors.Join(failures, fmt.Errorf("%s, %s: %w", r.name, fault, err))
					seconds = nil
					break
				}
				log.Printf("%s, %s: %s s", r.name, fault, figure(took))
				seconds = append(seconds, took)
			}
			b.report.keep(seconds, "machine", r.name, fault)
			switch {
			case seconds == nil:
				cells = append(cells, "**failed**")
			case r.hasTarget:
				cells = append(cells, b.report.judge(spread(seconds), slices.Max(seconds) <= mostMachineSeconds, fmt.Sprint("≤ ", mostMachineSeconds)))
			default:
				cells = append(cells, spread(seconds))
			}
		}
		t.add(cells...)
	}
	return failures
}

// loseMachine has a server of its own, which has not learnt to avoid a node from an earlier fault.
func (b *bench) loseMachine(ctx context.Context, r remedy, fault string) (seconds float64, err error) {
	h, err := b.startHeddle(ctx, hadoop)
	if err != nil {
		return 0, err
	}
	defer h.close()
	// A node declares four GPUs, so it has room for only one such container.
	j, submitted, err := b.submit(ctx, h, append([]string{"--gpus", "4", "--procs", "1"}, r.flags...), b.train())
	if err != nil {
		return 0, err
	}
	defer j.end()
	if err := awaitFullStrength(ctx, j, submitted, r); err != nil {
		return 0, err
	}
	node, err := b.nodeOfARank(j, submitted)
	if err != nil {
		return 0, err
	}
	var thaws []func()
	defer func() {
		killAll(func() []int { return b.containersOn(node) })
		for _, thaw := range thaws {
			thaw()
		}
		if ctx.Err() == nil {
			j.end() // Otherwise it might grow onto the node, and slow its start.
			err = errors.Join(err, b.hadoop.Restart(ctx, node))
		}
	}()
	containers := b.containersOn(node)
	all := append([]int{b.hadoop.PID(node)}, containers...)
	return j.recovery(ctx, func() (failures error) {
		// All are stopped first, so that none lives to tell of another's death.
		signalAll(all, syscall.SIGSTOP)
		if fault == killed {
			signalAll(all, syscall.SIGKILL)
			return nil
		}
		for _, pid := range containers { // A call from its AM would wake an executor that is only stopped.
			thaw, err := freeze.Hold(pid)
			thaws = append(thaws, thaw)
			failures = errors.Join(failures, err)
		}
		return failures
	})
}

func awaitFullStrength(ctx context.Context, j *job, submitted *heddleJob, r remedy) error {
	for len(j.ranks) < r.tasks {
		if _, err := j.awaitRanks(ctx); err != nil {
			return err
		}
	}
	err := await(ctx, "the spares of "+j.name, func() (bool, error) {
		now, err := submitted.status(ctx)
		return len(now.Status.Spares) == r.spares, err
	})
	if err != nil {
		return err
	}
	if err := submitted.awaitReady(ctx, j); err != nil {
		return err
	}
	return pace.Sleep(ctx, settle+rand.N(time.Second)) // The fault may come at any point between two heartbeats.
}

// nodeOfARank chooses one that does not have the AM.
func (b *bench) nodeOfARank(j *job, submitted *heddleJob) (rig.Daemon, error) {
	for i := range b.hadoop.NodeHosts() {
		node := rig.NodeManager(i + 1)
		processes := b.containersOn(node)
		isHere := func(pid int) bool { return slices.Contains(processes, pid) }
		if slices.ContainsFunc(j.rankPIDs(), isHere) && !slices.ContainsFunc(submitted.master(), isHere) {
			return node, nil
		}
	}
	return "", fmt.Errorf("all ranks of %s share a node with its AM", j.name)
}

func (b *bench) containersOn(node rig.Daemon) []int {
	return rig.ProcessesWith("LOCAL_DIRS=" + filepath.Join(b.hadoop.Dir(), string(node)) + "/")
}
