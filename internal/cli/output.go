package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/internal/base/ptr"
)

// format is the value of --output.
type format string

const (
	textFormat format = "text"
	jsonFormat format = "json"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "FORMAT" }

func (f *format) Set(text string) error {
	*f = format(strings.ToLower(text))
	if *f != textFormat && *f != jsonFormat {
		return errors.New("use text or json")
	}
	return nil
}

func (a *app) addOutputFlag(command *cobra.Command) {
	command.Flags().VarP(&a.format, "output", "o", "text (the default) or json")
	completeFlag(command, "output", string(textFormat), string(jsonFormat))
}

// print writes a result: the value as JSON, or else the text.
func (a *app) print(value any, text string) error {
	if a.format == jsonFormat {
		encoder := json.NewEncoder(a.console.out)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	}
	if text == "" {
		return nil
	}
	_, err := io.WriteString(a.console.out, strings.TrimRight(text, "\n")+"\n")
	return err
}

// cell is a text with a colour, for a table.
type cell struct {
	text string
	tone colour
}

// table aligns columns. text/tabwriter would count colours' escapes as width.
type table [][]cell

func newTable(titles ...string) *table {
	header := make([]cell, len(titles))
	for i, title := range titles {
		header[i] = cell{title, bold}
	}
	return &table{header}
}

var oneCell = strings.NewReplacer("\n", " ", "\t", " ")

// add appends a row of cells, or of values to be printed plainly.
func (t *table) add(values ...any) {
	row := make([]cell, len(values))
	for i, value := range values {
		c, ok := value.(cell)
		if !ok {
			c.text = fmt.Sprint(value)
		}
		row[i] = cell{cmp.Or(oneCell.Replace(printable(c.text)), "-"), c.tone}
	}
	*t = append(*t, row)
}

func (t *table) render(to *stream) string {
	widths := map[int]int{}
	for _, row := range *t {
		for i, c := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(c.text))
		}
	}
	var text strings.Builder
	for _, row := range *t {
		for i, c := range row {
			text.WriteString(to.paint(c.tone, c.text))
			if i < len(row)-1 {
				text.WriteString(strings.Repeat(" ", widths[i]-utf8.RuneCountInString(c.text)+2))
			}
		}
		text.WriteByte('\n')
	}
	return text.String()
}

// formatDuration shows a duration in its two largest units.
func formatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	d = max(d, 0)
	switch {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour)
}

// formatElapsed is the span from one timestamp to another or, without one, to now.
func formatElapsed(from int64, to *int64) string {
	return formatDuration(time.Duration(ptr.Or(to, time.Now().UnixMilli())-from) * time.Millisecond)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func indent(text string) string {
	return "    " + strings.ReplaceAll(strings.TrimSpace(printable(text)), "\n", "\n    ")
}

func formatTime(millis int64) string { return time.UnixMilli(millis).Format("2006-01-02 15:04:05 MST") }

// optional is a table's cell for a value that may be null.
func optional[T any](value *T) any {
	if value == nil {
		return ""
	}
	return *value
}
