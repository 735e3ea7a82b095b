package aggregated

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/heddle/heddle/internal/base/tasklog"
)

// A TFile is a series of blocks, each compressed by itself, then an index of them:
//
//	magic  block…  list of blocks  list of indexes  its offset  version  magic
//
// A block holds whole records. A record is a key with its length, and a value in chunks.
// Hadoop describes the format in org.apache.hadoop.io.file.tfile.TFile and BCFile.

var magic = []byte{0xd1, 0x11, 0xd3, 0x68, 0x91, 0xb5, 0xd7, 0xb6, 0x39, 0xdf, 0x41, 0x40, 0x92, 0xba, 0xe1, 0x50}

const (
	trailerBytes = 8 + 4 + 16
	blockList    = "data:BCFile.index"
	// Users own their aggregated files, so no length in one is trusted.
	maxTextBytes = 64 << 10
	maxEntries   = 1 << 20
)

var errUnknownFormat = errors.New("it is neither a TFile nor an IFile, the formats that Heddle reads")

// block is a compressed part of a file.
type block struct {
	compression  string
	offset, size int64
}

// nodeFile is what one node has aggregated of one application.
type nodeFile struct {
	files FileSystem
	name  string
	size  int64
}

// open returns a block's content.
func (f nodeFile) open(ctx context.Context, b block) (*decoder, error) {
	if b.offset < 0 || b.size < 0 || b.size > f.size-b.offset {
		return nil, errUnknownFormat
	}
	file, err := f.files.Open(ctx, f.name, b.offset)
	if err != nil {
		return nil, err
	}
	content := io.LimitReader(file, b.size)
	switch b.compression {
	case "none":
	case "gz": // Despite the name, this is Hadoop's DefaultCodec.
		content, err = zlib.NewReader(content)
	default:
		err = fmt.Errorf("its compression is %.20q, and Heddle reads only none and gz", b.compression)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &decoder{Reader: bufio.NewReader(content), Closer: file}, nil
}

// read calls parse with a block's content, and returns the first failure.
func (f nodeFile) read(ctx context.Context, b block, parse func(*decoder)) error {
	d, err := f.open(ctx, b)
	if err != nil {
		return err
	}
	defer d.Close()
	parse(d)
	return d.err
}

func (f nodeFile) blocks(ctx context.Context) (blocks []block, err error) {
	var indexes, list block
	err = f.read(ctx, block{"none", f.size - trailerBytes, trailerBytes}, func(d *decoder) {
		trailer := d.bytes(trailerBytes)
		if !bytes.HasSuffix(trailer, magic) {
			d.fail(errUnknownFormat)
			return
		}
		offset := int64(binary.BigEndian.Uint64(trailer))
		indexes = block{"none", offset, f.size - offset}
	})
	if err != nil {
		return nil, err
	}
	err = f.read(ctx, indexes, func(d *decoder) {
		for n := d.count(); n > 0 && d.err == nil; n-- {
			name := d.text()
			if b := d.block(d.text()); name == blockList {
				list = b
			}
		}
	})
	if err != nil {
		return nil, err
	}
	err = f.read(ctx, list, func(d *decoder) {
		compression := d.text()
		for n := d.count(); n > 0 && d.err == nil; n-- {
			blocks = append(blocks, d.block(compression))
		}
	})
	return blocks, err
}

// searchTFile reads a whole file, since nothing else tells which logs it holds.
func (f nodeFile) searchTFile(ctx context.Context) (map[string]Folder, error) {
	blocks, err := f.blocks(ctx)
	if err != nil {
		return nil, err
	}
	folders := map[string]Folder{}
	for _, b := range blocks {
		err := f.read(ctx, b, func(d *decoder) {
			for d.more() && len(folders) < maxEntries {
				key, value := d.record()
				if strings.HasPrefix(key, "container_") {
					folders[key] = Folder{file: f, key: key, logs: listLogs(ctx, b, value)}
				}
				_, err := io.Copy(io.Discard, value)
				d.fail(err)
				d.fail(ctx.Err())
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return folders, nil
}

// listLogs stops at what is not a log: a NodeManager that fails to read a file writes
// its error in place of the rest.
func listLogs(ctx context.Context, in block, value *decoder) (logs []logFile) {
	for position := int64(0); value.more() && len(logs) < maxLogs && ctx.Err() == nil; {
		name, digits := value.javaText(), value.javaText()
		size, err := strconv.ParseInt(digits, 10, 64)
		value.skip(size)
		if err != nil || size < 0 || value.err != nil {
			break
		}
		position += int64(2 + len(name) + 2 + len(digits))
		logs = append(logs, logFile{tasklog.File{Name: name, Size: size}, in, position})
		position += size
	}
	return logs
}

// decoder reads Hadoop's encodings. After a failure it returns zeros, and keeps the error.
type decoder struct {
	*bufio.Reader
	io.Closer
	err error
}

func (d *decoder) fail(err error) {
	if d.err == nil && errors.Is(err, io.EOF) {
		d.err = io.ErrUnexpectedEOF
	} else if d.err == nil {
		d.err = err
	}
}

// more reports whether there is anything left to read.
func (d *decoder) more() bool {
	_, err := d.Peek(1)
	if err != nil && !errors.Is(err, io.EOF) {
		d.fail(err)
	}
	return err == nil && d.err == nil
}

func (d *decoder) bytes(n int64) []byte {
	if n < 0 || n > maxTextBytes {
		d.fail(errUnknownFormat)
	}
	if d.err != nil {
		return nil
	}
	data := make([]byte, n)
	_, err := io.ReadFull(d, data)
	d.fail(err)
	return data
}

func (d *decoder) skip(n int64) {
	if d.err == nil {
		_, err := io.CopyN(io.Discard, d, n)
		d.fail(err)
	}
}

// extend appends n bytes to the low end of a number.
func (d *decoder) extend(high, n int64) int64 {
	for _, b := range d.bytes(n) {
		high = high<<8 | int64(b)
	}
	return high
}

// number reads TFile's own variable-length integer, whose first byte tells its length.
func (d *decoder) number() int64 {
	switch first := int64(int8(d.extend(0, 1))); {
	case first >= -32:
		return first
	case first >= -72:
		return d.extend(first+52, 1)
	case first >= -104:
		return d.extend(first+88, 2)
	case first >= -120:
		return d.extend(first+112, 3)
	default:
		signed := int64(int8(d.extend(0, 1)))
		return d.extend(signed, first+128)
	}
}

func (d *decoder) count() int64 {
	n := d.number()
	if n > maxEntries {
		d.fail(errUnknownFormat)
	}
	return n
}

func (d *decoder) text() string { return string(d.bytes(d.number())) }

// javaText reads what Java's DataOutput.writeUTF wrote.
func (d *decoder) javaText() string { return string(d.bytes(d.extend(0, 2))) }

func (d *decoder) block(compression string) block {
	b := block{compression: compression, offset: d.number(), size: d.number()}
	d.number() // The size after decompression.
	return b
}

// record reads a key, and returns its value, which must be read to its end before the next.
func (d *decoder) record() (key string, value *decoder) {
	encoded := d.text()
	return encoded[min(2, len(encoded)):], &decoder{Reader: bufio.NewReader(&chunks{from: d}), Closer: d}
}

// chunks joins the parts of a value. Each begins with its length, which is negative for all but the last.
type chunks struct {
	from *decoder
	left int64
	last bool
}

func (c *chunks) Read(into []byte) (int, error) {
	for c.left <= 0 && c.from.err == nil {
		if c.last {
			return 0, io.EOF
		}
		length := c.from.number()
		c.last = length >= 0
		c.left = max(length, -length)
	}
	if c.from.err != nil {
		return 0, c.from.err
	}
	n, err := c.from.Read(into[:min(int64(len(into)), c.left)])
	c.left -= int64(n)
	if n == 0 { // The end of the block may come with its last bytes.
		c.from.fail(err)
	}
	return n, c.from.err
}
