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
func Copy(ctx context.Context, from, to string) error { return mirror(ctx, from, to, false) }

// Link is Copy with hard links where it can make them. Adding, removing or
// replacing a file then changes one folder, and writing into a file changes both.
func Link(ctx context.Context, from, to string) error { return mirror(ctx, from, to, true) }

// Move renames a folder, or copies it to another disk.
func Move(ctx context.Context, from, to string) error {
	err := os.Rename(from, to)
	if errors.Is(err, syscall.EXDEV) {
		return Copy(ctx, from, to)
	}
	return err
}

func mirror(ctx context.Context, from, to string, hardLinks bool) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		target := to + path[len(from):]
		if hardLinks && entry.Type().IsRegular() && os.Link(path, target) == nil {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return CopyEntry(ctx, path, target, info, info.Mode().Perm())
	})
}

// CopyEntry copies a file or a link, or makes an empty folder for a folder. It
// passes over anything else, such as a socket.
func CopyEntry(ctx context.Context, from, to string, info fs.FileInfo, mode fs.FileMode) error {
	switch info.Mode().Type() {
	case fs.ModeDir:
		return os.Mkdir(to, mode)
	case fs.ModeSymlink:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	case 0:
		return copyFile(ctx, from, to, info, mode)
	}
	return nil
}

// copyFile makes a new file with the given mode, and with the time that info has.
func copyFile(ctx context.Context, from, to string, info fs.FileInfo, mode fs.FileMode) error {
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
