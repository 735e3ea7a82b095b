package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/internal/base/text"
)

const (
	// maxLineBytes is the longest line that is held back until its end comes.
	maxLineBytes = 64 << 10
	// redrawPause is how often a progress bar, which never ends its line, is shown.
	redrawPause = 2 * time.Second
	// maxTailBytes is how far back --tail looks.
	maxTailBytes = 16 << 20
)

// logStream is one log of one attempt, and how much of it has been shown.
type logStream struct {
	name        client.Stream
	offset      int64
	begun, done bool
	// tail is the number of lines before the end to begin at, or nil for the start.
	tail *int
	// pending is a line that has not ended yet.
	pending []byte
	redrawn time.Time
	// warnings are the server's about the latest chunk, and warned says that some have been shown.
	warnings []string
	warned   bool
}

// lineWriter is where a log goes: a line at a time through render or, if that is nil, as it is.
type lineWriter struct {
	io.Writer
	render renderer
}

// renderer appends a line, which has no line end, to out.
type renderer func(out, line []byte) []byte

func prefixed(prefix string) renderer {
	return func(out, line []byte) []byte { return append(append(append(out, prefix...), line...), '\n') }
}

// logLine is a line of `heddle logs -o json`.
type logLine struct {
	Role    string        `json:"taskRoleName,omitempty"`
	Index   *int          `json:"taskIndex,omitempty"`
	Attempt *int          `json:"taskAttempt,omitempty"`
	Stream  client.Stream `json:"stream"`
	Text    string        `json:"text"`
}

func jsonLines(origin logLine) renderer {
	return func(out, line []byte) []byte {
		origin.Text = string(line)
		encoded, _ := json.Marshal(origin) // It holds only strings and numbers.
		return append(append(out, encoded...), '\n')
	}
}

type fetcher func(client.LogOptions) (client.LogChunk, error)

// copy shows the next chunk or, with toEnd, all that there is now.
func (s *logStream) copy(to lineWriter, fetch fetcher, toEnd bool) (grew bool, err error) {
	for !s.done {
		chunk, err := s.fetch(fetch)
		if err != nil {
			return grew, err
		}
		data := chunk.Data
		if lost := chunk.Offset - s.offset; lost > 0 {
			data = append(fmt.Appendf(nil, "[%s of this log were rotated away]\n", text.Size(lost)), data...)
		}
		s.offset = chunk.Next()
		s.warnings = chunk.Warnings
		s.begun = true
		s.done = chunk.Complete
		grew = grew || len(data) > 0
		atEnd := s.done || len(chunk.Data) == 0
		if to.render != nil {
			data = s.lines(to.render, data, s.done || toEnd && atEnd)
		}
		if len(data) > 0 {
			_, _ = to.Write(data) // If the pipe is closed, SIGPIPE ends the command.
		}
		if !toEnd || atEnd {
			break
		}
	}
	return grew, nil
}

// warn tells, once, why a log may lack a part.
func (s *logStream) warn(console *console, whose string) {
	if len(s.warnings) > 0 && !s.warned {
		console.warn(fmt.Sprintf("%s of %s: %s", s.name, whose, strings.Join(s.warnings, "; ")))
		s.warned = true
	}
}

func (s *logStream) fetch(fetch fetcher) (client.LogChunk, error) {
	if s.tail == nil {
		return fetch(client.LogOptions{Stream: s.name, Offset: s.offset, Limit: chunkBytes})
	}
	for reach := int64(16 << 10); ; reach *= 4 {
		chunk, err := fetch(client.LogOptions{Stream: s.name, Offset: -reach, Limit: reach})
		if err != nil {
			return chunk, err
		}
		start, found := startOfTail(chunk.Data, *s.tail)
		if found || chunk.Offset == 0 || reach >= maxTailBytes {
			chunk.Data = chunk.Data[start:]
			chunk.Offset += int64(start)
			s.offset = chunk.Offset
			s.tail = nil
			return chunk, nil
		}
	}
}

// startOfTail is where the last n lines begin, if there are more than n.
func startOfTail(data []byte, n int) (start int, found bool) {
	if n == 0 {
		return len(data), true
	}
	end := len(bytes.TrimSuffix(data, []byte("\n")))
	for range n {
		end = bytes.LastIndexByte(data[:end], '\n')
		if end < 0 {
			return 0, false
		}
	}
	return end + 1, true
}

// lines renders the lines that data completes.
func (s *logStream) lines(render renderer, data []byte, last bool) (out []byte) {
	emit := func(line []byte) {
		// Only the last drawing of a line counts: a carriage return would go back over the prefix.
		line = bytes.TrimRight(line, "\r")
		out = render(out, line[bytes.LastIndexByte(line, '\r')+1:])
	}
	s.pending = append(s.pending, data...)
	rest := s.pending
	for end := bytes.IndexByte(rest, '\n'); end >= 0; end = bytes.IndexByte(rest, '\n') {
		emit(rest[:end])
		rest = rest[end+1:]
	}
	redraw := bytes.LastIndexByte(bytes.TrimRight(rest, "\r"), '\r')
	switch {
	case len(rest) > 0 && last || len(rest) > maxLineBytes:
		emit(rest)
		rest = nil
	case redraw > 0 && time.Since(s.redrawn) > redrawPause:
		emit(rest[:redraw])
		rest = rest[redraw+1:]
		s.redrawn = time.Now()
	}
	s.pending = bytes.Clone(rest)
	return out
}
