package mirror

import (
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/heddle/heddle/internal/outputs"
)

const (
	// heldAfter is how long a file is open before its writer is looked for. A program that is
	// killed just after a shorter write has most likely finished it.
	heldAfter = 100 * time.Millisecond
	// Where the kernel has not told how a writer ended, its file counts as cut off if it was
	// closed less than deathWindow before a signal ended the command.
	deathWindow = 100 * time.Millisecond
)

// writes is the part of a watcher that tells whole files from half-written ones. The kernel
// reports a close alike whether the program asked for it or died.
type writes struct {
	// writing are the files that have been written and not closed.
	writing map[string]*write
	// finished has the event numbers of each file's last closes since the last commit.
	finished map[string][]int
	// lastClosed are the held files that were closed after any other was begun or renamed.
	// A program that goes on to that has finished with them.
	lastClosed map[string]*write
	checking   bool
}

// write is the time from a file's first change to its close.
type write struct {
	began, closed time.Time
	// modified is false for a file that was only created, most likely for a writer to come.
	checked, modified bool
	// writer is set if the file was found open, and is no log.
	writer *process
	// interrupted says that it was open when the command was asked to stop, and doomed when
	// the command had ended. renamed says that it has been renamed since its last change.
	interrupted, doomed, renamed bool
	// passed says that another file was begun while it stayed open after the interruption.
	passed bool
}

func (w *watcher) local(name string) string { return filepath.Join(w.dir, name) }

func (w *watcher) noteWrite(name string, modified bool) {
	if open := w.writing[name]; open != nil {
		open.renamed = false
		open.modified = true
		return
	}
	if !isLog(name) {
		clear(w.lastClosed)
		for _, other := range w.writing {
			other.passed = other.interrupted
		}
		w.writing[name] = &write{began: time.Now(), modified: modified}
		w.checkSoon()
	}
}

func (w *watcher) noteClose(name string) {
	open := w.writing[name]
	delete(w.writing, name)
	if open == nil || !open.modified && open.writer == nil {
		return
	}
	if open.writer != nil {
		open.closed = time.Now()
		open.writer.look()
		w.lastClosed[name] = open
	}
	closes := w.finished[name]
	w.finished[name] = append(closes[max(0, len(closes)-2):], w.count)
}

func (w *watcher) renameWrites(from, to string) {
	clear(w.lastClosed)
	for name, open := range maps.Clone(w.writing) {
		if outputs.Within(name, from) {
			delete(w.writing, name)
			open.renamed = true
			w.writing[to+name[len(from):]] = open
		}
	}
	// A file that is renamed into place is a whole version of its new name.
	if closes := w.finished[from]; closes != nil {
		delete(w.finished, from)
		w.finished[to] = append(w.finished[to][max(0, len(w.finished[to])-2):], w.count)
	}
}

func (w *watcher) forgetWrites(count int) {
	for name, closes := range w.finished {
		w.finished[name] = slices.DeleteFunc(closes, func(number int) bool { return number <= count })
		if len(w.finished[name]) == 0 {
			delete(w.finished, name)
		}
	}
}

func (w *watcher) checkSoon() {
	if !w.checking {
		w.checking = true
		time.AfterFunc(heldAfter, w.checkWrites)
	}
}

// checkWrites finds the writers of the files that have been open for a while.
func (w *watcher) checkWrites() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.drain()
	w.checking = false
	var open openFiles
	for name, write := range w.writing {
		switch {
		case write.checked || w.fd < 0:
		case time.Since(write.began) < heldAfter*9/10:
			w.checkSoon()
		case open == nil:
			open = w.openFiles()
			fallthrough
		default:
			w.check(name, open)
		}
	}
}

// check returns the write if its file is open and may be half-written.
func (w *watcher) check(name string, open openFiles) *write {
	write := w.writing[name]
	write.checked = true
	if !open[name].unfinished {
		return nil
	}
	if write.writer == nil {
		write.writer = follow(open[name].pid)
	}
	return write
}

// markOpenFiles marks the writes that are under way.
func (w *watcher) markOpenFiles(mark func(*write)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.drain()
	if len(w.writing) == 0 {
		return
	}
	open := w.openFiles()
	for name := range w.writing {
		if write := w.check(name, open); write != nil {
			mark(write)
		}
	}
}

// wholeVersions counts those that a file has had since the last commit, up to three.
func (w *watcher) wholeVersions(name string, end End) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.broken(name, end) {
		return len(w.finished[name]) - 1
	}
	return len(w.finished[name])
}

func (w *watcher) wasFinished(name string) bool { return w.wholeVersions(name, End{}) > 0 }

func (w *watcher) wasRewritten(name string) bool { return w.wholeVersions(name, End{}) > 1 }

// isChurning reports whether an open file has had several whole versions, and was only just begun anew.
func (w *watcher) isChurning(name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	open := w.writing[name]
	return len(w.finished[name]) > 1 && open != nil && time.Since(open.began) < heldAfter
}

// seemsDone reports whether an open file is whole all the same. A worker that was forked
// while it was being written keeps it open.
func (w *watcher) seemsDone(name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	open := w.writing[name]
	return open != nil && open.renamed || isWholeZip(w.local(name))
}

// isBroken reports whether a file's writing was cut off, though the command goes on.
func (w *watcher) isBroken(name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.broken(name, End{})
}

func (w *watcher) broken(name string, end End) bool {
	write := w.lastClosed[name]
	if write == nil || write.renamed || isDatabase(name) {
		return false
	}
	killed := false
	switch write.writer.fate() {
	case signalled:
		killed = !end.Succeeded // A script that succeeds has ended that writer on purpose.
	case unknown:
		killed = !end.KilledAt.IsZero() && write.closed.After(end.KilledAt.Add(-deathWindow))
	}
	if killed || write.doomed {
		return !isWholeZip(w.local(name))
	}
	// A handler may end a write by an exception, which closes the file as if it were done.
	return write.interrupted && !endsLine(w.local(name))
}

// mayBeWhole reports whether a broken file may be a shard that its rank went on to finish after
// the stop. Another rank may then have written a marker, which must not be saved without it.
func (w *watcher) mayBeWhole(name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	write := w.lastClosed[name]
	return w.broken(name, End{}) && write.interrupted && !write.passed && !write.doomed && write.writer.fate() != signalled && !isText(w.local(name))
}

// cutOff returns the files whose writing was cut off, once no process is left.
func (w *watcher) cutOff(end End) (names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.drain()
	for _, name := range slices.Sorted(maps.Keys(w.lastClosed)) {
		if w.broken(name, end) {
			names = append(names, name)
		}
	}
	return names
}
