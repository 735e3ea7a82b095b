package allocfile

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/heddle/heddle/internal/base/lazy"
)

var (
	utf8BOM          = []byte("\xef\xbb\xbf")
	declaredEncoding = lazy.Regexp(`^<\?xml\s[^>]*?encoding\s*=\s*["']([^"']*)["']`)
	// The index of encodings, made for browsers, takes ASCII for Windows-1252.
	declaresASCII = lazy.Regexp(`^<\?xml\s[^>]*?encoding\s*=\s*["'](?i:(us-)?ascii)["']`)
	// encoding/xml refuses version 1.1, which differs in nothing that matters here.
	version11 = lazy.Regexp(`^(<\?xml\s+version\s*=\s*["']1\.)1`)
)

// toUTF8 decodes a file by its byte order mark or its XML declaration, and
// makes every line end in "\n".
func toUTF8(data []byte) ([]byte, error) {
	decoder, err := encodingOf(data)
	if err != nil {
		return nil, err
	}
	data = bytes.TrimPrefix(data, utf8BOM)
	if decoder != unicode.UTF8 {
		data, err = decoder.NewDecoder().Bytes(data)
		if err != nil {
			return nil, problemf(1, "cannot decode the file: %v", err)
		}
	}
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	number, isASCII := 0, declaresASCII().Match(data)
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) {
			return nil, problemf(number, "the text is not UTF-8; save it as UTF-8, or name its encoding in <?xml ...?>")
		}
		// encoding/xml does not look for these in comments.
		if i := bytes.IndexFunc(line, isForbidden); i >= 0 {
			character, _ := utf8.DecodeRune(line[i:])
			return nil, problemf(number, "bad XML: the character %U is not allowed", character)
		}
		if isASCII && utf8.RuneCount(line) != len(line) {
			return nil, problemf(number, "the text is not ASCII, as <?xml ...?> says it is; use UTF-8")
		}
	}
	return version11().ReplaceAll(data, []byte("${1}0")), nil
}

func isForbidden(r rune) bool { return r < ' ' && r != '\t' && r != '\n' || r == 0xfffe || r == 0xffff }

func encodingOf(data []byte) (encoding.Encoding, error) {
	switch string(data[:min(2, len(data))]) {
	case "\xff\xfe", "<\x00":
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), nil
	case "\xfe\xff", "\x00<":
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM), nil
	}
	match := declaredEncoding().FindSubmatch(bytes.TrimPrefix(data, utf8BOM))
	if match == nil {
		return unicode.UTF8, nil
	}
	name := string(match[1])
	found, err := htmlindex.Get(name)
	if err != nil {
		return nil, problemf(1, "unknown encoding %q; use UTF-8", clip(name))
	}
	if strings.HasPrefix(strings.ToLower(name), "utf-16") {
		return nil, problemf(1, "the file says that it is %s, but it is not; use UTF-8", name)
	}
	return found, nil
}
