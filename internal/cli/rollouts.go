package cli

import (
	"fmt"
	"slices"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
)

func isRollingOut(now client.Snapshot) bool {
	return slices.ContainsFunc(now.Roles, func(role client.RoleCounts) bool {
		return ptr.Value(role.Rollout).OverallStatus == framework.RolloutInProgress
	})
}

// haltedUpdate tells of a role that does not run what was last submitted, or is "".
func haltedUpdate(now client.Snapshot) string {
	for _, role := range now.Roles {
		if rollout := ptr.Value(role.Rollout); rollout.OverallStatus == framework.RolloutFailed {
			return fmt.Sprintf("role %s runs its earlier version. %s", role.Name, printable(rollout.Message))
		}
	}
	return ""
}

// describeOutdated tells of the tasks that do not have what the descriptor says, or is "".
func describeOutdated(now client.Snapshot) string {
	outdated := 0
	for _, role := range now.Roles {
		outdated += role.Outdated
	}
	if outdated == 0 {
		return ""
	}
	text := plural(outdated, "task") + " began with an earlier command, source, variable or resource"
	if now.Status.FrameworkState == framework.FrameworkCompleted || isRollingOut(now) {
		return text
	}
	return text + "; 'heddle submit' brings the job in line with its file"
}
