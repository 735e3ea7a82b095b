package zkstore

import (
	"context"
	"errors"

	"github.com/heddle/heddle/internal/base/pace"
)

// follow turns one-shot watches into a channel that lasts until ctx ends. It
// signals only after arming, so whatever the receiver then reads is covered.
func follow(ctx context.Context, arm func(*Watcher) error) <-chan struct{} {
	changed, fired := make(chan struct{}, 1), make(chan struct{}, 1)
	watcher := &Watcher{Wake: func() { pace.Nudge(fired) }, Done: ctx.Done()}
	go func() {
		for {
			if err := arm(watcher); err != nil {
				if errors.Is(err, ErrClosed) || pace.Sleep(ctx, retryPause) != nil {
					return
				}
				continue
			}
			pace.Nudge(changed)
			select {
			case <-fired:
			case <-ctx.Done():
				return
			}
		}
	}()
	return changed
}

// armData watches a node's data or, if it is missing, for its creation.
func (s *Store) armData(ctx context.Context, path string, watcher *Watcher) error {
	return s.armOrAwait(ctx, path, watcher, func() error {
		_, _, err := s.backend.Get(ctx, path, watcher)
		return err
	})
}

// armChildren watches a node's children or, if it is missing, for its creation.
func (s *Store) armChildren(ctx context.Context, path string, watcher *Watcher) error {
	return s.armOrAwait(ctx, path, watcher, func() error {
		_, _, err := s.backend.Children(ctx, path, watcher)
		return err
	})
}

func (s *Store) armOrAwait(ctx context.Context, path string, watcher *Watcher, arm func() error) error {
	if err := arm(); !errors.Is(err, ErrNotFound) || path == "/" {
		return err
	}
	parent, _ := splitPath(path)
	if err := s.armChildren(ctx, parent, watcher); err != nil {
		return err
	}
	// The node may have come before its parent was watched.
	return ignoreNotFound(arm())
}
