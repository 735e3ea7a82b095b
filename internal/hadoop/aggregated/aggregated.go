// Package aggregated reads the logs that NodeManagers move to a shared file system when
// an application ends. Hadoop serves those only through a history server, which many
// clusters lack.
//
// Each node writes one file for each application, in one of two formats. aggregated.go finds
// the files and reads logs from them, tfile.go and ifile.go find the logs in each format, and
// javaobjects.go decodes an IFile's index. settings.go reads where a cluster puts them.
package aggregated

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/base/tasklog"
	"github.com/heddle/heddle/yarn"
)

// FileSystem is where the logs are, as their user sees it.
type FileSystem interface {
	List(ctx context.Context, dir string) ([]fs.FileInfo, error)
	Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error)
}

// Reader finds one user's logs. It remembers the files that it has searched, so it should
// not be kept for long. It is not safe for concurrent use.
type Reader struct {
	Files FileSystem
	// Dir is the user's folder in yarn.nodemanager.remote-app-log-dir.
	Dir string

	// searched holds the containers of each file.
	searched map[string]map[string]Folder
}

// Find returns a container's logs, or an error that matches fs.ErrNotExist.
func (r *Reader) Find(ctx context.Context, container yarn.ContainerID, host string) (*Folder, error) {
	files, err := r.filesOf(ctx, container.Attempt.Application)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		// A file is named for its node's host and port, and for .tmp until it is whole.
		if name := path.Base(file.name); !strings.HasPrefix(name, host+"_") || strings.HasSuffix(name, ".tmp") {
			continue
		}
		folders, err := r.search(ctx, file, container.Attempt.Application)
		if err != nil {
			return nil, fmt.Errorf("read the aggregated logs in %s: %w", file.name, err)
		}
		if folder, found := folders[container.String()]; found {
			return &folder, nil
		}
	}
	return nil, fmt.Errorf("the logs of %s are not under %s: %w", container, r.Dir, fs.ErrNotExist)
}

// buckets is how many folders Hadoop 3.3 and later deal applications into.
const buckets = 10_000

// filesOf looks in each of the user's folders, since their names depend on Hadoop's
// release and settings: logs, logs-tfile, bucket-logs-tfile.
func (r *Reader) filesOf(ctx context.Context, application yarn.ApplicationID) (files []nodeFile, err error) {
	layouts, err := r.Files.List(ctx, r.Dir)
	if err != nil {
		return nil, err
	}
	for _, layout := range layouts {
		dir := path.Join(r.Dir, layout.Name())
		if strings.HasPrefix(layout.Name(), "bucket") {
			dir = path.Join(dir, fmt.Sprintf("%04d", application.Sequence%buckets))
		}
		dir = path.Join(dir, application.String())
		listed, err := r.Files.List(ctx, dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && layout.IsDir() {
			return nil, err
		}
		for _, file := range listed {
			if file.Mode().IsRegular() {
				files = append(files, nodeFile{r.Files, path.Join(dir, file.Name()), file.Size()})
			}
		}
	}
	return files, nil
}

// search returns the containers of a file.
func (r *Reader) search(ctx context.Context, file nodeFile, application yarn.ApplicationID) (folders map[string]Folder, err error) {
	if folders, known := r.searched[file.name]; known {
		return folders, nil
	}
	mark := markOf(application)
	indexed, err := file.isIFile(ctx, mark)
	switch {
	case err != nil:
	case indexed:
		folders, err = file.searchIFile(ctx, mark)
	default:
		folders, err = file.searchTFile(ctx)
	}
	if err != nil {
		return nil, err
	}
	if r.searched == nil {
		r.searched = map[string]map[string]Folder{}
	}
	r.searched[file.name] = folders
	return folders, nil
}

const maxLogs = 10_000

type logFile struct {
	tasklog.File
	block block
	// position is where the content starts: in a TFile, within its record's value.
	position int64
}

// Folder is one container's logs, and a tasklog.Folder. Reads are cheapest in the order of
// its list, since each goes on from the one before. Close it after use.
type Folder struct {
	file nodeFile
	// key names the record of a TFile that holds all of the logs. In an IFile each is a block.
	key  string
	logs []logFile

	// value is the open content of a block, if any, which has been read up to position.
	value    *decoder
	block    block
	position int64
	closed   bool
}

// List implements tasklog.Folder.
func (f *Folder) List(context.Context) ([]tasklog.File, error) {
	files := make([]tasklog.File, len(f.logs))
	for i, log := range f.logs {
		files[i] = log.File
	}
	return files, nil
}

// OpenRange implements tasklog.Folder. What it returns outlasts Close.
func (f *Folder) OpenRange(ctx context.Context, name string, offset, _ int64) (io.ReadCloser, error) {
	i := slices.IndexFunc(f.logs, func(log logFile) bool { return log.Name == name })
	if i < 0 {
		return nil, fs.ErrNotExist
	}
	start := f.logs[i].position + offset
	if f.value == nil || f.value.err != nil || f.block != f.logs[i].block || start < f.position {
		if err := f.rewind(ctx, f.logs[i].block); err != nil {
			return nil, err
		}
	}
	f.value.skip(start - f.position)
	if err := f.value.err; err != nil {
		f.release()
		return nil, err
	}
	borrowed := &loan{folder: f, value: f.value, block: f.block, position: start}
	f.value = nil
	return borrowed, nil
}

// loan reads a Folder's open record, and gives it back for the next read to go on from.
type loan struct {
	folder   *Folder
	value    *decoder
	block    block
	position int64
}

func (l *loan) Read(into []byte) (int, error) {
	n, err := l.value.Read(into)
	l.position += int64(n)
	l.value.fail(err)
	return n, err
}

func (l *loan) Close() error {
	if l.folder.closed {
		return l.value.Close()
	}
	l.folder.release()
	l.folder.value = l.value
	l.folder.block = l.block
	l.folder.position = l.position
	return nil
}

func (f *Folder) rewind(ctx context.Context, to block) error {
	f.release()
	f.block = to
	f.position = 0
	d, err := f.file.open(ctx, to)
	if err != nil || f.key == "" {
		f.value = d
		return err
	}
	for d.err == nil {
		key, value := d.record()
		if key == f.key {
			f.value = value
			return nil
		}
		_, err := io.Copy(io.Discard, value)
		d.fail(err)
	}
	return errors.Join(d.err, d.Close())
}

// Close releases the file. Each later read opens it for itself.
func (f *Folder) Close() {
	f.closed = true
	f.release()
}

func (f *Folder) release() {
	if f.value != nil {
		_ = f.value.Close() // It was only read.
		f.value = nil
	}
}
