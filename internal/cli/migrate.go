package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
)

type migrateFlags struct {
	away   string
	cancel bool
}

func (a *app) migrateCommand() *cobra.Command {
	var f migrateFlags
	command := &cobra.Command{
		Use:   "migrate NAME {ROLE/INDEX | CONTAINER | NODE}",
		Short: "Move tasks to new containers, at no cost in retries",
		Long:  "Move a task, or all of a job's tasks on a node, to new containers. They get their grace period, and spend no retry.",
		Example: `  heddle migrate train worker/3 --away node
  heddle migrate train gpu07.example.org`,
		Args:              arguments("NAME", "TASK"),
		ValidArgsFunction: a.completeJobThen(completeTasks),
	}
	command.Flags().StringVar(&f.away, "away", "", "how `FAR` it must move: any, node or rack (default: node if a node is named, else any)")
	command.Flags().BoolVar(&f.cancel, "cancel", false, "withdraw a migration that has not begun")
	completeFlag(command, "away", "any", "node", "rack")
	return a.online(command, f.run)
}

func (f *migrateFlags) run(ctx context.Context, s *session, args []string) error {
	name, which := args[0], args[1]
	level := framework.AntiAffinityLevel(strings.ToUpper(f.away))
	if !slices.Contains([]framework.AntiAffinityLevel{"", framework.AnyLevel, framework.NodeLevel, framework.RackLevel}, level) {
		return invalid("--away is %q, but must be any, node or rack", f.away)
	}
	live := []framework.TaskState{framework.ContainerAllocated, framework.ContainerLaunched, framework.ContainerRunning}
	now, err := s.api().Tasks(ctx, name, client.TaskOptions{States: live})
	if err != nil {
		return err
	}
	var containers, lines []string
	for _, task := range now.Tasks {
		container, host := ptr.Value(task.ContainerID), ptr.Value(task.Host)
		if which == host && level == "" {
			level = framework.NodeLevel
		} else if which != idOf(task).String() && which != container && which != host {
			continue
		}
		verb := "leaves"
		if f.cancel {
			verb = "stays in"
			err = s.api().CancelMigration(ctx, name, container)
		} else {
			err = s.api().Migrate(ctx, name, container, level)
		}
		if err != nil {
			return err
		}
		containers = append(containers, container)
		lines = append(lines, fmt.Sprintf("%s: %s %s %s on %s", name, idOf(task), verb, container, host))
	}
	if len(containers) == 0 {
		return notFound("%s has no task with a container that %q names; 'heddle status %[1]s' lists its tasks", name, which)
	}
	return s.app.print(map[string]any{"frameworkName": name, "containerIds": containers}, strings.Join(lines, "\n"))
}
