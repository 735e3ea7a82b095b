package resourcemanager

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
	"github.com/heddle/heddle/internal/embedded/rest"
)

// allocationFile follows fair-scheduler.xml. It compares contents, since a
// modification time misses quick edits and files that are moved into place.
type allocationFile struct {
	path string

	// mu is taken before Manager.mu, and orders reloads.
	mu sync.Mutex
	// tried is the last reading that was loaded or refused, and seen the last of all.
	tried, seen reading
}

type reading struct {
	data []byte
	err  error
}

func (r reading) equal(other reading) bool {
	return bytes.Equal(r.data, other.data) && (r.err == nil) == (other.err == nil)
}

func (f *allocationFile) read() reading {
	file, err := os.Open(f.path)
	if err != nil {
		return reading{err: err}
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, allocfile.MaxBytes+1))
	return reading{data, err}
}

// loadQueues parses the allocation file. It returns nil if there is none.
func (m *Manager) loadQueues() (*allocfile.File, error) {
	f := &m.queues
	if f.path == "" {
		return nil, nil
	}
	f.tried = f.read()
	if f.tried.err != nil {
		return nil, fmt.Errorf("read the allocation file: %w", f.tried.err)
	}
	file, err := allocfile.Parse(f.tried.data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	for _, warning := range file.Warnings {
		m.log.Warnf("%s: %v", f.path, warning)
	}
	return file, nil
}

// reloadQueues puts the allocation file in force. A bad one changes nothing.
func (m *Manager) reloadQueues() ([]allocfile.Problem, error) {
	m.queues.mu.Lock()
	defer m.queues.mu.Unlock()
	if m.queues.path == "" {
		return nil, rest.BadRequest("the server was started without an allocation file")
	}
	file, err := m.loadQueues()
	if err != nil {
		return nil, rest.BadRequest("%v; the earlier settings stay in force", err)
	}
	return file.Warnings, m.update(func() error {
		m.scheduler.Reload(file)
		m.offerDue = true
		m.admissionDue = true
		m.log.Infof("Reloaded %s", m.queues.path)
		return nil
	})
}

// changed waits for two equal readings, so as not to catch an editor half way.
func (f *allocationFile) changed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.seen
	f.seen = f.read()
	return f.seen.equal(before) && !f.seen.equal(f.tried)
}

func (m *Manager) reloadIfChanged() {
	if !m.queues.changed() {
		return
	}
	if _, err := m.reloadQueues(); err != nil {
		m.log.Warn(err)
	}
}
