package resourcemanager

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/embedded/fairscheduler"
	"github.com/heddle/heddle/internal/embedded/nodemanager"
	"github.com/heddle/heddle/internal/embedded/rest"
	"github.com/heddle/heddle/yarn"
)

// These two states lie between the decision to end an application and the exit of its
// last process. Hadoop's states for saving are absent, since a save is part of a step.
const (
	appFinishing yarn.ApplicationState = "FINISHING"
	appKilling   yarn.ApplicationState = "KILLING"
)

var appTransitions = transitions[yarn.ApplicationState]{
	yarn.ApplicationAccepted: {yarn.ApplicationRunning, appKilling, yarn.ApplicationFailed},
	yarn.ApplicationRunning:  {yarn.ApplicationAccepted, appFinishing, appKilling, yarn.ApplicationFailed},
	appFinishing:             {yarn.ApplicationFinished},
	appKilling:               {yarn.ApplicationKilled},
}

const (
	maxDiagnosticsBytes = 64 << 10
	// maxActive bounds the applications that have not ended.
	maxActive = 10_000
)

// appRecord is the part of an application that is saved.
type appRecord struct {
	Format int `json:"format"`
	submission
	// PlacedQueue is where the placement rules put it.
	PlacedQueue string     `json:"placedQueue"`
	Submitted   time.Time  `json:"submitted"`
	Launched    time.Time  `json:"launched,omitzero"`
	Attempts    []*attempt `json:"attempts"`
	// Failures are the ends of the attempts that count towards MaxAttempts.
	Failures []time.Time `json:"failures,omitempty"`
	// Outcome is nil until the end is decided.
	Outcome *outcome `json:"outcome,omitempty"`
}

type outcome struct {
	State       yarn.ApplicationState `json:"state"`
	Status      yarn.FinalStatus      `json:"status"`
	Diagnostics string                `json:"diagnostics"`
	Time        time.Time             `json:"time"`
}

type application struct {
	appRecord
	state      yarn.ApplicationState
	progress   float32
	containers map[string]*container
	exits      exitLog
	// retry is set while the next attempt waits, and retried once one has been made in this life of the server.
	retry   timer
	retried bool
	// grace bounds FINISHING and KILLING, and ended is closed after them.
	grace timer
	ended chan struct{}
}

func newApplication(record appRecord) *application {
	return &application{appRecord: record, state: yarn.ApplicationAccepted, containers: map[string]*container{}, ended: make(chan struct{})}
}

// current is the latest attempt, or nil.
func (a *application) current() *attempt {
	if len(a.Attempts) == 0 {
		return nil
	}
	return a.Attempts[len(a.Attempts)-1]
}

func (m *Manager) appLog(app *application) logrus.FieldLogger {
	return m.log.WithField("application", app.ID)
}

func (m *Manager) newApplicationID() string {
	for {
		m.lastSequence++
		id := yarn.ApplicationID{ClusterMillis: m.clusterID, Sequence: m.lastSequence}.String()
		if m.apps[id] == nil {
			return id
		}
	}
}

// submit takes an application. As on Hadoop, one that the scheduler rejects is
// taken too, and fails with the reason.
func (m *Manager) submit(s submission, user fairscheduler.User) error {
	if m.apps[s.ID] != nil {
		return nil
	}
	if len(m.active) >= maxActive {
		return rest.Unavailable("the cluster has %d unfinished applications, which is its limit", maxActive)
	}
	app := newApplication(appRecord{Format: recordFormat, submission: s, Submitted: time.Now()})
	rejection := m.place(app, user)
	if rejection == nil {
		app.addAttempt()
	} else {
		app.decide(yarn.ApplicationFailed, yarn.Failed, "Application rejected: "+rejection.Error())
	}
	if err := m.store.saveApp(app.appRecord); err != nil {
		m.scheduler.RemoveApp(app.ID)
		return rest.Unavailable("save the application: %v", err)
	}
	m.apps[app.ID] = app
	m.active[app.ID] = app
	m.submitted++
	if rejection != nil {
		m.retire(app)
		return nil
	}
	m.appLog(app).WithField("queue", app.PlacedQueue).Debug("Application accepted")
	m.scheduleMaster(app.current())
	return nil
}

// place puts the application in a queue: the one it had, if it had one.
func (m *Manager) place(app *application, user fairscheduler.User) error {
	queue, err := m.scheduler.AddApp(fairscheduler.App{
		ID:        app.ID,
		User:      user,
		Queue:     cmp.Or(app.PlacedQueue, app.Queue),
		Placed:    app.PlacedQueue != "",
		Label:     labelOrInherit(app.Label),
		Submitted: app.Submitted,
	}, time.Now())
	app.PlacedQueue = queue
	return err
}

func labelOrInherit(label string) *string {
	if label == "" {
		return nil
	}
	return &label
}

func (m *Manager) kill(app *application, diagnostics string) {
	if app.Outcome != nil {
		return
	}
	appTransitions.move(m, app.ID, &app.state, appKilling)
	m.endAttempt(app.current(), attemptKilled, diagnostics)
	m.conclude(app, yarn.ApplicationKilled, yarn.Killed, diagnostics)
}

func (m *Manager) fail(app *application, diagnostics string) {
	m.endAttempt(app.current(), attemptFailed, diagnostics)
	m.conclude(app, yarn.ApplicationFailed, yarn.Failed, diagnostics)
}

// decide fixes the outcome, and drops the launch context with its secrets.
func (a *application) decide(state yarn.ApplicationState, status yarn.FinalStatus, diagnostics string) {
	a.Outcome = &outcome{State: state, Status: status, Diagnostics: tail(diagnostics, maxDiagnosticsBytes), Time: time.Now()}
	a.Launch = yarn.LaunchContext{}
	a.Failures = nil
}

// conclude saves the outcome and then stops the containers. An AM that has
// finished is left to exit by itself.
func (m *Manager) conclude(app *application, state yarn.ApplicationState, status yarn.FinalStatus, diagnostics string) {
	app.decide(state, status, diagnostics)
	m.save(app)
	app.retry = 0
	app.grace = m.clock.after(m.config.ExitGrace)
	m.scheduler.EndAttempt(app.ID)
	for _, c := range app.containers {
		if !c.AM {
			m.stopContainer(c, nodemanager.ExitApplicationOver, "Container stopped because its application ended.")
		}
	}
	m.retireIfQuiet(app)
}

// retireIfQuiet ends FINISHING or KILLING once nothing of the application runs.
func (m *Manager) retireIfQuiet(app *application) {
	if app.Outcome == nil || m.active[app.ID] == nil {
		return
	}
	last := app.current()
	if app.Outcome.State == yarn.ApplicationFailed || len(app.containers) == 0 && (last == nil || !last.running) {
		m.retire(app)
	}
}

func (m *Manager) retire(app *application) {
	appTransitions.move(m, app.ID, &app.state, app.Outcome.State)
	if last := app.current(); last != nil {
		m.stopMaster(last)
	}
	m.scheduler.RemoveApp(app.ID)
	m.offerDue = true
	m.admissionDue = true
	app.exits.forgetAll()
	close(app.ended)
	delete(m.active, app.ID)
	m.endedAs[app.state]++
	m.appLog(app).WithField("status", app.Outcome.Status).Debug("Application ended")
	m.remember(app)
}

// remember keeps an ended application, and forgets the oldest beyond MaxFinished.
func (m *Manager) remember(app *application) {
	m.finished = append(m.finished, app)
	if len(m.finished) <= m.config.MaxFinished {
		return
	}
	oldest := m.finished[0]
	m.finished = slices.Delete(m.finished, 0, 1)
	delete(m.apps, oldest.ID)
	delete(m.unsaved, oldest)
	if err := m.store.deleteApp(oldest.ID); err != nil {
		m.appLog(oldest).WithError(err).Warn("Could not remove an old application's record")
	}
}

// Erase waits for an application to end, and drops its diagnostics.
func (m *Manager) Erase(ctx context.Context, id string) error {
	m.mu.Lock()
	app := m.apps[id]
	m.mu.Unlock()
	if app == nil {
		return nil
	}
	select {
	case <-app.ended:
	case <-ctx.Done():
		return fmt.Errorf("wait for the end of %s: %w", id, ctx.Err())
	}
	return m.update(func() error {
		if m.apps[id] == nil {
			return nil
		}
		app.Outcome.Diagnostics = ""
		for _, a := range app.Attempts {
			a.Diagnostics = ""
		}
		m.save(app)
		return nil
	})
}

// save records something that has happened whether or not the disk has room
// for it. A write that fails is repeated at every tick.
func (m *Manager) save(app *application) {
	if err := m.store.saveApp(app.appRecord); err != nil {
		m.appLog(app).WithError(err).Warn("Could not save the application; will keep trying")
		m.unsaved[app] = struct{}{}
	}
}

func (m *Manager) retrySaves() {
	maps.DeleteFunc(m.unsaved, func(app *application, _ struct{}) bool { return m.store.saveApp(app.appRecord) == nil })
}

// tail keeps the end of a text, as Hadoop does with diagnostics.
func tail(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	note := fmt.Sprintf("(cut from %d bytes) ...", len(text))
	return note + strings.ToValidUTF8(text[len(text)-limit+len(note):], "")
}
