package cli

import (
	"fmt"
	"maps"
	"strings"
	"time"
	"unicode"

	"github.com/heddle/heddle/framework"
)

// scrolledAway is how old a warning must be to be given again with a job's result.
const scrolledAway = 10 * time.Second

// shownWarning is a line of a job's outputWarning, as it was last shown.
type shownWarning struct {
	line string
	at   time.Time
}

// followOutputWarning shows each kind of line once. One that comes and goes with every
// save, or changes only in its numbers, would otherwise bury the job's output.
func (s *session) followOutputWarning(warning string) {
	for line := range strings.Lines(warning) {
		if _, shown := s.outputWarnings[kindOfWarning(line)]; !shown {
			s.showOutputWarning(line)
		}
	}
}

func kindOfWarning(line string) string {
	return strings.Join(strings.FieldsFunc(strings.TrimSpace(line), unicode.IsDigit), "")
}

func (s *session) showOutputWarning(line string) {
	if s.outputWarnings == nil {
		s.outputWarnings = map[string]shownWarning{}
	}
	s.app.console.warn(strings.TrimSpace(line))
	s.outputWarnings[kindOfWarning(line)] = shownWarning{strings.TrimSpace(line), time.Now()}
}

// sayOutputs tells where an ended job's outputs are, and all that is wrong with them.
func (s *session) sayOutputs(status framework.Status) {
	before := maps.Clone(s.outputWarnings)
	for line := range strings.Lines(status.OutputWarning) {
		if shown := before[kindOfWarning(line)]; shown.line != strings.TrimSpace(line) || time.Since(shown.at) > scrolledAway {
			s.showOutputWarning(line)
		}
	}
	if status.OutputDir != "" {
		s.app.console.say("Outputs: %s", describeOutputs(status))
	}
}

func describeOutputs(status framework.Status) string {
	if status.OutputDir == "" {
		return ""
	}
	return fmt.Sprintf("%s (to download: heddle outputs %s DEST)", status.OutputDir, status.FrameworkName)
}
