// Command rig starts, disturbs and stops a real Hadoop and ZooKeeper cluster on loopback.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/heddle/heddle/test/rig"
)

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	root := &cobra.Command{
		Use: "rig", Short: "Run unmodified Hadoop and ZooKeeper on loopback",
		SilenceUsage: true, SilenceErrors: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(downCommand(), fetchCommand(),
		withOptions(&cobra.Command{Use: "up DIR", Short: "Start a cluster and leave it running", Args: cobra.ExactArgs(1)}, up),
		withOptions(&cobra.Command{
			Use: "with [flags] -- COMMAND...", Short: "Run a command with " + rig.DirVariable + " naming a temporary cluster",
			Args: cobra.MinimumNArgs(1),
		}, with),
		daemonCommand("stop", "Shut a daemon down in good order", (*rig.Cluster).Stop),
		daemonCommand("kill", "End a daemon as a crash would", (*rig.Cluster).Kill),
		daemonCommand("pause", "Freeze a daemon", (*rig.Cluster).Pause),
		daemonCommand("resume", "Let a frozen daemon go on", (*rig.Cluster).Resume),
		daemonCommand("restart", "Start a daemon afresh and wait for it", func(c *rig.Cluster, d rig.Daemon) error { return c.Restart(ctx, d) }),
	)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		return 1
	}
	return 0
}

// withOptions gives a command the flags that shape a cluster, and runs it with their values.
func withOptions(command *cobra.Command, run func(context.Context, rig.Options, []string) error) *cobra.Command {
	var (
		options     rig.Options
		settings    []string
		allocations string
	)
	flags := command.Flags()
	flags.StringVar(&options.Version, "version", rig.DefaultVersion, "Hadoop release")
	flags.IntVar(&options.Net, "net", 0, "use the addresses 127.`NET`.0.x (default: a free one)")
	flags.IntVar(&options.Nodes, "nodes", 3, "number of NodeManagers")
	flags.IntVar(&options.GPUs, "gpus", 4, "GPUs on each node; with 0, YARN does not know the resource")
	flags.StringVar((*string)(&options.Scheduler), "scheduler", "", "capacity (the default) or fair")
	flags.StringVar(&allocations, "allocations", "", "FairScheduler's allocation `FILE`")
	flags.StringArrayVar(&settings, "set", nil, "a Hadoop setting, as `KEY=VALUE`")
	flags.BoolVar(&options.ZooKeeperOnly, "zookeeper-only", false, "leave Hadoop out")
	flags.BoolVar(&options.YARNOnly, "yarn-only", false, "leave HDFS and ZooKeeper out")
	flags.IntVar(&options.ZooKeeperServers, "zookeeper-servers", 1, "1 or 3")
	flags.BoolVar(&options.HA, "ha", false, "two ResourceManagers that fail over")
	flags.BoolVar(&options.Recovery, "recovery", false, "applications survive a restart of the ResourceManager")
	flags.BoolVar(&options.Kerberos, "kerberos", false, "add a KDC, HTTPS and access lists")
	flags.StringVar(&options.Protection, "protection", "", "with --kerberos: authentication, integrity or privacy (the default)")
	flags.BoolVar(&options.Production, "production", false, "queues with user limits, a labelled node, access lists, log aggregation, viewfs, erasure coding and HA")
	flags.BoolVar(&options.Namespaces, "namespaces", false, "give each host a network namespace (needs root)")
	command.RunE = func(command *cobra.Command, args []string) error {
		options.NoGPUs = options.GPUs == 0
		options.Settings = map[string]string{}
		for _, setting := range settings {
			key, value, ok := strings.Cut(setting, "=")
			if !ok {
				return fmt.Errorf("--set %q is not like KEY=VALUE", setting)
			}
			options.Settings[key] = value
		}
		if allocations != "" {
			text, err := os.ReadFile(allocations)
			if err != nil {
				return err
			}
			options.Allocations = string(text)
		}
		return run(command.Context(), options, args)
	}
	return command
}

func up(ctx context.Context, options rig.Options, args []string) error {
	options.Detach = true
	fmt.Fprintln(os.Stderr, "Starting the cluster. The first start of a release fetches about 100 MB of jars.")
	cluster, err := rig.Up(ctx, args[0], options)
	if err == nil {
		describe(cluster)
	}
	return err
}

func describe(cluster *rig.Cluster) {
	serve := "heddle serve"
	if urls := cluster.RMURLs(); len(urls) > 0 {
		serve += " --yarn " + strings.Join(urls, ",")
		fmt.Printf("Hadoop's settings:  export HADOOP_CONF_DIR=%s\n", cluster.ConfDir())
	}
	if hosts := cluster.ZooKeeperHosts(); len(hosts) > 0 {
		serve += " --zookeeper " + strings.Join(hosts, ",")
	}
	if cluster.Secured() {
		serve += " --keytab " + cluster.Keytab(rig.ProxyUser) + " --hadoop-ca-file " + cluster.CertificateFile()
		fmt.Printf("Kerberos settings:  export KRB5_CONFIG=%s\n", cluster.KerberosConfig())
	}
	fmt.Printf("Run tests on it:    export %s=%s\n", rig.DirVariable, cluster.Dir())
	fmt.Printf("Run Heddle on it:   %s\n", serve)
}

func downCommand() *cobra.Command {
	return &cobra.Command{
		Use: "down DIR", Short: "End a cluster's daemons and containers", Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			cluster, err := rig.Attach(args[0])
			if errors.Is(err, fs.ErrNotExist) {
				fmt.Fprintln(os.Stderr, "There is no cluster in", args[0])
				return nil
			}
			if err != nil {
				return err
			}
			return cluster.Down()
		},
	}
}

func fetchCommand() *cobra.Command {
	command := &cobra.Command{Use: "fetch", Short: "Fetch the jars without starting anything", Args: cobra.NoArgs}
	version := command.Flags().String("version", rig.DefaultVersion, "Hadoop release")
	command.RunE = func(command *cobra.Command, _ []string) error { return rig.Fetch(command.Context(), *version) }
	return command
}

func with(ctx context.Context, options rig.Options, argv []string) error {
	child := exec.CommandContext(ctx, argv[0], argv[1:]...)
	child.Stdin = os.Stdin
	child.Stdout = os.Stdout
	child.Stderr = os.Stderr
	child.Cancel = func() error { return child.Process.Signal(os.Interrupt) }
	child.WaitDelay = 10 * time.Second
	if os.Getenv(rig.DirVariable) != "" {
		return child.Run()
	}
	// The tests decide for themselves whether a missing cluster is a failure.
	if err := rig.Prerequisites(); err != nil {
		fmt.Fprintln(os.Stderr, "rig: going on without a cluster:", err)
		return child.Run()
	}
	cluster, err := rig.UpTemporary(ctx, options)
	if err != nil {
		return err
	}
	child.Env = append(os.Environ(), rig.DirVariable+"="+cluster.Dir())
	if err := child.Run(); err != nil {
		return errors.Join(fmt.Errorf("%s: %w; the cluster's logs are in %s", argv[0], err, cluster.Dir()), cluster.Down())
	}
	return cluster.Discard()
}

func daemonCommand(verb, summary string, act func(*rig.Cluster, rig.Daemon) error) *cobra.Command {
	return &cobra.Command{
		Use: verb + " DIR DAEMON", Short: summary, Args: cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			cluster, err := rig.Attach(args[0])
			if err != nil {
				return err
			}
			return act(cluster, rig.Daemon(args[1]))
		},
	}
}
