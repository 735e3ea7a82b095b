package blob

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/base/lazy"
)

// deletingPrefix marks a blob that Collect has set aside.
const deletingPrefix = "condemned-"

// partialName matches a file that Put is still writing, or has abandoned. Servers of
// earlier releases, which may share the folder, use the second form.
var partialName = lazy.Regexp(`^(\.[0-9a-f]{64}[0-9]+$|partial-)`)

// Collect deletes the blobs that are not referenced and were last put or touched
// before cutoff, along with writes abandoned before then. Files that it did not
// create are left alone. It returns the number of blobs deleted.
func (f *Folder) Collect(referenced func(hash string) bool, cutoff time.Time) (int, error) {
	entries, err := os.ReadDir(f.dir)
	if err != nil {
		return 0, fmt.Errorf("list blobs: %w", err)
	}
	deleted := 0
	var problems []error
	for _, entry := range entries {
		name, gone := entry.Name(), false
		hash, setAside := strings.CutPrefix(name, deletingPrefix)
		switch {
		case setAside && IsHash(hash): // An earlier Collect was interrupted.
			err = os.Rename(f.path(name), f.path(hash))
		case partialName().MatchString(name) && f.olderThan(name, cutoff):
			err = os.Remove(f.path(name))
		case IsHash(name) && f.olderThan(name, cutoff) && !referenced(name):
			gone, err = f.deleteUnlessTouched(name, cutoff)
		default:
			continue
		}
		if gone {
			deleted++
		}
		if !errors.Is(err, fs.ErrNotExist) { // Another server got there first.
			problems = append(problems, err)
		}
	}
	return deleted, errors.Join(problems...)
}

// Delete is for a blob that the server made, and that nobody else can need.
func (f *Folder) Delete(hash string) error {
	if !IsHash(hash) {
		return notFound(hash)
	}
	return os.RemoveAll(f.path(hash))
}

// deleteUnlessTouched renames the blob away, and then checks its age again. A Touch that
// came before the rename shows in that age, and saves the blob. One that comes after it
// fails, and its caller uploads the content again.
func (f *Folder) deleteUnlessTouched(hash string, cutoff time.Time) (bool, error) {
	aside := deletingPrefix + hash
	if err := os.Rename(f.path(hash), f.path(aside)); err != nil {
		return false, err
	}
	if !f.olderThan(aside, cutoff) {
		return false, os.Rename(f.path(aside), f.path(hash))
	}
	stat, err := os.Lstat(f.path(aside))
	if err != nil {
		return false, err
	}
	if err := os.Remove(f.path(aside)); err != nil {
		return false, err
	}
	return true, errors.Join(os.RemoveAll(f.path(hash+publicSuffix)), f.forgetOwners(Info{hash, stat.Size()}))
}

func (f *Folder) olderThan(name string, cutoff time.Time) bool {
	stat, err := os.Lstat(f.path(name))
	return err == nil && stat.Mode().IsRegular() && stat.ModTime().Before(cutoff)
}
