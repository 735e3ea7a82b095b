// Package shareddata finds the real-world sample files that some tests read.
// They are not part of the repository: they lie in ../shared/data beside it.
package shareddata

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

// Path returns the path of a file or folder under ../shared/data. If it is
// missing the test is skipped, or fails when CI is set.
func Path(t testing.TB, elements ...string) string {
	t.Helper()
	root := must.Get(RepositoryRoot())(t)
	path := filepath.Join(append([]string{root, "..", "shared", "data"}, elements...)...)
	if _, err := os.Stat(path); err != nil {
		Missing(t, "the sample data is not beside the repository: "+err.Error())
	}
	return path
}

// Glob returns the files under ../shared/data that match a pattern such as
// "fair-scheduler/*.xml". No match counts as missing data, so a loop over the
// result cannot pass by running zero times.
func Glob(t testing.TB, pattern string) []string {
	t.Helper()
	paths := must.Get(filepath.Glob(filepath.Join(Path(t), pattern)))(t)
	if len(paths) == 0 {
		Missing(t, "no sample data matches "+pattern)
	}
	return paths
}

// Missing ends a test that lacks something outside the repository. It skips,
// except in CI, where a skip would hide that the test never runs.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("%s (CI is set, so this test may not be skipped)", reason)
	}
	t.Skip(reason)
}

// RepositoryRoot returns the nearest folder at or above the working directory
// that holds go.mod.
func RepositoryRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", errors.New("no go.mod at or above the working directory")
		}
		dir = parent
	}
}
