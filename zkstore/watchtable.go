package zkstore

import (
	"slices"
	"sync"

	"github.com/heddle/heddle/internal/base/pace"
)

// watchKey names what is watched: a node's data or its children.
type watchKey struct {
	path     string
	children bool
}

// watchTable holds one-shot watchers without a goroutine for any of them.
type watchTable struct {
	mu      sync.Mutex
	entries map[watchKey]*watchEntry
}

type watchEntry struct {
	watchers []*Watcher
	// reads counts the reads in flight that may yet arm the entry.
	reads int
	// armed is set once a read has found the node.
	armed bool
}

// begin registers a watcher ahead of its read, so that no change falls between
// the two. It reports whether an earlier read armed the same watch. The caller
// passes the read's success to end.
func (t *watchTable) begin(key watchKey, watcher *Watcher) (armed bool, end func(found bool)) {
	if watcher == nil {
		return true, func(bool) {}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	entry := t.entries[key]
	if entry == nil {
		if t.entries == nil {
			t.entries = map[watchKey]*watchEntry{}
		}
		entry = &watchEntry{}
		t.entries[key] = entry
	}
	entry.watchers = slices.DeleteFunc(entry.watchers, func(other *Watcher) bool {
		return other == watcher || pace.Closed(other.Done)
	})
	entry.watchers = append(entry.watchers, watcher)
	entry.reads++
	return entry.armed, func(found bool) {
		t.mu.Lock()
		defer t.mu.Unlock()
		entry.reads--
		entry.armed = entry.armed || found
		if !entry.armed && entry.reads == 0 && t.entries[key] == entry {
			delete(t.entries, key)
		}
	}
}

func (t *watchTable) fire(key watchKey) {
	t.mu.Lock()
	entry := t.entries[key]
	delete(t.entries, key)
	t.mu.Unlock()
	if entry != nil {
		entry.wake()
	}
}

func (t *watchTable) fireAll() {
	t.mu.Lock()
	entries := t.entries
	t.entries = nil
	t.mu.Unlock()
	for _, entry := range entries {
		entry.wake()
	}
}

func (e *watchEntry) wake() {
	for _, watcher := range e.watchers {
		watcher.Wake()
	}
}
