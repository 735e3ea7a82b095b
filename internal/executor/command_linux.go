package executor

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"github.com/heddle/heddle/internal/protocol"
)

var bash = sync.OnceValue(func() string {
	for _, name := range []string{"/bin/bash", "bash"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return "/bin/bash"
})

func shell(script string) []string { return []string{bash(), "-c", script} }

func commandLine(spec *protocol.Spec, logDir string) []string {
	if spec.Compat {
		return shell(launcherScript(spec.EntryPoint, logDir))
	}
	return shell(spec.EntryPoint)
}

// launcherScript treats an entry point as FrameworkLauncher and YARN did. They
// appended redirections, which bind to the last command and override its own,
// replaced YARN's markers, and pasted the result between double quotes.
//
// The redirections lead to the executor's pipes instead of to files, so that all
// output is rotated, filed under its run and counted as progress.
func launcherScript(entryPoint, logDir string) string {
	markers := strings.NewReplacer("<LOG_DIR>", logDir, "<CPS>", ":", "{{", "$", "}}", "")
	return `exec 198>&1 199>&2; exec "$BASH" -c "` + markers.Replace(entryPoint) + ` 1>&198 2>&199"`
}

func explainStart(err error) error {
	switch {
	case errors.Is(err, syscall.E2BIG):
		return badSpec(errors.New("the entry point or the environment is too long: Linux takes 128 KiB for the entry point and for each variable"))
	case errors.Is(err, syscall.EINVAL):
		return badSpec(errors.New("the entry point or a variable holds a NUL byte"))
	default:
		return fmt.Errorf("start %s: %w", bash(), err)
	}
}
