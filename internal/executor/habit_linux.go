package executor

import (
	"cmp"
	"sync"
	"time"

	"github.com/heddle/heddle/internal/executor/runstate"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	// A run has a habit after habitBeats signs of progress, each at least beatGap after the last.
	// So a greeting of many lines counts once.
	habitBeats = 8
	beatGap    = 500 * time.Millisecond
	// A pause before then may be one of loading, which will not recur. It is forgotten once the
	// run has gone on for openingMemory times as long.
	openingMemory = 3
)

// knownPauses are the longest that runs went without progress, and then went on: before they had
// a habit, and after. The latter is 0 if none had one.
type knownPauses struct{ starting, working time.Duration }

// habit learns how long a run goes without progress. It is safe for concurrent use.
type habit struct {
	mu             sync.Mutex
	earlier        knownPauses
	began, first   time.Time
	last, lastBeat time.Time
	beats          int
	// opening is the longest pause before the run had a habit, and longest the longest since.
	opening, longest time.Duration
	openingForgotten time.Time
}

// begin takes what earlier runs have shown. So a restart neither makes a known evaluation look like
// a hang, nor hides a hang that comes before the run has a habit of its own.
func (h *habit) begin(at time.Time, earlier knownPauses) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.began = at
	h.earlier = earlier
}

// note takes a sign of progress. A touch of the progress file may be noted after later output.
func (h *habit) note(at time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	pause := at.Sub(h.last)
	switch {
	case pause <= 0:
		return
	case h.beats >= habitBeats:
		h.longest = max(h.longest, pause)
	case h.beats > 0 && pause > h.opening:
		h.opening = pause
		h.openingForgotten = at.Add(openingMemory * pause)
	}
	h.first = cmp.Or(h.first, at)
	h.last = at
	if at.Sub(h.lastBeat) >= beatGap {
		h.lastBeat = at
		h.beats++
	}
}

// read returns the time of the last progress, or zero, and the longest pause that is to be
// expected, or 0 if neither this run nor an earlier one has a habit.
func (h *habit) read() (last time.Time, usual time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	known := h.known()
	switch {
	case known.working == 0:
		return h.last, 0
	case h.beats < habitBeats:
		return h.last, max(known.working, known.starting)
	case h.last.Before(h.openingForgotten):
		return h.last, max(known.working, h.opening)
	}
	return h.last, known.working
}

// end returns what the next run is to begin with.
func (h *habit) end() knownPauses {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.known()
}

// known adds this run's pauses to the earlier ones. The caller holds mu.
func (h *habit) known() knownPauses {
	known := h.earlier
	known.starting = max(known.starting, h.first.Sub(h.began), h.opening)
	if h.beats >= habitBeats {
		known.working = max(known.working, h.longest, time.Millisecond)
	}
	return known
}

// watchHabit reports the run's first progress, and each lull. Output wakes it only while it waits
// for one of the two to end, so a run that keeps printing costs one look in each LullAfter.
func (r *run) watchHabit(spec *protocol.Spec, began time.Time) {
	// The other ranks of a gang are starting now, and the AM is busy with their reports.
	const settle = 20 * time.Millisecond
	h, file := &r.output.habit, touchWatch{path: r.progressFile(), seen: untouched}
	h.begin(began, r.pauses)
	defer func() { r.pauses = h.end() }()
	for live := pause(r.ctx, settle, nil); live; {
		touched := file.lastTouched()
		h.note(touched)
		last, usual := h.read()
		lull := protocol.Lull{Since: later(began, last), Habit: usual}
		lullAt := lull.Since.Add(protocol.LullAfter)
		if touched.IsZero() {
			lullAt = later(lullAt, began.Add(spec.StartupTimeout))
		}
		isLull := !time.Now().Before(lullAt)

		// Most runs never touch the file, so until one does, the looks at it get ever rarer.
		next := min(settle+time.Since(began)/32, time.Minute)
		if !touched.IsZero() || isLull && usual > 0 {
			next = min(max(time.Since(lull.Since)/8, time.Second), 5*time.Second)
		}
		if !isLull {
			lull = protocol.Lull{}
			next = min(next, time.Until(lullAt))
		}
		r.emit(func(m *runstate.Machine) runstate.Action { return m.Paced(!last.IsZero(), lull) })
		if isLull || last.IsZero() {
			live = pause(r.ctx, next, r.output.resumed)
		} else {
			live = r.pauseAndCatchUp(next)
		}
	}
}
