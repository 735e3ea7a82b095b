package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/term"
)

// colour is the parameter of an ANSI escape.
type colour string

const (
	plain   colour = ""
	bold    colour = "1"
	faint   colour = "2"
	red     colour = "31"
	green   colour = "32"
	yellow  colour = "33"
	blue    colour = "34"
	magenta colour = "35"
	cyan    colour = "36"
)

const eraseLine = "\r\x1b[K"

// console owns stdout and stderr. On a terminal it keeps a line of status below
// all that is written. It is safe for concurrent use.
type console struct {
	out, err *stream

	mutex  sync.Mutex
	status string
	// shown is whether the status is on the screen, and midLine whether a task's
	// unfinished line is, which the status would overwrite.
	shown, midLine bool
}

// stream is stdout or stderr.
type stream struct {
	console            *console
	file               *os.File
	terminal, coloured bool
}

func newConsole(stdout, stderr *os.File) *console {
	c := &console{}
	c.out = c.newStream(stdout)
	c.err = c.newStream(stderr)
	return c
}

func (c *console) newStream(file *os.File) *stream {
	terminal := term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
	return &stream{c, file, terminal, terminal && os.Getenv("NO_COLOR") == ""}
}

func (s *stream) Write(data []byte) (int, error) {
	c := s.console
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.hideStatus()
	written, err := s.file.Write(data)
	if written > 0 && (s.terminal || s == c.err) {
		c.midLine = data[written-1] != '\n'
	}
	c.showStatus()
	return written, err
}

func (s *stream) paint(c colour, text string) string {
	if !s.coloured || c == plain || text == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// setStatus replaces the line of status, which only a terminal shows.
func (c *console) setStatus(text string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.err.terminal && text != c.status {
		c.hideStatus()
		c.status = text
		c.showStatus()
	}
}

func (c *console) hideStatus() {
	if c.shown {
		_, _ = io.WriteString(c.err.file, eraseLine)
		c.shown = false
	}
}

func (c *console) showStatus() {
	if c.status == "" || c.midLine {
		return
	}
	width, _, err := term.GetSize(int(c.err.file.Fd()))
	if err != nil || width == 0 {
		width = 80
	}
	// A line that wrapped could not be erased.
	_, _ = io.WriteString(c.err.file, c.err.paint(cyan, shorten(oneLine(c.status), width-1)))
	c.shown = true
}

// say tells the user something that is no part of the result.
func (c *console) say(format string, args ...any) { c.tell(plain, "", fmt.Sprintf(format, args...)) }

func (c *console) warn(warnings ...string) {
	for _, warning := range warnings {
		c.tell(yellow, "warning: ", warning)
	}
}

func (c *console) fail(message string) { c.tell(red, "error: ", message) }

func (c *console) tell(tone colour, label, text string) {
	line := c.err.paint(tone, label) + printable(text) + "\n"
	c.mutex.Lock()
	if c.midLine {
		line = "\n" + line
	}
	c.mutex.Unlock()
	_, _ = io.WriteString(c.err, line)
}

// printable replaces control characters, so that text from a job or another user
// cannot send escape sequences to the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return -1
		case r != '\n' && r != '\t' && unicode.IsControl(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

func oneLine(text string) string { return strings.Join(strings.Fields(printable(text)), " ") }

func shorten(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:max(width-1, 0)]) + "…"
	}
	return text
}
