package harness

import (
	"testing"
	"time"
)

// Patience bounds every wait. It is long because only a failing test pays it,
// and a passing one may share two cores with a Hadoop cluster.
const Patience = 8 * time.Minute

// Eventually waits until done reports true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !poll(Patience, done) {
		t.Fatalf("waited %s for %s", Patience, what)
	}
}

func poll(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := 5 * time.Millisecond; !done(); pause = min(pause*3/2, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
