// Package shell runs the scripts with which tests prepare their files.
package shell

import (
	"os/exec"
	"testing"

	"github.com/heddle/heddle/test/support/shareddata"
)

// Run requires that a bash script succeeds in dir. A program that it cannot find
// counts as missing from the machine, and not as a failure.
func Run(t testing.TB, dir, script string) {
	t.Helper()
	const notFound = 127
	command := exec.Command("bash", "-ec", script)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() == notFound {
		shareddata.Missing(t, string(output))
	}
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}
