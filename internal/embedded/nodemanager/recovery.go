package nodemanager

import (
	"fmt"
	"os"
	"strings"

	"github.com/heddle/heddle/yarn"
)

// recoverContainers adopts the recorded containers that still run, and settles the others.
func (m *Manager) recoverContainers() error {
	entries, err := os.ReadDir(m.dirs.join(stateDir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		id, isRecord := strings.CutSuffix(entry.Name(), recordSuffix)
		if !isRecord {
			continue
		}
		r, err := m.dirs.load(id)
		if r.Format > recordFormat {
			return fmt.Errorf("%s has format %d, from a newer Heddle; this one reads format %d", m.dirs.record(id), r.Format, recordFormat)
		}
		if err != nil {
			m.abandon(id, err)
			continue
		}
		m.adopt(r)
	}
	return nil
}

func (m *Manager) adopt(r record) {
	m.mu.Lock()
	c := m.track(r)
	m.mu.Unlock()
	switch {
	case r.Process == nil:
		m.end(c, neverStarted)
	case r.Process.alive():
		if r.Stop != nil {
			c.requestStop()
		}
		m.tasks.Go(func() { m.supervise(c, *r.Process) })
	default:
		m.finish(c, *r.Process)
	}
}

// abandon ends a container whose record is unreadable. It cannot be left to
// run, because nobody knows any longer which resources it holds.
func (m *Manager) abandon(id string, cause error) {
	m.log.WithField("container", id).WithError(cause).Warn("Stopping a container whose record is damaged")
	status := yarn.ContainerStatus{ExitStatus: ExitAborted, Diagnostics: "The container's record was damaged: " + cause.Error()}
	if recorded, ok := m.dirs.exitStatus(id); ok {
		status = exitedWith(recorded)
	}
	killAll(m.config.Memory.members(m.treeOf(id, m.dirs.uid(id))))
	status.ID = id
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.track(record{Format: recordFormat, Grant: Grant{ID: id}, Stop: &status})
	_ = m.dirs.save(c.record) // If this fails, the next server abandons it again.
	m.endLocked(c, status)
}
