package simulation

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// checks is what the World remembers in order to judge Heddle.
type checks struct {
	violations []error
	// allocated are the containers that some save has named, and runs the runs that one
	// has ordered to start.
	allocated, runs map[string]bool
	// lastWriter is each application's latest attempt that has written.
	lastWriter map[yarn.ApplicationID]int
	// unfinished says of each gate that a save behind it shows, but not yet whole.
	unfinished map[string]bool
}

// Violations are the statements that have not held so far, or nil.
func (w *World) Violations() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return errors.Join(w.checks.violations...)
}

func (w *World) violate(format string, args ...any) {
	const maxViolations = 5
	if !w.config.Unchecked && w.ctx.Err() == nil && len(w.checks.violations) < maxViolations {
		w.note("VIOLATION: "+format, args...)
		w.checks.violations = append(w.checks.violations, fmt.Errorf(format, args...))
	}
}

func runKey(container string, run int) string { return fmt.Sprint(container, "#", run) }

func isStarted(task framework.TaskStatus) bool {
	return task.TaskState == framework.ContainerLaunched || task.TaskState == framework.ContainerRunning
}

// checkWrite: a superseded AM changes nothing, and only a task's own failures
// spend its retries.
func (w *World) checkWrite(m *master, ops []zkstore.Op) {
	if last := w.checks.lastWriter[m.app.id]; last > m.id.Number {
		w.violate("%s wrote %s after attempt %d had taken over", m.name, ops[len(ops)-1].Path, last)
	}
	w.checks.lastWriter[m.app.id] = max(w.checks.lastWriter[m.app.id], m.id.Number)
	w.checkJournal(m, ops)
	if !savesTasks(ops) && !w.hasSpares(m.app) {
		return
	}
	name := m.app.config.Framework
	job, roles, err := w.Store.Tasks(w.ctx, name)
	if err != nil {
		w.violate("the tasks of %s cannot be read: %w", name, err)
	}
	for _, spare := range ptr.Value(job.Status).Spares {
		w.checks.allocated[spare.ContainerID] = true
	}
	retries, failures := 0, 0
	for _, tasks := range roles {
		for _, task := range tasks {
			retries += task.RetryState.RetriedCount
			if id := task.ContainerID; id != nil {
				w.checks.allocated[*id] = true
				w.checks.runs[runKey(*id, task.Run)] = w.checks.runs[runKey(*id, task.Run)] || isStarted(task)
			}
		}
	}
	for key, count := range w.program(name).failures {
		if strings.HasPrefix(key, m.app.report.ID) {
			failures += count
		}
	}
	if retries > failures {
		w.violate("%s has spent %d retries on %d failures of its own", name, retries, failures)
	}
}

// checkLaunch: saving comes before acting.
func (w *World) checkLaunch(c *container) {
	if !w.checks.allocated[c.ID] {
		w.violate("%s was launched before it was saved", c.ID)
	}
}

// checkStart: saving comes before acting, and a task has a second copy only while
// the first is out of reach or on its way out.
func (w *World) checkStart(c *command) {
	if !w.checks.runs[runKey(c.name, c.run)] {
		w.violate("run %d in %s started before it was saved", c.run, c.name)
	}
	w.checkGeneration(c)
	w.checkSize(c)
	w.checkConfiguration(c)
	for _, other := range c.owner().live[c.task()] {
		if !other.stopping && !other.container.ended && !c.container.ended && w.isWanted(other) && w.isWanted(c) {
			w.violate("task %s has two live copies, in %s and %s", c.task(), other.name, c.name)
		}
	}
}

// checkOrder: once the present AM is in contact with a copy that a later one has
// replaced, it ends it.
func (w *World) checkOrder(e *executor, order protocol.Order) {
	c := e.command
	if c == nil || !c.live || order.Want != protocol.Start || order.Run != c.run || order.Epoch.MasterAttempt != e.container.app.master.id.Number {
		return
	}
	for _, other := range c.owner().live[c.task()] {
		if other.key() == c.key() && other.startedAt.After(c.startedAt) && !other.container.ended {
			w.violate("task %s has two live copies, and the AM keeps the older one in %s", c.task(), c.name)
		}
	}
}

// checkOverlap: no GPU or port has two holders. The other may only be on its way out.
func (w *World) checkOverlap(c, other *command) {
	if w.isWanted(c) && w.isWanted(other) {
		w.violate("%s and %s both hold GPUs [%s] [%s] or ports [%s] [%s] on %s",
			c.name, other.name, c.spec.GPUs, other.spec.GPUs, c.spec.Ports, other.spec.Ports, c.container.Host)
	}
}

// isWanted reports whether the store has a command as its task's present run.
func (w *World) isWanted(c *command) bool {
	if w.config.Unchecked || c.container.app.report.State.Ended() {
		return false
	}
	_, roles, _ := w.Store.Tasks(w.ctx, c.container.app.config.Framework) // A framework that is gone wants nothing.
	return slices.ContainsFunc(roles[c.spec.Env["TASK_ROLE_NAME"]], func(task framework.TaskStatus) bool {
		return task.ContainerID != nil && *task.ContainerID == c.name && task.Run == c.run &&
			(isStarted(task) || task.TaskState == framework.ContainerAllocated)
	})
}

// checkInterruption: a fault in Heddle, the store or the RM restarts no healthy task.
func (w *World) checkInterruption(c *command, how string) {
	p := c.owner()
	if !p.disturbed && (c.spec.Runtime == "" || len(p.failures) == 0) && !c.hasReasonToEnd() {
		w.violate("the healthy task %s of %s %s", c.task(), c.container.app.config.Framework, how)
	}
}

// checkMasterExit: an AM leaves only when it is done, killed or superseded.
func (w *World) checkMasterExit(m *master, err error) {
	if err != nil && m.life.Err() == nil && !errors.Is(err, yarn.ErrAttemptOver) && !errors.Is(err, zkstore.ErrFenced) && !isPlantedBug(err) {
		w.violate("%s gave up: %w", m.name, err)
	}
}

// Leftovers lists what remains of frameworks: nothing, once all are deleted, but for the
// tombstones that lead to their outputs.
func (w *World) Leftovers() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var left []string
	for _, app := range w.rm.live {
		left = append(left, "application "+app.report.ID)
	}
	for _, n := range w.nodes {
		for _, e := range n.executors {
			left = append(left, "executor "+e.name)
		}
		for id := range n.containers {
			left = append(left, "container "+id)
		}
	}
	for host := range w.listeners {
		left = append(left, "AM "+host)
	}
	machines, err := ledger.New(w.Store.Ledger()).Machines(w.ctx)
	if err != nil || len(machines) > 0 {
		left = append(left, fmt.Sprintf("leases %+v (%v)", machines, err))
	}
	for _, path := range w.memory.Paths() {
		for name := range w.programs {
			if strings.Contains(path, name) && !strings.HasPrefix(path, "/Names/") {
				left = append(left, "znode "+path)
			}
		}
		if strings.Contains(path, "application_") {
			left = append(left, "znode "+path)
		}
	}
	return left
}
