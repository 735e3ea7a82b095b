package tasklog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// File is a file in a container's log folder.
type File struct {
	Name string
	Size int64
}

// Folder is a container's log folder, wherever it is.
type Folder interface {
	List(ctx context.Context) ([]File, error)
	// ReadRange returns length bytes from offset. The range lies within the size
	// that List gave, though the file may since have grown or gone.
	ReadRange(ctx context.Context, name string, offset, length int64) ([]byte, error)
}

// ErrNoOutput means that the folder has no file of a run's stream: the command
// has not started, or later runs have pushed its output out.
var ErrNoOutput = errors.New("no output is kept for this run")

// Chunk is an unbroken part of a stream.
type Chunk struct {
	Data []byte
	// Offset is where Data begins. It is past the offset asked for when rotation
	// has dropped the bytes between.
	Offset int64
	// Size is the length of the stream so far, dropped bytes included.
	Size int64
}

// Next is the offset from which to read on.
func (c Chunk) Next() int64 { return c.Offset + int64(len(c.Data)) }

// Read returns at most limit bytes of a stream from offset. More is there at
// once if the chunk's Next is below its Size.
func Read(ctx context.Context, folder Folder, run int, stream Stream, offset, limit int64) (Chunk, error) {
	return read(ctx, folder, run, stream, limit, func([]segment) int64 { return max(offset, 0) })
}

// Tail returns at most the last limit bytes of a stream.
func Tail(ctx context.Context, folder Folder, run int, stream Stream, limit int64) (Chunk, error) {
	return read(ctx, folder, run, stream, limit, func(segments []segment) int64 {
		first := len(segments) - 1
		for first > 0 && segments[first-1].end() == segments[first].start {
			first--
		}
		return max(segments[first].start, segments[len(segments)-1].end()-max(limit, 0))
	})
}

type segment struct {
	File
	start int64
}

func (s segment) end() int64 { return s.start + s.Size }

// read tries again with a new listing, since rotation may delete a listed file.
func read(ctx context.Context, folder Folder, run int, stream Stream, limit int64, from func([]segment) int64) (Chunk, error) {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		segments, err := listSegments(ctx, folder, run, stream)
		if err != nil {
			return Chunk{}, err
		}
		chunk, err := readSegments(ctx, folder, segments, from(segments), limit)
		if err == nil || attempt == attempts {
			return chunk, err
		}
	}
}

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

func readSegments(ctx context.Context, folder Folder, segments []segment, offset, limit int64) (Chunk, error) {
	chunk := Chunk{Offset: offset, Size: segments[len(segments)-1].end()}
	for _, s := range segments {
		if s.end() <= chunk.Next() {
			continue
		}
		if s.start > chunk.Next() {
			if len(chunk.Data) > 0 {
				break
			}
			chunk.Offset = s.start
		}
		length := min(s.end()-chunk.Next(), limit-int64(len(chunk.Data)))
		if length <= 0 {
			break
		}
		data, err := folder.ReadRange(ctx, s.Name, chunk.Next()-s.start, length)
		if err != nil {
			return Chunk{}, fmt.Errorf("read %s: %w", s.Name, err)
		}
		chunk.Data = append(chunk.Data, data...)
	}
	return chunk, nil
}

// Dir is a Folder on the local disk.
type Dir string

// List implements Folder.
func (d Dir) List(context.Context) ([]File, error) {
	folder, err := os.Stat(string(d))
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return nil, err
	}
	var files []File
	for _, entry := range entries {
		info, err := entry.Info()
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if info.Mode().IsRegular() && mayHold(folder, info) {
			files = append(files, File{Name: entry.Name(), Size: info.Size()})
		}
	}
	return files, nil
}

// IsOwn reports whether the folder belongs to this process's user.
func (d Dir) IsOwn() bool {
	info, err := os.Stat(string(d))
	return err == nil && ownerOf(info) == os.Geteuid()
}

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// Open opens a file that is really in the folder. That may be another user's, who could leave
// there a pipe, which would block, or a link of either kind to a file that only we may read.
func (d Dir) Open(name string) (*os.File, error) {
	folder, err := os.Stat(string(d))
	if err != nil {
		return nil, err
	}
	missing := &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	if name != filepath.Base(name) {
		return nil, missing
	}
	file, err := os.OpenFile(filepath.Join(string(d), name), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || !mayHold(folder, info) {
		file.Close()
		return nil, cmp.Or(err, error(missing))
	}
	return file, nil
}

// mayHold takes a file in another user's folder to be a log only if it is that user's.
func mayHold(folder, file fs.FileInfo) bool {
	return ownerOf(folder) == os.Geteuid() || ownerOf(folder) == ownerOf(file)
}

// ReadRange implements Folder.
func (d Dir) ReadRange(_ context.Context, name string, offset, length int64) ([]byte, error) {
	file, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, offset, length))
}
