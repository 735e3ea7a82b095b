package executor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/base/gpulock"
	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/executor/standby"
	"github.com/heddle/heddle/internal/executor/workfiles"
	"github.com/heddle/heddle/internal/outputs/mirror"
	"github.com/heddle/heddle/internal/protocol"
)

// privateDir, in the container's folder, holds the executor's own files.
const privateDir = protocol.BinaryName + "-task"

// container is what outlasts a run. Only the present run uses it, so it has no lock.
type container struct {
	id          string
	dir, logDir string
	link        *link
	log         logrus.FieldLogger
	cluster     gpulock.Cluster

	keeper   *keeper.Keeper
	standbys *standby.Pool
	gpus     *gpus
	sources  *sources
	peers    *peerFiles
	// mirror is nil unless the output folder is local. outputsHome is the locked folder that
	// holds it, unless that is in the container's.
	outputsHome    *os.File
	mirror         *mirror.Mirror
	workFiles      *workfiles.Folder
	stdout, stderr *tasklog.Writer
	// callerEnv is the content of the upload that has callerHash.
	callerEnv  environment
	callerHash string
	mask       *currentMask
	// pauses are those of the runs so far.
	pauses knownPauses
}

func openContainer(id, dir, logDir string, link *link, mask *currentMask, log logrus.FieldLogger) (*container, error) {
	c := &container{
		id: id, dir: dir, logDir: logDir, link: link, mask: mask, log: log,
		stdout: tasklog.NewWriter(logDir, tasklog.Stdout), stderr: tasklog.NewWriter(logDir, tasklog.Stderr),
	}
	c.standbys = c.newStandbys()
	c.sources = &sources{container: c}
	c.peers = &peerFiles{
		jsonPath: c.private("peers.json"), hostPath: c.private("hosts"), link: link, log: log,
		outdated: make(chan struct{}, 1), updated: make(chan struct{}, 1),
	}
	if err := os.MkdirAll(c.private(""), 0o755); err != nil {
		return nil, err
	}
	var err error
	c.workFiles, err = workfiles.Open(dir)
	if err != nil {
		return nil, err
	}
	// The keeper starts up while the first order is on its way.
	c.keeper, err = keeper.Launch()
	return c, err
}

func (c *container) private(name string) string { return filepath.Join(c.dir, privateDir, name) }

func (c *container) progressFile() string { return c.private("progress") }

func (c *container) close() {
	c.standbys.Close()
	c.keeper.Close()
	c.sources.release()
	if err := errors.Join(c.stdout.Close(), c.stderr.Close()); err != nil {
		c.log.WithError(err).Warn("Could not close the logs")
	}
}

// ensureKeeper replaces a keeper that has ended. No process of a run may be left.
func (c *container) ensureKeeper() error {
	if !c.keeper.Gone() {
		return nil
	}
	c.keeper.Close()
	next, err := keeper.Launch()
	if err != nil {
		return err
	}
	c.keeper = next
	if c.outputsHome != nil {
		if err := c.keeper.RemoveAtEnd(c.outputsHome); err != nil {
			return err
		}
	}
	if c.gpus == nil {
		return nil
	}
	return c.keeper.Hold(c.gpus.locks)
}

// ensureGuard lets the task run without a guard where there can be none.
func (c *container) ensureGuard() {
	if err := c.keeper.Guard(); err != nil {
		c.log.WithError(err).Warn("The task has no guard, so its processes may be left if its executor and keeper are both killed")
	}
}

// workingDir is where a run's command starts.
func (c *container) workingDir(spec *protocol.Spec) string {
	if filepath.IsAbs(spec.WorkingDir) {
		return filepath.Clean(spec.WorkingDir)
	}
	return filepath.Join(c.dir, spec.WorkingDir)
}

// runHelper runs a short command to its end or that of ctx, and returns the last bytes
// of its output. A status other than 0 is an error.
func (c *container) runHelper(ctx context.Context, command keeper.Command, lastBytes int) (string, error) {
	output, err := newCapture(nil, c.mask.Load(), lastBytes, nil, c.log)
	if err != nil {
		return "", err
	}
	defer output.close()
	command.Stdout = output.input
	command.Stderr = output.input
	process, err := c.keeper.Start(command)
	if err != nil {
		return "", err
	}
	select {
	case <-process.Done:
		if process.Code != 0 {
			err = fmt.Errorf("exit code %d", process.Code)
		}
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	process.KillGroup()
	return strings.TrimRight(output.tail(), "\n"), err
}
