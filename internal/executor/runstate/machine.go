// Package runstate is how an executor follows its AM's orders, as a state machine
// with no clock, process or network.
//
// The caller feeds it orders and the events of the present run, performs the
// Action that each returns, and sends Report whenever its Serial has risen. A run
// begins with a Prepare action, and its events come in this order:
//
//	{Busy}  [Prepared  [Started  {Probed | Silent | FailedHealthCheck}]]  Exited  Cleared
//
// No run begins before the last is Cleared, so events need not name theirs.
package runstate

import (
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
)

// Action is a Prepare, Start, Stop or Quit, or nil for nothing.
type Action interface{ isAction() }

// Prepare begins a run.
type Prepare struct {
	Run  int
	Spec *protocol.Spec
}

// Start starts the prepared run's command.
type Start struct{ Spec *protocol.Spec }

// Stop ends the run in whatever phase it is. It is repeated only to bring the
// Deadline, at which what is left is killed, forward.
type Stop struct {
	Deadline   time.Time
	DumpStacks bool
}

// Quit ends the executor. No process of any run is left.
type Quit struct{}

func (Prepare) isAction() {}
func (Start) isAction()   {}
func (Stop) isAction()    {}
func (Quit) isAction()    {}

// Machine is an executor's state. The zero value has had no order.
type Machine struct {
	report protocol.Report
	epoch  framework.Epoch
	// order is the one being followed, and orderedAt when it came.
	order     protocol.Order
	orderedAt time.Time
	spec      *protocol.Spec

	// active holds from Prepare to Cleared, and started from Start to Cleared.
	active, started bool
	// deadline is set once the run has been told to stop.
	deadline time.Time
	// sickness says how the health check failed, if that is why it was.
	sickness string
}

// Report is the state to tell the AM.
func (m *Machine) Report() protocol.Report {
	report := m.report
	report.Serial++
	if report.Phase == "" {
		report.Phase = protocol.Idle
	}
	return report
}

// Fenced reports whether an order is from an AM that has been replaced.
func (m *Machine) Fenced(order protocol.Order) bool { return order.Epoch.Compare(m.epoch) < 0 }

// Take follows an order.
func (m *Machine) Take(order protocol.Order, now time.Time) Action {
	if m.Fenced(order) {
		return nil
	}
	m.epoch = order.Epoch
	m.update(func(r *protocol.Report) { r.Seen = order.Version })
	if order.Want != protocol.Quit && (m.order.Want == protocol.Quit || order.Run < m.order.Run) {
		return nil
	}
	m.order = order
	m.orderedAt = now
	return m.next()
}

// Abandon stops the run with its own grace and quits, for when no AM will ever
// give that order.
func (m *Machine) Abandon(now time.Time) Action {
	m.order = protocol.Order{Want: protocol.Quit}
	m.orderedAt = now
	if m.spec != nil {
		m.order.Grace = m.spec.Grace
	}
	return m.next()
}

// Busy records what the preparing run is doing with a source, or with an empty
// activity that it is done with them.
func (m *Machine) Busy(activity framework.Activity, source string) Action {
	m.update(func(r *protocol.Report) {
		r.Activity = activity
		r.ActivitySource = source
	})
	return nil
}

// Prepared records that the run is ready to start, and what was learnt of the node.
func (m *Machine) Prepared(topology string, isolated *framework.GPUSet) Action {
	m.update(func(r *protocol.Report) {
		r.Phase = protocol.Prepared
		r.Topology = topology
		r.IsolatedGPUs = isolated
	})
	return m.next()
}

// Started records that the command runs.
func (m *Machine) Started(pid int) Action {
	m.update(func(r *protocol.Report) {
		r.Phase = protocol.Running
		r.PID = pid
	})
	return nil
}

// Probed records the verdict of a health probe.
func (m *Machine) Probed(health framework.Health) Action {
	m.update(func(r *protocol.Report) { r.Health = health })
	return nil
}

// Silent records since when the run has made no progress, or with 0 that it does.
func (m *Machine) Silent(since int64, suspended bool) Action {
	m.update(func(r *protocol.Report) {
		r.SilentSince = since
		r.Suspended = suspended
	})
	return nil
}

// FailedHealthCheck stops the run, unless it is being stopped already.
func (m *Machine) FailedHealthCheck(message string, now time.Time) Action {
	if m.stopping() {
		return nil
	}
	m.sickness = message
	return m.stop(now.Add(m.spec.Grace), false)
}

// Exited records the end of the command, or that it will never start.
func (m *Machine) Exited(exit protocol.Exit) Action {
	if exit.Cause == protocol.Stopped && m.sickness != "" {
		exit.Cause = protocol.Unhealthy
		exit.Message = m.sickness
	}
	m.update(func(r *protocol.Report) {
		r.Phase = protocol.Exited
		r.Exit = &exit
		r.SilentSince = 0
		r.Suspended = false
	})
	return nil
}

// Cleared records that no process of the run is left.
func (m *Machine) Cleared() Action {
	m.active = false
	m.started = false
	m.deadline = time.Time{}
	m.sickness = ""
	return m.next()
}

// next is the one step that brings the state nearer to the order.
func (m *Machine) next() Action {
	order := m.order
	laterRun := m.report.Phase == "" || order.Run > m.report.Run
	switch {
	case !m.active && order.Want == protocol.Quit:
		return Quit{}
	case !m.active && laterRun:
		return m.begin()
	case !m.active, m.report.Phase == protocol.Exited:
		return nil
	case order.Want == protocol.Quit, order.Want == protocol.Stop && !laterRun:
		return m.stop(m.orderedAt.Add(order.Grace), order.DumpStacks)
	case laterRun:
		return m.stop(m.orderedAt, order.DumpStacks)
	case order.Want == protocol.Start && order.Spec != nil && m.report.Phase == protocol.Prepared && !m.started && !m.stopping():
		m.started = true
		m.spec = order.Spec
		return Start{Spec: order.Spec}
	}
	return nil
}

// begin moves to the order's run. An order that this executor cannot follow, as
// a newer AM might give, is waited out.
func (m *Machine) begin() Action {
	order := m.order
	enter := func(phase protocol.Phase, exit *protocol.Exit) {
		m.update(func(r *protocol.Report) {
			*r = protocol.Report{Seen: r.Seen, Serial: r.Serial, IsolatedGPUs: r.IsolatedGPUs, Run: order.Run, Phase: phase, Exit: exit}
		})
	}
	switch {
	case order.Want == protocol.Stop:
		enter(protocol.Exited, &protocol.Exit{Cause: protocol.Stopped, Timestamp: m.orderedAt.UnixMilli()})
	case order.Spec != nil && (order.Want == protocol.Prepare || order.Want == protocol.Start):
		enter(protocol.Preparing, nil)
		m.active = true
		m.spec = order.Spec
		return Prepare{Run: order.Run, Spec: order.Spec}
	}
	return nil
}

func (m *Machine) stopping() bool { return !m.deadline.IsZero() }

func (m *Machine) stop(deadline time.Time, dumpStacks bool) Action {
	if m.stopping() && !deadline.Before(m.deadline) {
		return nil
	}
	m.deadline = deadline
	return Stop{Deadline: deadline, DumpStacks: dumpStacks}
}

// update changes the report, and raises its serial if that made a difference.
func (m *Machine) update(change func(*protocol.Report)) {
	before := m.report
	change(&m.report)
	if m.report != before {
		m.report.Serial++
	}
}
