package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/server/rootsecret"
)

func (a *app) zooKeeperCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "zookeeper",
		Short:   "Change the secret of the ZooKeeper root",
		Long:    "A secret closes the root under which Heddle keeps its state. 'heddle doctor' says how far it is closed.",
		Example: "  heddle zookeeper change-secret",
		Args:    arguments(),
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.changeSecretCommand())
	return command
}

func (a *app) changeSecretCommand() *cobra.Command {
	var to string
	command := &cobra.Command{
		Use:   "change-secret",
		Short: "Give the root a new secret, while jobs run",
		Long: `Give the root a new secret, and put it in the file that held the old one. Run it on a
server's machine, with that server's data folder or config file. No task restarts.

A running server takes the new secret from its file. The old one opens nothing once every
server has it. If this is cut short, run it again.`,
		Example: `  heddle zookeeper change-secret
  heddle zookeeper change-secret --config /etc/heddle/heddle.yaml --to new.secret`,
		Args: arguments(),
		RunE: func(command *cobra.Command, _ []string) error { return a.changeSecret(command, to) },
	}
	command.Flags().StringVar(&to, "to", "", "the `FILE` that holds the new secret (default: generate one)")
	a.addOutputFlag(command)
	configs.AddFlags(command.Flags(), "config", "data-dir", "zookeeper", "zookeeper-root")
	return command
}

func (a *app) changeSecret(command *cobra.Command, to string) error {
	config, notes, err := configs.Load(command.Flags())
	a.console.warn(notes...)
	if err != nil {
		return invalid("%w", err)
	}
	var next string
	if to != "" {
		next, err = rootsecret.Read(to)
		if err != nil {
			return invalid("--to: %w", err)
		}
	}
	if len(config.ZooKeeper) == 0 {
		local := &session{app: a, flags: command.Flags(), onlyLocal: true}
		if local.find() != nil || local.fetchInfo(command.Context()) != nil || local.info.ZooKeeper == "" {
			return invalid("no server with ZooKeeper is running in %s; give --zookeeper and --zookeeper-root, or --config", config.DataDir)
		}
		config.ZooKeeper = strings.Split(local.info.ZooKeeper, ",")
		config.ZooKeeperRoot = local.info.ZooKeeperRoot
	}
	a.console.setStatus("Changing the secret…")
	source, report, err := rootsecret.Change(command.Context(), config, next)
	a.console.setStatus("")
	if err != nil {
		return err
	}
	text := fmt.Sprintf("The new secret is in %s. Back it up, and give it to the root's other servers and clients.", source.File)
	if source.File == "" {
		text = fmt.Sprintf("The new secret is the one in %s. Make it every server's zookeeper-secret.", to)
	}
	access := rootsecret.Describe(config.ZooKeeperRoot, report)
	if access.Remedy == "" {
		return a.print(access, text+"\nThe old secret opens nothing.")
	}
	return a.print(access, fmt.Sprintf("%s\n%s.\n%s", text, access.Summary, access.Remedy))
}
