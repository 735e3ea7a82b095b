// Package must holds the assertions and waits that all tests share. Each one
// stops the test when it fails.
package must

import (
	"reflect"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// T is a test, a benchmark, or a run of a property.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Succeed requires that err is nil.
func Succeed(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Get returns the value of a call that has to succeed: must.Get(os.ReadFile(name))(t).
func Get[V any](value V, err error) func(T) V {
	return func(t T) V {
		t.Helper()
		Succeed(t, err)
		return value
	}
}

// Equal requires that got and want are deeply equal.
func Equal[V any](t T, what string, got, want V, options ...cmp.Option) {
	t.Helper()
	if reflect.DeepEqual(got, want) {
		return // It is far quicker than cmp.
	}
	unexportedToo := cmp.Exporter(func(reflect.Type) bool { return true })
	if diff := cmp.Diff(want, got, append(options, unexportedToo)...); diff != "" {
		t.Fatalf("%s (-want +got):\n%.4000s", what, diff)
	}
}

// Match is like Equal, but an empty slice or map matches nil, and errors are compared by errors.Is.
func Match[V any](t T, what string, got, want V) {
	t.Helper()
	Equal(t, what, got, want, cmpopts.EquateEmpty(), cmpopts.EquateErrors())
}

// Contain requires that text holds each of the parts.
func Contain(t T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("this lacks %q:\n%s", part, text)
		}
	}
}

// Patience bounds every wait. It is long because only a failing test pays it,
// and a passing one may share two cores with a Hadoop cluster.
const Patience = 8 * time.Minute

// Eventually waits until done reports true.
func Eventually(t T, what string, done func() bool) {
	t.Helper()
	if !Await(done) {
		t.Fatalf("waited %s for %s", Patience, what)
	}
}

// Await reports whether done became true within Patience, for callers that explain a failure themselves.
func Await(done func() bool) bool { return Poll(Patience, 2*time.Millisecond, done) }

// Poll reports whether done became true within limit. Its pauses grow from first to 40 times that.
func Poll(limit, first time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := first; !done(); pause = min(pause+pause/4, 40*first) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
