package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
)

// namedRuns is how many earlier runs status names.
const namedRuns = 3

// describeRun says which run of its name a job is, and what earlier ones its user has.
func (s *session) describeRun(ctx context.Context, job framework.Summary) string {
	name, earlier := framework.SplitRun(job.FrameworkName)
	switch {
	case job.Run == 0: // The server does not number runs.
		return ""
	case earlier != 0:
		return fmt.Sprintf("%d, an earlier run of %s", job.Run, name)
	case job.Run == 1 || s.app.format == jsonFormat:
		return strconv.Itoa(job.Run)
	}
	// The status is worth showing even if the list cannot be had.
	others, _ := s.listAll(ctx, client.ListOptions{User: job.UserName, Search: name + "@", After: name + "@", EarlierRuns: true})
	var runs []int
	for _, other := range others {
		if other.FrameworkName == framework.RunName(name, other.Run) {
			runs = append(runs, other.Run)
		}
	}
	if len(runs) == 0 {
		return strconv.Itoa(job.Run)
	}
	slices.Sort(runs)
	var names []string
	for _, run := range slices.Backward(runs[max(0, len(runs)-namedRuns):]) {
		names = append(names, framework.RunName(name, run))
	}
	text := fmt.Sprintf("%d; earlier: %s", job.Run, strings.Join(names, ", "))
	if more := len(runs) - len(names); more > 0 {
		text += fmt.Sprintf(" and %d more, which 'heddle list %s@' shows", more, name)
	}
	return text
}
