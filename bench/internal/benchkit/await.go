package benchkit

import (
	"context"
	"fmt"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
)

// Await calls done at each interval, until it reports true or fails, or patience runs out.
func Await(ctx context.Context, what string, patience, interval time.Duration, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := pace.Sleep(ctx, interval); err != nil {
			return fmt.Errorf("wait for %s: %w", what, err)
		}
	}
}
