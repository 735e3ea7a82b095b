package signs

import (
	"io"
	"strings"
	"sync"
)

// maxCarryBytes is how much of an unfinished line is read again with the next write.
const maxCarryBytes = 1 << 10

// Watch gathers the signs in all the stderr of one run.
type Watch struct {
	patterns Patterns
	hasGPUs  bool
	onSign   func(quotes string)

	mu    sync.Mutex
	found []Sign
}

// Watch calls onSign whenever there is a new sign, with the Quote of each so far on a line
// of its own. Find gives the same signs for that text.
func (patterns Patterns) Watch(hasGPUs bool, onSign func(quotes string)) *Watch {
	return &Watch{patterns: patterns, hasGPUs: hasGPUs, onSign: onSign}
}

// Stream returns a writer for the stderr of one process. It never fails.
func (w *Watch) Stream() io.Writer { return &stream{watch: w} }

func (w *Watch) read(text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	known := len(w.found)
	if known == maxSigns {
		return
	}
	w.found = w.patterns.add(w.found, text, w.hasGPUs)
	if len(w.found) == known {
		return
	}
	var quotes strings.Builder
	for _, found := range w.found {
		quotes.WriteString(found.Quote + "\n")
	}
	w.onSign(quotes.String())
}

type stream struct {
	watch *Watch
	carry string
}

// Write does not wait for the end of a line, which a task that hangs may never write.
func (s *stream) Write(data []byte) (int, error) {
	text := s.carry + string(data)
	s.watch.read(text)
	lineStart := strings.LastIndexByte(text, '\n') + 1
	s.carry = strings.Clone(text[max(lineStart, len(text)-maxCarryBytes):])
	return len(data), nil
}
