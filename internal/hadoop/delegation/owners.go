package delegation

import (
	"context"
	"maps"
	"sync"
	"time"
)

// owners remembers whom applications run as, so that a job's thousand executors
// cost the ResourceManager one call.
//
// The descriptor cannot say: its user may be changed while an application runs,
// whose containers must not get the new user's tokens.
type owners struct {
	ask func(ctx context.Context, applicationID string) (string, error)

	mu    sync.Mutex
	known map[string]owner
}

type owner struct {
	user     string
	lastUsed time.Time
}

func (o *owners) of(ctx context.Context, applicationID string) (string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	user := o.known[applicationID].user
	if user == "" {
		var err error
		user, err = o.ask(ctx, applicationID)
		if err != nil {
			return "", err
		}
		maps.DeleteFunc(o.known, func(_ string, other owner) bool { return time.Since(other.lastUsed) > 2*maxPeriod })
	}
	o.known[applicationID] = owner{user, time.Now()}
	return user, nil
}
