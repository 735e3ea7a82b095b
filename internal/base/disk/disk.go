// Package disk keeps Heddle from filling a disk, and working on one that is full.
//
// disk.go measures disks and folders, bounds.go decides which leftovers must go, sweeper.go
// removes those of one folder, and spares.go replaces small files when there is no room.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ErrFull is for a write that is refused before the disk itself would refuse it.
var ErrFull = errors.New("too full")

// IsFull reports whether a write failed for want of blocks, inodes or quota. It goes by the
// text, because bbolt does not wrap a failure to grow.
func IsFull(err error) bool {
	full := []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG}
	return errors.Is(err, ErrFull) ||
		err != nil && slices.ContainsFunc(full, func(errno error) bool { return strings.Contains(err.Error(), errno.Error()) })
}

// Size is an amount of the two things that a disk can run out of.
type Size struct{ Bytes, Inodes int64 }

// Space is what a disk has. A Total of 0 means that its file system gives no such figure.
type Space struct{ Total, Free Size }

// Measure returns the space of the disk that holds a path.
func Measure(path string) (Space, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return Space{}, fmt.Errorf("measure the disk of %s: %w", path, err)
	}
	block := int64(stat.Bsize) //nolint:unconvert // its type differs between systems
	return Space{
		Total: Size{Bytes: int64(stat.Blocks) * block, Inodes: int64(stat.Files)},
		Free:  Size{Bytes: int64(stat.Bavail) * block, Inodes: int64(stat.Ffree)},
	}, nil
}

// leastMargin is more than a node needs to be healthy.
const leastMargin = 96 << 20

// margin is the free space that leftovers never take.
func (s Space) margin() Size {
	return Size{Bytes: min(max(s.Total.Bytes/20, leastMargin), 1<<30), Inodes: min(max(s.Total.Inodes/20, 512), 10_000)}
}

// Short reports whether the disk is so full that what can be made again should go.
func (s Space) Short() bool {
	margin := s.margin()
	return s.Total.Bytes > 0 && s.Free.Bytes < margin.Bytes || s.Total.Inodes > 0 && s.Free.Inodes < margin.Inodes
}

// Crowded reports whether the disk is Short, and so many bytes more would leave it all but full.
func (s Space) Crowded(bytes int64) bool { return s.Short() && s.Free.Bytes-bytes < leastMargin }

// IsShort is Short for the disk that holds a path, and false if there is no such path.
func IsShort(path string) bool {
	space, err := Measure(path)
	return err == nil && space.Short()
}

// SizeOf returns what a file or a folder takes, or the one that a link leads to. It counts
// blocks, since a sparse file of any length takes no room, and passes over what it cannot read.
func SizeOf(path string) (size Size) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // What cannot be read is not counted.
		}
		size.Inodes++
		if info, err := entry.Info(); err == nil {
			size.Bytes += allocated(info)
		}
		return nil
	})
	return size
}

func allocated(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Blocks * 512 }
