package archive

import (
	"bufio"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// compression is one of the formats that GNU tar knows by its first bytes.
type compression struct {
	magic string
	// program, if the machine has it, is used before decode. Either may be unset.
	program string
	decode  func(*bufio.Reader) (io.ReadCloser, error)
	// isTrailingGarbage knows the error for bytes after the last compressed stream.
	isTrailingGarbage func(error) bool
}

const gzipMagic = "\x1f\x8b"

var compressions = []compression{
	{magic: gzipMagic, decode: decodeGzip},
	{magic: "BZh", decode: decodeBzip2, isTrailingGarbage: isAfterBzip2},
	{magic: "\x28\xb5\x2f\xfd", decode: decodeZstd, isTrailingGarbage: isAfterZstd},
	{magic: "\x50\x2a\x4d\x18", decode: decodeZstd, isTrailingGarbage: isAfterZstd}, // pzstd's
	// The program is several times as fast as the library, which also lacks its filters.
	{magic: "\xfd7zXZ\x00", program: "xz", decode: decodeXz},
	{magic: "\x1f\x9d", program: "gzip"}, // compress's
	{magic: "LZIP", program: "lzip"},
	{magic: "\x89LZO", program: "lzop"},
}

func (c compression) open(ctx context.Context, from *bufio.Reader) (io.ReadCloser, error) {
	if c.program == "" {
		return c.decode(from)
	}
	path, err := exec.LookPath(c.program)
	switch {
	case err == nil:
		return startDecoder(ctx, path, from)
	case c.decode != nil:
		return c.decode(from)
	}
	return nil, fmt.Errorf("it needs the program %s, which this machine lacks; compress it with gzip, bzip2, xz or zstd", c.program)
}

// gzipMembers reads as gzip does: one member after another, and not what follows
// the last. gzip.Reader would take that for a damaged member.
type gzipMembers struct {
	*gzip.Reader
	from *bufio.Reader
}

func decodeGzip(from *bufio.Reader) (io.ReadCloser, error) {
	first, err := gzip.NewReader(from)
	return gzipMembers{first, from}, err
}

func (g gzipMembers) Read(into []byte) (int, error) {
	for {
		g.Multistream(false)
		n, err := g.Reader.Read(into)
		if !errors.Is(err, io.EOF) {
			return n, err
		}
		next, _ := g.from.Peek(len(gzipMagic))
		if string(next) != gzipMagic {
			return n, io.EOF
		}
		if err := g.Reset(g.from); err != nil || n > 0 {
			return n, err
		}
	}
}

func decodeBzip2(from *bufio.Reader) (io.ReadCloser, error) {
	return io.NopCloser(bzip2.NewReader(from)), nil
}

// isAfterBzip2 also accepts an unexpected end, since the library takes one stray byte
// after the last stream for the start of another. That hides no damage, because each
// block has its own checksum.
func isAfterBzip2(err error) bool {
	return errors.Is(err, bzip2.StructuralError("bad magic value in continuation file")) || errors.Is(err, io.ErrUnexpectedEOF)
}

// maxZstdWindow is the most memory that the zstd program gives a stream unasked.
const maxZstdWindow = 128 << 20

func decodeZstd(from *bufio.Reader) (io.ReadCloser, error) {
	decoder, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	if err != nil {
		return nil, err
	}
	return decoder.IOReadCloser(), nil
}

func isAfterZstd(err error) bool { return errors.Is(err, zstd.ErrMagicMismatch) }

func decodeXz(from *bufio.Reader) (io.ReadCloser, error) {
	reader, err := xz.NewReader(from)
	return io.NopCloser(reader), err
}

// decoder is the output of a program that decompresses.
type decoder struct {
	command *exec.Cmd
	output  io.Reader
	stderr  strings.Builder
	// end is what Read returns once the program has ended.
	end error
}

func startDecoder(ctx context.Context, program string, from io.Reader) (io.ReadCloser, error) {
	d := &decoder{command: exec.CommandContext(ctx, program, "-dc")}
	d.command.Stdin = from
	d.command.Stderr = &d.stderr
	output, err := d.command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	d.output = output
	return d, d.command.Start()
}

func (d *decoder) Read(into []byte) (int, error) {
	if d.end != nil {
		return 0, d.end
	}
	n, err := d.output.Read(into)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	d.end = io.EOF
	if err := d.command.Wait(); err != nil {
		d.end = fmt.Errorf("%w: %.300s", err, strings.TrimSpace(d.stderr.String()))
	}
	return n, d.end
}

func (d *decoder) Close() error {
	if d.end == nil {
		_ = d.command.Process.Kill() // The rest of its output is not wanted, nor how it ends.
		_ = d.command.Wait()
	}
	return nil
}
