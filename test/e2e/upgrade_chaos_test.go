//go:build chaos

package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

// The build of a format is the commit that wrote its fixture.
func TestJobsOutliveAnUpgradeFromEachFormat(t *testing.T) {
	root := must.Get(shareddata.RepositoryRoot())(t)
	if shallow, err := exec.Command("git", "-C", root, "rev-parse", "--is-shallow-repository").Output(); err != nil || string(shallow) != "false\n" {
		shareddata.Missing(t, "this needs git, and a clone with its whole history")
	}
	fixtures := must.Get(filepath.Glob(root + "/zkstore/testdata/formats/*"))(t)
	if len(fixtures) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			commit := strings.TrimSpace(string(must.Get(exec.Command("git", "-C", root, "log", "-1", "--format=%H", "--", fixture).Output())(t)))
			upgradeFrom(t, buildCommit(t, commit))
		})
	}
}
