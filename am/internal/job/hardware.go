package job

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/framework"
)

// faultPatterns match the lines of stderr that point at a GPU, or at its whole node.
type faultPatterns struct{ gpu, node []*regexp.Regexp }

// checkForMachineFault turns a failure whose stderr points at the hardware into
// the machine's, and has the hardware quarantined.
func (j *Job) checkForMachineFault(t *task, stderr string, r *result) {
	if !mayBeHardware(r.code) || t.Detail.MachineFailures >= maxMachineFailures && !j.ranLong(t) {
		return
	}
	alloc := t.Detail.Allocation
	var suspects framework.GPUSet
	match, line := findMatch(j.faults.node, stderr)
	if match == "" && *t.GPUs != 0 {
		suspects = *t.GPUs
		match, line = findMatch(j.faults.gpu, stderr)
	}
	if match == "" {
		return
	}
	r.diagnostics = fmt.Sprintf("The run ended with %d on %s, and its stderr points at the machine: %s", r.code, alloc.Host, line)
	r.code = framework.ExitMachineFault
	j.moveAway(t, "where the hardware failed")
	// Every user sees a quarantine's reason, so it quotes only the matched words of the log.
	j.ready.Allocator.Quarantines = append(j.ready.Allocator.Quarantines,
		Quarantine{alloc.Host, suspects, fmt.Sprintf("task %s of %s: %s", name(t), j.Framework, match)})
}

// mayBeHardware is true of a command's own failures, and of the codes of a run that
// had to be stopped: a process that has lost its GPU often says so and then hangs.
func mayBeHardware(code int) bool {
	switch code {
	case framework.ExitGangRestarted, framework.ExitTaskHung, framework.ExitHealthCheckFailed, framework.ExitHealthCheckFatal:
		return true
	}
	return code > 0
}

// findMatch returns the first text that a pattern matches, and its surroundings.
func findMatch(patterns []*regexp.Regexp, text string) (match, excerpt string) {
	const maxBytes = 200
	for line := range strings.Lines(text) {
		cut := func(from, to int) string {
			return strings.TrimSpace(strings.ToValidUTF8(line[from:min(to, from+maxBytes)], ""))
		}
		for _, pattern := range patterns {
			if at := pattern.FindStringIndex(line); at != nil {
				return cut(at[0], at[1]), cut(max(0, at[0]-maxBytes/2), len(line))
			}
		}
	}
	return "", ""
}

func compilePatterns(expressions []string, log logrus.FieldLogger) []*regexp.Regexp {
	var patterns []*regexp.Regexp
	for _, expression := range expressions {
		pattern, err := regexp.Compile(expression)
		if err != nil {
			log.WithError(err).Warn("Ignoring a fault pattern")
			continue
		}
		patterns = append(patterns, pattern)
	}
	return patterns
}
