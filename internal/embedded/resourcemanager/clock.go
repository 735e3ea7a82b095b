package resourcemanager

import (
	"fmt"
	"time"

	"github.com/heddle/heddle/internal/embedded/nodemanager"
	"github.com/heddle/heddle/yarn"
)

// clock is the time for which the ResourceManager has been awake, counted in
// ticks. A server that was suspended must not find, on waking, that every node
// and AM has expired.
type clock struct {
	awake time.Duration
	tick  time.Duration
}

// timer is a reading of the clock. The zero timer is never reached.
type timer time.Duration

// after allows for the part of the present tick that has passed, so no timer is early.
func (c clock) after(d time.Duration) timer { return timer(c.awake + c.tick + d) }

func (c clock) reached(t timer) bool { return t != 0 && time.Duration(t) <= c.awake }

// tick runs the liveness monitors and the scheduler's periodic update.
func (m *Manager) tick() {
	m.clock.awake += m.clock.tick
	m.retrySaves()
	for _, n := range m.nodes {
		m.checkNode(n)
	}
	for _, app := range m.active {
		m.checkApplication(app)
	}
	for _, c := range m.containers {
		if m.clock.reached(c.unused) {
			m.stopContainer(c, nodemanager.ExitAborted, fmt.Sprintf("Container expired: it was not started within %s.", m.config.ContainerExpiry))
		}
	}
	m.dispatch()
	m.updateShares()
}

func (m *Manager) checkApplication(app *application) {
	app.exits.forgetDue(m.clock)
	switch a := app.current(); {
	case m.clock.reached(app.grace):
		m.retire(app)
	case m.clock.reached(app.retry):
		app.retry = 0
		m.post(func() { m.onAttemptDue(app) })
	case a != nil && m.clock.reached(a.silence):
		diagnostics := fmt.Sprintf("The ApplicationMaster timed out: it was silent for %s.", m.config.MasterExpiry)
		m.post(func() {
			m.onMasterEnded(a, yarn.ContainerStatus{ExitStatus: nodemanager.ExitNotLaunched, Diagnostics: diagnostics})
		})
	}
}

func (m *Manager) updateShares() {
	start := time.Now()
	killed := m.scheduler.Update(start)
	m.metrics.shareUpdate.Observe(time.Since(start).Seconds())
	for _, victim := range killed {
		if c := m.containers[victim.ID]; c != nil {
			m.metrics.preempted.Inc()
			m.stopContainer(c, nodemanager.ExitPreempted, "Container preempted by scheduler")
		}
	}
	// New shares can lift a queue's limit on its AMs.
	m.offerDue = true
	m.admissionDue = true
}
