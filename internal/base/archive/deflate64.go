package archive

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"slices"
)

// deflate64 decodes the method that Windows uses for large files in a zip, and for
// which Go has no library. It is RFC 1951 with three changes: the window is 64 KiB,
// the distance codes 30 and 31 reach into it, and length code 285 has 16 extra bits.
type deflate64 struct {
	input bitReader
	// output ends in the bytes from unread on. What is before them is the window.
	output []byte
	unread int
	// literals and distances are nil between two blocks.
	literals, distances *huffman
	lastBlock           bool
}

const (
	deflate64Window = 64 << 10
	endOfBlock      = 256
	longLengthCode  = 285
	maxCodeBits     = 15
)

var errDeflate64 = errors.New("damaged deflate64 data")

func newDeflate64(from io.Reader) *deflate64 {
	return &deflate64{input: bitReader{from: bufio.NewReader(from)}}
}

func (d *deflate64) Read(into []byte) (int, error) {
	for d.unread == len(d.output) {
		if d.input.err != nil {
			return 0, d.input.err
		}
		if len(d.output) > 4*deflate64Window {
			d.output = slices.Delete(d.output, 0, len(d.output)-deflate64Window)
			d.unread = len(d.output)
		}
		switch {
		case d.literals != nil:
			d.decodeSome()
		case d.lastBlock:
			return 0, io.EOF
		default:
			d.beginBlock()
		}
	}
	n := copy(into, d.output[d.unread:])
	d.unread += n
	return n, nil
}

func (d *deflate64) beginBlock() {
	const stored, fixedCodes, ownCodes = 0, 1, 2
	d.lastBlock = d.input.take(1) == 1
	switch d.input.take(2) {
	case stored:
		d.copyStored()
	case fixedCodes:
		d.literals = newHuffman(slices.Concat(repeat(8, 144), repeat(9, 112), repeat(7, 24), repeat(8, 8)))
		d.distances = newHuffman(repeat(5, 32))
	case ownCodes:
		d.readCodes()
	default:
		d.input.fail(errDeflate64)
	}
}

func repeat(length, times int) []int { return slices.Repeat([]int{length}, times) }

func (d *deflate64) copyStored() {
	d.input.take(d.input.count % 8)
	size := d.input.take(16)
	if d.input.take(16) != size^0xffff {
		d.input.fail(errDeflate64)
	}
	for ; size > 0 && d.input.err == nil; size-- {
		d.output = append(d.output, byte(d.input.take(8)))
	}
}

// readCodes reads the lengths of a block's codes, which are themselves coded.
func (d *deflate64) readCodes() {
	in := &d.input
	literals := in.take(5) + 257
	total := literals + in.take(5) + 1
	order := []int{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}
	lengthsOfLengths := make([]int, len(order))
	for _, symbol := range order[:in.take(4)+4] {
		lengthsOfLengths[symbol] = in.take(3)
	}
	code := newHuffman(lengthsOfLengths)
	var lengths []int
	for len(lengths) < total && in.err == nil {
		switch symbol := code.decode(in); {
		case symbol <= maxCodeBits:
			lengths = append(lengths, symbol)
		case symbol == 16 && len(lengths) > 0:
			lengths = append(lengths, repeat(lengths[len(lengths)-1], 3+in.take(2))...)
		case symbol == 17:
			lengths = append(lengths, repeat(0, 3+in.take(3))...)
		case symbol == 18:
			lengths = append(lengths, repeat(0, 11+in.take(7))...)
		default:
			in.fail(errDeflate64)
		}
	}
	if len(lengths) != total {
		in.fail(errDeflate64)
		return
	}
	d.literals = newHuffman(lengths[:literals])
	d.distances = newHuffman(lengths[literals:])
}

// decodeSome goes on to the block's end, or until there is a window's worth to read.
func (d *deflate64) decodeSome() {
	for d.input.err == nil && len(d.output)-d.unread < deflate64Window {
		switch symbol := d.literals.decode(&d.input); {
		case symbol < endOfBlock:
			d.output = append(d.output, byte(symbol))
		case symbol == endOfBlock:
			d.literals = nil
			return
		default:
			d.copyMatch(symbol)
		}
	}
}

func (d *deflate64) copyMatch(symbol int) {
	length := 3
	if symbol == longLengthCode {
		length += d.input.take(16)
	} else {
		length += d.input.expand(symbol-endOfBlock-1, 4)
	}
	distance := 1 + d.input.expand(d.distances.decode(&d.input), 2)
	if symbol > longLengthCode || distance > len(d.output) {
		d.input.fail(errDeflate64)
		return
	}
	// A match may overlap its own output, and then repeats.
	for from := len(d.output) - distance; length > 0; {
		n := min(length, len(d.output)-from)
		d.output = append(d.output, d.output[from:from+n]...)
		length -= n
	}
}

// huffman is a canonical code: the codes of one length are consecutive numbers, in
// the order of their symbols, and follow those that are shorter.
type huffman struct {
	counts  [maxCodeBits + 1]int
	symbols []int
}

func newHuffman(lengths []int) *huffman {
	h := &huffman{}
	for bits := 1; bits <= maxCodeBits; bits++ {
		for symbol, length := range lengths {
			if length == bits {
				h.counts[bits]++
				h.symbols = append(h.symbols, symbol)
			}
		}
	}
	return h
}

func (h *huffman) decode(in *bitReader) int {
	// rank is the place of the bits so far among the codes of their length.
	rank, shorter := 0, 0
	for _, count := range h.counts[1:] {
		rank = rank<<1 | in.take(1)
		if rank < count {
			return h.symbols[shorter+rank]
		}
		rank -= count
		shorter += count
	}
	in.fail(errDeflate64)
	return 0
}

// bitReader keeps the first error, and gives zeros once its input has ended.
type bitReader struct {
	from        *bufio.Reader
	bits, count int
	err         error
}

func (b *bitReader) fail(err error) {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	b.err = cmp.Or(b.err, err)
}

func (b *bitReader) take(n int) int {
	for b.count < n {
		next, err := b.from.ReadByte()
		if err != nil {
			b.fail(err)
		}
		b.bits |= int(next) << b.count
		b.count += 8
	}
	value := b.bits & (1<<n - 1)
	b.bits >>= n
	b.count -= n
	return value
}

// expand reads the extra bits of a length's or a distance's code. The first two
// groups of codes have none, and each later group has one more than the last.
func (b *bitReader) expand(code, group int) int {
	if code < 2*group {
		return code
	}
	extra := code/group - 1
	return (group+code%group)<<extra + b.take(extra)
}
