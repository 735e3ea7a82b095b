package e2e

import (
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
	"github.com/heddle/heddle/test/support/shell"
)

const releasedCommit = "9baf83d"

var building sync.Mutex

// buildCommit builds an earlier heddle, once, beside the work tree's.
func buildCommit(t *testing.T, commit string) string {
	root := must.Get(shareddata.RepositoryRoot())(t)
	if exec.Command("git", "-C", root, "cat-file", "-e", commit).Run() != nil {
		t.Skip("this needs git, and a clone that has commit " + commit)
	}
	binary := harness.Binary(t) + "-" + commit
	building.Lock()
	defer building.Unlock()
	if _, err := os.Stat(binary); err != nil {
		build := exec.Command("bash", "-ec", `git -C "$0" archive "$1" | tar -x; go build -buildvcs=false -o "$2" ./cmd/heddle`, root, commit, binary)
		build.Dir = t.TempDir()
		shell.Output(t, build)
	}
	return binary
}
