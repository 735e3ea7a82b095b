package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/stacks"
)

func (a *app) stacksCommand() *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use:        "stacks NAME",
		SuggestFor: []string{"stack", "traceback", "dump"},
		Short:      "Show where each Python rank of a running job is",
		Long: `Show where each Python rank of a running job is. Ranks with like stacks are
grouped, and the rarest stack comes first. The job is not disturbed.`,
		Example: `  heddle stacks train
  heddle stacks train -o json | jq .suspects`,
		Args:              arguments("NAME"),
		ValidArgsFunction: a.completeJobThen(nil),
	}
	command.Flags().BoolVar(&all, "all", false, "show launchers and DataLoader workers too")
	return a.online(command, func(ctx context.Context, s *session, args []string) error {
		found, err := s.api().Stacks(ctx, args[0])
		if err != nil {
			return err
		}
		status, err := s.api().Status(ctx, args[0])
		if err != nil {
			return err
		}
		return a.print(found, printable(describeStacks(found, status.Silence != nil, all)))
	})
}

func describeStacks(found framework.Stacks, seemsToHang, withHelpers bool) string {
	headline := stacks.Observation(found)
	switch {
	case len(found.Suspects) > 0 && seemsToHang:
		headline = stacks.Verdict(found)
	case len(found.Suspects) > 0, stacks.Exits(found) != "":
	case len(found.Ranks) == 0:
		headline = "No Python rank could be read."
	case len(found.Ranks) == 1 && len(found.Ranks[0].Processes) == 1:
		headline = "One rank was read."
	case len(found.Ranks) == 1:
		headline = fmt.Sprintf("All %d ranks that were read are in the same place.", len(found.Ranks[0].Processes))
	}
	if withHelpers || len(found.Helpers) == 0 {
		return headline + "\n" + stacks.Format(found)
	}
	found.Helpers = nil
	return headline + "\n" + stacks.Format(found) + "\nThere are other Python processes, such as launchers and workers; --all shows them."
}
