// Package tasklog owns the files that hold a task's output: their names, their
// rotation by the executor, their reading by the server, and their cutting on a full disk.
//
// Each run's stream is a sequence of bytes, cut into files that are named for
// the offset at which they begin:
//
//	stdout   stdout.at67108864   stdout.at134217728    run 0
//	stdout.run1   stdout.run1.at67108864               run 1
//
// Files are appended to, cut short and deleted, but never renamed. So an offset means the
// same byte for good, and a listing cannot go stale in a way that misleads.
package tasklog

import (
	"strconv"
	"strings"
)

// Stream is one of a command's two outputs.
type Stream string

// The streams.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// ExecutorLog is the file that holds the executor's own messages.
const ExecutorLog = "executor.log"

// LeastKept is how much of a stream's start and end stays, however little room there is.
const LeastKept = 256 << 10

const (
	runMark    = ".run"
	offsetMark = ".at"
)

// Name is the first file of a run's stream.
func Name(run int, stream Stream) string {
	if run == 0 {
		return string(stream)
	}
	return string(stream) + runMark + strconv.Itoa(run)
}

func segmentName(run int, stream Stream, start int64) string {
	if start == 0 {
		return Name(run, stream)
	}
	return Name(run, stream) + offsetMark + strconv.FormatInt(start, 10)
}

// segmentStart returns the offset at which a file begins, if it is of that run and stream.
func segmentStart(name string, run int, stream Stream) (int64, bool) {
	digits := strings.TrimPrefix(name, Name(run, stream)+offsetMark)
	start, err := strconv.ParseUint(digits, 10, 62)
	if err != nil {
		start = 0
	}
	return int64(start), name == segmentName(run, stream, int64(start))
}

// Segment is the file of a run's stream that begins at an offset. ExecutorLog counts as a
// stream of run 0.
type Segment struct {
	Run    int
	Stream Stream
	Start  int64
}

// Name is the name of the file.
func (s Segment) Name() string { return segmentName(s.Run, s.Stream, s.Start) }

// ParseName reports whether a file belongs to a stream, and where.
func ParseName(name string) (Segment, bool) {
	first, _, _ := strings.Cut(name, offsetMark)
	stream, digits, _ := strings.Cut(first, runMark)
	run, _ := strconv.ParseUint(digits, 10, 31) // A bad number does not give the same name back.
	segment := Segment{Run: int(run), Stream: Stream(stream)}
	start, ok := segmentStart(name, segment.Run, segment.Stream)
	segment.Start = start
	return segment, ok && (segment.Stream == Stdout || segment.Stream == Stderr || stream == ExecutorLog && run == 0)
}
