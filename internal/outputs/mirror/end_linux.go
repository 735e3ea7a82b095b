package mirror

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"time"

	"github.com/heddle/heddle/internal/outputs"
)

// End is how a run's command has ended.
type End struct {
	Succeeded bool
	// KilledAt is when it ended, if its status is that of a signal.
	KilledAt time.Time
	// WorkFiles are the paths of what to keep of the working folder, by name in outputs.WorkDir.
	WorkFiles map[string]string
}

// Stopping is called just before the command is asked to stop.
func (m *Mirror) Stopping() { m.watcher.markOpenFiles(func(w *write) { w.interrupted = true }) }

// Ending is called between the end of the command and the killing of what it has left.
func (m *Mirror) Ending() { m.watcher.markOpenFiles(func(w *write) { w.doomed = true }) }

// CutOff names the files that the last run left half-written, once Follow has returned.
func (m *Mirror) CutOff() []string { return m.cutOff }

// noteEnd sets aside the files whose writing was cut off. The next run gets their last
// whole version in their place.
func (m *Mirror) noteEnd(end End) {
	m.ended = true
	m.aside = map[string]string{}
	for name, local := range end.WorkFiles {
		m.aside[path.Join(outputs.WorkDir, m.Task, name)] = local
	}
	for _, name := range m.watcher.cutOff(end) {
		spoils := m.watcher.wholeVersions(name, end) > 0 || m.settings.Gang && m.watcher.mayBeWhole(name)
		local := m.scratch("cut-off", name)
		if err := move(m.local(name), local); err != nil {
			continue // It is gone already.
		}
		m.cutOff = append(m.cutOff, name)
		m.aside[m.unfinishedName(name)] = local
		m.spoiled = m.spoiled || spoils
		if old, stored := m.committed[name]; stored {
			old.withheld = true
			m.committed[name] = old
			m.has = nil
		}
	}
	m.torn = m.torn || m.spoiled
}

func (m *Mirror) giveUp(ctx context.Context, reason string) error {
	if count := m.salvage(ctx); count > 0 {
		m.has = nil
		return fmt.Errorf("%s; %d smaller files are in %s", reason, count, outputs.UnfinishedDir)
	}
	return errors.New(reason)
}

func (m *Mirror) abandon() error {
	now, err := m.scan()
	if err == nil && m.staging.pending == nil && !now.needsSaving() {
		return nil
	}
	return errors.New("the container was stopped first")
}

func (m *Mirror) droppedError() error {
	if m.dropped == 0 {
		return nil
	}
	return fmt.Errorf("%d of its last changes may belong with files that were lost, so they are in %s", m.dropped, outputs.UnfinishedDir)
}

// endRun leaves the folder so that the next restore is right.
func (m *Mirror) endRun(failure error) {
	m.unpause()
	m.doubtPending()
	m.watcher.close()
	m.staging.dir = ""
	if m.torn || failure != nil && m.settings.Gang {
		m.rollBack = true
		m.has = nil
	}
	_ = os.RemoveAll(m.scratch("cut-off", "")) // It goes with the container otherwise.
}
