package resourcemanager

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/embedded/fairscheduler"
	"github.com/heddle/heddle/internal/embedded/rest"
	"github.com/heddle/heddle/yarn"
)

// killWait is how long a kill call waits for the application's processes to go.
const killWait = 2 * time.Second

func (m *Manager) appOf(r *http.Request) (*application, error) {
	id, err := yarn.ParseApplicationID(r.PathValue("app"))
	if err != nil {
		return nil, rest.BadRequest("%v", err)
	}
	app := m.apps[id.String()]
	if app == nil {
		return nil, rest.NotFound("app with id: %s not found", id)
	}
	return app, nil
}

func (m *Manager) serveNewApplication(*http.Request) (any, error) {
	reply := rest.Object{"maximum-resource-capability": fairscheduler.Resource(m.maximum)}
	return reply, m.update(func() error {
		reply["application-id"] = m.newApplicationID()
		return nil
	})
}

func (m *Manager) serveSubmit(r *http.Request) (any, error) {
	var body submissionBody
	if err := rest.Decode(r, &body); err != nil {
		return nil, err
	}
	user := caller(r)
	s, err := body.check(user.Name, m.maximum)
	if err != nil {
		return nil, rest.BadRequest("%v", err)
	}
	reply := rest.Reply{Status: http.StatusAccepted, Location: m.config.URL + basePath + "/apps/" + s.ID}
	return reply, m.update(func() error { return m.submit(s, user) })
}

func (m *Manager) serveKill(r *http.Request) (any, error) {
	var body struct{ State, Diagnostics string }
	if err := rest.Decode(r, &body); err != nil {
		return nil, err
	}
	if !strings.EqualFold(body.State, string(yarn.ApplicationKilled)) {
		return nil, rest.BadRequest("state is %.100q; only KILLED is allowed as a target state", body.State)
	}
	user := caller(r)
	var app *application
	err := m.update(func() (err error) {
		app, err = m.appOf(r)
		if err != nil {
			return err
		}
		return m.killAs(user, app, body.Diagnostics)
	})
	if err != nil {
		return nil, err
	}
	// The outcome is fixed by now, and so safe to read without the lock.
	if app.Outcome.State == yarn.ApplicationKilled {
		select {
		case <-app.ended:
		case <-time.After(killWait):
			return rest.Reply{Status: http.StatusAccepted, Body: rest.Object{"state": appKilling}}, nil
		}
	}
	return rest.Object{"state": app.Outcome.State}, nil
}

func (m *Manager) killAs(user fairscheduler.User, app *application, reason string) error {
	if app.Outcome == nil && user.Name != app.User && !isOperator(user.Name) && !m.scheduler.MayAdminister(user, app.PlacedQueue) {
		return rest.Forbidden("user %s may not kill %s, which belongs to %s: that takes aclAdministerApps on %s", user.Name, app.ID, app.User, app.PlacedQueue)
	}
	diagnostics := fmt.Sprintf("Application %s was killed by user %s", app.ID, user.Name)
	if reason != "" {
		diagnostics += " with diagnostic message: " + reason
	}
	m.kill(app, diagnostics)
	return m.checkSaved(app)
}

// checkSaved keeps a caller from hearing "done" about an end that a restart would undo.
func (m *Manager) checkSaved(app *application) error {
	if _, unsaved := m.unsaved[app]; !unsaved {
		return nil
	}
	if err := m.store.saveApp(app.appRecord); err != nil {
		return rest.Unavailable("save the end of %s: %v", app.ID, err)
	}
	delete(m.unsaved, app)
	return nil
}

func (m *Manager) access(user fairscheduler.User) []fairscheduler.QueueAccess {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.scheduler.Access(user)
}

func (m *Manager) serveQueueACLs(r *http.Request) (any, error) {
	user := caller(r)
	return rest.Object{"user": user.Name, "queues": m.access(user)}, nil
}

func (m *Manager) serveQueueAccess(r *http.Request) (any, error) {
	const submit, administer = "SUBMIT_APPLICATIONS", "ADMINISTER_QUEUE"
	kinds, err := queryChoices(r, []string{submit, administer}, "queue-acl-type")
	if err != nil {
		return nil, err
	}
	user := caller(r)
	if name := r.URL.Query().Get("user"); name != "" {
		user = lookUpUser(name)
	}
	queues := m.access(user)
	at := slices.IndexFunc(queues, func(q fairscheduler.QueueAccess) bool { return sameQueue(q.Queue, r.PathValue("queue")) })
	if at < 0 {
		return nil, rest.NotFound("there is no queue %.100q", r.PathValue("queue"))
	}
	kind, allowed, diagnostics := cmp.Or(append(kinds, submit)...), queues[at].Submit, ""
	if kind == administer {
		allowed = queues[at].Administer
	}
	if !allowed {
		diagnostics = fmt.Sprintf("User %s lacks %s on queue %s", user.Name, kind, queues[at].Queue)
	}
	return rest.Object{"allowed": allowed, "user": user.Name, "diagnostics": diagnostics}, nil
}

// sameQueue compares a queue's full name with one in which "root." is optional.
func sameQueue(full, given string) bool { return full == given || full == "root."+given }
