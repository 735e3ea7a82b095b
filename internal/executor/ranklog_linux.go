package executor

import (
	"bytes"
	"io"
	"strconv"
	"sync"
	"time"
)

// partialLineTime is how long the start of a line waits for its end. Python writes
// one line in several pieces, but a progress bar never ends its own.
const partialLineTime = 250 * time.Millisecond

func rankLabel(rank int) string { return "[rank " + strconv.Itoa(rank) + "] " }

// sharedLog is one stream's log, to which several processes write whole lines.
type sharedLog struct {
	mu   sync.Mutex
	sink io.Writer
	// open is the writer of a last line that has no end yet, or nil.
	open *rankWriter
	// labelled says that this line has its label since the last carriage return.
	labelled bool
	buffer   []byte
}

// rankWriter puts a process's rank before each of its lines. The log's lock guards it.
type rankWriter struct {
	log     *sharedLog
	label   string
	partial []byte
	timer   *time.Timer
}

func (w *rankWriter) Write(data []byte) (int, error) {
	w.log.mu.Lock()
	defer w.log.mu.Unlock()
	w.partial = append(w.partial, data...)
	whole := bytes.LastIndexByte(w.partial, '\n') + 1
	if len(w.partial)-whole > chunkBytes {
		whole = len(w.partial)
	}
	err := w.emit(whole)
	if len(w.partial) > 0 && w.timer == nil {
		w.timer = time.AfterFunc(partialLineTime, w.flush)
	}
	return len(data), err
}

// flush gives up waiting for the end of a line.
func (w *rankWriter) flush() {
	w.log.mu.Lock()
	defer w.log.mu.Unlock()
	_ = w.emit(len(w.partial)) // The next Write meets the same fault, and reports it.
}

// emit moves the first bytes of partial to the log.
func (w *rankWriter) emit(length int) error {
	if length == 0 {
		return nil
	}
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
	log := w.log
	log.buffer = log.buffer[:0]
	if log.open != nil && log.open != w {
		log.add(w, []byte("\n"))
	}
	for text := w.partial[:length]; len(text) > 0; {
		end := bytes.IndexAny(text, "\r\n") + 1
		if end == 0 {
			end = len(text)
		}
		// After a carriage return a terminal draws over the label, so the text that follows
		// is labelled again. A lone CR or LF has no text, and gets no label.
		onlyEnds := text[0] == '\r' || text[0] == '\n' && log.open != nil
		if !log.labelled && !onlyEnds {
			log.buffer = append(log.buffer, w.label...)
		}
		log.add(w, text[:end])
		text = text[end:]
	}
	w.partial = append(w.partial[:0], w.partial[length:]...)
	_, err := log.sink.Write(log.buffer)
	return err
}

func (l *sharedLog) add(writer *rankWriter, piece []byte) {
	l.buffer = append(l.buffer, piece...)
	last := piece[len(piece)-1]
	l.labelled = last != '\r' && last != '\n'
	l.open = writer
	if last == '\n' {
		l.open = nil
	}
}
