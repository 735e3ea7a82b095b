package resourcemanager

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/heddle/heddle/internal/embedded/rest"
)

func (m *Manager) serveAttempts(_ *http.Request, app *application) (any, error) {
	var reports []rest.Object
	for _, a := range app.Attempts {
		var container, address, logs string
		// An in-process AM's container, if it has one, is only a charge: no node has heard of it.
		if n := m.node(a.Host); n != nil && !app.inProcess() {
			container = a.ContainerID
			address = n.Address()
			logs = n.LogURL(a.ContainerID)
		}
		reports = append(reports, rest.Object{
			"id":               a.Number,
			"appAttemptId":     a.id().String(),
			"appAttemptState":  a.State,
			"startTime":        millis(a.Started),
			"finishedTime":     millis(a.Finished),
			"containerId":      container,
			"nodeId":           address,
			"nodeHttpAddress":  address,
			"logsLink":         logs,
			"blacklistedNodes": "",
		})
	}
	return rest.Object{"appAttempts": rest.List("appAttempt", reports)}, nil
}

func (m *Manager) serveAttempt(r *http.Request, a *attempt) (any, error) {
	return rest.Object{
		"appAttemptId":    a.id().String(),
		"appAttemptState": a.State,
		"host":            cmp.Or(a.Address.Host, "N/A"),
		"rpcPort":         cmp.Or(a.Address.Port, -1),
		"trackingUrl":     cmp.Or(a.Address.TrackingURL, "N/A"),
		"diagnosticsInfo": rest.Private(r, m.config.Secret, a.Diagnostics),
		"amContainerId":   a.ContainerID,
		"startedTime":     millis(a.Started),
		"finishedTime":    millis(a.Finished),
	}, nil
}

// serveContainers lists live containers, which all belong to the latest attempt whichever began them.
func serveContainers(_ *http.Request, a *attempt) (any, error) {
	var reports []rest.Object
	if app := a.app; a == app.current() {
		for _, id := range slices.Sorted(maps.Keys(app.containers)) {
			reports = append(reports, app.containers[id].report())
		}
	}
	return rest.List("container", reports), nil
}

func serveContainer(r *http.Request, a *attempt) (any, error) {
	c := a.app.containers[r.PathValue("container")]
	if c == nil {
		return nil, rest.NotFound("%s has no live container %.100q", a.app.ID, r.PathValue("container"))
	}
	return c.report(), nil
}

func (c *container) report() rest.Object {
	amount := func(name string, value int64) rest.Object {
		return rest.Object{"key": name, "value": strconv.FormatInt(value, 10)}
	}
	return rest.Object{
		"containerId":         c.ID,
		"containerState":      "RUNNING",
		"containerExitStatus": 0,
		"priority":            0,
		"nodeId":              c.node.Address(),
		"assignedNodeId":      c.node.Address(),
		"nodeHttpAddress":     "http://" + c.node.Address(),
		"logUrl":              c.node.LogURL(c.ID),
		"startedTime":         millis(c.created),
		"finishedTime":        0,
		"elapsedTime":         time.Since(c.created).Milliseconds(),
		"allocatedMB":         c.Resource.MemoryMB,
		"allocatedVCores":     c.Resource.VCores,
		"allocatedResources": rest.List("entry", []rest.Object{
			amount("memory-mb", c.Resource.MemoryMB), amount("vcores", c.Resource.VCores), amount("yarn.io/gpu", c.Resource.GPUs),
		}),
	}
}
