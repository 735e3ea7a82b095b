package tasklog

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

const (
	// segmentsPerLimit keeps files small, since a NodeManager serves only the head
	// or the tail of one and so reads half a file to reach its middle.
	segmentsPerLimit = 16
	// maxFiles bounds the files that a command in a crash loop leaves of a stream.
	maxFiles = 256
)

// Writer writes one stream of all of a container's runs, and deletes the oldest
// files to keep their sum within a limit. The first file of the present run
// stays, since how a run began often explains how it ended.
//
// It is not safe for concurrent use.
type Writer struct {
	dir    string
	stream Stream
	limit  int64

	run    int
	offset int64
	// file is the last of kept, or nil if the next byte begins a new one.
	file *os.File
	kept []File
	// Deleting a large file takes long enough to stall the command's writes.
	deleting sync.WaitGroup
}

// NewWriter returns the writer of a stream in a log folder.
func NewWriter(dir string, stream Stream) *Writer {
	return &Writer{dir: dir, stream: stream}
}

// Begin starts a run's stream. A limit of 0 bytes means none.
func (w *Writer) Begin(run int, limit int64) error {
	_ = w.Close() // An earlier run's failure is not this one's.
	if limit <= 0 {
		limit = math.MaxInt64
	}
	w.run = run
	w.offset = 0
	w.limit = max(limit, segmentsPerLimit)
	return w.open()
}

// Write appends to the present run. After an error, such as a full disk, it may
// be called again.
func (w *Writer) Write(data []byte) (int, error) {
	written := 0
	for written < len(data) {
		if w.file == nil {
			if err := w.open(); err != nil {
				return written, err
			}
		}
		last := &w.kept[len(w.kept)-1]
		room := min(w.segmentBytes()-last.Size, int64(len(data)-written))
		n, err := w.file.Write(data[written:][:room])
		written += n
		last.Size += int64(n)
		w.offset += int64(n)
		if err == nil && last.Size == w.segmentBytes() {
			err = w.Close()
		}
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// Close closes the present file, and waits until old ones are deleted.
func (w *Writer) Close() error {
	w.deleting.Wait()
	if w.file == nil {
		return nil
	}
	file := w.file
	w.file = nil
	return file.Close()
}

func (w *Writer) segmentBytes() int64 { return w.limit / segmentsPerLimit }

func (w *Writer) open() error {
	w.makeRoom()
	name := segmentName(w.run, w.stream, w.offset)
	file, err := os.OpenFile(filepath.Join(w.dir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	w.file = file
	w.kept = append(w.kept, File{Name: name})
	return nil
}

// makeRoom deletes files until one more of full size fits.
func (w *Writer) makeRoom() {
	var total int64
	for _, file := range w.kept {
		total += file.Size
	}
	for i := 0; i < len(w.kept) && (total > w.limit-w.segmentBytes() || len(w.kept) >= maxFiles); {
		file := w.kept[i]
		if file.Name == Name(w.run, w.stream) {
			i++
			continue
		}
		total -= file.Size
		w.kept = slices.Delete(w.kept, i, i+1)
		// The command may have deleted the file itself.
		w.deleting.Go(func() { _ = os.Remove(filepath.Join(w.dir, file.Name)) })
	}
}
