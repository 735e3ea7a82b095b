package am

import (
	"sync"

	"github.com/heddle/heddle/internal/base/pace"
)

// mailbox passes work to one goroutine. Putting never blocks, so a slow store or
// node holds up nobody else, and the taker gets all that has gathered as a batch.
type mailbox[T any] struct {
	// ready receives after a put. The batch may be empty, if it was taken early.
	ready chan struct{}

	mu    sync.Mutex
	items []T
}

func newMailbox[T any]() *mailbox[T] { return &mailbox[T]{ready: make(chan struct{}, 1)} }

func (m *mailbox[T]) put(item T) {
	m.mu.Lock()
	m.items = append(m.items, item)
	m.mu.Unlock()
	pace.Nudge(m.ready)
}

func (m *mailbox[T]) take() []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	items := m.items
	m.items = nil
	return items
}
