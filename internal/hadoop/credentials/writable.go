package credentials

import (
	"errors"
	"maps"
	"math/bits"
	"slices"
)

var errDamaged = errors.New("is cut short or damaged")

// The first byte of Hadoop's VInt is the value itself down to this limit. The
// eight values below it count the bytes of a positive number, and the eight
// below those the bytes of a negative one, which no count or length can be.
const vintDirectLimit = -112

func aliases[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func (c Credentials) appendWritable(out []byte) []byte {
	out = appendVInt(out, len(c.Tokens))
	for _, alias := range aliases(c.Tokens) {
		t := c.Tokens[alias]
		out = appendItems(out, []byte(alias), t.Identifier, t.Password, []byte(t.Kind), []byte(t.Service))
	}
	out = appendVInt(out, len(c.Secrets))
	for _, alias := range aliases(c.Secrets) {
		out = appendItems(out, []byte(alias), c.Secrets[alias])
	}
	return out
}

func appendItems(out []byte, items ...[]byte) []byte {
	for _, item := range items {
		out = append(appendVInt(out, len(item)), item...)
	}
	return out
}

func appendVInt(out []byte, n int) []byte {
	if n <= 127 {
		return append(out, byte(n))
	}
	size := (bits.Len(uint(n)) + 7) / 8
	out = append(out, byte(vintDirectLimit-size))
	for i := size - 1; i >= 0; i-- {
		out = append(out, byte(n>>(8*i)))
	}
	return out
}

func (c Credentials) parseWritable(data []byte) error {
	r := writableReader{data: data}
	for n := r.size(); n > 0 && !r.damaged; n-- {
		alias := string(r.item())
		c.Tokens[alias] = Token{Identifier: r.item(), Password: r.item(), Kind: string(r.item()), Service: string(r.item())}
	}
	for n := r.size(); n > 0 && !r.damaged; n-- {
		alias := string(r.item())
		c.Secrets[alias] = r.item()
	}
	if r.damaged {
		return errDamaged
	}
	return nil
}

// writableReader remembers its first failure, so that callers check once.
type writableReader struct {
	data    []byte
	damaged bool
}

func (r *writableReader) take(n int) []byte {
	if r.damaged || n > len(r.data) {
		r.damaged = true
		return nil
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

// size reads a count or a length. Neither can exceed the bytes that remain.
func (r *writableReader) size() int {
	n := r.number()
	if r.damaged || n > uint64(len(r.data)) {
		r.damaged = true
		return 0
	}
	return int(n)
}

// number reads a VInt or a VLong, which may not be negative.
func (r *writableReader) number() (n uint64) {
	head := r.take(1)
	if head == nil {
		return 0
	}
	switch first := int(int8(head[0])); {
	case first >= 0:
		n = uint64(first)
	case first < vintDirectLimit && first >= vintDirectLimit-8:
		for _, b := range r.take(vintDirectLimit - first) {
			n = n<<8 | uint64(b)
		}
	default:
		r.damaged = true
	}
	return n
}

func (r *writableReader) item() []byte { return r.take(r.size()) }
