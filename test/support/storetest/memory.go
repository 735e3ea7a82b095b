// Package storetest is for tests of what runs on the store: a back end in memory,
// and faults for any back end. The store's contract suite holds the one in memory
// to the rules of ZooKeeper.
//
// Neither starts a goroutine, reads a clock or draws a random number, so they
// run in a testing/synctest bubble and a seed replays a run.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/zkstore"
)

// maxWriteBytes is about what the real back ends allow.
const maxWriteBytes = 900 << 10

// Memory stands for an ensemble: a tree that outlives its clients.
type Memory struct {
	mu      sync.Mutex
	writes  int64
	nodes   map[string]node
	watches map[watchKey][]watch
}

type node struct {
	data     []byte
	stat     zkstore.Stat
	children map[string]struct{}
	// owner is nil unless the node is ephemeral.
	owner *Client
}

type watchKey struct {
	path     string
	children bool
}

type watch struct {
	client  *Client
	watcher *zkstore.Watcher
}

// NewMemory returns a tree that holds only "/".
func NewMemory() *Memory {
	root := node{stat: zkstore.Stat{Created: 1, Modified: 1}, children: map[string]struct{}{}}
	return &Memory{writes: 1, nodes: map[string]node{"/": root}, watches: map[watchKey][]watch{}}
}

// Paths lists every node, sorted.
func (m *Memory) Paths() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.nodes))
}

// Client is one process's zkstore.Backend on a Memory.
type Client struct {
	*Memory
	closed bool
}

// Connect opens a session.
func (m *Memory) Connect() *Client { return &Client{Memory: m} }

// Get implements zkstore.Backend.
func (c *Client) Get(ctx context.Context, path string, watcher *zkstore.Watcher) ([]byte, zkstore.Stat, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, err := c.read(ctx, watchKey{path: path}, watcher)
	return bytes.Clone(found.data), found.stat, err
}

// Children implements zkstore.Backend.
func (c *Client) Children(ctx context.Context, path string, watcher *zkstore.Watcher) ([]string, zkstore.Stat, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, err := c.read(ctx, watchKey{path: path, children: true}, watcher)
	return slices.Sorted(maps.Keys(found.children)), found.stat, err
}

func (c *Client) usable(ctx context.Context) error {
	if c.closed {
		return zkstore.ErrClosed
	}
	return ctx.Err()
}

func (c *Client) read(ctx context.Context, key watchKey, watcher *zkstore.Watcher) (node, error) {
	if err := c.usable(ctx); err != nil {
		return node{}, err
	}
	found, exists := c.nodes[key.path]
	if !exists {
		return node{}, zkstore.ErrNotFound
	}
	if w := (watch{c, watcher}); watcher != nil && !slices.Contains(c.watches[key], w) {
		c.watches[key] = append(slices.DeleteFunc(c.watches[key], watch.done), w)
	}
	return found, nil
}

func (w watch) done() bool { return pace.Closed(w.watcher.Done) }

// Multi implements zkstore.Backend.
func (c *Client) Multi(ctx context.Context, ops ...zkstore.Op) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.usable(ctx); err != nil {
		return err
	}
	size := 0
	for _, op := range ops {
		size += len(op.Path) + len(op.Data)
	}
	if size > maxWriteBytes {
		return fmt.Errorf("%w: a write of %d bytes", zkstore.ErrTooLarge, size)
	}
	return c.apply(ops)
}

func (c *Client) apply(ops []zkstore.Op) error {
	c.writes++
	tx := &transaction{Client: c}
	for i, op := range ops {
		if err := tx.apply(op); err != nil {
			for _, undo := range slices.Backward(tx.undo) {
				undo()
			}
			if errors.Is(err, errEphemeralParent) {
				return err
			}
			return &zkstore.OpError{Index: i, Path: op.Path, Err: err}
		}
	}
	for _, key := range tx.changed {
		for _, w := range c.watches[key] {
			w.watcher.Wake()
		}
		delete(c.watches, key)
	}
	return nil
}

var errEphemeralParent = errors.New("an ephemeral node cannot have children")

// transaction is a Multi under way.
type transaction struct {
	*Client
	undo    []func()
	changed []watchKey
}

func (t *transaction) apply(op zkstore.Op) error {
	old, exists := t.nodes[op.Path]
	creates := op.Kind == zkstore.OpCreate || op.Kind == zkstore.OpCreateEphemeral
	switch {
	case creates && exists:
		return zkstore.ErrExists
	case creates:
		created := node{data: bytes.Clone(op.Data), stat: zkstore.Stat{Created: t.writes, Modified: t.writes}, children: map[string]struct{}{}}
		if op.Kind == zkstore.OpCreateEphemeral {
			created.owner = t.Client
		}
		return t.link(op.Path, &created)
	case !exists:
		return zkstore.ErrNotFound
	case op.Version != zkstore.AnyVersion && op.Version != old.stat.Version:
		return zkstore.ErrConflict
	case op.Kind == zkstore.OpSet:
		old.data = bytes.Clone(op.Data)
		old.stat.Modified = t.writes
		old.stat.Version++
		t.put(op.Path, &old)
		t.changed = append(t.changed, watchKey{path: op.Path})
	case op.Kind == zkstore.OpDelete && len(old.children) > 0:
		return zkstore.ErrNotEmpty
	case op.Kind == zkstore.OpDelete:
		t.changed = append(t.changed, watchKey{path: op.Path}, watchKey{path: op.Path, children: true})
		return t.link(op.Path, nil)
	}
	return nil
}

// link adds a node to its parent or, given nil, removes it.
func (t *transaction) link(at string, child *node) error {
	parent, exists := t.nodes[path.Dir(at)]
	if !exists {
		return zkstore.ErrNotFound
	}
	if parent.owner != nil {
		return errEphemeralParent
	}
	parent.stat.ChildChanges++
	t.put(path.Dir(at), &parent)
	t.put(at, child)
	t.changed = append(t.changed, watchKey{path: path.Dir(at), children: true})
	return nil
}

func (t *transaction) put(at string, next *node) {
	var previous *node
	if old, exists := t.nodes[at]; exists {
		previous = &old
	}
	t.undo = append(t.undo, func() { t.set(at, previous) })
	t.set(at, next)
}

func (m *Memory) set(at string, next *node) {
	siblings := m.nodes[path.Dir(at)].children
	if next == nil {
		delete(m.nodes, at)
		delete(siblings, path.Base(at))
		return
	}
	m.nodes[at] = *next
	if at != "/" {
		siblings[path.Base(at)] = struct{}{}
	}
}

// Expire ends the session as ZooKeeper would: its ephemeral nodes go, and its
// watchers are woken and dropped. The Client carries on in a new session.
func (c *Client) Expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expire()
}

func (c *Client) expire() {
	var ephemeral []string
	for at, n := range c.nodes {
		if n.owner == c {
			ephemeral = append(ephemeral, at)
		}
	}
	slices.Sort(ephemeral)
	for _, at := range ephemeral {
		_ = c.apply([]zkstore.Op{{Kind: zkstore.OpDelete, Path: at, Version: zkstore.AnyVersion}}) // It exists and is childless.
	}
	for _, key := range slices.SortedFunc(maps.Keys(c.watches), watchKey.compare) {
		c.watches[key] = slices.DeleteFunc(c.watches[key], func(w watch) bool {
			if w.client == c {
				w.watcher.Wake()
			}
			return w.client == c
		})
	}
}

func (k watchKey) compare(other watchKey) int {
	switch {
	case k.path != other.path || k.children == other.children:
		return strings.Compare(k.path, other.path)
	case k.children:
		return 1
	}
	return -1
}

// Close implements zkstore.Backend.
func (c *Client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.expire()
	return nil
}
