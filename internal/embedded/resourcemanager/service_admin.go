package resourcemanager

import (
	"net/http"
	"time"

	"github.com/heddle/heddle/internal/embedded/rest"
)

// maxDrainSec, a year, bounds a graceful decommission's timeout.
const maxDrainSec = 365 * 24 * 60 * 60

func (m *Manager) serveReload(*http.Request) (any, error) {
	problems, err := m.reloadQueues()
	warnings := []string{}
	for _, problem := range problems {
		warnings = append(warnings, problem.Error())
	}
	return rest.Object{"warnings": warnings}, err
}

func (m *Manager) serveDecommission(r *http.Request) (any, error) {
	var body struct {
		TimeoutSec *integer `json:"timeoutSec"`
	}
	if err := rest.Decode(r, &body); err != nil {
		return nil, err
	}
	order := &decommission{Format: recordFormat}
	if timeout := body.TimeoutSec; timeout != nil && *timeout != -1 {
		if *timeout < 0 || *timeout > maxDrainSec {
			return nil, rest.BadRequest("timeoutSec is %d; allowed are 0 to %d, or -1 to let containers finish", *timeout, maxDrainSec)
		}
		order.Deadline = time.Now().Add(time.Duration(*timeout) * time.Second)
	}
	return m.serveNodeChange(r, order)
}

func (m *Manager) serveRestore(r *http.Request) (any, error) { return m.serveNodeChange(r, nil) }

func (m *Manager) serveNodeChange(r *http.Request, order *decommission) (any, error) {
	err := m.update(func() error {
		n, err := m.nodeOf(r)
		if err != nil {
			return err
		}
		if err := m.store.saveDecommission(n.Host, order); err != nil {
			return rest.Unavailable("save the node's state: %v", err)
		}
		m.applyDecommission(n, order)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return m.reading(m.serveNode)(r)
}
