package resourcemanager

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/heddle/heddle/internal/embedded/nodemanager"
	"github.com/heddle/heddle/internal/hadoop/credentials"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

// urlVariable tells an ApplicationMaster in a container where to call. Its
// token is the password of the YARN_AM_RM_TOKEN in its token file.
const urlVariable = "HEDDLE_RM_URL"

// launchMaster starts an attempt's AM in the container c. An in-process AM does not
// run there: its container only counts against the queue, and may be nil.
func (m *Manager) launchMaster(a *attempt, c *container) {
	m.moveAttempt(a, attemptLaunched)
	a.silence = m.clock.after(m.config.MasterExpiry)
	if a.app.Launched.IsZero() {
		a.app.Launched = time.Now()
	}
	if c != nil {
		a.ContainerID = c.ID
		a.Host = c.Node
		c.master = a
		m.moveContainer(c, containerAcquired)
	}
	if a.app.inProcess() {
		if c != nil {
			m.moveContainer(c, containerRunning)
		}
		m.runInProcess(a)
	} else if err := m.startContainer(c, m.masterLaunch(a)); err != nil {
		m.stopContainer(c, nodemanager.ExitNotLaunched, err.Error())
	}
}

func (m *Manager) masterLaunch(a *attempt) nodemanager.Launch {
	launch := a.app.Launch
	launch.Env = map[string]string{}
	maps.Copy(launch.Env, a.app.Launch.Env)
	launch.Env[urlVariable] = m.config.URL
	launch.Env["APP_SUBMIT_TIME_ENV"] = strconv.FormatInt(a.app.Submitted.UnixMilli(), 10)
	token := credentials.Token{Kind: credentials.KindAMRM, Identifier: []byte(a.id().String()), Password: []byte(m.masterToken(a.id()))}
	return nodemanager.Launch{LaunchContext: launch, Tokens: map[string]credentials.Token{"": token}}
}

func (m *Manager) runInProcess(a *attempt) {
	ctx, cancel := context.WithCancelCause(m.ctx)
	a.running = true
	a.cancel = cancel
	given := protocol.InProcessAttempt{
		ApplicationID: a.app.ID,
		AttemptID:     a.id().String(),
		Number:        a.Number,
		Env:           maps.Clone(a.app.Launch.Env),
		Secrets:       maps.Clone(a.app.Launch.Secrets),
		URL:           m.config.URL,
		Token:         m.masterToken(a.id()),
	}
	m.tasks.Go(func() {
		status := yarn.ContainerStatus{Diagnostics: "The ApplicationMaster returned without finishing the application."}
		if err := m.callMaster(ctx, given); err != nil {
			status = yarn.ContainerStatus{ExitStatus: 1, Diagnostics: err.Error()}
		}
		m.notify(func() {
			a.running = false
			m.post(func() { m.onMasterEnded(a, status) })
		})
	})
}

// callMaster turns a panic into an error, so that one AM's bug fails only its own attempt.
func (m *Manager) callMaster(ctx context.Context, given protocol.InProcessAttempt) (err error) {
	if m.config.RunMaster == nil {
		return errors.New("this server runs no ApplicationMaster in process")
	}
	defer func() {
		if cause := recover(); cause != nil {
			m.log.WithField("application", given.ApplicationID).Errorf("The ApplicationMaster panicked: %v\n%s", cause, debug.Stack())
			err = fmt.Errorf("the ApplicationMaster panicked: %v", cause)
		}
	}()
	return m.config.RunMaster(ctx, given)
}

// stopMaster ends whatever is left of an attempt's AM.
func (m *Manager) stopMaster(a *attempt) {
	if a.cancel != nil {
		a.cancel(yarn.ErrAttemptOver)
		a.cancel = nil
	}
	if c := m.containers[a.ContainerID]; c != nil {
		m.stopContainer(c, nodemanager.ExitStoppedByRM, "Container stopped because its application attempt ended.")
	}
}
