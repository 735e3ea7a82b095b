package erasure

import (
	"slices"
	"sync"
)

// All of Hadoop's codecs are linear over the field of 256 elements, in which to add is to XOR.

// products is the field's multiplication table. Its modulus is x⁸+x⁴+x³+x²+1.
var products = sync.OnceValue(func() *[256][256]byte {
	table := new([256][256]byte)
	for a := range table {
		for b := 1; b < 256; b++ {
			half := table[a][b/2]
			table[a][b] = half<<1 ^ half>>7*0x1d ^ byte(b%2*a)
		}
	}
	return table
})

func inverse(a byte) byte { return byte(slices.Index(products()[a][:], 1)) }

// addMultiple adds factor times each byte of from to the byte at its place in to.
func addMultiple(to, from []byte, factor byte) {
	times := &products()[factor]
	for i, b := range from {
		to[i] ^= times[b]
	}
}

// row returns the weight that each data unit has in a unit. It is nil if the codec is unknown.
func (p Policy) row(unit int) []byte {
	row := make([]byte, p.DataUnits)
	if unit < p.DataUnits {
		row[unit] = 1
		return row
	}
	for data := range row {
		switch p.Codec {
		case "xor":
			row[data] = 1
		case "rs": // A Cauchy matrix.
			row[data] = inverse(byte(unit ^ data))
		case "rs-legacy":
			row[data] = cyclicParity(p.ParityUnits, data)[unit-p.DataUnits]
		default:
			return nil
		}
	}
	return row
}

// cyclicParity returns the remainder of x^(parity+data), divided by the polynomial whose
// roots are the first powers of two, as many as there are parity units. The lowest term is first.
func cyclicParity(parity, data int) []byte {
	divisor, root := []byte{1}, byte(1)
	for range parity {
		next := append([]byte{0}, divisor...)
		addMultiple(next, divisor, root)
		divisor = next
		root = products()[root][2]
	}
	remainder := make([]byte, parity+data+1)
	remainder[parity+data] = 1
	for shift := data; shift >= 0; shift-- {
		addMultiple(remainder[shift:], divisor, remainder[shift+parity])
	}
	return remainder[:parity]
}

// weights returns what to multiply each of the other units by, so that they add up to a data unit.
// It inverts their rows by Gauss-Jordan elimination, and reports false if that cannot be done.
func (p Policy) weights(unit int, others []int) ([]byte, bool) {
	size := p.DataUnits
	rows := make([][]byte, size)
	for i, other := range others {
		row := p.row(other)
		if row == nil {
			return nil, false
		}
		rows[i] = slices.Concat(row, p.row(i))
	}
	for column := range size {
		found := slices.IndexFunc(rows[column:], func(row []byte) bool { return row[column] != 0 })
		if found < 0 {
			return nil, false
		}
		pivot := make([]byte, 2*size)
		addMultiple(pivot, rows[column+found], inverse(rows[column+found][column]))
		rows[column+found] = rows[column]
		for _, row := range rows {
			addMultiple(row, pivot, row[column])
		}
		rows[column] = pivot
	}
	return rows[unit][size:], true
}
