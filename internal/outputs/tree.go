package outputs

import (
	"context"
	"io"
	"io/fs"
)

// Tree is a folder of outputs on some file system. Names are relative to it, with
// slashes, and "." is the folder itself, which need not exist until something is
// created. A name may hold any bytes that a Linux file's may. None leads outside the
// folder, not even through a link.
//
// Errors match fs.ErrNotExist where that is the cause. A Tree is safe for concurrent use.
type Tree interface {
	// Stat does not follow a link.
	Stat(ctx context.Context, name string) (Entry, error)
	// ReadDir lists what a folder holds, in no order. It leaves out pipes, sockets and devices.
	ReadDir(ctx context.Context, name string) ([]Entry, error)
	// Open reads a file from an offset.
	Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error)
	// Create makes a file, link or folder, with its parents. Only a file has content, of
	// entry.Size bytes. It replaces a file or link, though not in one step, and what it
	// made survives a crash once it returns.
	Create(ctx context.Context, entry Entry, content io.Reader) error
	// Rename moves a file, link or folder in one step, and makes the new name's parents.
	// It replaces a file or link, but no folder.
	Rename(ctx context.Context, from, to string) error
	// RemoveAll removes a name with all that is under it. A missing one is no error.
	RemoveAll(ctx context.Context, name string) error
	// Close frees the Tree's connections.
	Close() error
}

// Entry describes a file, folder or symbolic link.
type Entry struct {
	// Name is its whole name in the Tree.
	Name string
	// Mode is fs.ModeDir, fs.ModeSymlink, Regular or Executable.
	Mode fs.FileMode
	// Size and Modified, in epoch milliseconds, are 0 for all but files. Together they
	// tell one content of a name from another.
	Size, Modified int64
	// Target is where a link points.
	Target string
}

// The modes of files. No other permission is kept.
const (
	Regular    fs.FileMode = 0o644
	Executable fs.FileMode = 0o755
)

// Describe returns the Entry of a local file, folder or link, less a link's Target. It
// returns false for anything else.
func Describe(name string, info fs.FileInfo) (Entry, bool) {
	entry := Entry{Name: name, Mode: info.Mode().Type()}
	if !info.Mode().IsRegular() {
		return entry, entry.Mode == fs.ModeDir || entry.Mode == fs.ModeSymlink
	}
	entry.Size = info.Size()
	entry.Modified = info.ModTime().UnixMilli()
	entry.Mode = Regular
	if info.Mode()&0o100 != 0 {
		entry.Mode = Executable
	}
	return entry, true
}
