package cli

import (
	"context"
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
	now, err := s.api().Tasks(ctx, name, client.TaskOptions{Limit: -1})
	if err != nil {
		return err
	}
	role, err := findRole(now, roleName)
	if err != nil {
		return err
	}
	if now.Status.FrameworkState == framework.FrameworkCompleted {
		return fmt.Errorf("%s has already %s; 'heddle submit --replace' starts it afresh", name, jobPhase(now.Summary).text)
	}
	if err := s.api().Scale(ctx, name, role.Name, number); err != nil {
		return err
	}
	return s.app.print(scaled{jobResult{name}, role.Name, number},
		fmt.Sprintf("%s: role %s scaled from %d to %s", name, role.Name, role.TaskNumber, plural(number, "task")))
}
