package pystack

import (
	"encoding/binary"
	"io"
)

const wordBytes = 8

// memory is another process's. What cannot be read comes back as zeros and sets torn, so that
// a chain of reads needs one check, at its end.
type memory struct {
	io.ReaderAt
	torn bool
}

func (m *memory) bytes(address, length uint64) []byte {
	data := make([]byte, length)
	if _, err := m.ReadAt(data, int64(address)); err != nil {
		m.torn = true
	}
	return data
}

func (m *memory) word(address uint64) uint64 { return wordIn(m.bytes(address, wordBytes), 0) }

func wordIn(data []byte, offset uint64) uint64 { return binary.LittleEndian.Uint64(data[offset:]) }

func intIn(data []byte, offset uint64) int {
	return int(int32(binary.LittleEndian.Uint32(data[offset:])))
}
