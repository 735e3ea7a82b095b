// Package runstate is how an executor follows its AM's orders, as a state machine
// with no clock, process or network.
//
// The caller feeds it orders and the events of the present run, performs the
// Action that each returns, and sends Report whenever that has changed. A run
// begins with a Prepare action, and its events come in this order:
//
//	[Isolated]  {Busy}  [Prepared  {Busy}  [Started  {Probed | Paced | Silent | FailedHealthCheck}  [Saving]]]  Exited  Cleared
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
	// healthFailure is set if the run is being stopped for failing its health check.
	healthFailure string
}

// Report is the state to tell the AM. Its sender gives it a Serial.
func (m *Machine) Report() protocol.Report {
	report := m.report
	if report.Phase == "" {
		report.Phase = protocol.Idle
	}
	return report
}

// Active reports whether a run has begun and is not yet Cleared.
func (m *Machine) Active() bool { return m.active }

// Fenced reports whether an order is from an AM that has been replaced.
func (m *Machine) Fenced(order protocol.Order) bool { return order.Epoch.Compare(m.epoch) < 0 }

// Take follows an order.
func (m *Machine) Take(order protocol.Order, now time.Time) Action {
	if m.Fenced(order) {
		return nil
	}
	m.epoch = order.Epoch
	m.report.Seen = order.Version
	if order.Want != protocol.Quit && (m.order.Want == protocol.Quit || order.Run < m.order.Run) {
		return nil
	}
	m.order = order
	m.orderedAt = now
	return m.next()
}

// Abandon stops the run, with the grace of its Spec or else the longest given, and quits. It is
// for when no AM is left to order that.
func (m *Machine) Abandon(now time.Time, longest time.Duration) Action {
	m.order = protocol.Order{Want: protocol.Quit}
	m.orderedAt = now
	if m.spec != nil {
		m.order.Grace = min(m.spec.Grace, longest)
	}
	return m.next()
}

// Busy records what the preparing run is doing with a source, or with an empty
// activity that it is done with them.
func (m *Machine) Busy(activity framework.Activity, source string) Action {
	m.report.Activity = activity
	m.report.ActivitySource = source
	return nil
}

// Isolated records the GPUs that the NodeManager has chosen for the container.
func (m *Machine) Isolated(gpus framework.GPUSet) Action {
	m.report.IsolatedGPUs = &gpus
	return nil
}

// Prepared records that the run is ready to start, and what was learnt of the node.
func (m *Machine) Prepared(topology string) Action {
	m.report.Phase = protocol.Prepared
	m.report.Topology = topology
	return m.next()
}

// Started records that the command runs.
func (m *Machine) Started(pid int) Action {
	m.report.Phase = protocol.Running
	m.report.PID = pid
	return nil
}

// Probed records the verdict of a health probe.
func (m *Machine) Probed(health framework.Health) Action {
	m.report.Health = health
	return nil
}

// Paced records whether the run has shown any progress, and the lull that it is in, if any.
func (m *Machine) Paced(progressed bool, lull protocol.Lull) Action {
	m.report.Progressed = progressed
	m.report.Lull = lull
	return nil
}

// Silent records since when the run has made no progress, or with 0 that it does.
func (m *Machine) Silent(since int64, suspended bool) Action {
	m.report.SilentSince = since
	m.report.Suspended = suspended
	return nil
}

// ShowedFaults records the signs of bad hardware that the run has printed.
func (m *Machine) ShowedFaults(text string) Action {
	m.report.FaultText = text
	return nil
}

// FailedHealthCheck stops the run, unless it is being stopped already.
func (m *Machine) FailedHealthCheck(message string, now time.Time) Action {
	if m.stopping() {
		return nil
	}
	m.healthFailure = message
	return m.stop(now.Add(m.spec.Grace), false)
}

// Saving records the end of the command, while its outputs are on their way.
func (m *Machine) Saving(exit protocol.Exit) Action {
	m.Exited(exit)
	m.report.Phase = protocol.Saving
	return nil
}

// Disowned reports whether nobody waits for the present run's outputs any more.
func (m *Machine) Disowned() bool { return m.order.Want == protocol.Quit || m.order.Run > m.report.Run }

// Exited records the end of the run, or that its command will never start.
func (m *Machine) Exited(exit protocol.Exit) Action {
	if exit.Cause == protocol.Stopped && m.healthFailure != "" {
		exit.Cause = protocol.Unhealthy
		exit.Message = m.healthFailure
	}
	m.report.Phase = protocol.Exited
	m.report.Exit = &exit
	m.report.Lull = protocol.Lull{}
	m.report.SilentSince = 0
	m.report.Suspended = false
	return nil
}

// Cleared records that no process of the run is left.
func (m *Machine) Cleared() Action {
	m.active = false
	m.started = false
	m.deadline = time.Time{}
	m.healthFailure = ""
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
	case !m.active, m.report.Exit != nil:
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

// begin moves to the order's run. It does nothing for an order that it does not understand, as
// from a newer AM, and so waits for the next.
func (m *Machine) begin() Action {
	order := m.order
	next := protocol.Report{Seen: m.report.Seen, IsolatedGPUs: m.report.IsolatedGPUs, Run: order.Run}
	switch {
	case order.Want == protocol.Stop:
		next.Phase = protocol.Exited
		next.Exit = &protocol.Exit{Cause: protocol.Stopped, Timestamp: m.orderedAt.UnixMilli()}
		m.report = next
	case order.Spec != nil && (order.Want == protocol.Prepare || order.Want == protocol.Start):
		next.Phase = protocol.Preparing
		m.report = next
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
