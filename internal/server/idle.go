package server

import (
	"context"
	"sync"
	"time"
)

// activity tells when users last had a request in flight.
type activity struct {
	mutex    sync.Mutex
	inFlight int
	last     time.Time
	// retired is set once the server has decided to exit.
	retired bool
}

// begin counts a request until end is called. It fails if the server has retired.
func (a *activity) begin() (end func(), ok bool) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.retired {
		return nil, false
	}
	a.inFlight++
	return func() {
		a.mutex.Lock()
		defer a.mutex.Unlock()
		a.inFlight--
		a.last = time.Now()
	}, true
}

// awaitIdle returns once there has been no request and no work for the whole
// of patience, or ctx ends. No request is admitted after it has decided, so a
// framework is never accepted by a server that will not run it.
func (a *activity) awaitIdle(ctx context.Context, patience time.Duration, working func() bool) {
	const checks = 10
	ticks := time.Tick(max(min(patience/checks, time.Second), time.Millisecond))
	for busy := true; !a.retire(busy, patience); busy = working() {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

func (a *activity) retire(working bool, patience time.Duration) bool {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if working || a.inFlight > 0 {
		a.last = time.Now()
	}
	a.retired = time.Since(a.last) >= patience
	return a.retired
}
