package resourcemanager

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/heddle/heddle/internal/embedded/fairscheduler"
	"github.com/heddle/heddle/internal/embedded/nodemanager"
	"github.com/heddle/heddle/yarn"
)

type attemptState string

const (
	attemptScheduled attemptState = "SCHEDULED"
	attemptLaunched  attemptState = "LAUNCHED"
	attemptRunning   attemptState = "RUNNING"
	attemptFinished  attemptState = "FINISHED"
	attemptFailed    attemptState = "FAILED"
	attemptKilled    attemptState = "KILLED"
)

var attemptTransitions = transitions[attemptState]{
	attemptScheduled: {attemptLaunched, attemptFailed, attemptKilled},
	attemptLaunched:  {attemptRunning, attemptFailed, attemptKilled},
	attemptRunning:   {attemptFinished, attemptFailed, attemptKilled},
}

const (
	// keptAttempts and maxAttemptDiagnosticsBytes bound an application's history.
	keptAttempts               = 20
	maxAttemptDiagnosticsBytes = 2 << 10
	// retryPause keeps an AM that fails at once from spinning. The first retry does not wait.
	retryPause = time.Second
)

// uncountedExits are no fault of the AM, and spend no attempt.
var uncountedExits = []int{nodemanager.ExitAborted, nodemanager.ExitDisksFailed, nodemanager.ExitPreempted, nodemanager.ExitStoppedByRM}

// attempt is one run of an ApplicationMaster. Its exported fields are saved.
type attempt struct {
	Number      int                  `json:"number"`
	State       attemptState         `json:"state"`
	Started     time.Time            `json:"started"`
	Finished    time.Time            `json:"finished,omitzero"`
	Diagnostics string               `json:"diagnostics,omitempty"`
	Address     yarn.RegisterRequest `json:"address,omitzero"`
	// ContainerID and Host are empty for an AM that has no container.
	ContainerID string `json:"containerId,omitempty"`
	Host        string `json:"host,omitempty"`

	app *application
	// running and cancel belong to an in-process AM.
	running bool
	cancel  context.CancelCauseFunc
	silence timer
	// granted counts the containers named for this attempt.
	granted int64
	session *session
}

func (a *attempt) id() yarn.AttemptID {
	app, _ := yarn.ParseApplicationID(a.app.ID) // Checked at submission and at recovery.
	return yarn.AttemptID{Application: app, Number: a.Number}
}

func (a *attempt) over() bool { return len(attemptTransitions[a.State]) == 0 }

func (m *Manager) moveAttempt(a *attempt, to attemptState) {
	attemptTransitions.move(m, a.id().String(), &a.State, to)
}

func (a *application) addAttempt() {
	next := &attempt{Number: 1, State: attemptScheduled, Started: time.Now(), app: a}
	if last := a.current(); last != nil {
		next.Number = last.Number + 1
	}
	if !a.needsMasterContainer() {
		next.granted = 1 // Container 1 is the AM's by convention.
	}
	a.Attempts = append(slices.Clone(a.Attempts[max(len(a.Attempts)-keptAttempts+1, 0):]), next)
}

// onAttemptDue starts the next attempt, but only once it is saved: attempt
// numbers fence the AMs' writes, so none may ever be used twice.
func (m *Manager) onAttemptDue(app *application) {
	if app.Outcome != nil {
		return
	}
	before := app.Attempts
	app.addAttempt()
	if err := m.store.saveApp(app.appRecord); err != nil {
		m.appLog(app).WithError(err).Warn("The next attempt waits until it can be saved")
		app.Attempts = before
		app.retry = m.clock.after(retryPause)
		return
	}
	m.scheduleMaster(app.current())
}

func (m *Manager) scheduleMaster(a *attempt) {
	app := a.app
	if !app.needsMasterContainer() {
		m.launchIfAdmitted(app)
		return
	}
	ask := fairscheduler.Ask{AM: true, Ask: yarn.Ask{Resource: app.Resource, Label: labelOrInherit(app.MasterLabel)}}
	if err := m.scheduler.AddAsk(app.ID, ask); err != nil {
		m.fail(app, "The ApplicationMaster's container was refused: "+err.Error())
		return
	}
	m.offerDue = true
}

// launchIfAdmitted starts an AM that needs no container, unless a limit on running applications holds it.
func (m *Manager) launchIfAdmitted(app *application) {
	a := app.current()
	if a == nil || a.State != attemptScheduled || app.needsMasterContainer() {
		return
	}
	if m.scheduler.App(app.ID).Runnable {
		m.launchMaster(a, nil)
	}
}

// endAttempt takes an attempt to a final state, unless it is in one. An AM that
// has not finished is stopped.
func (m *Manager) endAttempt(a *attempt, state attemptState, diagnostics string) {
	if a == nil || a.over() {
		return
	}
	m.moveAttempt(a, state)
	a.Finished = time.Now()
	a.Diagnostics = tail(diagnostics, maxAttemptDiagnosticsBytes)
	a.session = nil
	a.silence = 0
	m.scheduler.EndAttempt(a.app.ID)
	if state != attemptFinished {
		m.stopMaster(a)
	}
}

// onMasterEnded hears that an AM has exited or expired, or could not be started.
// Unless the AM had finished, it fails the attempt and decides on the next.
func (m *Manager) onMasterEnded(a *attempt, status yarn.ContainerStatus) {
	app := a.app
	if a.over() {
		m.stopMaster(a)
		m.retireIfQuiet(app)
		return
	}
	diagnostics := fmt.Sprintf("AM Container for %s exited with exitCode: %d\n%s", a.id(), status.ExitStatus, status.Diagnostics)
	m.appLog(app).WithField("attempt", a.Number).Warn("The attempt failed: ", status.Diagnostics)
	m.endAttempt(a, attemptFailed, diagnostics)
	if !slices.Contains(uncountedExits, status.ExitStatus) && app.countFailure(a.Finished) >= app.MaxAttempts {
		m.fail(app, fmt.Sprintf("Application %s failed %d times due to %s", app.ID, len(app.Failures), diagnostics))
		return
	}
	if app.state == yarn.ApplicationRunning {
		appTransitions.move(m, app.ID, &app.state, yarn.ApplicationAccepted)
	}
	for _, c := range app.containers {
		if !c.AM && (!app.KeepContainers || !c.onNode) {
			m.stopContainer(c, nodemanager.ExitAborted, "Container released because its application attempt ended.")
		}
	}
	if app.retried && a.Finished.Sub(a.Started) < retryPause {
		app.retry = m.clock.after(retryPause)
		return
	}
	app.retried = true
	m.post(func() { m.onAttemptDue(app) })
}

// countFailure adds a failure, and returns how many lie within the application's window.
func (a *application) countFailure(now time.Time) int {
	if a.FailureWindow > 0 {
		a.Failures = slices.DeleteFunc(a.Failures, func(then time.Time) bool { return now.Sub(then) > a.FailureWindow })
	}
	a.Failures = append(a.Failures, now)
	return len(a.Failures)
}
