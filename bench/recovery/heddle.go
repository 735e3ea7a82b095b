//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/server"
	"github.com/heddle/heddle/test/rig"
)

// The clusters.
const (
	embedded = "embedded"
	hadoop   = "hadoop"
)

// cold are the flags of a job without warm restarts.
var cold = []string{"--warm-restart=off"}

// heddle is a server with the shipped defaults.
type heddle struct {
	cluster string
	process *exec.Cmd
	api     *client.Client
	env     []string
}

func (b *bench) startHeddle(ctx context.Context, cluster string) (*heddle, error) {
	data, err := os.MkdirTemp(b.dir, cluster+"-")
	if err != nil {
		return nil, err
	}
	h := &heddle{cluster: cluster, process: exec.Command(b.heddle, "serve", "--listen", "127.0.0.1:0", "--data-dir", data)}
	if cluster == hadoop {
		h.process.Args = append(h.process.Args, "--yarn", strings.Join(b.hadoop.RMURLs(), ","),
			"--zookeeper", strings.Join(b.hadoop.ZooKeeperHosts(), ","), "--zookeeper-root", "/"+filepath.Base(data))
	}
	if err := startLogged(h.process, data+".log"); err != nil {
		return nil, err
	}
	err = await(ctx, "the server on "+cluster, func() (bool, error) {
		url, token, absent := server.Find(data)
		if absent != nil {
			return false, nil
		}
		h.env = []string{"HEDDLE_SERVER=" + url, "HEDDLE_TOKEN=" + token}
		h.api, err = client.New(client.Config{URLs: []string{url}, Token: token})
		return true, err
	})
	if err != nil {
		h.close()
	}
	return h, err
}

func (h *heddle) close() {
	_ = h.process.Process.Signal(syscall.SIGTERM) // It may have ended already,
	_ = h.process.Wait()                          // and its status is of no interest.
}

// heddleJob is a job that was submitted from the command line.
type heddleJob struct {
	*heddle
	name, application string
	warm              bool
}

// submit returns once every rank has taken a step. Later flags override the two ranks.
func (b *bench) submit(ctx context.Context, h *heddle, flags []string, command command) (*job, *heddleJob, error) {
	j, err := b.newJob()
	if err != nil {
		return nil, nil, err
	}
	arguments := []string{"submit", "--name", j.name, "--runtime", "pytorch", "-n", "2", "--retries", "-1", "--no-folder"}
	if h.cluster == hadoop {
		arguments = append(arguments, "--memory", b.memory)
	}
	switch {
	case b.gpu && command.program == b.torchrun:
		arguments = append(arguments, "-n", "1", "--gpus", "1", "--env", "PET_NPROC_PER_NODE=2")
	case b.gpu:
		arguments = append(arguments, "-n", "1", "--gpus", "1", "--procs", "2")
	}
	for _, variable := range b.environment() {
		arguments = append(arguments, "--env", variable)
	}
	submission := exec.CommandContext(ctx, b.heddle, slices.Concat(arguments, flags, []string{"--", command.program}, command.arguments(j))...)
	submission.Env = append(os.Environ(), h.env...)
	if output, err := submission.CombinedOutput(); err != nil {
		return nil, nil, fmt.Errorf("%s: %w\n%s", submission, err, output)
	}
	submitted := &heddleJob{heddle: h, name: j.name, warm: !slices.Contains(flags, cold[0])}
	j.launcher = submitted
	_, err = j.awaitRanks(ctx)
	if err == nil {
		_, err = submitted.status(ctx)
	}
	if err != nil {
		j.end()
	}
	return j, submitted, err
}

func (h *heddleJob) status(ctx context.Context) (client.Snapshot, error) {
	now, err := h.api.Tasks(ctx, h.name, client.TaskOptions{})
	if err == nil {
		h.application = ptr.Value(now.Status.ApplicationID)
	}
	return now, err
}

func (h *heddleJob) check(ctx context.Context) error {
	now, err := h.status(ctx)
	if status := now.Status; err == nil && status.ExitCode != nil {
		return fmt.Errorf("%s has ended with exit code %d: %s", h.name, *status.ExitCode, ptr.Value(status.ExitDiagnostics))
	}
	return err
}

// awaitReady waits for the standbys of all tasks and spares. It fails if Heddle says that there will be none.
func (h *heddleJob) awaitReady(ctx context.Context, _ *job) error {
	giveUpAt := time.Now().Add(20 * time.Second) // At first the reason may only be that it is too soon.
	return await(ctx, "the standbys of "+h.name, func() (bool, error) {
		now, err := h.status(ctx)
		if err != nil || !h.warm {
			return true, err
		}
		warmth := now.Roles[0].Warmth
		ready, reason := warmth.StandbyReady == now.Roles[0].Size(), warmth.NoStandby
		for _, spare := range now.Status.Spares {
			ready = ready && spare.Warmth.StandbyReady
			reason = cmp.Or(reason, spare.Warmth.NoStandby)
		}
		if reason != "" && time.Now().After(giveUpAt) {
			return false, fmt.Errorf("%s has no standbys: %s", h.name, reason)
		}
		return ready, nil
	})
}

// coldStart says why the last restart was not warm in every task, or is empty.
func (h *heddleJob) coldStart(ctx context.Context) (reason string, err error) {
	err = await(ctx, "the status of "+h.name, func() (bool, error) {
		now, err := h.status(ctx)
		if err != nil {
			return false, err
		}
		warmth := now.Roles[0].Warmth
		reason = warmth.ColdStart
		return warmth.StartedWarm+warmth.StartedCold == now.Roles[0].Size(), nil
	})
	return reason, err
}

// processes are all that run in the job's containers.
func (h *heddleJob) processes() []int { return h.processesOf("") }

// processesOf takes the beginning of a container's attempt and number.
func (h *heddleJob) processesOf(container string) []int {
	if h.application == "" {
		return nil
	}
	return rig.ProcessesWith("CONTAINER_ID=" + strings.Replace(h.application, "application", "container", 1) + "_" + container)
}

// master has the processes of the AM's container. On the embedded cluster there is none.
func (h *heddleJob) master() []int {
	if h.cluster == embedded {
		return nil
	}
	return h.processesOf("01_000001\x00")
}

func (h *heddleJob) end() {
	ctx := context.Background()
	signalAll(h.processes(), syscall.SIGCONT)
	// Whatever fails here, the processes are killed below.
	_ = h.api.StopWithin(ctx, h.name, 0)
	_ = await(ctx, h.name+" to stop", func() (bool, error) {
		now, err := h.status(ctx)
		return now.Status.FrameworkCompletedTimestamp != nil, err
	})
	killAll(h.processes)
}
