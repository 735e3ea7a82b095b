package tasklog

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// Cut shortens each stream in an ended container's folder to so many bytes: a quarter from its
// start, and the rest from its end. It works on a disk with nothing free. A stream that has
// links elsewhere stays whole, since cutting it would cut those too.
func (d Dir) Cut(ctx context.Context, keep int64) error {
	files, err := d.List(ctx)
	streams := map[Segment][]File{}
	for _, file := range files {
		if segment, ok := ParseName(file.Name); ok {
			segment.Start = 0
			streams[segment] = append(streams[segment], file)
		}
	}
	for first, files := range streams {
		if d.unsharedBytes(files) > keep {
			err = errors.Join(err, d.cutStream(ctx, first, files, keep))
		}
	}
	return err
}

// unsharedBytes is the sum of the files' lengths, or 0 if any has a second link.
func (d Dir) unsharedBytes(files []File) (total int64) {
	for _, file := range files {
		var stat syscall.Stat_t
		if syscall.Lstat(filepath.Join(string(d), file.Name), &stat) != nil || stat.Nlink > 1 {
			return 0
		}
		total += file.Size
	}
	return total
}

func (d Dir) cutStream(ctx context.Context, first Segment, files []File, keep int64) error {
	headBytes, tailBytes := keep/4, keep-keep/4
	span, err := Open(ctx, d, first.Run, first.Stream, -tailBytes, tailBytes)
	if err != nil {
		return err
	}
	tail, err := io.ReadAll(span)
	span.Close()
	if err != nil {
		return err
	}
	for _, file := range files {
		if file.Name == first.Name() {
			err = d.truncate(file.Name, min(file.Size, headBytes))
		} else {
			err = os.Remove(filepath.Join(string(d), file.Name))
		}
		if err != nil {
			return err
		}
	}
	return d.create(segmentName(first.Run, first.Stream, span.Offset), tail)
}

func (d Dir) truncate(name string, size int64) error {
	file, err := d.open(name, os.O_WRONLY)
	if err != nil {
		return err
	}
	return errors.Join(file.Truncate(size), file.Close())
}

// create gives the file to the folder's owner, or it would not count as a log.
func (d Dir) create(name string, data []byte) error {
	folder, err := os.Stat(string(d))
	if err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(string(d), name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Chown(ownerOf(folder), -1), file.Close())
}
