// Package cli is the heddle command. Each subcommand is a file with a function
// that declares it and a method that runs it.
//
// Results go to stdout; progress, warnings and errors go to stderr. Commands
// reach a server through a session, which starts one in the background if need be.
package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/internal/base/version"
)

// Main runs a command line, less the program's name, and returns the exit status.
func Main(args []string) int {
	if len(args) == 1 {
		// These start once for every container, so nothing else is set up for them.
		if status, ok := containerMain(args[0]); ok {
			return status
		}
	}
	a := &app{console: newConsole(os.Stdout, os.Stderr)}
	root := a.rootCommand()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(context.Background())
	a.console.setStatus("")
	return a.exit(command, err)
}

// app holds what all commands share.
type app struct {
	console *console
	format  format
	// started is set once the command line has been accepted.
	started bool
}

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "heddle",
		Short: "Run deep-learning jobs on Hadoop YARN, or on this machine",
		Long: `Heddle runs jobs of many tasks on Hadoop YARN, or on this machine, and gives
each task its node, GPUs and ports.

Commands use the server that --server or HEDDLE_SERVER names. Without one they
share a server on this machine, which starts when needed and exits when idle.`,
		Example: `  heddle run -- nvidia-smi
  heddle run -n 4 --gpus 1 --runtime pytorch --retries 3 -- python train.py
  heddle submit job.yaml && heddle logs -f job`,
		Version:          version.String(),
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(*cobra.Command, []string) { a.started = true },
	}
	root.SetOut(a.console.out)
	root.SetErr(a.console.err)
	addGroup(root, "Start jobs:", a.runCommand(), a.submitCommand(), a.resumeCommand())
	addGroup(root, "Watch jobs:", a.listCommand(), a.statusCommand(), a.logsCommand(), a.outputsCommand(), a.whyCommand(), a.stacksCommand(), a.waitCommand())
	addGroup(root, "Change jobs:", a.scaleCommand(), a.migrateCommand(), a.stopCommand(), a.deleteCommand())
	addGroup(root, "Run a cluster:", a.serveCommand(), a.doctorCommand(), a.nodesCommand(), a.queuesCommand(), a.tokenCommand(), a.zooKeeperCommand())
	addGroup(root, "Work without a server:", a.validateCommand(), a.simulateCommand(), a.schemaCommand(), a.versionCommand())
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		for _, each := range append(command.Commands(), command) {
			each.Flags().SortFlags = false
		}
		root.AddCommand(command)
	}
}
