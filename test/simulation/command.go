package simulation

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/executor/runstate"
	"github.com/heddle/heddle/internal/protocol"
)

// program is what the World knows of one framework's commands.
type program struct {
	// live are the running commands, by task.
	live map[string][]*command
	// waiting are the ranks that have yet to meet all their peers, by rank.
	waiting map[meeting]map[string]*command
	// histories are by application.
	histories map[string]*history
	// failures counts by application and task.
	failures map[string]int
	// disturbed says that something other than Heddle, the store or the RM has had
	// a reason to interrupt its tasks.
	disturbed bool
}

func (w *World) program(name string) *program {
	if w.programs[name] == nil {
		w.programs[name] = &program{live: map[string][]*command{}, waiting: map[meeting]map[string]*command{}, failures: map[string]int{}, histories: map[string]*history{}}
	}
	return w.programs[name]
}

// command is one run of a task. Its entry point is a list of words:
//
//	work=N   succeed after N seconds; without it, run until stopped
//	follows=N end N seconds after another task has ended unasked
//	code=N   exit with N at either end
//	fail=N   exit 1 in each task's first N runs that get that far
//	hang=N   fall silent in them
//	xid=N    fail in them as a broken GPU does
//	only=I   do those three only in task I
//	linger=1 with xid, print the error and then hang
//	setup=N  never start, and say so after N seconds
//	saves=N  take N seconds to stop
//	talks=I  print only in task I
//	least=N  need at least N workers
//	unit=N   need a multiple of N workers
//
// With a runtime, a rank works only once all its peers have joined it, and exits 1 soon
// after one of them dies.
type command struct {
	*executor
	run  int
	spec *protocol.Spec
	// It is prepared once it has its GPUs, and then live from its start to its end.
	prepared, live, stopping, ended bool
	startedAt                       time.Time
	// stuck means that it will not finish its work.
	stuck  bool
	stderr string
	// exit is set once it has ended unasked.
	exit *ending
}

func (c *command) task() string { return c.spec.Env["TASK_ROLE_NAME"] + "/" + c.spec.Env["TASK_INDEX"] }

// key tells the task from the same one of the framework's other applications.
func (c *command) key() string { return c.spec.Env["APP_ID"] + " " + c.task() }

func (c *command) owner() *program { return c.program(c.container.app.config.Framework) }

func (c *command) word(name string) (int, bool) {
	for field := range strings.FieldsSeq(c.spec.EntryPoint) {
		if value, found := strings.CutPrefix(field, name+"="); found {
			n, err := strconv.Atoi(value)
			return n, err == nil
		}
	}
	return 0, false
}

// soon runs an event after a while, unless the command has ended by then.
func (c *command) soon(low, high time.Duration, key string, event func()) {
	c.after(c.between(low, high, c.name, key), func() {
		if !c.ended && c.life.Err() == nil {
			event()
		}
	})
}

// prepare waits, as the keeper's locks make it, for a container that is on its way out.
func (c *command) prepare() {
	if c.failsSetUp() {
		return
	}
	c.soon(time.Millisecond, 100*time.Millisecond, "prepare", func() {
		for _, other := range c.container.node.executors {
			if o := other.command; o != nil && o != c && o.prepared && !o.ended &&
				(o.spec.GPUs.Overlaps(c.spec.GPUs) || o.spec.Ports.Overlaps(c.spec.Ports)) {
				c.checkOverlap(c, o)
				c.prepare()
				return
			}
		}
		c.prepared = true
		c.apply(func() runstate.Action { return c.machine.Prepared("") })
	})
}

func (c *command) start(spec *protocol.Spec) {
	c.spec = spec
	c.live = true
	c.startedAt = time.Now()
	p := c.owner()
	c.note("%s %s starts run %d in %s on %s", c.container.app.config.Framework, c.task(), c.run, c.name, c.container.Host)
	c.checkStart(c)
	c.recordStart()
	p.live[c.task()] = append(p.live[c.task()], c)
	c.apply(func() runstate.Action { return c.machine.Started(1000 + c.run) })

	c.join()
	if talker, limited := c.word("talks"); limited && strconv.Itoa(talker) != spec.Env["TASK_INDEX"] {
		c.fallSilent(false)
	}
	if only, limited := c.word("only"); !limited || strconv.Itoa(only) == spec.Env["TASK_INDEX"] {
		c.misbehave()
	}
}

func (c *command) misbehave() {
	failures := c.owner().failures
	for _, way := range []string{"fail", "hang", "xid"} {
		if runs, _ := c.word(way); failures[c.key()] >= runs {
			continue
		}
		c.soon(100*time.Millisecond, 3*time.Second, way, func() {
			failures[c.key()]++
			switch way {
			case "fail":
				c.finish(1)
			case "xid":
				c.loseGPU()
			case "hang":
				for _, rank := range append(c.otherRanks(), c) {
					rank.fallSilent(rank == c)
				}
			}
		})
	}
}

// fail ends the command with a failure of its own.
func (c *command) fail() {
	c.owner().failures[c.key()]++
	c.finish(1)
}

func (c *command) loseGPU() {
	c.stderr = "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\n"
	_, c.stuck = c.word("linger")
	if !c.stuck {
		c.finish(1)
		return
	}
	c.breakCollective()
	if c.spec.ProgressTimeout > 0 {
		c.fallSilent(false)
	}
}

func (c *command) leaveFollowers() {
	for _, copies := range c.owner().live {
		for _, other := range copies {
			if seconds, follows := other.word("follows"); follows {
				delay := time.Duration(seconds) * time.Second
				other.soon(delay, delay+time.Second, "follows", other.conclude)
			}
		}
	}
}

// conclude ends the command as its entry point says.
func (c *command) conclude() {
	code, _ := c.word("code")
	if code != 0 {
		c.owner().failures[c.key()]++
	}
	c.finish(code)
}

func (c *command) breakCollective() {
	for _, rank := range c.otherRanks() {
		rank.soon(10*time.Millisecond, 3*time.Second, "collective", func() { rank.finish(1) })
	}
}

func (c *command) fallSilent(suspended bool) {
	since := c.wallClock()
	c.soon(c.spec.ProgressTimeout, c.spec.ProgressTimeout+time.Second, "silent", func() {
		c.apply(func() runstate.Action { return c.machine.Silent(since, suspended) })
	})
}

// stop mostly ends the command within its grace, and otherwise at the deadline.
func (c *command) stop(deadline time.Time) {
	if c.live && !c.stopping {
		c.checkInterruption(c, "is told to stop")
	}
	c.stopping = true
	needs := c.between(0, 3*time.Second, c.name, "grace")
	if saving, slow := c.word("saves"); slow {
		needs = time.Duration(saving) * time.Second
	}
	delay := max(0, min(time.Until(deadline), needs))
	c.soon(delay, delay+time.Millisecond, "stop", func() { c.end(protocol.Exit{Cause: protocol.Stopped}) })
}

// finish ends the command unasked.
func (c *command) finish(code int) { c.end(protocol.Exit{Cause: protocol.Finished, Code: code}) }

func (c *command) end(exit protocol.Exit) {
	exit.Timestamp = c.wallClock()
	exit.StderrTail = c.stderr
	if c.stopping {
		exit.Cause = protocol.Stopped
	}
	if p := c.owner(); c.live {
		c.note("%s %s ends: %s %d", c.container.app.config.Framework, c.task(), exit.Cause, exit.Code)
		c.leave()
		p.live[c.task()] = slices.DeleteFunc(p.live[c.task()], func(other *command) bool { return other == c })
		if len(p.live[c.task()]) == 0 {
			delete(p.live, c.task())
		}
		if exit.Cause != protocol.Finished || exit.Code != 0 {
			c.breakCollective()
		}
		if exit.Cause == protocol.Finished {
			c.recordExit(exit.Code)
			c.leaveFollowers()
		}
	}
	c.live = false
	c.ended = true
	finish := func() {
		c.apply(func() runstate.Action { return c.machine.Exited(exit) })
		c.apply(c.machine.Cleared)
	}
	// One run in four has outputs to save, for up to twice the default grace period.
	saving := c.between(-60*time.Second, 20*time.Second, c.name, "saving")
	if saving <= 0 || c.startedAt.IsZero() || c.config.Unchecked {
		finish()
		return
	}
	c.history(c.container).saved = true
	c.apply(func() runstate.Action { return c.machine.Saving(exit) })
	c.after(saving, finish)
}

func (c *command) otherRanks() (ranks []*command) {
	generation := c.spec.Env["PET_RDZV_ID"]
	if generation == "" {
		return nil
	}
	for _, copies := range c.owner().live {
		for _, other := range copies {
			if other != c && other.spec.Env["PET_RDZV_ID"] == generation {
				ranks = append(ranks, other)
			}
		}
	}
	return ranks
}

// Running counts a framework's live commands by role and service version, as in "web@2".
func (w *World) Running(name string) map[string]int {
	w.mu.Lock()
	defer w.mu.Unlock()
	counts := map[string]int{}
	for _, copies := range w.program(name).live {
		for _, c := range copies {
			counts[c.spec.Env["TASK_ROLE_NAME"]+"@"+c.spec.Env["SERVICE_VERSION"]]++
		}
	}
	return counts
}
