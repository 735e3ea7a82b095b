// Package persist carries the AM through outages of the store.
package persist

import (
	"context"
	"errors"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/zkstore"
)

// The pause between tries doubles from FirstPause to LongestPause.
const (
	FirstPause   = 50 * time.Millisecond
	LongestPause = 2 * time.Second
)

// Retry repeats a step in the store until it succeeds or never can. An AM sits
// out any outage of ZooKeeper, since its tasks run on without it.
func Retry(ctx context.Context, log logrus.FieldLogger, step string, try func() error) error {
	for pause := FirstPause; ; pause = min(2*pause, LongestPause) {
		err := try()
		if err == nil || ctx.Err() != nil || isFinal(err) {
			return err
		}
		if pause == FirstPause {
			log.WithError(err).Warnf("Could not %s; trying on", step)
		}
		if pace.Sleep(ctx, pause) != nil {
			return context.Cause(ctx)
		}
	}
}

// isFinal reports whether trying again is no use. A record that cannot be read is not
// final: if the AM gave up, the next attempt could not read it either, and YARN would
// soon end the application with all its tasks.
func isFinal(err error) bool {
	return errors.Is(err, zkstore.ErrFenced) || errors.Is(err, zkstore.ErrTooLarge) ||
		errors.Is(err, zkstore.ErrClosed) || errors.Is(err, zkstore.ErrForeignRoot)
}
