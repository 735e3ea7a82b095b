package executor

import (
	"cmp"
	"os"
	"time"

	"github.com/heddle/heddle/internal/executor/runstate"
	"github.com/heddle/heddle/internal/protocol"
)

// untouched is the progress file's time until the command sets it.
var untouched = time.Unix(0, 0)

func resetProgressFile(path string) error {
	if err := os.WriteFile(path, nil, 0o644); err != nil {
		return err
	}
	return os.Chtimes(path, untouched, untouched)
}

// progress is what is known of a run's progress. A zero time means never.
type progress struct {
	progressTimeout, startupTimeout time.Duration
	began, written, touched         time.Time
}

func (p progress) last() time.Time { return later(p.began, later(p.written, p.touched)) }

// silentAt is when the run counts as silent unless it shows progress, or the zero
// time if it never will. Output does not end the startup, since a program prints
// its greeting long before its slow first step.
func (p progress) silentAt() time.Time {
	startupEnd := p.began.Add(p.startupTimeout)
	switch {
	case p.progressTimeout > 0 && p.touched.IsZero():
		return later(p.last().Add(p.progressTimeout), startupEnd)
	case p.progressTimeout > 0:
		return p.last().Add(p.progressTimeout)
	case p.written.IsZero() && p.touched.IsZero():
		return startupEnd
	default:
		return time.Time{}
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// watchProgress follows the run's signs of progress until it ends.
func (r *run) watchProgress(spec *protocol.Spec, began time.Time) {
	if spec.ProgressTimeout > 0 || spec.StartupTimeout > 0 {
		r.watchers.Go(func() { r.watchTimeouts(spec, began) })
	}
	r.watchHabit(spec, began)
}

// watchTimeouts sleeps until the run could be silent, and polls only while it is.
func (r *run) watchTimeouts(spec *protocol.Spec, began time.Time) {
	p := progress{progressTimeout: spec.ProgressTimeout, startupTimeout: spec.StartupTimeout, began: began}
	timeout := cmp.Or(spec.ProgressTimeout, spec.StartupTimeout)
	file := touchWatch{path: r.progressFile(), seen: untouched}
	var suspended bool
	var scanned time.Time
	for {
		p.written = r.output.lastWritten()
		p.touched = file.lastTouched()
		silentAt := p.silentAt()
		if silentAt.IsZero() || time.Now().Before(silentAt) {
			r.emit(func(m *runstate.Machine) runstate.Action { return m.Silent(0, false) })
			scanned = time.Time{}
			// A touch during the startup brings silentAt forward.
			if silentAt.IsZero() || !r.pauseAndCatchUp(min(time.Until(silentAt), timeout)) {
				return
			}
			continue
		}
		// Some ranks never print and so stay in this branch, and reading the process table is costly.
		// Twice per timeout is often enough for the AM to know of a stopped process by the time the
		// whole gang is silent.
		if time.Since(scanned) >= timeout/2 {
			suspended = r.keeper.Suspended()
			scanned = time.Now()
		}
		r.emit(func(m *runstate.Machine) runstate.Action { return m.Silent(p.last().UnixMilli(), suspended) })
		if !pause(r.ctx, min(timeout/4, time.Second), r.output.written) {
			return
		}
	}
}

// pauseAndCatchUp is pause for a run that shows progress. If the executor was suspended
// meanwhile, the command's output waits unread in its pipes, and must be read before the
// run is judged.
func (r *run) pauseAndCatchUp(length time.Duration) bool {
	const slack = time.Second
	due := time.Now().Add(length)
	if !pause(r.ctx, length, nil) {
		return false
	}
	return time.Since(due) < slack || pause(r.ctx, slack, nil)
}

// touchWatch follows a file's modification time.
type touchWatch struct {
	path          string
	seen, touched time.Time
}

// lastTouched is when the file last changed. A file server's clock may be ahead, so a time in
// the future counts as the moment when it was first seen.
func (w *touchWatch) lastTouched() time.Time {
	if info, err := os.Stat(w.path); err == nil && !info.ModTime().Equal(w.seen) {
		w.seen = info.ModTime()
		now := time.Now()
		w.touched = later(w.touched, now.Add(-max(now.Sub(w.seen), 0)))
	}
	return w.touched
}
