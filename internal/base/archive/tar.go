package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
)

const blockBytes = 512

// The kinds of GNU's entries for which archive/tar has no name.
const (
	typeVolumeLabel       = 'V'
	typeIncrementalFolder = 'D'
)

func isZero(data []byte) bool { return bytes.Count(data, []byte{0}) == len(data) }

// isTarHeader goes by the block's checksum, since the oldest format has no other mark.
func isTarHeader(block []byte) bool {
	if len(block) < blockBytes || isZero(block) {
		return false
	}
	_, err := tar.NewReader(bytes.NewReader(block)).Next()
	return !errors.Is(err, tar.ErrHeader)
}

// tarStream knows its place among a tar's blocks.
type tarStream struct {
	from   *bufio.Reader
	offset int64
	// err is kept because Peek reports an error only once.
	err error
}

func (s *tarStream) Read(into []byte) (int, error) {
	if s.err != nil && s.from.Buffered() == 0 {
		return 0, s.err
	}
	n, err := s.from.Read(into)
	s.offset += int64(n)
	return n, err
}

// atEnd reports whether the next block is zeros. That is where tar stops, whatever
// follows, while archive/tar insists on a second such block.
func (s *tarStream) atEnd() bool {
	padding := int(-s.offset & (blockBytes - 1))
	next, err := s.from.Peek(padding + blockBytes)
	if err != nil {
		s.err = err
	}
	return (err == nil || errors.Is(err, io.EOF)) && len(next) > padding && isZero(next[padding:])
}

func readTar(from io.Reader, visit func(entry) error) error {
	stream := &tarStream{from: bufio.NewReader(from)}
	reader := tar.NewReader(stream)
	for !stream.atEnd() {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("not a whole tar: %w", err)
		}
		if err := visit(tarEntry(header, reader)); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, reader); err != nil {
			return fmt.Errorf("not a whole tar: %w", err)
		}
	}
	return nil
}

func tarEntry(header *tar.Header, content io.Reader) entry {
	member := entry{
		name: header.Name, mode: header.FileInfo().Mode(), size: header.Size, modified: header.ModTime,
		target: header.Linkname, hardLink: header.Typeflag == tar.TypeLink, content: content,
		sparse: header.Typeflag == tar.TypeGNUSparse,
	}
	for key := range header.PAXRecords {
		member.sparse = member.sparse || strings.HasPrefix(key, "GNU.sparse.")
	}
	switch {
	case header.Typeflag == tar.TypeXGlobalHeader, header.Typeflag == typeVolumeLabel: // git archive writes the first.
		member.name = "."
		member.mode = fs.ModeIrregular
	case header.Typeflag == typeIncrementalFolder, header.Typeflag == tar.TypeReg && strings.HasSuffix(header.Name, "/"):
		member.mode |= fs.ModeDir
	}
	return member
}
