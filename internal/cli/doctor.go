package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/cli/doctor"
	"github.com/heddle/heddle/internal/hadoop/conf"
	"github.com/heddle/heddle/internal/server"
)

var levelColours = map[doctor.Level]colour{doctor.OK: green, doctor.Note: blue, doctor.Warning: yellow, doctor.Failure: red}

type doctorFlags struct {
	probe  doctor.Probe
	strict bool
}

func (a *app) doctorCommand() *cobra.Command {
	f := doctorFlags{probe: doctor.Probe{Timeout: 2 * time.Minute}}
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check a cluster, and say how to fix what is wrong",
		Long: `Check a cluster before its first job, and say how to fix each finding. It takes
the flags, variables and config file that serve takes.

Given a server, it checks that server's cluster, and runs one small job to see that
a container can fetch from and reach it. It fails if jobs could not run.`,
		Example: `  heddle doctor --yarn http://rm:8088 --zookeeper zk1:2181,zk2:2181
  heddle doctor --server https://heddle:9086`,
		Args: arguments(),
		RunE: func(command *cobra.Command, _ []string) error { return f.run(a, command) },
	}
	flags := command.Flags()
	configs.AddFlags(flags, "config", "yarn", "zookeeper", "zookeeper-root", "zookeeper-open", "hadoop-conf-dir", "hdfs", "hdfs-root",
		"keytab", "principal", "ticket-cache", "hadoop-ca-file")
	flags.Var(numberFlag(&f.probe.Tasks, 1), "trial-nodes", "run the trial job on `N` nodes; 0 leaves it out")
	flags.StringVarP(&f.probe.Queue, "queue", "q", "", "the `QUEUE` of the trial job")
	timeFlag(flags, &f.probe.Timeout, "timeout", "how long the trial job may take")
	flags.BoolVar(&f.strict, "strict", false, "fail on warnings too")
	a.addServerFlags(command)
	return command
}

func (f *doctorFlags) run(a *app, command *cobra.Command) error {
	options, err := f.options(a, command)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM) // The trial job has to be deleted.
	defer stop()
	findings, levels := []doctor.Finding{}, map[doctor.Level]int{}
	a.console.setStatus("Checking…")
	doctor.Examine(ctx, options, func(finding doctor.Finding) {
		findings = append(findings, finding)
		levels[finding.Level]++
		if a.format != jsonFormat {
			_, _ = fmt.Fprint(a.console.out, describeFinding(finding, a.console.out))
		}
	})
	a.console.setStatus("")
	summary := fmt.Sprintf("\n%s, %s.", plural(levels[doctor.Failure], "failure"), plural(levels[doctor.Warning], "warning"))
	err = a.print(map[string][]doctor.Finding{"findings": findings}, summary)
	switch {
	case ctx.Err() != nil:
		return exitError{status: exitInterrupted}
	case levels[doctor.Failure] > 0 || f.strict && levels[doctor.Warning] > 0:
		return exitError{status: exitFailure}
	}
	return err
}

func (f *doctorFlags) options(a *app, command *cobra.Command) (options doctor.Options, err error) {
	config, notes, err := configs.Load(command.Flags())
	a.console.warn(notes...)
	if err != nil {
		return options, invalid("%w", err)
	}
	// The data folder's server may belong to another cluster than the one that is named.
	s := &session{app: a, flags: command.Flags()}
	if s.setting("server") != "" || len(config.YARN) == 0 {
		if err := s.find(); err != nil && !errors.Is(err, server.ErrNotRunning) {
			return options, err
		}
	}
	if s.api() == nil && len(config.YARN) == 0 && config.HadoopConfDir != "" {
		site, err := conf.Load(config.HadoopConfDir)
		if err == nil {
			config.YARN, err = conf.WebURLs(site.Lookup)
		}
		if err != nil {
			return options, invalid("find the ResourceManager in %s: %w", config.HadoopConfDir, err)
		}
	}
	return doctor.Options{Config: config, Server: s.api(), Probe: f.probe}, nil
}

func describeFinding(finding doctor.Finding, to *stream) string {
	text := fmt.Sprintf("%s  %-21s  %s\n", to.paint(levelColours[finding.Level], fmt.Sprintf("%-7s", finding.Level)), finding.Check, oneLine(finding.Message))
	if finding.Fix != "" {
		text += fmt.Sprintf("%32s%s\n", "", to.paint(bold, oneLine(finding.Fix)))
	}
	return text
}
