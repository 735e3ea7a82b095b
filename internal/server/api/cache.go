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

func (c *cache[T]) get(ctx context.Context) (T, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if time.Since(c.fetched) > cacheLife {
		// Other callers will get this answer too, so the fetch must not end if this caller
		// leaves.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cacheTimeout)
		defer cancel()
		c.value, c.err = c.fetch(ctx)
		c.fetched = time.Now()
	}
	return c.value, c.err
}

func (c *cache[T]) forget() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.fetched = time.Time{}
}
