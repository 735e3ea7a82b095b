package cli

import (
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/stacks"
)

// excerptOfDiagnostics is what is shown of a failed job's. A hang report is shown whole,
// since its first stack is the one that matters.
func excerptOfDiagnostics(status framework.Status) string {
	const shownLines, shownAfterHang = 30, 10
	details := ptr.Value(status.ExitDiagnostics)
	if ptr.Value(status.ExitCode) != framework.ExitTaskHung {
		return lastLines(details, shownLines)
	}
	report, stderr, found := strings.Cut(details, protocol.StderrHeading)
	if !found {
		return report
	}
	return report + "\n" + lastLines(protocol.StderrHeading+stderr, shownAfterHang)
}

// hungWithItsGang reports whether a task was stopped for a hang that is not laid to it.
func hungWithItsGang(past framework.TaskAttempt) bool {
	return ptr.Value(past.ExitCode) == framework.ExitTaskHung && strings.HasPrefix(ptr.Value(past.ExitDiagnostics), stacks.GangHung)
}
