// Package mailbox passes work between the AM's goroutines.
package mailbox

import (
	"context"
	"sync"

	"github.com/heddle/heddle/internal/base/pace"
)

// Mailbox passes work to one goroutine. Putting never blocks, so a slow store or
// node holds up nobody else, and the taker gets all that has gathered as a batch.
type Mailbox[T any] struct {
	// Ready receives after a put. The batch may be empty, if it was taken early.
	Ready chan struct{}

	mu    sync.Mutex
	items []T
}

// New returns an empty mailbox.
func New[T any]() *Mailbox[T] { return &Mailbox[T]{Ready: make(chan struct{}, 1)} }

// Put adds an item.
func (m *Mailbox[T]) Put(item T) {
	m.mu.Lock()
	m.items = append(m.items, item)
	m.mu.Unlock()
	pace.Nudge(m.Ready)
}

// Take returns all that has gathered.
func (m *Mailbox[T]) Take() []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	items := m.items
	m.items = nil
	return items
}

// Each hands every batch to handle, until that fails or ctx ends.
func (m *Mailbox[T]) Each(ctx context.Context, handle func([]T) error) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-m.Ready:
		}
		if err := handle(m.Take()); err != nil {
			return err
		}
	}
}
