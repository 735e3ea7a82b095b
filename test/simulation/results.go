package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/runtimes"
)

// The limits of Heddle's promise. It may take exits in either order that are closer than
// sameMoment, and waits for an executor that cannot reach the AM for only so long.
const (
	sameMoment  = 250 * time.Millisecond
	longestWait = 29 * time.Second
)

// history is what truly happened in one application, whoever was listening.
type history struct {
	// The time limit counts from a moment between firstGrant and firstStart.
	firstGrant, firstStart time.Time
	// attempt is the last AM that has given an order, and reconnected when it gave its first.
	attempt     int
	reconnected time.Time
	// saved says that some run has had outputs to save.
	saved bool
	// exits are those of the commands that ended unasked, in order.
	exits []*ending
}

// ending is an exit, or something else that may end an application.
type ending struct {
	role, task string
	code       int
	// world is the number of tasks in its gang, if that has a runtime.
	world int
	// It happened between from and by. heard is when its executor next had an order, if it did.
	from, by, heard time.Time
	// failures counts the application's own failures until then.
	failures int
	// doubtful is set if Heddle may be right to go on after it.
	doubtful bool
}

func (e ending) String() string {
	return strings.TrimSpace(fmt.Sprintf("exit code %d %s", e.code, e.task))
}

// precedes reports whether Heddle must have known that e came before another.
func (e ending) precedes(other ending) bool {
	outOfReach := e.heard.IsZero() || !other.heard.IsZero() && e.heard.Sub(other.heard) > longestWait
	return !e.doubtful && e.by.Add(sameMoment).Before(other.from) && (e.code == framework.ExitMaxRunTimeExceeded || !outOfReach)
}

// history is that of a container's application. It begins with the first grant.
func (w *World) history(c *container) *history {
	histories := w.program(c.app.config.Framework).histories
	if histories[c.app.report.ID] == nil {
		histories[c.app.report.ID] = &history{firstGrant: time.Now()}
	}
	return histories[c.app.report.ID]
}

func (c *command) recordStart() {
	if h := c.history(c.container); h.firstStart.IsZero() {
		h.firstStart = time.Now()
	}
}

// recordOrder notes that an AM has reached an executor.
func (e *executor) recordOrder(attempt int) {
	if h := e.history(e.container); attempt > h.attempt {
		h.attempt = attempt
		h.reconnected = time.Now()
	}
	if c := e.command; c != nil && c.exit != nil && c.exit.heard.IsZero() {
		c.exit.heard = time.Now()
	}
}

func (c *command) recordExit(code int) {
	app, now := c.container.app, time.Now()
	c.exit = &ending{role: c.spec.Env["TASK_ROLE_NAME"], task: c.task(), code: code, world: c.worldSize(), from: now, by: now}
	for key, count := range c.owner().failures {
		if strings.HasPrefix(key, app.report.ID) {
			c.exit.failures += count
		}
	}
	h := c.history(c.container)
	h.exits = append(h.exits, c.exit)
}

// endings lists all that could have ended an application, had nothing ended it sooner.
func (h history) endings(d *framework.Descriptor) (endings []ending) {
	plan, succeeded := runtimes.NewPlan(d), map[string]bool{}
	for _, exit := range h.exits {
		e, role := *exit, d.TaskRoles[exit.role]
		if role == nil {
			continue
		}
		if retries := role.TaskRetryPolicy.MaxRetryCount; e.code != 0 {
			if retries >= 0 && e.failures > retries {
				e.doubtful = retries > 0 // Other tasks may have had some of those failures.
				endings = append(endings, e)
			}
			continue
		}
		succeeded[e.task] = true
		if least := role.CompletionPolicy.MinSucceededTaskCount; least != nil && countSucceeded(succeeded, e.role, role) >= *least {
			endings = append(endings, e)
		}
		unfinished := func(name string) bool {
			size := d.TaskRoles[name].TaskNumber
			if d.TaskRoles[name].Sizes().Elastic() {
				size = e.world
			}
			return plan.Essential(name) && countSucceeded(succeeded, name, d.TaskRoles[name]) < size
		}
		if !slices.ContainsFunc(plan.Roles, unfinished) {
			e.task = ""
			endings = append(endings, e)
		}
	}
	if limit := time.Duration(d.MaxRunTimeSec) * time.Second; limit > 0 {
		from, by := h.firstGrant.Add(limit), cmp.Or(h.firstStart, time.Now()).Add(limit)
		if from.Before(time.Now()) {
			endings = append(endings, ending{code: framework.ExitMaxRunTimeExceeded, from: from, by: by, heard: slices.MaxFunc([]time.Time{from, h.reconnected}, time.Time.Compare)})
		}
	}
	return endings
}

func countSucceeded(succeeded map[string]bool, name string, role *framework.TaskRole) (count int) {
	for index := range role.TaskNumber {
		if succeeded[name+"/"+strconv.Itoa(index)] {
			count++
		}
	}
	return count
}

// hasReasonToEnd reports whether something has happened that ends a command's application.
func (c *command) hasReasonToEnd() bool {
	app := c.container.app
	request, err := c.Store.Request(c.ctx, app.config.Framework)
	if err != nil {
		return false
	}
	return len(c.history(c.container).endings(&request.Descriptor)) > 0
}

// CheckResult judges a completed framework by the true order of its exits: what it ended
// with must have happened, and nothing that would have ended it must have happened sooner.
// After a node's fault or an edit, exits may have been lost or made void, so only the first holds.
func (w *World) CheckResult(name string, d *framework.Descriptor, status framework.Status, editable bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.program(name)
	h := p.histories[*status.ApplicationID]
	if h == nil {
		return fmt.Errorf("it ran no command, and ended with %s", status.Diagnostics(1024))
	}
	claimed := ending{code: *status.ExitCode}
	if status.TriggerTaskRoleName != nil {
		claimed.task = fmt.Sprintf("%s/%d", *status.TriggerTaskRoleName, *status.TriggerTaskIndex)
	}
	endings := h.endings(d)
	if editable && p.disturbed { // The sizes of its roles may have been any.
		endings = append(endings, h.successes()...)
	}
	lostOutputs := claimed.code == framework.ExitOutputsNotStored && p.disturbed && h.saved
	found := slices.IndexFunc(endings, func(e ending) bool {
		return e.code == claimed.code && e.task == claimed.task || e.code == 0 && lostOutputs
	})
	if found < 0 {
		return fmt.Errorf("no exit explains that it ended with %s", status.Diagnostics(1024))
	}
	if p.disturbed {
		return nil
	}
	for _, e := range endings {
		if e.precedes(endings[found]) {
			return fmt.Errorf("it ended with %s, but %s came first", claimed, e)
		}
	}
	return h.checkCause(status)
}

func (h history) successes() (endings []ending) {
	for _, e := range h.exits {
		if e.code == 0 {
			endings = append(endings, ending{from: e.from, by: e.by})
		}
	}
	return endings
}

// checkCause: the rank that a gang's only restart is blamed on was the first to fail.
func (h history) checkCause(status framework.Status) error {
	named := slices.IndexFunc(h.exits, func(e *ending) bool {
		return e.code != 0 && strings.HasPrefix(status.RestartReason, "task "+e.task+" on ")
	})
	if status.RestartCount != 1 || named < 0 {
		return nil
	}
	for _, e := range h.exits {
		if e.code != 0 && e.precedes(*h.exits[named]) {
			return fmt.Errorf("it says that %s, but %s came first", status.RestartReason, e)
		}
	}
	return nil
}
