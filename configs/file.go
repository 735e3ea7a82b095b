package configs

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/base/lazy"
	"github.com/heddle/heddle/internal/base/syntax"
)

// entry is a setting's input, and where it came from.
type entry struct {
	input
	// origin is a flag, a variable, or a file's line and the key as written there.
	origin string
}

func (e entry) apply(to value) error {
	if err := to.set(e.input); err != nil {
		return fmt.Errorf("%s is %s, but %w", e.origin, e.shown(), err)
	}
	return nil
}

// gluedSecret finds a secret's line that YAML has joined to the value above, for want of a space.
var gluedSecret = lazy.Regexp(`(?is)((?:secret|token)[:=]).+`)

// shown is the input as a message may quote it.
func (e entry) shown() string {
	if strings.HasSuffix(strings.ToLower(e.origin), "secret") {
		return "hidden here"
	}
	return fmt.Sprintf("%.200q", gluedSecret().ReplaceAllString(strings.Join(e.words, ","), "$1..."))
}

// shapeOf describes a value that stands where settings belong. Text is not quoted, since it may
// be a secret's line with no space after its colon.
func shapeOf(node *syntax.Node) string {
	if node.Kind == syntax.String {
		return "plain text"
	}
	return node.String()
}

// file is a config file, flattened. Viper's own reader is not used, since it
// gives no lines and knows neither Java's tags nor UTF-16.
type file struct {
	path    string
	keys    []string
	entries map[string]entry
	nodes   []Node
	// launcher says that this is a frameworklauncher.yml.
	launcher bool

	notes []string
	// problems may hold nil errors, which errors.Join drops.
	problems []error
}

// ReadDocument reads a file, stopping just past the largest size that any parser
// takes, so that the parser refuses a larger one.
func ReadDocument(path string) ([]byte, error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	return io.ReadAll(io.LimitReader(source, syntax.MaxBytes+1))
}

func readFile(path string, keys []string) (*file, error) {
	f := &file{path: path, keys: keys, entries: map[string]entry{}}
	if path == "" {
		return f, nil
	}
	data, err := ReadDocument(path)
	if err != nil {
		return nil, fmt.Errorf("read the config file: %w", err)
	}
	return f, f.parse(data)
}

func (f *file) parse(data []byte) error {
	document, err := syntax.Parse(data, syntax.Any, f.countProblems)
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	if document.TrailingLine > 0 {
		return fmt.Errorf("%s:%d: text follows the closing brace", f.path, document.TrailingLine)
	}
	root := document.Root
	if root == nil {
		root = &syntax.Node{Kind: syntax.Map}
	}
	if root.Kind != syntax.Map {
		return fmt.Errorf(`%s:%d: the file holds %s, but must be YAML or JSON with lines such as "listen: 127.0.0.1:9086", with a space after the key's colon`, f.path, root.Line, shapeOf(root))
	}
	if document.Misindented != nil {
		f.note(document.Misindented.Line, "%s", document.Misindented.Message)
	}
	f.readRoot(root)
	return nil
}

func (f *file) readRoot(root *syntax.Node) {
	members := root.Members
	f.launcher = f.isLauncherFile(root)
	if f.launcher {
		members = f.readLauncher(members)
	}
	f.readSection("", members)
}

func (f *file) countProblems(root *syntax.Node) int {
	scratch := &file{path: f.path, keys: f.keys, entries: map[string]entry{}}
	scratch.readRoot(root)
	problems := slices.DeleteFunc(scratch.problems, func(err error) bool { return err == nil })
	return len(problems) + len(scratch.notes)
}

func (f *file) readSection(prefix string, members []syntax.Member) {
	for _, member := range members {
		written := prefix + member.Key
		switch at := findKey(f.keys, written); {
		case at >= 0 && f.keys[at] == nodesKey && member.Value.Kind == syntax.List:
			f.readNodes(member.Value)
		case at >= 0:
			f.put(f.keys[at], written, member)
		case isExtension(member.Key):
		case !f.isSection(written):
			f.unknown(written, member.Line, f.keys)
		case member.Value.Kind == syntax.Map || member.Value.Kind == syntax.Null:
			f.readSection(written+".", member.Value.Members)
		default:
			f.fail(member.Line, "%s is %s, but must be a section with settings indented beneath it", written, shapeOf(member.Value))
		}
	}
}

// findKey takes data-dir, dataDir and DATA_DIR alike.
func findKey(keys []string, written string) int {
	return slices.IndexFunc(keys, func(key string) bool { return syntax.Fold(key) == syntax.Fold(written) })
}

func (f *file) isSection(written string) bool {
	return slices.ContainsFunc(f.keys, func(key string) bool {
		section, _, nested := strings.Cut(key, ".")
		return nested && syntax.Fold(section) == syntax.Fold(written)
	})
}

func (f *file) put(key, written string, member syntax.Member) {
	given, ok := f.entryOf(written, member)
	if !ok {
		return
	}
	switch earlier, repeated := f.entries[key]; {
	case repeated && f.launcher:
		f.note(member.Line, "%s overrides %s", written, earlier.origin)
	case repeated:
		f.fail(member.Line, "%s repeats %s; keep one of them", written, earlier.origin)
	}
	f.entries[key] = given
}

// entryOf reads a member's value. It reports false for a null, which leaves the
// setting at its default, and for a value of the wrong shape, which it records.
func (f *file) entryOf(written string, member syntax.Member) (entry, bool) {
	given := entry{input{[]string{}, filepath.Dir(f.path)}, fmt.Sprintf("%s:%d: %s", f.path, member.Line, written)}
	items := []*syntax.Node{member.Value}
	switch member.Value.Kind {
	case syntax.Null:
		return entry{}, false
	case syntax.List:
		items = member.Value.Items
	}
	for _, item := range items {
		if !item.IsScalar() {
			f.fail(item.Line, "%s holds %s where a plain value belongs", written, item)
			return entry{}, false
		}
		given.words = append(given.words, item.Text)
	}
	return given, true
}

func (f *file) note(line int, format string, args ...any) {
	f.notes = append(f.notes, fmt.Sprintf("%s:%d: ", f.path, line)+fmt.Sprintf(format, args...))
}

func (f *file) fail(line int, format string, args ...any) {
	f.problems = append(f.problems, fmt.Errorf("%s:%d: %s", f.path, line, fmt.Sprintf(format, args...)))
}
