package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

// listedEntry is an entry of the archive to be, and where its content is.
type listedEntry struct {
	header *tar.Header
	path   string
}

// lister lists what is to be packed, in lexical order.
type lister struct {
	PackOptions
	budget  Budget
	members []listedEntry
	// trees are the folder that is packed, and each folder outside it that the walk
	// has entered by a link and not yet left.
	trees []Item
	// targets has, for each link that stays one, the name that must be packed for it to work.
	targets map[string]string
}

func listEntries(dir string, options PackOptions) ([]listedEntry, error) {
	root, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	root, err = filepath.EvalSymlinks(root)
	if err != nil {
		return nil, err
	}
	top := Item{Name: ".", Path: root, IsDir: true}
	l := lister{PackOptions: options, budget: Budget{Limits: options.Limits}, trees: []Item{top}, targets: map[string]string{}}
	if err := l.walk(top); err != nil {
		return nil, err
	}
	l.noteBrokenLinks()
	return l.members, nil
}

func (l *lister) walk(folder Item) error {
	entries, err := os.ReadDir(folder.Path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		item := Item{Name: path.Join(folder.Name, entry.Name()), Path: filepath.Join(folder.Path, entry.Name()), IsDir: entry.IsDir()}
		skipped, err := l.skips(item)
		if err == nil && !skipped {
			err = l.visit(item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *lister) skips(item Item) (bool, error) {
	if l.Skip == nil {
		return false, nil
	}
	return l.Skip(item)
}

func (l *lister) note(format string, args ...any) {
	if l.Note != nil {
		l.Note(fmt.Sprintf(format, args...))
	}
}

func (l *lister) visit(item Item) error {
	info, err := os.Lstat(item.Path)
	if err != nil {
		return err
	}
	switch info.Mode().Type() {
	case fs.ModeDir:
		if err := l.add(item, tar.Header{Typeflag: tar.TypeDir, Name: item.Name + "/", Mode: 0o755}); err != nil {
			return err
		}
		return l.walk(item)
	case fs.ModeSymlink:
		return l.visitLink(item)
	case 0:
		header := tar.Header{Typeflag: tar.TypeReg, Name: item.Name, Mode: 0o755, Size: info.Size()}
		if info.Mode()&0o100 == 0 {
			header.Mode = 0o644
		}
		return l.add(item, header)
	}
	return nil
}

func (l *lister) add(item Item, header tar.Header) error {
	header.ModTime = time.Unix(0, 0)
	l.members = append(l.members, listedEntry{&header, item.Path})
	if err := l.budget.Spend(header.Size); err != nil {
		return fmt.Errorf("%w (reached at %s)", err, item.Name)
	}
	return nil
}

func (l *lister) visitLink(link Item) error {
	text, err := os.Readlink(link.Path)
	if err != nil {
		return err
	}
	target, unresolved := filepath.EvalSymlinks(link.Path)
	if unresolved != nil {
		// The task may yet make what it points to, provided that is inside.
		target = resolveExisting(absoluteTarget(link.Path, text))
	}
	name, inside := l.nameOf(target)
	switch {
	case inside:
		if unresolved == nil {
			l.targets[link.Name] = name
		}
		text, err = filepath.Rel(path.Dir(link.Name), name)
		if err != nil {
			return err
		}
	case isInterpreter(link.Path):
		// python3 may point to python beside it, which alone leaves the folder.
		if strings.Contains(text, "/") {
			text = absoluteTarget(link.Path, text)
		}
	case errors.Is(unresolved, fs.ErrNotExist):
		return fmt.Errorf("%w: %s points to %s, which does not exist", ErrLink, link.Name, text)
	case unresolved != nil:
		return fmt.Errorf("%w: %s points to %s: %w", ErrLink, link.Name, text, unresolved)
	default:
		return l.follow(link, target)
	}
	return l.add(link, tar.Header{Typeflag: tar.TypeSymlink, Name: link.Name, Mode: 0o755, Linkname: text})
}

// follow packs what is outside under the name of the link to it.
func (l *lister) follow(link Item, target string) error {
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	content := Item{Name: link.Name, Path: target, IsDir: info.IsDir()}
	skipped, err := l.skips(content)
	if err != nil || skipped {
		return err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return fmt.Errorf("%w: %s points to %s, which is neither a file nor a folder", ErrLink, link.Name, target)
	}
	for _, tree := range l.trees {
		if _, holds := within(target, tree.Path); holds {
			return fmt.Errorf("%w: %s points to %s, which holds the link itself", ErrLink, link.Name, target)
		}
	}
	l.note("%s is a link out of the folder, so it is shipped as the content of %s", link.Name, target)
	l.trees = append(l.trees, content)
	err = l.visit(content)
	l.trees = l.trees[:len(l.trees)-1]
	return err
}

// nameOf is the name in the archive of a path on this machine.
func (l *lister) nameOf(target string) (name string, inside bool) {
	for _, tree := range l.trees {
		if rest, ok := within(tree.Path, target); ok {
			return path.Join(tree.Name, rest), true
		}
	}
	return "", false
}

// noteBrokenLinks tells of links whose targets were skipped. They arrive dangling,
// because packing the target's content instead would ship what was meant to stay.
func (l *lister) noteBrokenLinks() {
	packed := map[string]bool{".": true}
	for _, member := range l.members {
		packed[path.Clean(member.header.Name)] = true
	}
	for _, member := range l.members {
		target, isLink := l.targets[member.header.Name]
		if isLink && !packed[target] {
			l.note("%s is a link to %s, which stays behind", member.header.Name, target)
		}
	}
}

// isInterpreter reports whether a link is a virtual environment's python. A copy
// of that program would not find its libraries, so the link must reach the node's.
func isInterpreter(link string) bool {
	bin, name := filepath.Split(link)
	if filepath.Base(bin) != "bin" || !strings.HasPrefix(name, "python") && !strings.HasPrefix(name, "pypy") && name != "𝜋thon" {
		return false
	}
	_, err := os.Stat(filepath.Join(bin, "..", "pyvenv.cfg"))
	return err == nil
}

func within(dir, file string) (rest string, inside bool) {
	rest, err := filepath.Rel(dir, file)
	return rest, err == nil && filepath.IsLocal(rest)
}

// absoluteTarget is the absolute form of a link's text.
func absoluteTarget(link, text string) string {
	if filepath.IsAbs(text) {
		return filepath.Clean(text)
	}
	return filepath.Join(filepath.Dir(link), text)
}

// resolveExisting resolves the links in as much of a path as exists.
func resolveExisting(file string) string {
	resolved, err := filepath.EvalSymlinks(file)
	if err == nil {
		return resolved
	}
	return filepath.Join(resolveExisting(filepath.Dir(file)), filepath.Base(file))
}
