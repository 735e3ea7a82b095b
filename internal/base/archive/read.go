package archive

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"io/fs"
	"time"
)

// entry is one member of an archive of any format.
type entry struct {
	name     string
	mode     fs.FileMode
	size     int64
	modified time.Time
	// target is what a symbolic link points to, or the name that a hard link repeats.
	target   string
	hardLink bool
	// sparse content is mostly zeros that the archive does not store.
	sparse  bool
	content io.Reader
}

const (
	// maxPathBytes is Linux's PATH_MAX.
	maxPathBytes = 4096
	// maxTrailerBytes bounds the padding that is read after a tar's last entry.
	maxTrailerBytes = 16 << 20
	readBufferBytes = 64 << 10
)

// readEntries visits each entry. Like tar, it goes by content and not by name:
// browsers and proxies are known to decompress a .tar.gz and keep the name.
func readEntries(ctx context.Context, from io.ReaderAt, size int64, visit func(entry) error) error {
	stream := bufio.NewReaderSize(io.NewSectionReader(from, 0, size), readBufferBytes)
	head, _ := stream.Peek(blockBytes) // A shorter file may still be a zip, or compressed.
	// A tar begins with a file's name, which may look like any other format's mark.
	if isTarHeader(head) {
		return readTar(stream, visit)
	}
	for _, format := range compressions {
		if bytes.HasPrefix(head, []byte(format.magic)) {
			return readCompressedTar(ctx, format, stream, visit)
		}
	}
	// A zip is known by its end, and may begin with anything.
	index, err := openZip(from, size)
	switch {
	case err == nil:
		return readZip(index, visit)
	case len(head) == blockBytes && isZero(head):
		return nil // A tar of no files.
	}
	return err
}

func readCompressedTar(ctx context.Context, format compression, from *bufio.Reader, visit func(entry) error) error {
	stream, err := format.open(ctx, from)
	if err != nil {
		return err
	}
	defer stream.Close()
	if err := readTar(stream, visit); err != nil {
		return err
	}
	// The checksum comes after the tar's end.
	_, err = io.Copy(io.Discard, io.LimitReader(stream, maxTrailerBytes))
	if format.isTrailingGarbage != nil && format.isTrailingGarbage(err) {
		return nil
	}
	return err
}
