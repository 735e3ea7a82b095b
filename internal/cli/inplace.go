package cli

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/lazy"
)

const (
	// maxDigested bounds the files of one role, since their digests are stored with the job.
	maxDigested = 64
	// A file larger than maxHashedBytes is known by its size and time.
	maxHashedBytes = 4 << 20
	// maxWalked bounds the entries that are looked at in a source's folder.
	maxWalked = 10_000
)

// codeEndings are those of files that people edit, and that jobs hardly ever write.
var codeEndings = strings.Fields(".py .sh .bash .zsh .r .jl .lua .pl .rb .js .ts .go .c .cc .cpp .cu .jar .ipynb .yaml .yml .toml .ini .cfg .conf .gin .jsonnet")

var (
	// commandWord is a quoted text, a redirection or a bare word.
	commandWord = lazy.Regexp(`"[^"]*"|'[^']*'|>+\|?|[^\s"'<>;&|()=]+`)
	// namesOutput matches a word after which comes a file that is written.
	namesOutput = lazy.Regexp(`^(>.*|tee|touch|-o|-O|--?(out|save|log|result|metric|dump|export).*)$`)
	isSettings  = lazy.Regexp(`(?i)(conf|param|setting|args)[^/]*(/[^/]*)?\.json$`)
)

// digestFilesInPlace notes the code that a job on this machine reads where it lies. No upload
// stands for it, so the server could not otherwise tell that it has been edited.
func digestFilesInPlace(descriptor *framework.Descriptor) {
	if descriptor.Caller == nil {
		return
	}
	descriptor.Caller.Files = map[string]map[string]string{}
	for name, role := range descriptor.TaskRoles {
		service := &role.TaskService
		digests := digestsOfCommand(service.EntryPoint, service.WorkingDir)
		for _, location := range service.SourceLocations {
			source, _ := framework.ParseSource(location) // A bad one has no kind.
			if source.Kind == framework.FileSource && len(digests) < maxDigested {
				digests[source.Path] = digestOfSource(source.Path)
			}
		}
		maps.DeleteFunc(digests, func(path, digest string) bool { return digest == "" || !utf8.ValidString(path) })
		if len(digests) > 0 {
			descriptor.Caller.Files[name] = digests
		}
	}
}

// digestsOfCommand errs towards leaving a file out: one that the job itself writes would
// restart it at every submission.
func digestsOfCommand(command, dir string) map[string]string {
	digests, words := map[string]string{}, wordsOf(command)
	var written []string
	for i, word := range words[1:] {
		before := words[i]
		path := resolveWord(word, dir)
		switch {
		case before == "cd":
			dir = path
		case namesOutput().MatchString(before):
			written = append(written, path)
		case before == "-m":
			module := resolveWord(strings.ReplaceAll(word, ".", "/"), dir)
			noteCode(digests, module+".py")
			noteCode(digests, module+"/__main__.py")
		default:
			noteCode(digests, path)
		}
	}
	maps.DeleteFunc(digests, func(path, _ string) bool { return slices.Contains(written, path) })
	return digests
}

// wordsOf starts with an empty word. A quoted text may be a path or a command, so it counts as both.
func wordsOf(command string) []string {
	words := []string{""}
	for _, word := range commandWord().FindAllString(command, -1) {
		bare := strings.Trim(word, `"'`)
		words = append(words, bare)
		if bare != word && strings.ContainsFunc(bare, unicode.IsSpace) {
			words = append(words, wordsOf(bare)...)
		}
	}
	return words
}

// resolveWord gives a relative path where the folder is a container's.
func resolveWord(word, dir string) string {
	home, _ := os.UserHomeDir() // Without one, such a word names no file.
	for _, prefix := range []string{"~/", "$HOME/", "${HOME}/"} {
		if rest, found := strings.CutPrefix(word, prefix); found {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(word) {
		return filepath.Clean(word)
	}
	return filepath.Join(dir, word)
}

func noteCode(digests map[string]string, path string) {
	if !filepath.IsAbs(path) || len(digests) >= maxDigested {
		return
	}
	if stat, err := os.Stat(path); err == nil && isCode(path, stat) {
		digests[path] = digestOfFile(path, stat)
	}
}

// isCode trusts the executable bit only without an ending, since some mounts set it on every file.
func isCode(path string, stat fs.FileInfo) bool {
	ending := strings.ToLower(filepath.Ext(path))
	isProgram := ending == "" && stat.Mode()&0o111 != 0
	return stat.Mode().IsRegular() && (isProgram || slices.Contains(codeEndings, ending) || isSettings().MatchString(path))
}

// digestOfFile is "" for a file that cannot be read.
func digestOfFile(path string, stat fs.FileInfo) string {
	if stat.Size() > maxHashedBytes {
		return fmt.Sprintf("%d-%d", stat.Size(), stat.ModTime().UnixNano())
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, io.LimitReader(file, maxHashedBytes)); err != nil {
		return ""
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// digestOfSource sums up a file, or the code in a folder.
func digestOfSource(root string) string {
	stat, err := os.Stat(root)
	if err != nil {
		return ""
	}
	if stat.Mode().IsRegular() {
		return digestOfFile(root, stat)
	}
	hash, walked := sha256.New(), 0
	// What cannot be read is left out, and the function returns no error of its own.
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, _ error) error {
		walked++
		path := filepath.Join(root, name)
		switch {
		case walked > maxWalked:
			return fs.SkipAll
		case entry != nil && entry.IsDir() && entry.Name() == gitFolder:
			return fs.SkipDir
		}
		if stat, err := os.Stat(path); err == nil && isCode(path, stat) {
			fmt.Fprintln(hash, name, digestOfFile(path, stat))
		}
		return nil
	})
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}
