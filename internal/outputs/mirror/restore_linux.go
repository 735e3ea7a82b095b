package mirror

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/internal/protocol"
)

// diskError is a fault of this node, which waiting will not mend.
type diskError struct{ error }

func (e diskError) Unwrap() error { return e.error }

func onDisk(err error) error {
	if err == nil {
		return nil
	}
	return diskError{err}
}

// restore makes the folder what the store holds. Changes that an earlier run could not
// save stay, and are saved by this one, unless they are to be rolled back.
func (m *Mirror) restore(ctx context.Context, order protocol.SaveOrder) error {
	m.has = nil
	var entries []outputs.Entry
	if !order.Empty {
		var err error
		entries, err = outputs.Walk(ctx, m.Tree, ".")
		if err != nil {
			return err
		}
	}
	stored := map[string]outputs.Entry{}
	for _, entry := range entries {
		if !filepath.IsLocal(entry.Name) {
			return fmt.Errorf("the store holds %q, which cannot name a local file", entry.Name)
		}
		stored[entry.Name] = entry
	}
	missing, err := m.clearOutdated(stored)
	if err != nil {
		return onDisk(err)
	}
	entries = slices.DeleteFunc(entries, func(entry outputs.Entry) bool { return !missing(entry.Name) })
	if err := m.fetchAll(ctx, entries); err != nil {
		return err
	}
	m.has = &order.Version
	m.rollBack = false
	return nil
}

// clearOutdated removes what the store has since changed or lost. It returns whether a
// stored name is still to be fetched.
func (m *Mirror) clearOutdated(stored map[string]outputs.Entry) (missing func(name string) bool, err error) {
	var found []file
	if err := m.walk(func(f file) { found = append(found, f) }); err != nil {
		return nil, err
	}
	here := map[string]bool{}
	for _, f := range slices.Backward(found) {
		here[f.Name] = true
		unsaved := !f.same(m.committed[f.Name])
		if unsaved && !m.rollBack || !unsaved && f.Entry == stored[f.Name] {
			continue
		}
		err := os.Remove(m.local(f.Name))
		if err != nil && !f.Mode.IsDir() {
			return nil, err
		}
		here[f.Name] = err != nil // A folder stays for the unsaved files in it.
		delete(m.committed, f.Name)
	}
	for name, old := range m.committed {
		// A file that an earlier run has removed stays so, unless another task has written it since.
		if !here[name] && (m.rollBack || old.withheld || outputs.IsAside(name) || old.Entry != stored[name]) {
			delete(m.committed, name)
		}
	}
	for name, entry := range stored {
		// What the task's earlier runs left unfinished goes once it has made that whole.
		if outputs.Within(name, m.unfinishedName("")) && !entry.Mode.IsDir() {
			m.committed[name] = file{Entry: entry}
		}
	}
	return func(name string) bool {
		_, known := m.committed[name]
		return !known && !here[name] && !outputs.IsAside(name)
	}, nil
}

// fetchAll makes links last, so that nothing is written through one.
func (m *Mirror) fetchAll(ctx context.Context, entries []outputs.Entry) error {
	var mu sync.Mutex
	fetch := func(ctx context.Context, entry outputs.Entry) error {
		if err := m.fetch(ctx, entry); err != nil {
			return fmt.Errorf("fetch %q: %w", entry.Name, err)
		}
		f, err := describe(entry.Name, m.local(entry.Name))
		if err != nil {
			return onDisk(err)
		}
		mu.Lock()
		defer mu.Unlock()
		m.committed[entry.Name] = f
		return nil
	}
	for _, links := range []bool{false, true} {
		some := slices.DeleteFunc(slices.Clone(entries), func(entry outputs.Entry) bool { return (entry.Mode == fs.ModeSymlink) != links })
		if err := outputs.InParallel(ctx, some, fetch); err != nil {
			return err
		}
	}
	return nil
}

func (m *Mirror) fetch(ctx context.Context, entry outputs.Entry) error {
	local := m.local(entry.Name)
	if entry.Mode.IsDir() {
		return onDisk(os.MkdirAll(local, 0o755))
	}
	partial := m.scratch("", "fetching-"+rand.Text())
	defer os.Remove(partial)
	var err error
	if entry.Mode == fs.ModeSymlink {
		err = onDisk(os.Symlink(entry.Target, partial))
	} else {
		err = m.download(ctx, entry, partial)
	}
	if err != nil {
		return err
	}
	return onDisk(move(partial, local))
}

func (m *Mirror) download(ctx context.Context, entry outputs.Entry, to string) error {
	content, err := m.Tree.Open(ctx, entry.Name, 0)
	if err != nil {
		return err
	}
	defer content.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, entry.Mode.Perm())
	if err != nil {
		return onDisk(err)
	}
	size, err := io.Copy(diskWriter{target}, content)
	if err := errors.Join(err, onDisk(target.Close())); err != nil {
		return err
	}
	if size != entry.Size {
		return fmt.Errorf("%d of its %d bytes arrived", size, entry.Size)
	}
	return onDisk(os.Chtimes(to, time.Time{}, time.UnixMilli(entry.Modified)))
}

type diskWriter struct{ file *os.File }

func (w diskWriter) Write(data []byte) (int, error) {
	n, err := w.file.Write(data)
	return n, onDisk(err)
}
