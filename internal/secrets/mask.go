package secrets

import (
	"bytes"
	"slices"
	"strings"
)

// Masked stands for any stretch of text that belongs to a secret.
const Masked = "***"

// minLineBytes keeps such lines of a key file as "{" from being masked wherever they occur.
const minLineBytes = 8

// Mask hides values in text. A nil Mask hides nothing.
type Mask struct{ patterns [][]byte }

// NewMask hides each value as it is, in its escaped forms, and line by line, since
// programs put a time or a rank before each line. It is nil if there is nothing to hide.
func NewMask(values ...string) *Mask {
	var patterns []string
	for _, value := range values {
		value = strings.TrimSpace(value) // A value that was read from a file is mostly used without its line end.
		if value == "" {
			continue
		}
		patterns = append(patterns, value)
		patterns = append(patterns, escapedForms(value)...)
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= minLineBytes {
				patterns = append(patterns, line)
			}
		}
	}
	if len(patterns) == 0 {
		return nil
	}
	slices.Sort(patterns)
	mask := &Mask{}
	for _, pattern := range slices.Compact(patterns) {
		mask.patterns = append(mask.patterns, []byte(pattern))
	}
	return mask
}

// Text masks a whole text.
func (m *Mask) Text(text string) string {
	stream := m.Stream()
	shown := string(stream.Next([]byte(text)))
	return shown + string(stream.Flush())
}

// Stream returns a filter for text that comes in pieces.
func (m *Mask) Stream() *Stream { return &Stream{mask: m} }

// Stream masks text however it is cut into pieces, by holding back what may be the start of a
// secret. What its methods return is valid until the next call.
type Stream struct {
	mask *Mask
	// held is the text that has yet to be returned, and hidden marks its bytes that belong to a secret.
	held   []byte
	hidden []bool
	// masking says that Masked was the last thing returned.
	masking bool
	out     []byte
}

// Next takes a piece, and returns what can be shown by now.
func (s *Stream) Next(piece []byte) []byte {
	if s.mask == nil {
		return piece
	}
	s.held = append(s.held, piece...)
	s.hidden = append(s.hidden, make([]bool, len(piece))...)
	settled := len(s.held)
	for _, pattern := range s.mask.patterns {
		s.hide(pattern)
		settled = min(settled, unfinished(s.held, pattern))
	}
	return s.release(settled)
}

// Flush returns what was held back.
func (s *Stream) Flush() []byte { return s.release(len(s.held)) }

// hide marks every occurrence, since two may overlap.
func (s *Stream) hide(pattern []byte) {
	for start, marked := 0, 0; ; start++ {
		offset := bytes.Index(s.held[start:], pattern)
		if offset < 0 {
			return
		}
		start += offset
		for marked = max(marked, start); marked < start+len(pattern); marked++ {
			s.hidden[marked] = true
		}
	}
}

// unfinished is where the longest end of text begins that is only the start of pattern.
func unfinished(text, pattern []byte) int {
	for start := max(len(text)-len(pattern)+1, 0); start < len(text); start++ {
		if text[start] == pattern[0] && bytes.HasPrefix(pattern, text[start:]) {
			return start
		}
	}
	return len(text)
}

func (s *Stream) release(length int) []byte {
	s.out = s.out[:0]
	for start := 0; start < length; {
		hidden, end := s.hidden[start], length
		if change := slices.Index(s.hidden[start:length], !hidden); change >= 0 {
			end = start + change
		}
		if !hidden {
			s.out = append(s.out, s.held[start:end]...)
		} else if !s.masking {
			s.out = append(s.out, Masked...)
		}
		s.masking = hidden
		start = end
	}
	s.held = slices.Delete(s.held, 0, length)
	s.hidden = slices.Delete(s.hidden, 0, length)
	return s.out
}
