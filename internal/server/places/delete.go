package places

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"syscall"

	"github.com/heddle/heddle/internal/outputs"
)

// Delete deletes the outputs in a place. Where other things may be among them it deletes
// nothing, and returns why, as words that go after "since".
func (p Places) Delete(ctx context.Context, place *outputs.Place, caller Caller) (kept string, err error) {
	switch {
	case place.Chosen && place.Found == "":
		return "the job never started", nil
	case place.Chosen && !place.WasFree():
		return "it was in use before the job", nil
	case place.Chosen && place.Kind == outputs.Shared && p.touchesPrivate(place.Path):
		return "it overlaps the server's own folders", nil
	}
	tree, err := p.Open(place, caller)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	defer tree.Close()
	if place.Chosen && place.Kind == outputs.Shared && !p.Local {
		mixed, err := holdsMore(ctx, outputs.NewFolder(place.Path), tree)
		if err != nil || mixed {
			return "it holds files of another account than the job's", err
		}
	}
	if place.Found != outputs.FoundEmpty {
		err := tree.RemoveAll(ctx, ".")
		// A Unix user can empty the folder that the server made, but not take it out of the server's.
		if place.Account != "" && !place.Chosen && errors.Is(err, fs.ErrPermission) && syscall.Rmdir(place.Path) == nil {
			return "", nil
		}
		return "", err
	}
	// The folder itself is older than the job.
	entries, err := tree.ReadDir(ctx, ".")
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	for _, entry := range entries {
		err = errors.Join(err, tree.RemoveAll(ctx, entry.Name))
	}
	return "", err
}

func holdsMore(ctx context.Context, whole, part outputs.Tree) (bool, error) {
	all, err := outputs.Walk(ctx, whole, ".")
	if err != nil {
		return false, err
	}
	own, err := outputs.Walk(ctx, part, ".")
	return !slices.Equal(all, own), err
}
