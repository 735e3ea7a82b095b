package framework

import (
	"testing"
	"time"

	"github.com/heddle/heddle/test/support/must"
)

func TestRetryDecisions(t *testing.T) {
	once := RetryState{RetriedCount: 1}
	for _, test := range []struct {
		name   string
		policy RetryPolicy
		exit   ExitType
		next   RetryState
	}{
		{"budget left", RetryPolicy{false, 2}, UnknownExit, RetryState{RetriedCount: 2, UnknownRetriedCount: 1}},
		{"budget spent", RetryPolicy{false, 1}, TransientNormal, once},
		{"no limit", RetryPolicy{false, -1}, NonTransient, RetryState{RetriedCount: 2, NonTransientRetriedCount: 1}},
		{"fancy transient is free", RetryPolicy{true, 0}, TransientNormal, RetryState{RetriedCount: 1, TransientNormalRetriedCount: 1}},
		{"fancy conflict is free", RetryPolicy{true, 0}, TransientConflict, RetryState{RetriedCount: 1, TransientConflictRetriedCount: 1}},
		{"fancy non-transient is final", RetryPolicy{true, -2}, NonTransient, once},
		{"fancy unknown is budgeted", RetryPolicy{true, 1}, UnknownExit, once},
		{"success is final", RetryPolicy{false, -1}, Succeeded, once},
		{"success is rerun at -2", RetryPolicy{true, -2}, Succeeded, RetryState{RetriedCount: 2, SucceededRetriedCount: 1}},
	} {
		if next, retry := test.policy.Decide(once, test.exit); next != test.next || retry != (test.next != once) {
			t.Errorf("%s: got %+v, %t", test.name, next, retry)
		}
	}
}

func TestConflictBackoffWidens(t *testing.T) {
	backoff, fancy := ConflictBackoff{600 * time.Second, 3600 * time.Second}, RetryPolicy{FancyRetryPolicy: true}
	highest := func(n int) int { return n - 1 }
	for conflicts, want := range map[int]time.Duration{0: 600, 1: 1100, 6: 3600, 50: 3600} {
		state := RetryState{TransientConflictRetriedCount: conflicts}
		must.Equal(t, "the longest delay", backoff.Delay(fancy, state, TransientConflict, highest), want*time.Second)
	}
	must.Equal(t, "a conflict under the plain policy", backoff.Delay(RetryPolicy{}, RetryState{}, TransientConflict, highest), 0)
	must.Equal(t, "another exit under the fancy policy", backoff.Delay(fancy, RetryState{}, TransientNormal, highest), 0)
}

func TestCompletion(t *testing.T) {
	both := CompletionPolicy{new(2), new(3)}
	for _, test := range []struct {
		name              string
		policy            CompletionPolicy
		exit              ExitType
		failed, succeeded int
		want              bool
	}{
		{"enough failures", both, UnknownExit, 2, 0, true},
		{"enough successes", both, Succeeded, 0, 3, true},
		{"a failure looks only at failures", both, NonTransient, 1, 9, false},
		{"a success looks only at successes", both, Succeeded, 9, 2, false},
		{"null disables", CompletionPolicy{}, UnknownExit, 9, 9, false},
	} {
		must.Equal(t, test.name, test.policy.Reached(test.exit, test.failed, test.succeeded), test.want)
	}
}
