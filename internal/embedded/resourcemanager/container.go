package resourcemanager

import (
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/embedded/fairscheduler"
	"github.com/heddle/heddle/internal/embedded/nodemanager"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

type containerState string

// A container is STOPPING from the decision to end it until its processes are
// gone. Hadoop tells the AM at the start of that time; here it is told at the
// end, so that a completion always means that the GPUs and ports are free.
const (
	containerAllocated containerState = "ALLOCATED"
	containerAcquired  containerState = "ACQUIRED"
	containerRunning   containerState = "RUNNING"
	containerStopping  containerState = "STOPPING"
	containerCompleted containerState = "COMPLETED"
)

var containerTransitions = transitions[containerState]{
	containerAllocated: {containerAcquired, containerStopping},
	containerAcquired:  {containerRunning, containerStopping},
	containerRunning:   {containerStopping, containerCompleted},
	containerStopping:  {containerCompleted},
}

type container struct {
	fairscheduler.Container
	state   containerState
	created time.Time
	node    *node
	// app is nil for a container that outlived its application.
	app *application
	// master is the attempt whose AM it holds, or nil.
	master *attempt
	// onNode says that the node has been asked to run it, and so will report its end.
	onNode bool
	// unused runs while it is ACQUIRED.
	unused timer
}

func (m *Manager) moveContainer(c *container, to containerState) {
	containerTransitions.move(m, c.ID, &c.state, to)
	c.unused = 0
	if to == containerAcquired {
		c.unused = m.clock.after(m.config.ContainerExpiry)
	}
}

func (c *container) grant() yarn.Container {
	at := c.node.Node
	return yarn.Container{ID: c.ID, AskID: c.AskID, Host: at.Host, Port: at.Port, HTTPAddress: at.Address(), Resource: c.Resource}
}

// nameContainer is called by the scheduler. Every restart begins a new attempt,
// so ids stay unique without Hadoop's epoch.
func (m *Manager) nameContainer(appID string) string {
	a := m.apps[appID].current()
	a.granted++
	return yarn.ContainerID{Attempt: a.id(), Sequence: a.granted}.String()
}

func (m *Manager) addContainer(c *container) {
	m.containers[c.ID] = c
	c.node.containers[c.ID] = c
	if c.app != nil {
		c.app.containers[c.ID] = c
	}
}

func (m *Manager) onContainerGranted(grant fairscheduler.Container) {
	app := m.apps[grant.AppID]
	c := &container{Container: grant, state: containerAllocated, created: time.Now(), node: m.node(grant.Node), app: app}
	m.addContainer(c)
	m.metrics.granted.Inc()
	switch a := app.current(); {
	case a.over():
		m.stopContainer(c, nodemanager.ExitAborted, "Container released because its application attempt ended.")
	case c.AM:
		m.launchMaster(a, c)
	default:
		a.session.granted = append(a.session.granted, c)
	}
}

func (m *Manager) startContainer(c *container, launch nodemanager.Launch) error {
	grant := nodemanager.Grant{ID: c.ID, User: c.app.User, AskID: c.AskID, Resource: c.Resource, Master: c.AM, Started: c.created}
	launch.Account = framework.Account(c.app.Launch.Env[protocol.AccountVariable])
	if err := c.node.manager.Start(grant, launch); err != nil {
		return err
	}
	c.onNode = true
	m.moveContainer(c, containerRunning)
	return nil
}

// stopContainer ends a container with the given status, unless it is ending
// already. Its queue is relieved at once, and its node when its processes are gone.
func (m *Manager) stopContainer(c *container, exitStatus int, diagnostics string) {
	if c.state == containerStopping || c.state == containerCompleted {
		return
	}
	m.moveContainer(c, containerStopping)
	m.scheduler.Release(c.ID)
	m.offerDue = true
	status := yarn.ContainerStatus{ID: c.ID, ExitStatus: exitStatus, Diagnostics: diagnostics}
	if c.onNode {
		c.node.manager.Stop(status)
	} else {
		m.post(func() { m.onContainerEnded(status) })
	}
}

func (m *Manager) onContainerEnded(status yarn.ContainerStatus) {
	c := m.containers[status.ID]
	if c == nil {
		return
	}
	m.moveContainer(c, containerCompleted)
	m.scheduler.Vacate(c.ID)
	m.offerDue = true
	delete(m.containers, c.ID)
	delete(c.node.containers, c.ID)
	m.refreshNode(c.node)
	m.passOnExit(c, status)
	if c.app != nil {
		delete(c.app.containers, c.ID)
		m.retireIfQuiet(c.app)
	}
}

// passOnExit keeps an exit for the AM. The node's record of it stays until the AM is sure to have it.
func (m *Manager) passOnExit(c *container, status yarn.ContainerStatus) {
	if c.master != nil {
		m.post(func() { m.onMasterEnded(c.master, status) })
	}
	if c.AM || c.app == nil || c.app.Outcome != nil {
		c.node.manager.Forget(c.ID)
		return
	}
	c.app.exits.add(exit{status: status, node: c.node.manager})
}
