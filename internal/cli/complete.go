package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
)

// completeTimeout is as long as anyone waits for the tab key.
const completeTimeout = 3 * time.Second

// complete asks the server for words, and offers none if it does not answer.
func (a *app) complete(command *cobra.Command, typed string, ask func(context.Context, *session) []string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), completeTimeout)
	defer cancel()
	command.SetContext(ctx)
	var words []string
	if s, err := a.connect(command); err == nil {
		words = slices.DeleteFunc(ask(ctx, s), func(word string) bool { return !strings.HasPrefix(word, typed) })
	}
	return words, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeJobs(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	return a.complete(command, typed, func(ctx context.Context, s *session) (words []string) {
		// Earlier runs would drown the names, so they are offered once the "@" has been typed.
		options := client.ListOptions{Search: typed, Limit: listPage, EarlierRuns: strings.Contains(typed, "@")}
		list, _ := s.api().List(ctx, options)
		if name, _, found := strings.Cut(typed, "@"); found {
			if latest, err := s.api().Tasks(ctx, name, client.TaskOptions{Limit: -1}); err == nil {
				latest.Summary.FrameworkName = framework.RunName(name, latest.Summary.Run)
				list.Summaries = append(list.Summaries, latest.Summary)
			}
		}
		for _, job := range list.Summaries {
			if !slices.Contains(args, job.FrameworkName) {
				words = append(words, cobra.CompletionWithDesc(job.FrameworkName, jobPhase(job).text))
			}
		}
		return words
	})
}

// completeJobThen completes a job's name, and then one word that depends on the job.
func (a *app) completeJobThen(next func(client.Snapshot) []string) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		switch {
		case len(args) == 0:
			return a.completeJobs(command, args, typed)
		case len(args) > 1 || next == nil:
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.complete(command, typed, func(ctx context.Context, s *session) []string {
			now, _ := s.api().Tasks(ctx, args[0], client.TaskOptions{Limit: 1000})
			return next(now)
		})
	}
}

func roleNames(now client.Snapshot) (names []string) {
	for _, role := range now.Roles {
		names = append(names, role.Name)
	}
	return names
}

func completeTasks(now client.Snapshot) (words []string) {
	for _, task := range now.Tasks {
		words = append(words, cobra.CompletionWithDesc(idOf(task).String(), taskPhase(task).text))
	}
	return words
}

func (a *app) completeNodes(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return a.complete(command, typed, func(ctx context.Context, s *session) (words []string) {
		nodes, _ := s.api().Nodes(ctx)
		for _, node := range nodes {
			words = append(words, node.Host)
		}
		return words
	})
}
