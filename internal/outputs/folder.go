package outputs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"
)

const folderMode = 0o755

// folder is a Tree on this machine.
type folder struct {
	// open is called for each use, so a folder that is removed and made again is found.
	open func() (*os.Root, error)
	make func() error
	free func() error
	dir  string
	// owner, unless nil, is the only account whose files can be listed and read.
	owner *uint32
}

// NewFolder returns the Tree at a local path.
func NewFolder(dir string) Tree {
	return folder{
		open: func() (*os.Root, error) { return os.OpenRoot(dir) },
		make: func() error { return os.MkdirAll(dir, folderMode) },
		free: func() error { return nil },
		dir:  dir,
	}
}

// FolderOf returns the Tree of a folder that is open, and stays with it whatever becomes
// of its path. Closing the Tree closes root.
func FolderOf(root *os.Root) Tree { return folderOf(root) }

func folderOf(root *os.Root) folder {
	return folder{
		open: func() (*os.Root, error) { return root.OpenRoot(".") },
		make: func() error { return nil },
		free: root.Close,
		dir:  root.Name(),
	}
}

func (f folder) with(ctx context.Context, name string, work func(*os.Root) error) error {
	if err := cmp.Or(ctx.Err(), CheckName(name)); err != nil {
		return err
	}
	root, err := f.open()
	if err != nil {
		return err
	}
	defer root.Close()
	return work(root)
}

// missingUnderFile takes a name under a file, or under a link that leads nowhere inside, to be missing, as it is on HDFS.
func missingUnderFile(err error) error {
	// os.Root does not export its error for a link that leads out.
	if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) || err != nil && strings.HasSuffix(err.Error(), "path escapes from parent") {
		return fmt.Errorf("%w: %w", fs.ErrNotExist, err)
	}
	return err
}

func (f folder) Stat(ctx context.Context, name string) (entry Entry, err error) {
	err = f.with(ctx, name, func(root *os.Root) error {
		entry, err = f.lstat(root, name, name)
		return err
	})
	return entry, missingUnderFile(err)
}

// lstat describes what root knows as local, and the Tree as name.
func (f folder) lstat(root *os.Root, local, name string) (Entry, error) {
	info, err := root.Lstat(local)
	if err != nil {
		return Entry{}, err
	}
	if name != "." && f.hides(info) {
		return Entry{}, fmt.Errorf("%w: %s", fs.ErrNotExist, name)
	}
	entry, ok := Describe(name, info)
	if !ok {
		return Entry{}, fmt.Errorf("%w: %s is no file, folder or link", fs.ErrNotExist, name)
	}
	if entry.Mode == fs.ModeSymlink {
		entry.Target, err = root.Readlink(local)
	}
	return entry, err
}

func (f folder) hides(info fs.FileInfo) bool { return f.owner != nil && ownerOf(info) != *f.owner }

func (f folder) ReadDir(ctx context.Context, name string) (entries []Entry, err error) {
	err = f.with(ctx, name, func(root *os.Root) error {
		// The final "/." refuses a pipe, which would otherwise wait for a writer.
		dir, err := root.OpenRoot(name + "/.")
		if err != nil {
			return err
		}
		defer dir.Close()
		found, err := fs.ReadDir(dir.FS(), ".")
		if err != nil {
			return err
		}
		for _, child := range found {
			entry, err := f.lstat(dir, child.Name(), path.Join(name, child.Name()))
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err != nil {
				return err
			}
			entries = append(entries, entry)
		}
		return nil
	})
	return entries, missingUnderFile(err)
}

func (f folder) Open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	var file *os.File
	err := f.with(ctx, name, func(root *os.Root) error {
		entry, err := f.lstat(root, name, name)
		if err != nil {
			return err
		}
		if !entry.Mode.IsRegular() {
			return fmt.Errorf("%w: %s is not a file", fs.ErrInvalid, name)
		}
		// The name may have become a pipe's by now, and opening that would wait.
		file, err = root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		return err
	})
	if err != nil {
		return nil, missingUnderFile(err)
	}
	info, err := file.Stat()
	if err == nil && f.hides(info) {
		err = fmt.Errorf("%w: %s", fs.ErrNotExist, name)
	}
	if err == nil {
		_, err = file.Seek(offset, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (f folder) Create(ctx context.Context, entry Entry, content io.Reader) error {
	if err := f.make(); err != nil {
		return err
	}
	return f.with(ctx, entry.Name, func(root *os.Root) error {
		err := makeParents(root, entry.Name)
		if err != nil {
			return err
		}
		old, err := root.Lstat(entry.Name)
		switch {
		case err == nil && old.IsDir() && entry.Mode.IsDir():
			return nil
		case err == nil && old.IsDir():
			return fmt.Errorf("%w: %s is a folder", fs.ErrExist, entry.Name)
		case err == nil:
			if err := root.Remove(entry.Name); err != nil {
				return err
			}
		}
		switch entry.Mode {
		case fs.ModeDir:
			err = root.MkdirAll(entry.Name, folderMode)
		case fs.ModeSymlink:
			err = root.Symlink(entry.Target, entry.Name)
		default:
			err = writeFile(ctx, root, entry, content)
		}
		if err != nil {
			return err
		}
		return syncDir(root, path.Dir(entry.Name))
	})
}

func writeFile(ctx context.Context, root *os.Root, entry Entry, content io.Reader) error {
	file, err := root.OpenFile(entry.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, entry.Mode.Perm())
	if err != nil {
		return err
	}
	err = CopyContent(&diskWriter{ctx: ctx, file: file}, entry, content)
	if err == nil {
		err = root.Chtimes(entry.Name, time.Time{}, time.UnixMilli(entry.Modified))
	}
	if err == nil {
		err = file.Sync()
	}
	err = cmp.Or(err, file.Close())
	if err != nil {
		_ = root.Remove(entry.Name) // A part is of no use, and the disk may be full.
	}
	return err
}

// flushEvery is how much a diskWriter lets gather in memory.
const flushEvery = 8 << 20

// diskWriter has the disk work while the content arrives, so that the final Sync has
// little left to wait for.
type diskWriter struct {
	ctx              context.Context
	file             *os.File
	written, flushed int64
}

func (w *diskWriter) Write(data []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := w.file.Write(data)
	w.written += int64(n)
	if w.written-w.flushed >= flushEvery {
		startFlush(w.file, w.flushed, w.written-w.flushed)
		w.flushed = w.written
	}
	return n, err
}

// makeParents makes the folders above a name, so that they survive a crash.
func makeParents(root *os.Root, name string) error {
	parent := path.Dir(name)
	if _, err := root.Lstat(parent); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeParents(root, parent); err != nil {
		return err
	}
	if err := root.Mkdir(parent, folderMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(root, path.Dir(parent))
}

func syncDir(root *os.Root, name string) error {
	dir, err := root.Open(name + "/.")
	if err != nil {
		return err
	}
	defer dir.Close()
	// Some network file systems cannot sync a folder, and need not.
	if err := dir.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

func (f folder) Rename(ctx context.Context, from, to string) error {
	if err := CheckName(to); err != nil {
		return err
	}
	return f.with(ctx, from, func(root *os.Root) error {
		source, err := root.Lstat(from)
		if err != nil {
			return missingUnderFile(err)
		}
		if err := makeParents(root, to); err != nil {
			return err
		}
		old, err := root.Lstat(to)
		switch {
		case err == nil && old.IsDir():
			return fmt.Errorf("%w: %s is a folder", fs.ErrExist, to)
		case err == nil && source.IsDir(): // No file system puts a folder in a file's place.
			if err := root.Remove(to); err != nil {
				return err
			}
		}
		if err := root.Rename(from, to); err != nil {
			return err
		}
		return syncDir(root, path.Dir(to))
	})
}

func (f folder) RemoveAll(ctx context.Context, name string) error {
	err := f.with(ctx, name, func(root *os.Root) error {
		if name == "." {
			return f.removeRoot(root)
		}
		if err := root.RemoveAll(name); err != nil {
			return err
		}
		return syncDir(root, path.Dir(name))
	})
	if errors.Is(missingUnderFile(err), fs.ErrNotExist) {
		return nil
	}
	return err
}

func (f folder) removeRoot(root *os.Root) error {
	children, err := fs.ReadDir(root.FS(), ".")
	if err != nil {
		return err
	}
	for _, child := range children {
		if err := root.RemoveAll(child.Name()); err != nil {
			return err
		}
	}
	return syscall.Rmdir(f.dir)
}

func (f folder) Close() error { return f.free() }
