package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"

	"github.com/heddle/heddle/internal/base/archive"
	"github.com/heddle/heddle/internal/base/text"
)

// gitFolder is a file in a submodule or a worktree.
const gitFolder = ".git"

// shipOptions says how a folder is shipped.
type shipOptions struct {
	limits archive.Limits
	// codeOnly leaves out virtual environments and Python's caches, which nobody
	// means by the current folder.
	codeOnly bool
	// tellOfVenvs is set where no other source can be the job's environment.
	tellOfVenvs bool
	// without are the paths of files that go by themselves.
	without []string
	// job has the secrets that must not be shipped.
	job *job
}

// shipFilter decides what of a folder stays behind.
type shipFilter struct {
	shipOptions
	patterns *gitignore.Matcher
	note     func(message string)
}

func newShipFilter(dir string, how shipOptions, note func(string)) (*shipFilter, error) {
	f := &shipFilter{shipOptions: how, patterns: &gitignore.Matcher{}, note: note}
	return f, f.enter(dir, "")
}

// enter reads the patterns of a folder that is shipped under the given name.
func (f *shipFilter) enter(dir, name string) error {
	known := len(f.patterns.Errors())
	err := readPatterns(f.patterns, filepath.Join(dir, ignoreFile), name)
	for _, bad := range f.patterns.Errors()[known:] {
		f.note(fmt.Sprintf("line %d of %s matches nothing: %s", bad.Line, path.Join(name, ignoreFile), bad.Message))
	}
	return err
}

func (f *shipFilter) skips(ctx context.Context, item archive.Item) (bool, error) {
	name := item.Name
	if item.IsDir {
		name += "/"
	}
	match := f.patterns.MatchDetail(name)
	// "!*" lets a file through, but does not ask for it.
	isNamed := match.Negate && (strings.Contains(path.Base(match.Pattern), ".env") || path.Base(match.Pattern) == path.Base(item.Name))
	switch {
	case match.Ignored, isInGitFolder(item.Path), slices.Contains(f.without, item.Path):
		return true, nil
	case f.codeOnly && item.IsDir && path.Base(item.Name) == "__pycache__":
		return true, nil
	case f.codeOnly && item.IsDir && exists(filepath.Join(item.Path, "pyvenv.cfg")):
		if f.tellOfVenvs {
			f.note(fmt.Sprintf("the virtual environment %s stays behind; to ship it and have it activated, give --source %[1]s", item.Name))
		}
		return true, nil
	case isDotEnv(filepath.Base(item.Path)) && !isNamed && isGitIgnored(ctx, item):
		f.note(fmt.Sprintf("%s stays behind, since git ignores it; to ship it, add the line !%s to %s", item.Name, item.Name, ignoreFile))
		return true, nil
	case item.IsDir:
		return false, f.enter(item.Path, item.Name)
	}
	return !isNamed && f.givesSecretAway(item), nil
}

// isInGitFolder goes by the whole path, since a link of any name may lead there.
func isInGitFolder(file string) bool {
	return slices.Contains(strings.Split(file, string(filepath.Separator)), gitFolder)
}

func isDotEnv(name string) bool { return name == ".env" || strings.HasPrefix(name, ".env.") }

// isGitIgnored asks git, which alone knows what is tracked and where all its
// patterns are.
func isGitIgnored(ctx context.Context, item archive.Item) bool {
	if askGit(ctx, item, "check-ignore", "--quiet") {
		return true
	}
	return wouldBeGitIgnored(item) && !askGit(ctx, item, "ls-files", "--error-unmatch")
}

// askGit reports whether a git command succeeds on an item.
func askGit(ctx context.Context, item archive.Item, command, flag string) bool {
	ask := exec.CommandContext(ctx, "git", "-c", "core.fsmonitor=false", command, flag, "--", filepath.Base(item.Path))
	ask.Dir = filepath.Dir(item.Path)
	// In a hook or an alias these are set, and git would take the file's folder for the repository's top.
	ask.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"}, name)
	})
	return ask.Run() == nil
}

// wouldBeGitIgnored reads git's files itself. git may be missing, refuse another user's
// repository or find none, and it cannot read a .gitignore that PowerShell saved in UTF-16.
func wouldBeGitIgnored(item archive.Item) bool {
	folders := []string{filepath.Dir(item.Path)}
	for !exists(filepath.Join(folders[0], gitFolder)) && folders[0] != filepath.Dir(folders[0]) {
		folders = slices.Insert(folders, 0, filepath.Dir(folders[0]))
	}
	top := folders[0]
	relative := func(file string) string { return strings.TrimPrefix(strings.TrimPrefix(file, top), "/") }
	patterns := gitignore.New(top)
	for _, folder := range folders {
		content, _ := text.ReadFile(filepath.Join(folder, ".gitignore")) // Most folders have none.
		patterns.AddPatterns(content, relative(folder))
	}
	return patterns.MatchPath(relative(item.Path), item.IsDir)
}
