package syntax

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = "\uFEFF"

// toUTF8 converts a text and drops its byte order mark.
func toUTF8(data []byte) ([]byte, error) {
	if width, order := wideEncoding(data); width > 1 {
		if len(data)%width != 0 {
			return nil, &Error{Message: fmt.Sprintf("the text looks like UTF-%d but ends within a character", 8*width)}
		}
		data = narrow(data, width, order)
	}
	for bytes.HasPrefix(data, []byte(byteOrderMark)) {
		data = data[len(byteOrderMark):]
	}
	if !utf8.Valid(data) {
		offset := firstInvalid(data)
		return nil, &Error{lineAt(data, offset), fmt.Sprintf("the byte 0x%02X is not UTF-8; save the file as UTF-8", data[offset])}
	}
	return data, nil
}

// wideEncoding goes by the first character, which is a byte order mark or ASCII.
func wideEncoding(data []byte) (width int, order binary.ByteOrder) {
	opens := func(char uint32) bool { return char == 0xFEFF || char > 0 && char < utf8.RuneSelf }
	orders := []binary.ByteOrder{binary.LittleEndian, binary.BigEndian}
	for _, order := range orders {
		if len(data) >= 4 && opens(order.Uint32(data)) {
			return 4, order
		}
	}
	for _, order := range orders {
		if len(data) >= 2 && opens(uint32(order.Uint16(data))) {
			return 2, order
		}
	}
	return 1, nil
}

func narrow(data []byte, width int, order binary.ByteOrder) []byte {
	if width == 2 {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		return []byte(string(utf16.Decode(units)))
	}
	var text []byte
	for ; len(data) > 0; data = data[4:] {
		text = utf8.AppendRune(text, rune(order.Uint32(data)))
	}
	return text
}

func firstInvalid(data []byte) int {
	for offset := 0; ; {
		char, size := utf8.DecodeRune(data[offset:])
		if char == utf8.RuneError && size <= 1 {
			return offset
		}
		offset += size
	}
}

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(max(offset, 0), len(text))], []byte("\n"))
}
