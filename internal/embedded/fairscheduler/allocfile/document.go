package allocfile

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/heddle/heddle/internal/base/lazy"
	"github.com/heddle/heddle/internal/base/text"
)

var (
	lineEnd = lazy.Regexp(`\r\n?`)
	// encoding/xml refuses version 1.1, which differs in nothing that matters here.
	version11 = lazy.Regexp(`^(<\?xml\s+version\s*=\s*["']1\.)1`)
)

// document is an XML decoder with the text that its offsets refer to. The text
// is kept because Hadoop refuses mistakes that do not show in a token.
type document struct {
	*xml.Decoder
	source []byte
}

func newDocument(data []byte) *document {
	source := lineEnd().ReplaceAll(text.Decode(data), []byte("\n"))
	d := &document{source: version11().ReplaceAll(source, []byte("${1}0"))}
	d.Decoder = xml.NewDecoder(bytes.NewReader(d.source))
	d.CharsetReader = func(label string, rest io.Reader) (io.Reader, error) {
		rest, err := text.CharsetReader(data)(label, rest)
		if err != nil {
			return nil, err
		}
		converted, err := io.ReadAll(rest)
		// The index of encodings, made for browsers, takes ASCII for Windows-1252. Hadoop does not.
		if strings.HasSuffix(strings.ToLower(label), "ascii") && utf8.RuneCount(converted) != len(converted) {
			return nil, errors.New("the text is not ASCII; declare UTF-8")
		}
		d.source = slices.Concat(d.source[:d.InputOffset()], converted)
		return bytes.NewReader(converted), err
	}
	return d
}

// checkCharacters covers the comments too, which encoding/xml does not check.
func (d *document) checkCharacters() error {
	number := 0
	for line := range bytes.Lines(d.source) {
		number++
		if !utf8.Valid(line) || slices.Contains(line, 0) {
			return problemf(number, "the text is not UTF-8; save it as UTF-8, or name its encoding in <?xml ...?>")
		}
		if i := bytes.IndexFunc(line, isForbidden); i >= 0 {
			character, _ := utf8.DecodeRune(line[i:])
			return problemf(number, "bad XML: the character %U is not allowed", character)
		}
	}
	return nil
}

func isForbidden(r rune) bool { return r < ' ' && r != '\t' && r != '\n' || r == 0xfffe || r == 0xffff }
