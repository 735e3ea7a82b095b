package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
)

// describeSilence is empty unless the job seems to hang.
func describeSilence(job framework.Summary) string {
	if job.Silence == nil {
		return ""
	}
	return fmt.Sprintf("no progress for %s, though it had never paused for more than %s; see 'heddle stacks %s'",
		formatElapsed(job.Silence.SinceTimestamp, nil), formatDuration(time.Duration(job.Silence.HabitSec*float64(time.Second))), job.FrameworkName)
}

// describeSize is "3 of 2 to 4" for an elastic role or job, and "2 to 4" until it has any tasks.
func describeSize(present, least, most int) string {
	switch {
	case least == 0 || least == most && (present == 0 || present == most):
		return fmt.Sprint(most)
	case present == 0:
		return fmt.Sprintf("%d to %d", least, most)
	}
	return fmt.Sprintf("%d of %d to %d", present, least, most)
}

func sumWarmth(roles []client.RoleCounts) (all client.WarmthCounts) {
	for _, role := range roles {
		all.StartedWarm += role.Warmth.StartedWarm
		all.StartedCold += role.Warmth.StartedCold
		all.ColdStart = cmp.Or(all.ColdStart, role.Warmth.ColdStart)
		all.NotPreloaded = cmp.Or(all.NotPreloaded, role.Warmth.NotPreloaded)
		all.StandbyReady += role.Warmth.StandbyReady
		all.WithoutStandby += role.Warmth.WithoutStandby
		all.NoStandby = cmp.Or(all.NoStandby, role.Warmth.NoStandby)
	}
	return all
}

// describeLastStart is empty unless some task has restarted with warm restarts on.
func describeLastStart(warmth client.WarmthCounts) string {
	warm := inTasks("warm", warmth.StartedWarm, "")
	if warmth.NotPreloaded != "" {
		warm += ", but " + oneLine(warmth.NotPreloaded)
	}
	return joinClauses(warm, inTasks("cold", warmth.StartedCold, warmth.ColdStart))
}

func describeStandbys(warmth client.WarmthCounts) string {
	return joinClauses(inTasks("ready", warmth.StandbyReady, ""), inTasks("none", warmth.WithoutStandby, warmth.NoStandby))
}

func inTasks(state string, tasks int, reason string) string {
	if tasks == 0 {
		return ""
	}
	return strings.TrimSuffix(fmt.Sprintf("%s in %s: %s", state, plural(tasks, "task"), oneLine(reason)), ": ")
}

func joinClauses(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "; " + second
}

func describeSpares(spares []framework.Spare, role string) *table {
	rows := newTable("SPARE FOR", "STATE", "NODE", "GPUS", "STANDBY")
	for _, spare := range spares {
		if role != "" && spare.TaskRoleName != role {
			continue
		}
		state, standby := cell{"preparing", yellow}, ""
		if spare.Ready {
			state = cell{"ready", green}
		}
		if spare.Warmth.StandbyReady {
			standby = "ready"
		} else if spare.Warmth.NoStandby != "" {
			standby = "none: " + shorten(oneLine(spare.Warmth.NoStandby), shownReason)
		}
		rows.add(spare.TaskRoleName, state, spare.Host, spare.GPUs, standby)
	}
	if len(*rows) == 1 {
		return &table{}
	}
	return rows
}
