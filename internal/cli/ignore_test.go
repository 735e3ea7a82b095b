package cli

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/internal/base/archive"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
	"github.com/heddle/heddle/test/support/texttest"
)

var ignoreRounds = flag.Int("ignore-rounds", 600, "how many sets of patterns to compare with git")

func writeFiles(t testing.TB, dir string, files map[string]string) {
	for name, content := range files {
		must.Succeed(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must.Succeed(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
}

// shippedFiles lists what is shipped, less the folders and the patterns themselves.
func shippedFiles(t testing.TB, dir string) (names []string, err error) {
	filter, err := newShipFilter(dir, shipOptions{}, func(string) {})
	if err != nil {
		return nil, err
	}
	err = archive.Pack(io.Discard, dir, archive.PackOptions{Skip: func(item archive.Item) (bool, error) {
		skipped, err := filter.skips(t.Context(), item)
		if !skipped && !item.IsDir && filepath.Base(item.Name) != ignoreFile {
			names = append(names, item.Name)
		}
		return skipped, err
	}})
	slices.Sort(names)
	return names, err
}

func git(t testing.TB, dir string, args ...string) string {
	if _, err := exec.LookPath("git"); err != nil {
		shareddata.Missing(t, "git is not installed")
	}
	return string(must.Get(exec.Command("git", append([]string{"-C", dir}, args...)...).Output())(t))
}

func randomPatterns(random *rand.Rand) string {
	common := []string{"a", "b", "a", "ab", "*", "*", "?", "/", "/", "/", "/**/", "/**"}
	rare := []string{
		"[ab]", "[!a]", "[^a]", "[a-c]", "[[:digit:]]", "[[:space:]]", "[[:nothing:]]", "[", "]", "[]]", "[!]]", "[a-]", "[b-a]", "[b-a-c]",
		"[a/]", "[!/]", "[+-/]", "[/-9]", `[\]]`, `[a\-c]`, `\`, `\ `, " ", `\*`, "!", "#", `\#`, `\!`, `\/`, "1", ".", "é", "\t", "\r", "-", "A",
	}
	var text string
	for range 1 + random.IntN(4) {
		line := []string{"", "", "", "!", "!", "**/", "!**/", `**\/`}[random.IntN(8)]
		for range 1 + random.IntN(4) {
			tokens := [][]string{common, common, rare}[random.IntN(3)]
			token := tokens[random.IntN(len(tokens))]
			// Versions of git differ on two stars that end a longer name, as in a**/b.
			if !strings.HasSuffix(line, "*") || token != "*" {
				line += token
			}
		}
		text += line + []string{"\n", "\n", "\r\n"}[random.IntN(3)]
	}
	return text
}

func TestIgnoreFilesMatchAsGitDoes(t *testing.T) {
	t.Parallel()
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	git(t, dir, "init", "--quiet")
	for _, name := range []string{
		"a/a/a", "a/a/b/ab", "a/b", "a/ab/1", "a/1/é", "ab/b/a", "ab/a ", "b", "1", "é", "A", "a ", "a\t", "a\r", "a.b", "#", "!", "*", "[", "]", `\`, " ", "-",
	} {
		writeFiles(t, dir, map[string]string{name: ""})
	}
	for range *ignoreRounds {
		patterns := map[string]string{ignoreFile: randomPatterns(random), "a/" + ignoreFile: randomPatterns(random)}
		writeFiles(t, dir, patterns)
		listed := git(t, dir, "-c", "core.ignoreCase=false", "ls-files", "-z", "--others", "--exclude-per-directory="+ignoreFile)
		want := slices.DeleteFunc(strings.Split(listed, "\x00"), func(name string) bool { return name == "" || filepath.Base(name) == ignoreFile })
		must.Match(t, fmt.Sprintf("what is shipped with %q", patterns), must.Get(shippedFiles(t, dir))(t), want)
	}
}

func TestIgnoreFilesFromWindows(t *testing.T) {
	dir := t.TempDir()
	for _, text := range texttest.Marked("clé\r\n") {
		writeFiles(t, dir, map[string]string{ignoreFile: text, "clé": "", "code": ""})
		must.Equal(t, fmt.Sprintf("what is shipped with %q", text), must.Get(shippedFiles(t, dir))(t), []string{"code"})
	}
	for text, advice := range map[string]string{texttest.Unmarked("clé"): "as UTF-8", "cl\xe9": "as UTF-8", "clé\rcode\r": "with LF"} {
		writeFiles(t, dir, map[string]string{ignoreFile: text})
		_, err := shippedFiles(t, dir)
		must.Contain(t, fmt.Sprint(err), ignoreFile+": ", advice)
	}
}

func TestWhichDotEnvIsShipped(t *testing.T) {
	for name, test := range map[string]struct {
		files map[string]string
		want  string
	}{
		"not ignored":              {nil, ".env .env.local key sub/.env"},
		"ignored above the folder": {map[string]string{".gitignore": ".env*\nkey"}, "key"},
		"ignored in UTF-16":        {map[string]string{".gitignore": texttest.Marked(".env*\r\n")["UTF-16LE"]}, "key"},
		"only one is ignored":      {map[string]string{".gitignore": "/p/.env"}, ".env.local key sub/.env"},
		"in the repository's list": {map[string]string{".git/info/exclude": ".env"}, ".env.local key"},
		"in the user's list":       {map[string]string{"config/git/ignore": "*.local"}, ".env key sub/.env"},
		"named":                    {map[string]string{".gitignore": ".env*", "p/.heddleignore": "!/.env"}, ".env key"},
		"let through, not named":   {map[string]string{".gitignore": ".env*", "p/.heddleignore": "!*\n!.git"}, "key"},
	} {
		for _, hasGit := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, git %v", name, hasGit), func(t *testing.T) {
				dir := t.TempDir()
				t.Setenv("HOME", dir)
				t.Setenv("XDG_CONFIG_HOME", dir+"/config")
				git(t, dir, "init", "--quiet")
				writeFiles(t, dir+"/p", map[string]string{".env": "", ".env.local": "", "key": "", "sub/.env": "", "module/.git": "", "clone/.git/HEAD": ""})
				writeFiles(t, dir, test.files)
				if !hasGit {
					t.Setenv("PATH", "")
				}
				must.Equal(t, "what is shipped", must.Get(shippedFiles(t, dir+"/p"))(t), strings.Fields(test.want))
			})
		}
	}
}

func TestATrackedDotEnvIsShipped(t *testing.T) {
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{".gitignore": ".env*", ".env": "", ".env.example": ""})
	git(t, dir, "init", "--quiet")
	git(t, dir, "add", "--force", ".env.example")
	must.Equal(t, "what is shipped", must.Get(shippedFiles(t, dir))(t), []string{".env.example", ".gitignore"})
}

func FuzzIgnoreFile(f *testing.F) {
	f.Add("*.pt\n!/a/**\\/b/\n[!/-]]\\")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		writeFiles(t, dir, map[string]string{ignoreFile: "#\n" + text + "\n!*", "a/b": ""})
		got, err := shippedFiles(t, dir)
		if err == nil && !slices.Equal(got, []string{"a/b"}) {
			t.Errorf("%q is shipped, though the last line keeps all", got)
		}
	})
}
