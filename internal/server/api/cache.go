package api

import (
	"context"
	"sync"
	"time"
)

const (
	cacheLife    = time.Second
	cacheTimeout = 3 * time.Second
)

// cache keeps an answer of the ResourceManager, or its failure, for a moment, so
// that any number of callers cost the ResourceManager one request.
type cache[T any] struct {
	fetch func(context.Context) (T, error)

	mutex   sync.Mutex
	fetched time.Time
	value   T
	err     error
}

func (m *cache[T]) get(ctx context.Context) (T, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if time.Since(m.fetched) > cacheLife {
		// Other callers will get this answer too, so the fetch must not end if this caller
		// leaves.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cacheTimeout)
		defer cancel()
		m.value, m.err = m.fetch(ctx)
		m.fetched = time.Now()
	}
	return m.value, m.err
}

func (m *cache[T]) forget() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.fetched = time.Time{}
}
