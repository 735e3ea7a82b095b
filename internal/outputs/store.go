package outputs

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
)

// PrivateDir, at the top of a Tree, holds what is on its way into the outputs.
const PrivateDir = ".heddle-saving"

// Walk lists all that is under a folder, in order of name, less PrivateDir. A missing
// folder holds nothing.
func Walk(ctx context.Context, tree Tree, dir string) ([]Entry, error) {
	var all []Entry
	for pending := []string{dir}; len(pending) > 0; pending = pending[1:] {
		entries, err := tree.ReadDir(ctx, pending[0])
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			if entry.Name == PrivateDir {
				continue
			}
			all = append(all, entry)
			if entry.Mode.IsDir() {
				pending = append(pending, entry.Name)
			}
		}
	}
	slices.SortFunc(all, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return all, nil
}

// List is Walk of a whole Tree, for readers outside the job.
func List(ctx context.Context, tree Tree) ([]Entry, error) { return Walk(ctx, tree, ".") }
