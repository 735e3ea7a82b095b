//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/heddle/heddle/internal/base/pace"
)

// compareWeights is the row that checks results. Nothing is timed, so its jobs share the machine.
func (b *bench) compareWeights(ctx context.Context) error {
	// A job that restarts goes back to its checkpoint, and so does some steps again.
	c := b.train("--steps", "100", "--save-every", "7")
	undisturbed, err := b.startTorchrun(ctx, c)
	if err != nil {
		return err
	}
	defer undisturbed.end()
	jobs, group := map[*heddleJob]*job{}, new(errgroup.Group)
	var order []*heddleJob
	for _, h := range b.servers {
		for _, flags := range [][]string{nil, cold} {
			j, submitted, err := b.submit(ctx, h, flags, c)
			if err != nil {
				_ = group.Wait() // The first failure is the one to tell of.
				return err
			}
			defer j.end()
			jobs[submitted] = j
			order = append(order, submitted)
			group.Go(func() error { return restartTwice(ctx, j, submitted) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	want, err := undisturbed.weights(ctx)
	if err != nil {
		return err
	}
	t := b.report.newTable("The weights after 100 steps.", "Run", "SHA-256")
	t.add("Undisturbed, under torchrun", want)
	for _, submitted := range order {
		got, err := jobs[submitted].weights(ctx)
		if err != nil {
			return err
		}
		kind := map[bool]string{true: "warm", false: "cold"}[submitted.warm]
		t.add(fmt.Sprintf("Two %s restarts, %s", kind, submitted.cluster), b.report.judge(got, got == want, "the same"))
	}
	return nil
}

// restartTwice kills each rank once. It holds them while their standbys get ready, or the training could end first.
func restartTwice(ctx context.Context, j *job, submitted *heddleJob) error {
	for rank := range 2 {
		if err := pace.Sleep(ctx, 2*time.Second); err != nil {
			return err
		}
		signalAll(j.rankPIDs(), syscall.SIGSTOP)
		err := submitted.awaitReady(ctx, j)
		signalAll(j.rankPIDs(), syscall.SIGCONT)
		if err != nil {
			return err
		}
		if _, err := j.killRank(ctx, rank); err != nil {
			return err
		}
		if !submitted.warm {
			continue
		}
		if reason, err := submitted.coldStart(ctx); err != nil {
			return err
		} else if reason != "" {
			return fmt.Errorf("%s has restarted cold, so it shows nothing of warm restarts: %s", j.name, reason)
		}
	}
	return nil
}

// weights waits for the end of the training, and returns the beginning of their hash.
func (j *job) weights(ctx context.Context) (string, error) {
	var hash []byte
	err := await(ctx, "the weights of "+j.name, func() (bool, error) {
		hash, _ = os.ReadFile(j.path("weights")) // It is read again until it is whole.
		return strings.HasSuffix(string(hash), "\n"), nil
	})
	return fmt.Sprintf("%.16s", hash), err
}
