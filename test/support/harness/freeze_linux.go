package harness

import (
	"testing"

	"github.com/heddle/heddle/test/support/freeze"
	"github.com/heddle/heddle/test/support/must"
)

// Freeze holds a process as a debugger does, until thaw is called or the test ends. Unlike
// Suspend it outlasts SIGCONT, by which executors and keepers are resumed.
func Freeze(t testing.TB, pid int) (thaw func()) {
	t.Helper()
	thaw, err := freeze.Hold(pid)
	t.Cleanup(thaw)
	must.Succeed(t, err)
	return thaw
}
