package archive

import (
	"archive/zip"
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"strings"
)

const (
	// maxZipIndexBytes bounds a zip's table of contents, which is held in memory.
	maxZipIndexBytes = 256 << 20
	// maxZipPrefixBytes bounds the search for a zip64's first entry.
	maxZipPrefixBytes = 4 << 20

	methodDeflate64 = 9
	methodBzip2     = 12
)

func openZip(from io.ReaderAt, size int64) (*zip.Reader, error) {
	index, err := readZipIndex(from, size)
	if !errors.Is(err, zip.ErrFormat) {
		return index, err
	}
	// archive/zip allows for a script or a program that was put before a zip,
	// but not before a zip64.
	head, _ := io.ReadAll(io.NewSectionReader(from, 0, min(size, maxZipPrefixBytes)))
	start := int64(bytes.Index(head, []byte("PK\x03\x04")))
	if start <= 0 {
		return nil, fmt.Errorf("its %d bytes are neither a whole zip nor a tar", size)
	}
	return readZipIndex(io.NewSectionReader(from, start, size-start), size-start)
}

func readZipIndex(from io.ReaderAt, size int64) (*zip.Reader, error) {
	metered := &meteredReader{from: from, left: maxZipIndexBytes}
	index, err := zip.NewReader(metered, size)
	metered.left = math.MaxInt64
	return index, err
}

func readZip(index *zip.Reader, visit func(entry) error) error {
	index.RegisterDecompressor(methodDeflate64, func(from io.Reader) io.ReadCloser { return io.NopCloser(newDeflate64(from)) })
	index.RegisterDecompressor(methodBzip2, func(from io.Reader) io.ReadCloser { return io.NopCloser(bzip2.NewReader(from)) })
	for _, file := range index.File {
		if err := readZipEntry(file, visit); err != nil {
			return err
		}
	}
	return nil
}

func readZipEntry(file *zip.File, visit func(entry) error) error {
	const encrypted = 1
	if file.Flags&encrypted != 0 {
		return fmt.Errorf("entry %q needs a password", file.Name)
	}
	content, err := file.Open()
	if errors.Is(err, zip.ErrAlgorithm) {
		return fmt.Errorf("entry %q is compressed by method %d; use store, deflate, deflate64 or bzip2", file.Name, file.Method)
	}
	if err != nil {
		return fmt.Errorf("entry %q: %w", file.Name, err)
	}
	defer content.Close()
	member := entry{
		// What zip read from a pipe has a pipe's mode, and is a file all the same.
		name: unicodeName(file), mode: file.Mode() & (fs.ModeDir | fs.ModeSymlink | fs.ModePerm),
		size: int64(file.UncompressedSize64), modified: file.Modified, content: content,
	}
	if !hasUnixModes(file) {
		// Windows tools may write backslashes, and cannot mark a script executable.
		member.name = strings.ReplaceAll(member.name, `\`, "/")
		member.mode |= 0o755
		member.mode &^= 0o022
		if strings.HasSuffix(member.name, "/") {
			member.mode |= fs.ModeDir
		}
	}
	if member.mode.Type() == fs.ModeSymlink {
		target, err := io.ReadAll(io.LimitReader(content, maxPathBytes))
		if err != nil {
			return fmt.Errorf("entry %q: %w", file.Name, err)
		}
		member.target = string(target)
	}
	return visit(member)
}

// unicodeName prefers the UTF-8 name that tools on Windows add to one in a local
// code page. That field holds a version, the checksum of the other name, and its own.
func unicodeName(file *zip.File) string {
	const unicodePath = 0x7075
	for extra := file.Extra; len(extra) >= 4; {
		end := min(len(extra), 4+int(binary.LittleEndian.Uint16(extra[2:])))
		field := extra[4:end]
		if binary.LittleEndian.Uint16(extra) == unicodePath && len(field) > 5 &&
			binary.LittleEndian.Uint32(field[1:]) == crc32.ChecksumIEEE([]byte(file.Name)) {
			return string(field[5:])
		}
		extra = extra[end:]
	}
	return file.Name
}

func hasUnixModes(file *zip.File) bool {
	const unix, macOS = 3, 19
	creator := file.CreatorVersion >> 8
	return (creator == unix || creator == macOS) && file.Mode().Perm() != 0
}

type meteredReader struct {
	from io.ReaderAt
	left int64
}

func (m *meteredReader) ReadAt(p []byte, offset int64) (int, error) {
	m.left -= int64(len(p))
	if m.left < 0 {
		return 0, fmt.Errorf("%w: the zip's index is over %s", ErrTooLarge, formatBytes(maxZipIndexBytes))
	}
	return m.from.ReadAt(p, offset)
}
