package api

import (
	"fmt"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/protocol"
)

// rewordDiagnostics gives FrameworkLauncher's clients a failure's stderr where they look for
// it. It is done for each reply, so that no limit of the store's can cut the markers, and
// Heddle's own routes stay free of them.
func (c *call) rewordDiagnostics(status *framework.Status, roles map[string]framework.AggregatedRoleStatus) {
	if !c.launcherCompat {
		return
	}
	status.ExitDiagnostics = asShellException(status.ExitDiagnostics, status.ExitCode)
	for _, role := range roles {
		for i := range role.Tasks.Array {
			task := &role.Tasks.Array[i]
			task.ExitDiagnostics = asShellException(task.ExitDiagnostics, task.ExitCode)
		}
	}
}

// asShellException puts stderr inside a stack trace, as the NodeManagers of FrameworkLauncher's
// time did. OpenPAI shows what lies between the exception's name and its first frame.
func asShellException(diagnostics *string, code *int) *string {
	cause, stderr, found := strings.Cut(ptr.Value(diagnostics), protocol.StderrHeading)
	if !found {
		return diagnostics
	}
	return new(fmt.Sprintf("%s\nStack trace: ExitCodeException exitCode=%d: %s\n\tat org.apache.hadoop.util.Shell.runCommand(Shell.java)\n",
		cause, ptr.Value(code), stderr))
}
