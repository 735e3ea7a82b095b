package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/client"
)

func (a *app) tokenCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "token",
		Aliases: []string{"tokens"},
		Short:   "Issue, list and revoke personal tokens",
		Long:    "A personal token lets one user act as themselves, and on no one else's jobs. The server's own token is the admin's.",
		Example: `  heddle token issue alice --for 30d
  heddle token list`,
		Args: arguments(),
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.issueCommand(), a.listTokensCommand(), a.revokeCommand())
	return command
}

func (a *app) issueCommand() *cobra.Command {
	var request client.TokenRequest
	var duration time.Duration
	command := &cobra.Command{
		Use:               "issue USER",
		Short:             "Print a new token for a user",
		Long:              "Print a new token for a user, who puts it in HEDDLE_TOKEN. It cannot be shown again.",
		Example:           "  heddle token issue alice --for 30d --description laptop > alice.token",
		Args:              arguments("USER"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	timeFlag(command.Flags(), &duration, "for", "let it expire after this TIME (default: never)")
	command.Flags().StringVar(&request.Description, "description", "", "`TEXT` that tells it from the user's others")
	return a.online(command, func(ctx context.Context, s *session, args []string) error {
		request.User = args[0]
		request.DurationSec = seconds(duration)
		issued, err := s.api().IssueToken(ctx, request)
		if err != nil {
			return err
		}
		a.console.say("Issued token %s to %s. It cannot be shown again.", issued.ID, issued.User)
		a.console.warn(issued.Warnings...)
		return a.print(issued, issued.Secret)
	})
}

func (a *app) listTokensCommand() *cobra.Command {
	return a.online(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List personal tokens, without their secrets",
		Example: "  heddle token list",
		Args:    arguments(),
	}, func(ctx context.Context, s *session, _ []string) error {
		tokens, err := s.api().Tokens(ctx)
		if err != nil {
			return err
		}
		rows := newTable("ID", "USER", "ISSUED", "EXPIRES", "DESCRIPTION")
		for _, token := range tokens {
			expires := "never"
			if token.ExpiresTimestamp > 0 {
				expires = formatTime(token.ExpiresTimestamp)
			}
			rows.add(token.ID, token.User, formatTime(token.CreatedTimestamp), expires, token.Description)
		}
		return a.print(map[string][]client.Token{"tokens": tokens}, rows.render(a.console.out))
	})
}

func (a *app) revokeCommand() *cobra.Command {
	return a.online(&cobra.Command{
		Use:               "revoke ID",
		Short:             "Make a token useless",
		Example:           "  heddle token revoke ID",
		Args:              arguments("ID"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}, func(ctx context.Context, s *session, args []string) error {
		if err := s.api().RevokeToken(ctx, args[0]); err != nil {
			return err
		}
		return a.print(map[string]string{"id": args[0]}, "token "+args[0]+" revoked")
	})
}
