package service

import (
	"cmp"
	"math"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/lazy"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/yarn"
)

const (
	// killMargin is how long past the longest grace period an AM may take to end.
	killMargin = 10 * time.Second
	// savingMargin is how much longer it may be without an AM, if it was saving outputs.
	savingMargin = 10 * time.Minute
	// lostAfter is how long an active RM must deny an application. It gives the nodes of
	// one that has restarted without recovery the time to kill the old containers.
	lostAfter = 10 * time.Second
	// stuckAfter is how long an AM may take to start when none before it has.
	stuckAfter   = time.Minute
	progressStep = 0.1
)

// whileLive is the machine's part for as long as its application may be running.
func (m *machine) whileLive(now time.Time) action {
	m.private.Ending = cmp.Or(m.private.Ending, reasonToEnd(&m.record, m.snapshot.UID, m.record.Request))
	m.obeyRecall(now)
	created := m.status.FrameworkState == framework.ApplicationCreated
	switch {
	case created && m.allocated:
		return submit
	case m.report == nil:
		return probe
	case m.report.unknown && m.report.hadMaster:
		// An AM has run, so it was submitted, whatever the record says.
		return m.whileMissing(now)
	case m.report.unknown && created && m.private.Ending == "":
		m.noteSubmission()
		return submit
	case m.report.unknown && created:
		m.endApplication(m.exitSpec.ApplicationExit(framework.ExitAppStopFrameworkRequested, ""))
		return carryOn
	case m.report.unknown:
		return m.whileMissing(now)
	}
	m.follow(now)
	m.followMasters(now)
	m.showMasterObstacle()
	givenUp := m.private.MasterFailures.GivenUp
	switch {
	case m.report.ended() && givenUp:
		m.endApplication(m.exitOfFailedMasters())
		return carryOn
	case m.report.ended():
		m.endApplication(exitOf(m.exitSpec, m.report))
		return carryOn
	case givenUp:
		return m.killOnce()
	}
	if m.failsToStart() {
		return m.whileStuck(now)
	}
	m.private.StuckSince = 0
	return m.whileRunning(now)
}

// failsToStart reports whether YARN has launched a second AM, and none has reported.
func (m *machine) failsToStart() bool {
	job := m.snapshot.Job
	if m.binaryURL == "" || m.private.Ending != "" || m.report.State != yarn.ApplicationAccepted || job != nil && job.Status != nil {
		return false
	}
	return m.masterAttempt(&m.report.Application) > 1
}

var containerInURL = lazy.Regexp(`container_\w+`)

// whileStuck handles AMs that keep failing to start. A node that cannot reach a server
// would try to fetch the binary for ever, so after stuckAfter the attempt is ended here,
// and killOrphans then kills its application.
func (m *machine) whileStuck(now time.Time) action {
	m.status.WaitingReason = "its ApplicationMaster has failed to start: check that the nodes can reach " + m.binaryURL + ", or set --advertise-url"
	m.private.StuckSince = cmp.Or(m.private.StuckSince, now.UnixMilli())
	diagnostics := m.status.WaitingReason + "\n" + m.status.MasterWarning
	return m.giveUpAt(m.private.StuckSince+stuckAfter.Milliseconds(), now, framework.ExitAppAMDiagnosticsDeserializationFailed, diagnostics)
}

// whileMissing handles an application that the RM says it does not know.
func (m *machine) whileMissing(now time.Time) action {
	m.private.MissingSince = cmp.Or(m.private.MissingSince, now.UnixMilli())
	return m.giveUpAt(m.private.MissingSince+lostAfter.Milliseconds(), now, framework.ExitAppRMResyncLost, "")
}

// giveUpAt sleeps until the deadline, and after it ends the application with the given exit.
func (m *machine) giveUpAt(deadlineMillis int64, now time.Time, code int, diagnostics string) action {
	m.wakeAt = deadlineMillis
	if now.UnixMilli() < m.wakeAt {
		return sleep
	}
	m.endApplication(m.exitSpec.ApplicationExit(code, diagnostics))
	return carryOn
}

// whileRunning leaves an application alone unless it should be ending.
func (m *machine) whileRunning(now time.Time) action {
	switch state := m.report.State; {
	case m.private.Ending != "" || outcomeOf(m.snapshot.Job) != nil:
		return m.whileEnding(now)
	case state != yarn.ApplicationAccepted && state != yarn.ApplicationRunning:
		// The scheduler is about to accept or reject it.
		return lookSoon
	case m.private.MasterFailures.Count > 0:
		m.wakeAt = m.private.MasterFailures.endsAt()
		return sleep
	}
	return rest
}

// whileEnding gives the AM, which reads the request too, the time to end its tasks gracefully.
func (m *machine) whileEnding(now time.Time) action {
	m.setKillTime(now)
	job, running := ptr.Value(m.snapshot.Job), m.report.State == yarn.ApplicationRunning
	if ptr.Value(job.Status).SavingOutputs {
		// Its executors give up by themselves if the store fails them, and YARN replaces an AM that dies.
		if running || now.UnixMilli() < m.private.KillAt+savingMargin.Milliseconds() {
			return lookSoon
		}
	}
	// Tasks keep their grace period while their AM is being replaced, or the RM waits to hear from it.
	if (running || job.TasksRunning) && now.UnixMilli() < m.private.KillAt {
		return lookSoon
	}
	return m.killOnce()
}

// setKillTime only ever brings the time forward, so a limit counts from when it was first seen.
func (m *machine) setKillTime(now time.Time) {
	grace := time.Duration(m.private.GraceSec) * time.Second
	grace = min(grace, ptr.Or(m.graceLimit, grace))
	killAt := now.Add(grace + killMargin).UnixMilli()
	m.private.KillAt = min(cmp.Or(m.private.KillAt, killAt), killAt)
}

func (m *machine) killOnce() action {
	if m.killed {
		return lookSoon
	}
	return kill
}

func (m *machine) reasonToKill() string {
	if m.private.MasterFailures.GivenUp {
		return "its ApplicationMaster keeps failing"
	}
	return cmp.Or(string(m.private.Ending), "its ApplicationMaster did not end after deciding the outcome")
}

// follow copies the RM's report into the status.
func (m *machine) follow(now time.Time) {
	report, status := m.report, m.status
	status.ApplicationLaunchedTimestamp = cmp.Or(status.ApplicationLaunchedTimestamp, new(now.UnixMilli()))
	status.FrameworkState = framework.ApplicationWaiting
	status.WaitingReason = cmp.Or(status.KillError, waitingReason(&report.Application))
	status.Queue = cmp.Or(report.Queue, status.Queue)
	// In any other state the scheduler may not have taken it, and the report only repeats what was asked for.
	if report.State == yarn.ApplicationAccepted || report.State == yarn.ApplicationRunning || report.State == yarn.ApplicationFinished {
		m.private.PlacedQueue = cmp.Or(m.private.PlacedQueue, report.Queue)
	}
	if report.State == yarn.ApplicationRunning {
		status.FrameworkState = framework.ApplicationRunning
	}
	if report.TrackingURL != "" {
		status.ApplicationTrackingURL = new(report.TrackingURL)
	}
	if m.progressHasMoved(report.Progress) && !report.ended() && m.private.Ending == "" {
		status.ApplicationProgress = new(report.Progress)
	}
	m.private.MasterLogURL = cmp.Or(report.AMLogsURL, m.private.MasterLogURL)
	m.private.MissingSince = 0
}

func (m *machine) progressHasMoved(to float32) bool {
	// The margin is there because 0.1 as a float32 difference can fall just short of 0.1.
	return math.Abs(float64(to-ptr.Value(m.status.ApplicationProgress))) >= progressStep-1e-6
}

// endApplication sets the exit that stands unless the AM has saved its own.
func (m *machine) endApplication(exit framework.ApplicationExit) {
	m.foreseeAccount()
	m.status.FrameworkState = framework.ApplicationRetrievingDiagnostics
	m.status.WaitingReason = ""
	m.status.MasterWarning = ""
	m.status.KillError = ""
	m.status.ApplicationExit = exit
}
