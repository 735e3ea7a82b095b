package cli

import (
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"
)

// resolveOutputDir makes a job's outputDir absolute. One in a file is relative to that
// file, as its sources are, and one from --output-dir to the current folder.
func (s *session) resolveOutputDir(j *job) error {
	dir, base, what := j.descriptor.OutputDir, j.dir, "outputDir"
	if j.flags.outputDir != "" {
		base = "."
		what = "--output-dir"
	}
	if dir == "" || filepath.IsAbs(dir) || strings.Contains(dir, ":/") {
		return nil
	}
	// A folder that only this machine has would be made anew on each node, and lost with it.
	if !s.sharesMachine() {
		return invalid("%s is %q, but the job does not run on this machine: give an absolute path that all nodes share, or an hdfs:// URL. "+
			"To have the results here, leave it out, and run 'heddle outputs %s %[2]s'", what, dir, j.name)
	}
	if home, err := os.UserHomeDir(); err == nil && (dir == "~" || strings.HasPrefix(dir, "~/")) {
		base = home
		dir = dir[1:]
	}
	resolved, err := filepath.Abs(filepath.Join(base, dir))
	if err != nil {
		return invalid("%s: %w", what, err)
	}
	if !utf8.ValidString(resolved) {
		return invalid("%s leads to %q, which is not UTF-8", what, resolved)
	}
	j.descriptor.OutputDir = resolved
	return nil
}
