package simulate

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/heddle/heddle/internal/base/lazy"
	"github.com/heddle/heddle/internal/base/text"
)

const (
	maxTableBytes = 256 << 20
	// maxTitleLines is how far down the header may be.
	maxTitleLines = 20
	// maxAmount keeps sums over a whole trace exact.
	maxAmount = 1 << 32
)

// groupedNumber is a whole number with its thousands set apart: 64,000 or 64 000.
var groupedNumber = lazy.Regexp(`^[1-9][0-9]{0,2}([,'’_ \x{a0}\x{202f}][0-9]{3})+(\.0+)?$`)

// dottedNumber is 64.000, which is 64 to some and 64000 to others.
var dottedNumber = lazy.Regexp(`^[1-9][0-9]{0,2}\.[0-9]{3}$`)

// column lists the names of one column, the usual one first.
type column []string

// row is one record of a table. Its methods keep the first error in err, so
// that a record is read in one expression and checked once.
type row struct {
	header []string
	fields []string
	line   int
	err    error
}

// readTable calls visit for each record of a CSV file, whose header is the
// first line that names the required column.
func readTable(r io.Reader, required column, visit func(*row)) error {
	data, err := io.ReadAll(io.LimitReader(r, maxTableBytes+1))
	if err != nil {
		return err
	}
	if len(data) > maxTableBytes {
		return fmt.Errorf("the file is over the limit of %d MiB", maxTableBytes>>20)
	}
	data = text.Decode(data)
	if !utf8.Valid(data) || slices.Contains(data, 0) {
		return errors.New("the text is not UTF-8; save it as UTF-8")
	}
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	reader, header := findHeader(data, required)
	if reader == nil {
		return fmt.Errorf("found no header line with a %q column", required[0])
	}
	for {
		fields, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if isFiller(fields, header) {
			continue
		}
		current := row{header: header, fields: fields}
		current.line, _ = reader.FieldPos(0)
		if len(fields) > len(header) && !isBlank(fields[len(header):]) {
			return fmt.Errorf("line %d has %d fields, but the header has %d", current.line, len(fields), len(header))
		}
		visit(&current)
		if current.err != nil {
			return current.err
		}
	}
}

// findHeader returns a reader that is just past the header, or nil.
func findHeader(data []byte, required column) (*csv.Reader, []string) {
	for _, separator := range ",;\t|" {
		reader := csv.NewReader(bytes.NewReader(data))
		reader.Comma = separator
		reader.Comment = '#'
		reader.FieldsPerRecord = -1
		reader.TrimLeadingSpace = separator != '\t'
		for range maxTitleLines {
			fields, _ := reader.Read() // a title need not be valid CSV
			if header := foldNames(fields); required.positionIn(header) >= 0 {
				return reader, header
			}
		}
	}
	return nil, nil
}

var nameSeparators = strings.NewReplacer("_", "", "-", "", " ", "", "\u00a0", "")

func foldName(name string) string {
	return nameSeparators.Replace(strings.ToLower(strings.TrimSpace(name)))
}

func foldNames(names []string) []string {
	folded := make([]string, len(names))
	for i, name := range names {
		folded[i] = foldName(name)
	}
	return folded
}

// isFiller reports whether a line is no record: a gap, the header again, a
// spreadsheet's totals or the end of a Markdown block.
func isFiller(fields, header []string) bool {
	first := foldName(fields[0])
	return isBlank(fields) || first == header[0] && slices.Equal(foldNames(fields), header) ||
		slices.Contains([]string{"total", "totals", "grandtotal", "sum", "```"}, first)
}

func isBlank(fields []string) bool { return strings.TrimSpace(strings.Join(fields, "")) == "" }

func (c column) positionIn(header []string) int {
	for _, name := range c {
		if i := slices.Index(header, foldName(name)); i >= 0 {
			return i
		}
	}
	return -1
}

func (r *row) has(c column) bool { return c.positionIn(r.header) >= 0 }

// cell returns "" for a column that is absent.
func (r *row) cell(c column) string {
	i := c.positionIn(r.header)
	if i < 0 || i >= len(r.fields) {
		return ""
	}
	if slices.Contains(r.header[i+1:], r.header[i]) {
		r.fail("the header has two %q columns", c[0])
	}
	return strings.TrimSpace(r.fields[i])
}

// text is the cell, or "" for any of the ways that data tools write "nothing".
func (r *row) text(c column) string {
	text := r.cell(c)
	switch strings.ToLower(text) {
	case "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "<none>", `\n`, "-":
		return ""
	}
	return text
}

// number reads a whole number up to limit. An absent column gives 0, but an empty cell is an error.
func (r *row) number(c column, limit int64) int64 {
	if !r.has(c) {
		return 0
	}
	text := r.cell(c)
	if dottedNumber().MatchString(text) && limit >= 1000 {
		r.fail("%s is %q, which could be a decimal or thousands; write it without the point", c[0], text)
		return 0
	}
	digits := text
	if groupedNumber().MatchString(text) {
		digits = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r != '.' && (r < '0' || r > '9') }), "")
	}
	value, err := strconv.ParseFloat(digits, 64)
	if err != nil || value != math.Trunc(value) || value < 0 || value > float64(limit) {
		r.fail("%s is %.40q, want a whole number from 0 to %d", c[0], text, limit)
		return 0
	}
	return int64(value)
}

func (r *row) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("line %d: %s", r.line, fmt.Sprintf(format, args...))
	}
}
