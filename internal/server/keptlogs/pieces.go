package keptlogs

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/google/renameio/v2"

	"github.com/heddle/heddle/internal/base/tasklog"
)

const (
	// pieceBytes is the most that one read has to decompress in vain.
	pieceBytes = 1 << 20
	// smallPieceBytes is the most that is copied again when a line is added.
	smallPieceBytes = 64 << 10
)

// piece is a range of a stream, in a file of a copy or of its original.
type piece struct {
	tasklog.Segment
	size int64
	file string
	// stored is the length of the file.
	stored int64
}

func (p piece) end() int64 { return p.Start + p.size }

func (p piece) compressed() bool { return strings.HasSuffix(p.file, ".gz") }

func (p piece) overlaps(other piece) bool { return p.Start < other.end() && other.Start < p.end() }

func compressedName(segment tasklog.Segment, size int64) string {
	return fmt.Sprintf("%s.%d.gz", segment.Name(), size)
}

// copyDir is the copy of a container's logs, and a tasklog.Folder.
type copyDir string

func (d copyDir) path(name string) string { return filepath.Join(string(d), name) }

func (d copyDir) pieces(ctx context.Context) ([]piece, error) {
	files, err := tasklog.Dir(d).List(ctx)
	var pieces []piece
	for _, file := range files {
		p, name := piece{size: file.Size, file: file.Name, stored: file.Size}, file.Name
		if rest, compressed := strings.CutSuffix(name, ".gz"); compressed {
			digits := filepath.Ext(rest)
			name = strings.TrimSuffix(rest, digits)
			p.size, _ = strconv.ParseInt(strings.TrimPrefix(digits, "."), 10, 64) // Any other file holds nothing.
		}
		if segment, ok := tasklog.ParseName(name); ok {
			p.Segment = segment
			pieces = append(pieces, p)
		}
	}
	return pieces, err
}

func (d copyDir) storedBytes(ctx context.Context) int64 {
	pieces, _ := d.pieces(ctx) // Copying it reports a folder that cannot be read.
	_, _, stored := extent(pieces)
	return stored
}

// copyFolder reads a copy. While a piece is being replaced by a longer one, it goes by the longer.
type copyFolder struct {
	dir    copyDir
	listed map[string]piece
}

func (f *copyFolder) List(ctx context.Context) ([]tasklog.File, error) {
	pieces, err := f.dir.pieces(ctx)
	f.listed = map[string]piece{}
	for _, p := range pieces {
		if p.size >= f.listed[p.Name()].size {
			f.listed[p.Name()] = p
		}
	}
	var files []tasklog.File
	for name, p := range f.listed {
		files = append(files, tasklog.File{Name: name, Size: p.size})
	}
	return files, err
}

func (f *copyFolder) OpenRange(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	p := f.listed[name]
	if !p.compressed() {
		return tasklog.Dir(f.dir).OpenRange(ctx, p.file, offset, length)
	}
	file, err := os.Open(f.dir.path(p.file))
	if err != nil {
		return nil, err
	}
	content, err := decompress(file, p.size, offset)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the kept copy is damaged: %w", err), file.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{content, file}, nil
}

// decompress reads a piece from an offset. It first goes through all of it, since only reading
// to the end has the checksum checked.
func decompress(file *os.File, size, offset int64) (io.Reader, error) {
	fromStart := func() io.Reader { return io.NewSectionReader(file, 0, math.MaxInt64) }
	content, err := gzip.NewReader(fromStart())
	if err != nil {
		return nil, err
	}
	length, err := io.Copy(io.Discard, io.LimitReader(content, pieceBytes+1))
	if err == nil && length != size {
		err = io.ErrUnexpectedEOF
	}
	if err == nil {
		err = content.Reset(fromStart())
	}
	if err == nil {
		_, err = io.CopyN(io.Discard, content, offset)
	}
	return content, err
}

// compressors are reused because each holds a megabyte, and most logs are a few lines.
var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// writeCompressed returns the length of the file.
func (d copyDir) writeCompressed(name string, data []byte) (int64, error) {
	var packed bytes.Buffer
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(&packed)
	_, _ = compressor.Write(data) // A buffer takes all.
	_ = compressor.Close()
	return int64(packed.Len()), writeFile(d.path(name), packed.Bytes())
}

func writeFile(path string, data []byte) error {
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

const stateFile = "state.json"

// copyState says when a container was last copied. Times are epoch milliseconds.
type copyState struct {
	Copied int64 `json:"copied"`
	// Ended and Running are the Container's at that time.
	Ended   int64 `json:"ended"`
	Running bool  `json:"running,omitempty"`
	// Final says that the logs could no longer grow.
	Final bool `json:"final,omitempty"`
	// Cut says that some stream was past its limit.
	Cut bool `json:"cut,omitempty"`
	// Whole says that the copy was made after the container's last write.
	Whole bool `json:"whole,omitempty"`
	// Address is where the container last said that it serves its logs.
	Address string `json:"address,omitempty"`
	// FirstRun is the Container's.
	FirstRun int `json:"firstRun,omitempty"`
}

// state is zero if it is missing or damaged, which has the container copied again.
func (d copyDir) state() (state copyState) {
	if readJSON(d.path(stateFile), &state) != nil {
		return copyState{}
	}
	return state
}

func readJSON(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

func writeJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return writeFile(path, data)
}

func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
