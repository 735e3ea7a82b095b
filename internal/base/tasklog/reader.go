package tasklog

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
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
	// OpenRange reads from offset. The caller takes at most length bytes, which lie within the
	// size that List gave, though the file may since have grown or gone.
	OpenRange(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error)
}

// ReadRange returns the whole of a range that Folder.OpenRange takes.
func ReadRange(ctx context.Context, folder Folder, name string, offset, length int64) ([]byte, error) {
	content, err := folder.OpenRange(ctx, name, offset, length)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	data := make([]byte, length)
	_, err = io.ReadFull(content, data)
	return data, err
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
func (d Dir) Open(name string) (*os.File, error) { return d.open(name, os.O_RDONLY) }

func (d Dir) open(name string, access int) (*os.File, error) {
	folder, err := os.Stat(string(d))
	if err != nil {
		return nil, err
	}
	missing := &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	if name != filepath.Base(name) {
		return nil, missing
	}
	file, err := os.OpenFile(filepath.Join(string(d), name), access|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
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

// OpenRange implements Folder.
func (d Dir) OpenRange(_ context.Context, name string, offset, _ int64) (io.ReadCloser, error) {
	file, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
