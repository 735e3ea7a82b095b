// Package texttest writes a text in the encodings that people save files in.
package texttest

import (
	"encoding/binary"
	"unicode/utf16"
)

// Marked returns the text with a byte order mark, in each encoding that Heddle reads, by name.
func Marked(text string) map[string]string {
	text = "\ufeff" + text
	return map[string]string{"UTF-8": text, "UTF-16LE": inUTF16(text, binary.LittleEndian), "UTF-16BE": inUTF16(text, binary.BigEndian)}
}

// Unmarked returns the text in UTF-16 with no byte order mark, which Heddle refuses.
func Unmarked(text string) string { return inUTF16(text, binary.LittleEndian) }

func inUTF16(text string, order binary.ByteOrder) string {
	data, _ := binary.Append(nil, order, utf16.Encode([]rune(text))) // It takes any []uint16.
	return string(data)
}
