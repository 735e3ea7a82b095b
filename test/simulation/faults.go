package simulation

import (
	"slices"
	"time"

	"github.com/heddle/heddle/yarn"
)

// Fault is something that goes wrong. Pick chooses among n victims, and length is
// how long the fault lasts, if it does.
type Fault func(w *World, pick func(n int) int, length time.Duration)

// Inject makes a fault happen now.
func (w *World) Inject(fault Fault, pick func(n int) int, length time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	fault(w, pick, length)
}

// SetRates sets the chance that a call is lost, repeated or late, and that a
// server or AM is paused just before a write or dies just after one.
func (w *World) SetRates(loss, crash float64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lossRate = loss
	w.crashRate = crash
}

// Disturb allows a framework's tasks to be interrupted from now on.
func (w *World) Disturb(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.program(name).disturbed = true
}

// heddleProcesses are the live servers and AMs.
func (w *World) heddleProcesses() (all []*process) {
	for _, s := range w.servers {
		all = append(all, s.process)
	}
	for _, app := range w.rm.live {
		all = append(all, app.master.process)
	}
	return slices.DeleteFunc(all, func(p *process) bool { return p.life.Err() != nil })
}

func one[T any](candidates []T, pick func(n int) int, do func(T)) {
	if len(candidates) > 0 {
		do(candidates[pick(len(candidates))])
	}
}

// Crash kills a server or an AM.
func Crash(w *World, pick func(int) int, _ time.Duration) {
	one(w.heddleProcesses(), pick, func(p *process) {
		w.note("%s crashes", p.name)
		p.crash()
	})
}

// CrashMaster kills an AM.
func CrashMaster(w *World, pick func(int) int, _ time.Duration) {
	one(w.rm.live, pick, func(app *application) {
		w.note("%s crashes", app.master.name)
		app.master.crash()
	})
}

// Pause stops a server or an AM, which wakes up later as if nothing had happened.
// Meanwhile its session may expire, and the RM may replace it.
func Pause(w *World, pick func(int) int, length time.Duration) {
	one(w.heddleProcesses(), pick, func(p *process) { w.pause(p, length) })
}

// Stall stops an AM that the RM bears with, as it does for ten minutes by default.
func Stall(w *World, pick func(int) int, length time.Duration) {
	one(w.rm.live, pick, func(app *application) {
		w.note("%s stalls for %s", app.master.name, length)
		app.master.hold(length)
		w.expireIfLonger(app.master.process, length)
	})
}

func (w *World) pause(p *process, length time.Duration) {
	w.note("%s is paused for %s", p.name, length)
	p.hold(length)
	w.expireIfLonger(p, length)
	for _, app := range w.rm.live {
		if m := app.master; m.process == p && length > expiry {
			w.after(expiry, func() { w.failAttempt(m) })
		}
	}
}

func (w *World) expireIfLonger(p *process, silence time.Duration) {
	if silence > sessionTimeout {
		w.after(sessionTimeout, func() { p.expire() })
	}
}

// ExpireSession ends the session of a server or an AM.
func ExpireSession(w *World, pick func(int) int, _ time.Duration) {
	one(w.heddleProcesses(), pick, func(p *process) {
		w.note("the session of %s expires", p.name)
		p.expire()
	})
}

// CutStore makes the store unreachable for one process, or for all.
func CutStore(w *World, pick func(int) int, length time.Duration) {
	victims := w.heddleProcesses()
	if pick(2) == 0 {
		one(victims, pick, func(p *process) { victims = []*process{p} })
	}
	for _, p := range victims {
		w.note("%s cannot reach the store for %s", p.name, length)
		p.cutUntil = time.Now().Add(length)
		w.expireIfLonger(p, length)
	}
}

// StopRM takes the RM away, and brings it back with its applications.
func StopRM(w *World, _ func(int) int, length time.Duration) {
	w.note("the RM is down for %s", length)
	w.rm.downUntil = time.Now().Add(length)
}

// WipeRM restarts the RM without recovery, which kills every application.
func WipeRM(w *World, pick func(int) int, length time.Duration) {
	for _, app := range slices.Clone(w.rm.live) {
		w.program(app.config.Framework).disturbed = true
		w.endApplication(app, yarn.ApplicationKilled, yarn.Killed, "")
	}
	StopRM(w, pick, length)
	w.rm.life++
	clear(w.rm.apps)
}

// CutNode makes a node unreachable while its tasks run on.
func CutNode(w *World, pick func(int) int, length time.Duration) {
	one(w.nodes, pick, func(n *node) { w.cut(n, length) })
}

// LoseNode kills all that runs on a node, which comes back empty.
func LoseNode(w *World, pick func(int) int, length time.Duration) {
	one(w.nodes, pick, func(n *node) {
		w.cut(n, max(length, expiry+time.Second))
		for _, e := range slices.Clone(n.executors) {
			e.die("is lost with its node")
		}
	})
}

func (w *World) nodeExpiry() time.Duration {
	if w.config.PatientRM {
		return 10 * time.Minute
	}
	return expiry
}

func (w *World) cut(n *node, length time.Duration) {
	w.note("%s is cut off for %s", n.host, length)
	if until := time.Now().Add(length); until.After(n.cutUntil) {
		n.cutUntil = until
	}
	for _, e := range n.executors {
		w.program(e.container.app.config.Framework).disturbed = true
	}
	if length <= w.nodeExpiry() {
		return
	}
	w.after(w.nodeExpiry(), func() {
		n.lost = true
		for _, c := range sorted(n.containers) {
			w.complete(c, -100, "Container released on a *lost* node")
		}
		w.whenReachable(n, n.host, func() {
			n.lost = false
			w.announce(n)
		})
	})
}

// Preempt gives notice of a container's end, and takes it if it is not given back.
func Preempt(w *World, pick func(int) int, _ time.Duration) {
	one(w.rm.live, pick, func(app *application) {
		one(sorted(app.containers), pick, func(c *container) {
			w.note("%s is to be preempted", c.ID)
			w.program(app.config.Framework).disturbed = true
			app.news.Preempting = append(app.news.Preempting, c.ID)
			w.after(expiry, func() { w.complete(c, -102, "Container preempted by scheduler") })
		})
	})
}

// SilenceNode keeps a node's executors from their AMs, while the RM hears it well.
func SilenceNode(w *World, pick func(int) int, length time.Duration) {
	one(w.nodes, pick, func(n *node) {
		for _, e := range n.executors {
			w.program(e.container.app.config.Framework).disturbed = true
			e.hold(length)
		}
	})
}
