// Package bubble runs tests on a fake clock.
package bubble

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
)

var oneAtATime sync.Mutex

// Test is synctest.Test on one processor. The timers of a bubble share one context of the race
// detector, which can crash if two fire at once (Go issue 78156).
func Test(t *testing.T, test func(*testing.T)) {
	t.Helper()
	oneAtATime.Lock()
	defer oneAtATime.Unlock()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, test)
}
