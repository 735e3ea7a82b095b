package text

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
)

// CharsetReader returns the CharsetReader for an xml.Decoder that reads
// Decode(data). It converts from the encoding that the XML declaration names,
// unless a byte order mark has settled the encoding already.
func CharsetReader(data []byte) func(label string, rest io.Reader) (io.Reader, error) {
	return func(label string, rest io.Reader) (io.Reader, error) {
		if hasMark := !bytes.Equal(Decode(data), data); hasMark {
			return rest, nil
		}
		// The declaration could be read byte by byte, which UTF-16 cannot.
		if strings.HasPrefix(strings.ToLower(label), "utf-16") {
			return nil, errors.New("the file says that it is UTF-16, but it is not; declare UTF-8")
		}
		encoding, err := htmlindex.Get(label)
		if err != nil {
			return nil, errors.New("unknown encoding; save the file as UTF-8")
		}
		return encoding.NewDecoder().Reader(rest), nil
	}
}
