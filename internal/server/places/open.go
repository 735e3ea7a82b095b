package places

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/heddle/heddle/internal/outputs"
)

// The errors of Open, to be tested with errors.Is.
var (
	// ErrUnseen means that the server's machine lacks a folder that the nodes may have.
	ErrUnseen = errors.New("the server does not see the folder")
	ErrClosed = errors.New("the server does not give out the folder")
)

// Caller is for whom a place is opened.
type Caller int

// An Operator may start any process as any user. Everybody else is a Person.
const (
	Person Caller = iota
	Operator
)

// Open returns the outputs in a place. If they are known to be gone, or not yet there,
// its error matches fs.ErrNotExist.
func (p Places) Open(place *outputs.Place, caller Caller) (outputs.Tree, error) {
	switch {
	case place.Kind == outputs.OnHDFS && p.HDFS == nil:
		return nil, fmt.Errorf("%w %s: it has no HDFS", ErrUnseen, place.Path)
	case place.Kind == outputs.OnHDFS:
		return p.HDFS.As(place.User).Tree(place.Path), nil
	case place.Account != "":
		return p.openAs(place)
	case place.Chosen:
		return p.openChosen(place, caller)
	}
	root, err := openWithoutLink(p.Name(place))
	if err != nil {
		return nil, p.unopened(place, err)
	}
	return outputs.FolderOf(root), nil
}

// openWithoutLink refuses a folder that a task has replaced by a link.
func openWithoutLink(dir string) (*os.Root, error) {
	named, err := os.Lstat(dir)
	if err != nil {
		return nil, err
	}
	if !named.IsDir() {
		return nil, fmt.Errorf("%w: it has been replaced by a link or a file", fs.ErrPermission)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	opened, err := root.Stat(".")
	if err != nil || !os.SameFile(named, opened) {
		return nil, errors.Join(fmt.Errorf("%s has just been replaced", dir), err, root.Close())
	}
	return root, nil
}

func (p Places) openChosen(place *outputs.Place, caller Caller) (outputs.Tree, error) {
	dir, err := filepath.EvalSymlinks(place.Path)
	if err != nil {
		return nil, p.unopened(place, err)
	}
	switch trusted := p.Local && caller == Operator; {
	case !trusted && p.touchesPrivate(dir):
		return nil, fmt.Errorf("%w %s, which overlaps its own", ErrClosed, place.Path)
	case !trusted && p.Local && !place.WasFree():
		return nil, fmt.Errorf("%w %s to a personal token, since it was in use before the job", ErrClosed, place.Path)
	}
	root, err := openWithoutLink(dir)
	if err != nil {
		return nil, p.unopened(place, err)
	}
	if p.Local {
		return outputs.FolderOf(root), nil
	}
	tree, err := outputs.ClaimedFolder(root, place.ChosenBy)
	if err != nil {
		return nil, p.unopened(place, err)
	}
	return tree, nil
}

func (p Places) touchesPrivate(dir string) bool {
	for _, private := range p.Private {
		private, err := filepath.EvalSymlinks(private)
		if err == nil && Overlap(dir, private) {
			return true
		}
	}
	return false
}

// Overlap reports whether two clean, absolute paths are the same, or one is under the other.
func Overlap(a, b string) bool {
	a = strings.TrimSuffix(a, "/") + "/"
	b = strings.TrimSuffix(b, "/") + "/"
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

func (p Places) unopened(place *outputs.Place, err error) error {
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
	case missing && p.Local:
		return err
	case missing && place.Kind == outputs.OnServer:
		return fmt.Errorf("%w %s: it has been deleted, or the servers do not share their --blob-dir", ErrUnseen, p.Name(place))
	case missing || errors.Is(err, outputs.ErrUnclaimed):
		return fmt.Errorf("%w %s as the job left it: it has been deleted, or no task made it, or the server's machine does not mount it; look on a node",
			ErrUnseen, place.Path)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w %s: %w", ErrClosed, p.Name(place), err)
	}
	return err
}
