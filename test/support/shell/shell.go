// Package shell runs the scripts and commands with which tests prepare their files.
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

// Output requires that a command succeeds, and returns all that it wrote.
func Output(t testing.TB, command *exec.Cmd) string {
	t.Helper()
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return string(output)
}
