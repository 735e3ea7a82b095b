package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
)

func (a *app) scaleCommand() *cobra.Command {
	return a.online(&cobra.Command{
		Use:   "scale NAME [ROLE] N",
		Short: "Change the number of a role's tasks",
		Long: `Change the number of a role's tasks. Raising it leaves the running tasks alone,
and lowering it stops the highest indexes; a gang restarts in place at its new size.
ROLE may be left out if the job has only one.`,
		Example: `  heddle scale train worker 8
  heddle scale server 0`,
		Args:              arguments("NAME", "N", "[N]"),
		ValidArgsFunction: a.completeJobThen(roleNames),
	}, scale)
}

type scaled struct {
	jobResult
	Role       string `json:"taskRoleName"`
	TaskNumber int    `json:"taskNumber"`
}

func scale(ctx context.Context, s *session, args []string) error {
	name, roleName, text := args[0], "", args[len(args)-1]
	if len(args) == 3 {
		roleName = args[1]
	} else if role, number, found := strings.Cut(text, "="); found {
		roleName = role
		text = number
	}
	number, err := strconv.Atoi(text)
	if err != nil || number < 0 || number > framework.MaxTaskNumber {
		return invalid("the number of tasks is %q, but must be from 0 to %d", text, framework.MaxTaskNumber)
	}
	role, err := s.scaleRole(ctx, name, roleName, number)
	if err != nil {
		return err
	}
	return s.app.print(scaled{jobResult{name}, role.Name, number},
		fmt.Sprintf("%s: role %s scaled from %d to %s", name, role.Name, role.TaskNumber, plural(number, "task")))
}

// scaleRole returns the role as it was. A change to another part of the job may come in
// between, but not one to the role's size, nor a new run.
func (s *session) scaleRole(ctx context.Context, name, roleName string, number int) (client.RoleCounts, error) {
	var changed error
	for run, size := 0, 0; ; {
		now, err := s.api().Tasks(ctx, name, client.TaskOptions{Limit: -1})
		if err != nil {
			return client.RoleCounts{}, err
		}
		role, err := findRole(now, roleName)
		if err != nil {
			return role, err
		}
		if now.Status.FrameworkState == framework.FrameworkCompleted || now.Summary.ExecutionType == framework.Stop {
			return role, tooLateToScale(now, role.Name, number)
		}
		if changed != nil && (now.Status.Run != run || role.TaskNumber != size) {
			return role, changed
		}
		latest, _ := framework.SplitRun(name)
		changed = s.api().IfMatch(now.ETag).Scale(ctx, latest, role.Name, number)
		if !errors.Is(changed, client.ErrChanged) || latest != name {
			return role, changed
		}
		run = now.Status.Run
		size = role.TaskNumber
	}
}

func tooLateToScale(now client.Snapshot, role string, number int) error {
	state, size := "is stopping", strconv.Itoa(number)
	if now.Status.FrameworkState == framework.FrameworkCompleted {
		state = "has already " + jobPhase(now.Summary).text
	}
	if len(now.Roles) > 1 {
		size = role + "=" + size
	}
	return fmt.Errorf("%s %s; 'heddle resume %[1]s -n %[3]s' runs it again at that size", now.Summary.FrameworkName, state, size)
}
