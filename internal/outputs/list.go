package outputs

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
)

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

// A reader waits this long for a commit to end.
const (
	commitPatience = 30 * time.Second
	commitPoll     = 20 * time.Millisecond
)

// ErrBusy means that a commit did not end in time. If the job has ended, Settle ends it.
var ErrBusy = errors.New("the outputs are being saved; try again")

// List is Walk of a whole Tree, for readers outside the job. It returns what one commit left.
func List(ctx context.Context, tree Tree) ([]Entry, error) {
	var entries []Entry
	var before []string
	walked := false
	for giveUp := time.Now().Add(commitPatience); ; {
		states, err := privateNames(ctx, tree)
		if err != nil {
			return nil, err
		}
		states = slices.DeleteFunc(states, func(name string) bool { return strings.HasPrefix(name, staged) })
		switch {
		case walked && slices.Equal(states, before):
			return entries, nil
		case time.Now().After(giveUp):
			return nil, ErrBusy
		}
		before = states
		walked = !slices.ContainsFunc(states, func(name string) bool { return !strings.HasPrefix(name, done) })
		if walked {
			entries, err = Walk(ctx, tree, ".")
		} else {
			err = pace.Sleep(ctx, commitPoll)
		}
		if err != nil {
			return nil, err
		}
	}
}
