// Package pace holds what Heddle's loops use to wait and to wake each other.
package pace

import (
	"context"
	"time"
)

// Sleep waits for the duration, or returns ctx's error if that ends first.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

// Pause is Sleep for a loop that looks at ctx itself.
func Pause(ctx context.Context, duration time.Duration) { _ = Sleep(ctx, duration) }

// Nudge wakes the reader of a channel of capacity one, now or when it next looks.
func Nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Closed reports, without waiting, whether a channel that is only ever closed has been.
func Closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
