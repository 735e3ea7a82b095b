// Package text turns the bytes of a file that a person saved into UTF-8.
package text

import (
	"bytes"
	"fmt"
	"os"
	"unicode/utf8"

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

// Error says why bytes are not text, and what to do about it.
type Error struct {
	// Line counts from 1.
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// Check refuses what Decode has returned if the file was in some other encoding.
// Its error is an *Error.
func Check(decoded []byte) error {
	if before, _, found := bytes.Cut(decoded, []byte{0}); found {
		return errorAfter(before, "the text holds NUL bytes, as UTF-32 does, or UTF-16 with no byte order mark; save the file as UTF-8")
	}
	for offset := 0; offset < len(decoded); {
		char, size := utf8.DecodeRune(decoded[offset:])
		if char == utf8.RuneError && size == 1 {
			return errorAfter(decoded[:offset], fmt.Sprintf("the byte 0x%02X is not UTF-8; save the file as UTF-8", decoded[offset]))
		}
		offset += size
	}
	return nil
}

func errorAfter(before []byte, message string) *Error {
	return &Error{1 + bytes.Count(before, []byte("\n")), message}
}
