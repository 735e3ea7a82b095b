package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/framework"
)

// shownRestarts is how many restarts status lists unasked.
const shownRestarts = 5

// describeGoodput is as in "96.5% of 2h10m: waiting 4m02s, …". It leaves out parts that took no time.
func describeGoodput(account framework.Goodput) string {
	if account.TotalMs() == 0 {
		return ""
	}
	var parts []string
	for _, phase := range framework.Phases {
		switch part := fmt.Sprintf("%s %s", phase, formatMillis(account.Ms(phase))); {
		case phase == framework.PhaseLost && account.RestartCount > 0:
			parts = append(parts, part+" to "+plural(account.RestartCount, "restart"))
		case account.Ms(phase) > 0:
			parts = append(parts, part)
		}
	}
	percent := math.Floor(1000*account.RunningShare) / 10 // Rounding up could claim 100%.
	return fmt.Sprintf("%.1f%% of %s (%s)", percent, formatMillis(account.TotalMs()), strings.Join(parts, ", "))
}

// describeRestarts lists the latest restarts, with what each has cost.
func describeRestarts(status framework.Status, limit int) *table {
	account := status.Goodput
	restarts := slices.DeleteFunc(slices.Clone(account.Spans), func(span framework.Span) bool { return span.Phase != framework.PhaseLost })
	restarts = restarts[max(0, len(restarts)-limit):]
	if len(restarts) == 0 {
		return &table{}
	}
	rows := newTable("RESTART", "AT", "LOST", "REASON")
	for i, span := range restarts {
		lost := formatMillis(span.DurationMs)
		if span == account.Last() && status.FrameworkState != framework.FrameworkCompleted {
			lost += " so far"
		}
		rows.add(account.RestartCount-len(restarts)+i+1, formatTime(span.StartTimestamp), lost, cmp.Or(span.Reason, "its tasks are stopping"))
	}
	return rows
}

// formatMillis is finer than formatDuration, since a warm restart takes a fraction of a second.
func formatMillis(millis int64) string {
	if millis < 1000 {
		return fmt.Sprintf("%dms", millis)
	}
	return formatDuration(time.Duration(millis) * time.Millisecond)
}
