// Package text turns the bytes of a file that a person saved into UTF-8.
package text

import (
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode drops a byte order mark, and converts from UTF-16 if the mark says so.
// Bytes with no mark are returned as they are, for their parser to judge.
func Decode(data []byte) []byte {
	// These decoders never fail: they write U+FFFD for what they cannot read.
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return decoded
}

// ReadFile reads a file and decodes it.
func ReadFile(name string) ([]byte, error) {
	data, err := os.ReadFile(name)
	return Decode(data), err
}
