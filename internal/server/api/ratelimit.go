package api

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// maxRateDelay is how long a caller is slowed down before it is refused.
	maxRateDelay = time.Second
	// forgetPeersEvery is how often the buckets that are full again are dropped.
	forgetPeersEvery = time.Minute
)

// rateLimiter has a bucket for each personal token, and otherwise for each
// peer address. User names would not do, since callers choose them.
type rateLimiter struct {
	perSecond float64
	burst     int

	mutex   sync.Mutex
	buckets map[string]*rate.Limiter
	swept   time.Time
}

func (l *rateLimiter) admit(c *call, caller string) error {
	if l.perSecond <= 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, maxRateDelay)
	defer cancel()
	if l.bucket(caller).Wait(ctx) != nil {
		c.writer.Header().Set("Retry-After", "1")
		return throttled.errorf("%s makes more than the limit of %g requests a second", caller, l.perSecond)
	}
	return nil
}

func (l *rateLimiter) bucket(peer string) *rate.Limiter {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if time.Since(l.swept) > forgetPeersEvery {
		l.swept = time.Now()
		maps.DeleteFunc(l.buckets, func(_ string, bucket *rate.Limiter) bool { return bucket.Tokens() >= float64(bucket.Burst()) })
	}
	if l.buckets[peer] == nil {
		l.buckets[peer] = rate.NewLimiter(rate.Limit(l.perSecond), max(l.burst, 1))
	}
	return l.buckets[peer]
}
