package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Unpack extracts a zip, or a plain or compressed tar, into dir, which it creates.
// As with tar and unzip, an absolute name lands inside dir.
//
// Permissions, times and links are kept, as a packed Python environment needs.
// A symbolic link may point anywhere, as a venv's python does, but nothing is
// written through one that leaves dir. Devices and set-id bits are dropped.
//
// An error that is neither ErrInvalid nor ErrTooLarge is the machine's, such as
// a full disk. After any error dir holds a part of the archive.
func Unpack(ctx context.Context, file, dir string, limits Limits) error {
	source, err := os.Open(file)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	u := unpacker{root: root, budget: Budget{Limits: limits}, buffer: make([]byte, 128<<10), dropped: map[string]bool{}}
	err = readEntries(ctx, cancellable{ctx, source}, info.Size(), func(member entry) error {
		if err := u.extract(member); err != nil {
			return fmt.Errorf("entry %.300q: %w", member.name, err)
		}
		return nil
	})
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil, errors.Is(err, ErrTooLarge), isMachineFault(err):
		return err
	default:
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
}

// isMachineFault reports whether a system call failed because of the machine, as on a
// full disk, and not because of the entries, as when one uses a file for a folder.
func isMachineFault(err error) bool {
	fromEntries := []syscall.Errno{
		syscall.EEXIST, syscall.ENOENT, syscall.ENOTDIR, syscall.EISDIR, syscall.ENOTEMPTY,
		syscall.ELOOP, syscall.ENAMETOOLONG, syscall.EINVAL, syscall.EPERM,
	}
	errno, ok := errors.AsType[syscall.Errno](err)
	return ok && !slices.Contains(fromEntries, errno)
}

// unpacker does all its writing through an os.Root, which is what confines it.
type unpacker struct {
	root   *os.Root
	budget Budget
	buffer []byte
	// dropped are the devices and pipes, to which a hard link may refer.
	dropped map[string]bool
}

func relative(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }

func (u *unpacker) extract(member entry) error {
	if err := u.budget.Spend(member.size); err != nil {
		return err
	}
	name := relative(member.name)
	if !filepath.IsLocal(name) {
		return errors.New("the path leaves the folder")
	}
	if len(name) >= maxPathBytes {
		return fmt.Errorf("the path is longer than %d bytes", maxPathBytes-1)
	}
	switch {
	case member.hardLink:
		if target := relative(member.target); target != name && !u.dropped[target] {
			return u.create(name, func() error { return u.root.Link(target, name) })
		}
	case member.mode.IsDir():
		return u.makeFolder(name, member.mode.Perm())
	case member.mode.Type() == fs.ModeSymlink:
		return u.create(name, func() error { return u.root.Symlink(member.target, name) })
	case member.mode.IsRegular():
		return u.create(name, func() error { return u.writeFile(name, member) })
	default:
		u.dropped[name] = true
	}
	return nil
}

func (u *unpacker) makeFolder(name string, mode fs.FileMode) error {
	info, err := u.root.Lstat(name)
	if err == nil && info.IsDir() {
		return nil
	}
	// The owner keeps full access, or the folder could be neither filled nor removed.
	return u.create(name, func() error { return u.root.Mkdir(name, mode|0o700) })
}

// create makes an entry whose folder may be missing, or whose name an earlier
// entry has, as in a tar that was appended to.
func (u *unpacker) create(name string, attempt func() error) error {
	err := attempt()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = u.makeParents(name)
	case errors.Is(err, fs.ErrExist):
		err = u.root.Remove(name)
	default:
		return err
	}
	if err != nil {
		return err
	}
	return attempt()
}

// makeParents counts each folder that a name only implies, or a small archive of
// deep names could use up the disk's inodes.
func (u *unpacker) makeParents(name string) error {
	parent := path.Dir(name)
	for dir := parent; dir != "."; dir = path.Dir(dir) {
		if _, err := u.root.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err := u.budget.Spend(0); err != nil {
			return err
		}
	}
	return u.root.MkdirAll(parent, 0o755)
}

func (u *unpacker) writeFile(name string, member entry) error {
	file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = u.copyContent(file, member)
	if err := errors.Join(err, file.Chmod(member.mode.Perm()|0o400), file.Close()); err != nil {
		return err
	}
	if member.modified.Unix() <= 0 { // Pack records no times.
		return nil
	}
	// Python trusts a .pyc only while its source has the time that it recorded.
	return u.root.Chtimes(name, member.modified, member.modified)
}

func (u *unpacker) copyContent(file *os.File, member entry) error {
	if member.sparse {
		_, err := io.CopyBuffer(sparseWriter{file}, member.content, u.buffer)
		return errors.Join(err, file.Truncate(member.size))
	}
	// Hiding the file's ReadFrom makes the copy use the one buffer.
	_, err := io.CopyBuffer(struct{ io.Writer }{file}, member.content, u.buffer)
	return err
}

// sparseWriter leaves a hole for a write of zeros.
type sparseWriter struct{ file *os.File }

func (w sparseWriter) Write(data []byte) (int, error) {
	if !isZero(data) {
		return w.file.Write(data)
	}
	_, err := w.file.Seek(int64(len(data)), io.SeekCurrent)
	return len(data), err
}

type cancellable struct {
	ctx  context.Context
	from io.ReaderAt
}

func (c cancellable) ReadAt(p []byte, offset int64) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.from.ReadAt(p, offset)
}
