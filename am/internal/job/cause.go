package job

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/heddle/heddle/framework"
)

// gangIsDoomed reports whether a gang is stopping after a failure that has no retry left.
func (j *Job) gangIsDoomed() bool {
	if j.state.Restarting == nil || *j.state.Restarting != blameAMember {
		return false
	}
	return slices.ContainsFunc(j.plan.Gang.Restart, func(role string) bool {
		return slices.ContainsFunc(j.tasks.Tasks(role), func(t *task) bool {
			if end := t.Detail.Ending; end == nil || end.Blame != blameTask || *t.ExitCode == framework.ExitSucceeded {
				return false
			}
			_, again := j.policy(t).Decide(t.RetryState, *t.ExitType)
			return !again
		})
	})
}

// moreLikelyCause orders the members of a stopped gang, its cause first.
func moreLikelyCause(a, b *task) int {
	// Ranks that hung together were stopped together, so the order of their exits says nothing.
	// The same one pays each time, or the gang would get the retries once for each rank.
	if causeRank(a) == causeRank(b) && *a.ExitCode == framework.ExitTaskHung && *b.ExitCode == framework.ExitTaskHung {
		return 0
	}
	return cmp.Or(
		cmp.Compare(causeRank(b), causeRank(a)),
		cmp.Compare(a.Detail.Ending.JobAge, b.Detail.Ending.JobAge),
	)
}

// causeRank is higher for an exit that is more likely to have caused the others.
func causeRank(t *task) int {
	switch end, code := t.Detail.Ending, *t.ExitCode; {
	case code == framework.ExitGangRestarted:
		return 0
	case code == framework.ExitSucceeded:
		return 1
	case end.Blame != blameTask:
		return 5
	case code == framework.ExitTaskHung:
		return 4
	case end.Lost:
		// The other ranks notice a lost container a heartbeat before YARN reports it,
		// so their exits are earlier though it is the cause.
		return 3
	}
	return 2
}

func describeEnd(t *task) string {
	if reason, hung := describeHang(t); hung {
		return reason
	}
	text := fmt.Sprintf("task %s on %s ended first, with exit code %d", nameWithRank(t), *t.Host, *t.ExitCode)
	if *t.ExitCode < 0 && t.ExitDescription != nil {
		text += ": " + *t.ExitDescription
	}
	return text
}
