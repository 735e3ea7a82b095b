package cache

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Copy makes a folder that shares nothing with the original. Modes, links and the
// files' times are kept. On XFS and Btrfs the kernel copies no data.
func Copy(ctx context.Context, from, to string) error {
	return mirror(ctx, from, to, func(from, to string, entry fs.DirEntry) error { return copyEntry(ctx, from, to, entry) })
}

// Link is Copy with hard links where it can make them. Adding, removing or
// replacing a file then changes one folder, and writing into a file changes both.
func Link(ctx context.Context, from, to string) error {
	return mirror(ctx, from, to, func(from, to string, entry fs.DirEntry) error {
		if os.Link(from, to) == nil {
			return nil
		}
		return copyEntry(ctx, from, to, entry)
	})
}

// Move renames a folder, or copies it to another disk.
func Move(ctx context.Context, from, to string) error {
	err := os.Rename(from, to)
	if errors.Is(err, syscall.EXDEV) {
		return Copy(ctx, from, to)
	}
	return err
}

func mirror(ctx context.Context, from, to string, file func(from, to string, entry fs.DirEntry) error) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		target := to + path[len(from):]
		switch entry.Type() {
		case fs.ModeDir:
			info, err := entry.Info()
			if err != nil {
				return err
			}
			return os.Mkdir(target, info.Mode().Perm())
		case fs.ModeSymlink:
			text, err := os.Readlink(path)
			if err != nil {
				return err
			}
			return os.Symlink(text, target)
		case 0:
			return file(path, target, entry)
		}
		return nil
	})
}

func copyEntry(ctx context.Context, from, to string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	return CopyFile(ctx, from, to, info, info.Mode().Perm())
}

// CopyFile makes a new file with the given mode, and with the time that info has.
func CopyFile(ctx context.Context, from, to string, info fs.FileInfo, mode fs.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	err = target.Chmod(mode)
	// The kernel does the copying, in steps between which a stop can come.
	for err == nil && ctx.Err() == nil {
		_, err = io.CopyN(target, source, 32<<20)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	if err := errors.Join(err, ctx.Err(), target.Close()); err != nil {
		return err
	}
	return os.Chtimes(to, info.ModTime(), info.ModTime())
}
