package cli

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
)

// scrolledAway is how old a warning must be to be given again with a job's result.
const scrolledAway = 10 * time.Second

// followOutputWarning shows the lines that are new.
func (s *session) followOutputWarning(warning string) {
	shown := map[string]time.Time{}
	for line := range strings.Lines(warning) {
		line = strings.TrimSpace(line)
		at, known := s.outputWarnings[line]
		if !known {
			s.app.console.warn(line)
			at = time.Now()
		}
		shown[line] = at
	}
	s.outputWarnings = shown
}

// sayOutputs tells where an ended job's outputs are, and what is wrong with them.
func (s *session) sayOutputs(status framework.Status) {
	maps.DeleteFunc(s.outputWarnings, func(_ string, at time.Time) bool { return time.Since(at) > scrolledAway })
	s.followOutputWarning(status.OutputWarning)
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
