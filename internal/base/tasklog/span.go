package tasklog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
)

// ErrNoOutput means that the folder has no file of a run's stream: the command
// has not started, or later runs have pushed its output out.
var ErrNoOutput = errors.New("no output is kept for this run")

// Span is an unbroken part of a stream, open for reading. It holds none of it in memory.
type Span struct {
	// Offset is where it begins. It is past the offset asked for when rotation
	// has dropped the bytes between.
	Offset int64
	Length int64
	// Size is the length of the stream so far, dropped bytes included.
	Size int64

	ctx    context.Context
	folder Folder
	// unread is what is left of each file, and open reads the first of them unless it is nil.
	unread []fileRange
	open   io.ReadCloser
	// moved says that open has given something.
	moved bool
}

type fileRange struct {
	name           string
	offset, length int64
}

// Next is the offset from which to read on. More is there at once if it is below Size.
func (s *Span) Next() int64 { return s.Offset + s.Length }

// Open returns at most limit bytes of a stream from offset. A negative offset counts from the
// end, and reaches back over no gap. The context lasts until the Span is closed.
func Open(ctx context.Context, folder Folder, run int, stream Stream, offset, limit int64) (*Span, error) {
	// Rotation may delete a listed file, so a failure is worth a new listing.
	const attempts = 3
	for attempt := 1; ; attempt++ {
		span, err := Find(ctx, folder, run, stream, offset, limit)
		if err != nil {
			return nil, err
		}
		err = span.start()
		if err == nil {
			return span, nil
		}
		if attempt == attempts {
			return nil, err
		}
	}
}

// Find is Open for a span that may not be wanted: it only lists the folder, until it is read.
func Find(ctx context.Context, folder Folder, run int, stream Stream, offset, limit int64) (*Span, error) {
	segments, err := listSegments(ctx, folder, run, stream)
	if err != nil {
		return nil, err
	}
	span := &Span{ctx: ctx, folder: folder}
	span.cover(segments, offset, limit)
	return span, nil
}

type segment struct {
	File
	start int64
}

func (s segment) end() int64 { return s.start + s.Size }

// listSegments returns at least one segment, in order.
func listSegments(ctx context.Context, folder Folder, run int, stream Stream) ([]segment, error) {
	files, err := folder.List(ctx)
	if err != nil {
		return nil, err
	}
	var segments []segment
	for _, file := range files {
		if start, ok := segmentStart(file.Name, run, stream); ok {
			segments = append(segments, segment{file, start})
		}
	}
	if len(segments) == 0 {
		return nil, ErrNoOutput
	}
	slices.SortFunc(segments, func(a, b segment) int { return cmp.Compare(a.start, b.start) })
	return segments, nil
}

// lastGapEnd is where the unbroken end of a stream begins.
func lastGapEnd(segments []segment) int64 {
	first := len(segments) - 1
	for first > 0 && segments[first-1].end() == segments[first].start {
		first--
	}
	return segments[first].start
}

func (s *Span) cover(segments []segment, offset, limit int64) {
	s.Size = segments[len(segments)-1].end()
	s.Offset = offset
	if offset < 0 {
		s.Offset = max(lastGapEnd(segments), s.Size+offset)
	}
	for _, file := range segments {
		if file.end() <= s.Next() {
			continue
		}
		if file.start > s.Next() {
			if s.Length > 0 {
				return
			}
			s.Offset = file.start
		}
		length := min(file.end()-s.Next(), limit-s.Length)
		if length <= 0 {
			return
		}
		s.unread = append(s.unread, fileRange{file.Name, s.Next() - file.start, length})
		s.Length += length
	}
}

// start opens the first file, and checks that the second is there. Rotation takes the oldest
// first, but spares a run's first, so one of these two is the next to go.
func (s *Span) start() error {
	if len(s.unread) > 1 {
		second := Span{ctx: s.ctx, folder: s.folder, unread: s.unread[1:]}
		if err := second.openNext(); err != nil {
			return err
		}
		second.Close()
	}
	return s.openNext()
}

func (s *Span) openNext() error {
	if s.open != nil || len(s.unread) == 0 {
		return nil
	}
	next := s.unread[0]
	open, err := s.folder.OpenRange(s.ctx, next.name, next.offset, next.length)
	if err != nil {
		return fmt.Errorf("read %s: %w", next.name, err)
	}
	s.open = open
	s.moved = false
	return nil
}

// Read opens a file again that fails after it has given something, since a NodeManager does
// not wait for a slow reader.
func (s *Span) Read(into []byte) (n int, err error) {
	for n == 0 && len(into) > 0 {
		if len(s.unread) == 0 {
			return 0, io.EOF
		}
		if err := s.openNext(); err != nil {
			return 0, err
		}
		file := &s.unread[0]
		n, err = s.open.Read(into[:min(int64(len(into)), file.length)])
		file.offset += int64(n)
		file.length -= int64(n)
		s.moved = s.moved || n > 0
		switch {
		case file.length == 0:
			s.unread = s.unread[1:]
			s.Close()
		case err == nil:
		case s.moved:
			s.Close()
		case errors.Is(err, io.EOF):
			return 0, fmt.Errorf("read %s: %w", file.name, io.ErrUnexpectedEOF)
		default:
			return 0, fmt.Errorf("read %s: %w", file.name, err)
		}
	}
	return n, nil
}

// Close releases the file that is being read. A later Read opens it again.
func (s *Span) Close() {
	if s.open != nil {
		_ = s.open.Close() // It was only read.
		s.open = nil
	}
}
