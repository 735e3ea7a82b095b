package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/version"
)

func (a *app) versionCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "version",
		Short:   "Print this program's version",
		Example: "  heddle version",
		Args:    arguments(),
		RunE: func(*cobra.Command, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return a.print(map[string]string{"version": version.String(), "goVersion": runtime.Version(), "platform": platform},
				fmt.Sprintf("heddle %s (%s, %s)", version.String(), runtime.Version(), platform))
		},
	}
	a.addOutputFlag(command)
	return command
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the descriptor's JSON Schema, for editors",
		Example: "  heddle schema > heddle.schema.json",
		Args:    arguments(),
		RunE: func(*cobra.Command, []string) error {
			_, err := a.console.out.Write(framework.Schema())
			return err
		},
	}
}
