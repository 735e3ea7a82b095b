package framework_test

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

// randomAccount changes phase, changes its mind, and has a clock that sometimes goes back.
func randomAccount(random *rand.Rand, start int64) framework.Goodput {
	account, now := framework.Goodput{}.Enter(framework.PhaseWaiting, start, ""), start
	for range random.IntN(3 * framework.MaxSpans) {
		now += random.Int64N(1000) - 100
		phase := framework.Phases[random.IntN(len(framework.Phases))]
		switch random.IntN(8) {
		case 0:
			account = account.Recast(phase, "")
		case 1:
			account = account.Until(now - random.Int64N(2000))
		default:
			account = account.Enter(phase, now, strings.Repeat("é", random.IntN(300)))
		}
	}
	return account
}

func TestGoodputAddsUpAndStaysSmall(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		first := randomAccount(random, 1e6)
		before := string(must.Get(json.Marshal(first))(t))
		next := randomAccount(random, first.Last().StartTimestamp+random.Int64N(2e5)-1e5) // Another host's clock.
		end := first.Last().StartTimestamp + first.Last().DurationMs + next.TotalMs() + random.Int64N(1e4)
		all := first.Then(next, end).Until(end)

		must.Match(t, "the receiver", string(must.Get(json.Marshal(first))(t)), before)
		must.Match(t, "the sum of the parts", all.TotalMs(), end-1e6)
		must.Match(t, "the restarts", all.RestartCount, first.RestartCount+next.RestartCount)
		if all.RunningMs < first.RunningMs+next.RunningMs || len(all.Spans) > framework.MaxSpans {
			t.Fatalf("seed %d: %+v does not follow from %+v and %+v", seed, all, first, next)
		}
		for i, span := range all.Spans {
			joined := i == 0 || all.Spans[i-1].StartTimestamp+all.Spans[i-1].DurationMs == span.StartTimestamp
			if !joined || span.DurationMs < 0 || len(span.Reason) > 200 || !utf8.ValidString(span.Reason) {
				t.Fatalf("seed %d: span %d of %+v is wrong", seed, i, all.Spans)
			}
		}
	}
}

func TestARetryLosesAllUntilTheNextApplicationRuns(t *testing.T) {
	for _, restarts := range []int64{0, framework.MaxSpans} { // With many, the spans of its start are no longer kept.
		retried := framework.Goodput{}.Enter(framework.PhaseRunning, 0, "").Enter(framework.PhaseLost, 1000, "it failed")
		next := framework.Goodput{}.Enter(framework.PhaseWaiting, 1100, "").Enter(framework.PhaseFetching, 1200, "").
			Enter(framework.PhaseStarting, 1300, "").Enter(framework.PhaseRunning, 1400, "")
		for i := range restarts {
			next = next.Enter(framework.PhaseLost, 2000+10*i, "again").Enter(framework.PhaseRunning, 2001+10*i, "")
		}
		all := retried.Then(next, 4000).Until(4000)
		all.Spans = nil
		must.Equal(t, "the account", all, framework.Goodput{
			RunningMs: 3600 - restarts, LostMs: 400 + restarts, RunningShare: float64(3600-restarts) / 4000, RestartCount: 1 + int(restarts),
		})
	}
}
