package resourcemanager

import (
	"slices"
	"time"

	"github.com/heddle/heddle/internal/embedded/fairscheduler"
	"github.com/heddle/heddle/internal/embedded/rest"
)

// post queues what one state machine tells another. It is not handled on the
// spot, so that no handler finds a change half made. By the time its turn comes
// the event may be stale, which its handler checks.
func (m *Manager) post(event func()) { m.events = append(m.events, event) }

// update makes a change and everything that follows from it.
func (m *Manager) update(change func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return rest.Unavailable("%v", ErrClosed)
	}
	err := change()
	m.dispatch()
	return err
}

// notify is update for news that needs no answer. After Close it is dropped,
// and the next server learns it from the nodes' records.
func (m *Manager) notify(change func()) {
	_ = m.update(func() error {
		change()
		return nil
	})
}

// dispatch handles events and schedules, until neither has more to do.
func (m *Manager) dispatch() {
	for {
		switch {
		case len(m.events) > 0:
			batch := m.events
			m.events = nil
			for _, event := range batch {
				event()
			}
		case m.admissionDue:
			m.admissionDue = false
			for _, app := range m.active {
				m.launchIfAdmitted(app)
			}
		case m.offerDue:
			m.offerDue = false
			m.assign(m.scheduler.OfferAll)
		default:
			return
		}
	}
}

func (m *Manager) assign(offer func() []fairscheduler.Container) {
	start := time.Now()
	grants := offer()
	m.metrics.assignment.Observe(time.Since(start).Seconds())
	for _, grant := range grants {
		m.post(func() { m.onContainerGranted(grant) })
	}
}

// transitions lists the states that may follow each state.
type transitions[S ~string] map[S][]S

// move changes a state. A move that the table lacks is a bug, which is logged
// and not raised: a panic would take every ApplicationMaster down with it.
func (t transitions[S]) move(m *Manager, id string, state *S, to S) {
	if !slices.Contains(t[*state], to) {
		m.log.Errorf("Invalid transition of %s from %s to %s", id, *state, to)
	}
	*state = to
}
