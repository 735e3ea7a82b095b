package outputs_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/test/support/must"
)

// dyingTree takes a number of changes, and then no more.
type dyingTree struct {
	outputs.Tree
	left atomic.Int64
}

func (d *dyingTree) change(do func() error) error {
	if d.left.Add(-1) < 0 {
		return errors.New("the AM has died")
	}
	return do()
}

func (d *dyingTree) Create(ctx context.Context, entry outputs.Entry, content io.Reader) error {
	return d.change(func() error { return d.Tree.Create(ctx, entry, content) })
}

func (d *dyingTree) Rename(ctx context.Context, from, to string) error {
	return d.change(func() error { return d.Tree.Rename(ctx, from, to) })
}

func (d *dyingTree) RemoveAll(ctx context.Context, name string) error {
	return d.change(func() error { return d.Tree.RemoveAll(ctx, name) })
}

func TestACommitIsWholeOrAbsentWhereverItsAMDies(t *testing.T) {
	outcomes := map[string]int{}
	for changes, died := int64(0), true; died; changes++ {
		s := subject{t, outputs.NewFolder(t.TempDir())}
		tree := &dyingTree{Tree: s.Tree}
		tree.left.Store(100)
		store := must.Get(outputs.Open(t.Context(), tree))(t)
		commit := func(id string, changes outputs.Changes) error {
			must.Succeed(t, changes.Write(t.Context(), s.Tree, store.Staging+"/changes"))
			_, err := store.Commit(t.Context(), id, []string{store.Staging + "/changes"})
			return err
		}
		put := func(name string, from outputs.Entry) outputs.Put {
			put := outputs.Put{Entry: from, From: from.Name, Moved: !strings.HasPrefix(from.Name, store.Staging)}
			put.Name = name
			return put
		}
		last, _ := s.write("last", "1"), s.write("old/shard", "0")
		must.Succeed(t, commit("z-first", outputs.Changes{}))

		tree.left.Store(changes)
		died = commit("a-second", outputs.Changes{
			Puts:    []outputs.Put{put("previous", last), put("last", s.write(store.Staging+"/new", "2"))},
			Removed: []string{"old", "old/shard"},
		}) != nil

		version := must.Get(outputs.Open(t.Context(), s.Tree))(t).Version
		files := map[string]string{}
		for _, entry := range must.Get(outputs.List(t.Context(), s.Tree))(t) {
			if entry.Mode.IsRegular() {
				files[entry.Name] = s.read(entry.Name, 0)
			}
		}
		want := map[string]map[string]string{"z-first": {"last": "1", "old/shard": "0"}, "a-second": {"previous": "1", "last": "2"}}
		must.Equal(t, "the files of version "+version, files, want[version])
		outcomes[version]++
	}
	must.Equal(t, "the deaths before the commit", outcomes["z-first"], 2)
}
