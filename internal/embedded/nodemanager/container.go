package nodemanager

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/embedded/accounts"
	"github.com/heddle/heddle/yarn"
)

// YARN's exit statuses for a container that did not end by itself.
const (
	ExitAborted         = -100
	ExitDisksFailed     = -101
	ExitPreempted       = -102
	ExitOverMemory      = -104
	ExitStoppedByRM     = -106
	ExitApplicationOver = -107
	ExitLost            = 154
	ExitNotLaunched     = -1000
)

// exitRefused is a shell's status for a command that it may not run. Unlike ExitNotLaunched it
// counts as the task's own failure, so the task is not tried again for ever.
const exitRefused = 126

// killDelay is Hadoop's time between SIGTERM and SIGKILL.
const killDelay = 250 * time.Millisecond

// Grant is the ResourceManager's account of a container. The node keeps it, and
// gives it back after a restart.
type Grant struct {
	ID       string        `json:"id"`
	User     string        `json:"user"`
	AskID    int64         `json:"askId"`
	Resource yarn.Resource `json:"resource"`
	// Master says that the container runs the ApplicationMaster.
	Master  bool      `json:"master,omitempty"`
	Started time.Time `json:"started"`
}

// Report is the state of a container.
type Report struct {
	Grant
	// Exit is nil while the container lives.
	Exit *yarn.ContainerStatus
}

// container is guarded by Manager.mu. One goroutine takes it from Start to its end.
type container struct {
	record
	exit *yarn.ContainerStatus
	// ctx ends when the container is to stop, or the node closes.
	ctx         context.Context
	requestStop context.CancelFunc
}

func (c *container) report() Report { return Report{Grant: c.Grant, Exit: c.exit} }

func (m *Manager) track(r record) *container {
	c := &container{record: r}
	c.ctx, c.requestStop = context.WithCancel(m.ctx)
	m.containers[r.ID] = c
	return c
}

func (m *Manager) stopReason(c *container) *yarn.ContainerStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	return c.Stop
}

func (m *Manager) run(c *container, launch Launch) {
	shell, err := m.launch(c, launch)
	switch {
	case err == nil:
		m.supervise(c, shell)
	case m.ctx.Err() == nil:
		m.end(c, launchFailure(err))
	}
}

func launchFailure(err error) yarn.ContainerStatus {
	status := ExitNotLaunched
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EIO) {
		status = ExitDisksFailed
	}
	if accounts.IsRefusal(err) {
		status = exitRefused
	}
	return yarn.ContainerStatus{ExitStatus: status, Diagnostics: "The container could not be launched: " + err.Error()}
}

// supervise follows a running container to its end, unless the node closes first.
func (m *Manager) supervise(c *container, shell process) {
	tree := m.treeOf(c.ID, c.UID)
	// A container with GPUs is watched even without a limit, so that a process which rewrites
	// its environment is still known when its parents are killed.
	if c.MemoryEnforced || c.Resource.GPUs > 0 {
		limitMB := int64(math.MaxInt64)
		if c.MemoryEnforced {
			limitMB = c.Resource.MemoryMB
		}
		defer m.config.Memory.watch(tree, shell, limitMB, func(usedMB int64) {
			m.Stop(yarn.ContainerStatus{ID: c.ID, ExitStatus: ExitOverMemory, Diagnostics: fmt.Sprintf(
				"The container is running beyond its physical memory limit: it uses %d MB of %d MB.", usedMB, c.Resource.MemoryMB)})
		})()
	}
	if !shell.await(c.ctx) {
		reason := m.stopReason(c)
		if reason == nil {
			return
		}
		stopGroup(shell)
		if !shell.await(m.ctx) {
			return
		}
	}
	shell.signalGroup(syscall.SIGKILL)
	m.finish(c, shell)
}

// finish ends a container whose shell has ended. An executor that exits by itself with 0 has
// left nothing. After any other end its keeper may be dead or suspended too.
func (m *Manager) finish(c *container, shell process) {
	status := m.outcome(c.ID, shell)
	if status.ExitStatus != 0 || m.stopReason(c) != nil {
		m.killLeftovers(m.treeOf(c.ID, c.UID))
	}
	m.end(c, status)
}

// stopGroup ends a container's process group as Hadoop does.
func stopGroup(shell process) {
	shell.signalGroup(syscall.SIGTERM)
	grace, cancel := context.WithTimeout(context.Background(), killDelay)
	defer cancel()
	if shell.await(grace) {
		shell.reap()
		poll(grace, shell.groupGone)
	}
	shell.signalGroup(syscall.SIGKILL)
}

// outcome is the status of a container whose shell has ended.
func (m *Manager) outcome(id string, shell process) yarn.ContainerStatus {
	shellStatus, reaped := shell.reap()
	status, recorded := m.dirs.exitStatus(id)
	switch {
	case recorded && status == ExitAborted:
		return neverStarted
	case recorded:
		return exitedWith(status)
	case reaped:
		return exitedWith(shellStatus)
	case shell.Boot != bootID():
		return yarn.ContainerStatus{ExitStatus: ExitAborted, Diagnostics: "The machine restarted while the container ran."}
	}
	return yarn.ContainerStatus{ExitStatus: ExitLost, Diagnostics: "The container's processes were killed before they could record a status."}
}

var neverStarted = yarn.ContainerStatus{ExitStatus: ExitAborted, Diagnostics: "The server stopped before the container started."}

func exitedWith(status int) yarn.ContainerStatus {
	if status == 0 {
		return yarn.ContainerStatus{}
	}
	return yarn.ContainerStatus{ExitStatus: status, Diagnostics: fmt.Sprintf("Container exited with a non-zero exit code %d.", status)}
}

func (m *Manager) end(c *container, status yarn.ContainerStatus) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endLocked(c, status)
}

func (m *Manager) endLocked(c *container, status yarn.ContainerStatus) {
	status.ID = c.ID
	if c.Stop != nil {
		status = *c.Stop
	} else if _, recorded := m.dirs.exitStatus(c.ID); !recorded {
		// Only this server knows the status, and the next one must report the same.
		c.Stop = &status
		_ = m.dirs.save(c.record)
	}
	c.exit = &status
	c.requestStop()

	// The sweeper ages the folders from now. They are absent if the launch failed early.
	// Those of another user are aged by the node's links, whose times the user cannot set.
	now := unix.NsecToTimeval(time.Now().UnixNano())
	_ = unix.Lutimes(m.dirs.work(c.ID), []unix.Timeval{now, now})
	_ = unix.Lutimes(m.dirs.logs(c.ID), []unix.Timeval{now, now})
	_ = removeLinked(m.dirs.tokens(c.ID), os.Remove)

	m.unreported = append(m.unreported, status)
	pace.Nudge(m.exited)
}
