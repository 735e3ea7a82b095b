package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/embedded/fairscheduler"
	"github.com/heddle/heddle/internal/placement/simulate"
	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/yarn"
)

type simulateFlags struct {
	nodes, pods, policy string
	seed                int64
	topology, free      string
	gpus                int
	allocations, memory string
	vcores              int64
	active              []string
}

// simulation is one of the three questions that simulate answers. Its first flag selects it.
type simulation struct {
	required, optional []string
	run                func(*simulateFlags, *app) error
}

var simulations = []simulation{
	{[]string{"nodes", "pods"}, []string{"policy", "seed"}, (*simulateFlags).replay},
	{[]string{"topology", "gpus"}, []string{"policy", "free"}, (*simulateFlags).pick},
	{[]string{"fair-scheduler", "memory-mb", "vcores"}, []string{"gpus", "active"}, (*simulateFlags).share},
}

func (a *app) simulateCommand() *cobra.Command {
	var f simulateFlags
	command := &cobra.Command{
		Use:   "simulate",
		Short: "Try placement, GPU choice or queue shares without a cluster",
		Long: `Ask the production code one of three questions:

  --nodes, --pods     How full does this cluster get with this trace?
  --topology          Which of these GPUs would a task get?
  --fair-scheduler    What would each queue get?`,
		Example: `  heddle simulate --nodes nodes.csv --pods pods.csv --policy launcher --seed 1
  heddle simulate --topology topo.txt --free 0xf6 --gpus 2
  heddle simulate --fair-scheduler fair-scheduler.xml --memory-mb 65536 --vcores 32 --active research`,
		Args: arguments(),
		RunE: func(command *cobra.Command, _ []string) error {
			chosen, err := chooseSimulation(command.Flags())
			if err != nil {
				return err
			}
			return chosen.run(&f, a)
		},
	}
	flags := command.Flags()
	flags.StringVar(&f.nodes, "nodes", "", "CSV `FILE` of nodes, in openb's format")
	flags.StringVar(&f.pods, "pods", "", "CSV `FILE` of pods, in openb's format")
	flags.Var(numberFlag(&f.seed, 1), "seed", "the `N` that decides the order of arrivals")
	flags.StringVar(&f.policy, "policy", string(selection.PolicyHeddle), "the `POLICY` of placement: heddle or launcher")
	flags.StringVar(&f.topology, "topology", "", "`FILE` with the output of nvidia-smi topo -m")
	flags.StringVar(&f.free, "free", "", "the free GPUs, as a decimal or 0x `MASK` (default: all)")
	flags.Var(numberFlag(&f.gpus, 0), "gpus", "`N` GPUs: those to pick or, with --fair-scheduler, the cluster's")
	flags.StringVar(&f.allocations, "fair-scheduler", "", "the allocation `FILE`")
	flags.StringVar(&f.memory, "memory-mb", "", "the cluster's memory, in `MB` or with a unit")
	flags.Var(numberFlag(&f.vcores, 0), "vcores", "the cluster's `N` CPUs")
	flags.StringSliceVar(&f.active, "active", nil, "the `QUEUES` that have an application")
	completeFlag(command, "policy", "heddle", "launcher")
	a.addOutputFlag(command)
	return command
}

func chooseSimulation(flags *pflag.FlagSet) (chosen simulation, err error) {
	at := slices.IndexFunc(simulations, func(s simulation) bool { return flags.Changed(s.required[0]) })
	if at < 0 {
		return chosen, invalid("give --nodes and --pods, or --topology, or --fair-scheduler")
	}
	chosen = simulations[at]
	flags.VisitAll(func(flag *pflag.Flag) {
		required := slices.Contains(chosen.required, flag.Name)
		if required && !flag.Changed {
			err = errors.Join(err, invalid("--%s needs --%s", chosen.required[0], flag.Name))
		} else if flag.Changed && !required && flag.Name != "output" && !slices.Contains(chosen.optional, flag.Name) {
			err = errors.Join(err, invalid("--%s does not go with --%s", flag.Name, chosen.required[0]))
		}
	})
	return chosen, err
}

func (f *simulateFlags) replay(a *app) error {
	policy, err := selection.ParsePolicy(f.policy)
	if err != nil {
		return invalid("--policy: %w", err)
	}
	trace, err := simulate.LoadTrace(f.nodes, f.pods)
	if err != nil {
		return invalid("%w", err)
	}
	result, err := simulate.Replay(trace, policy, f.seed)
	if err != nil {
		return invalid("%w", err)
	}
	return a.print(result, result.String())
}

func (f *simulateFlags) pick(a *app) error {
	policy, err := selection.ParsePolicy(f.policy)
	if err != nil {
		return invalid("--policy: %w", err)
	}
	text, err := readInput(f.topology)
	if err != nil {
		return err
	}
	pick, err := simulate.PickGPUs(string(text), f.free, f.gpus, policy)
	if err != nil {
		return invalid("%s: %w", f.topology, err)
	}
	return a.print(pick, pick.String())
}

func (f *simulateFlags) share(a *app) error {
	memory, err := framework.ParseMemoryMB(f.memory)
	if err != nil {
		return invalid("--memory-mb: %w", err)
	}
	text, err := readInput(f.allocations)
	if err != nil {
		return err
	}
	file, warnings, err := parseAllocations(text)
	if err := a.reportProblems(f.allocations, warnings, err); err != nil {
		return err
	}
	f.active = slices.DeleteFunc(f.active, func(name string) bool { return strings.TrimSpace(name) == "" })
	report, err := fairscheduler.Simulate(file, yarn.Resource{MemoryMB: int64(memory), VCores: f.vcores, GPUs: int64(f.gpus)}, f.active)
	if err != nil {
		return invalid("%w", err)
	}
	rows := newTable("QUEUE", "POLICY", "WEIGHT", "MIN", "MAX", "STEADY SHARE", "SHARE")
	for _, q := range report.Root().Flatten() {
		rows.add(indentQueue(q.Name), strings.ToLower(q.Policy), q.Weight, formatResource(yarn.Resource(q.Min)), formatResource(yarn.Resource(q.Max)),
			formatResource(yarn.Resource(q.SteadyShare)), formatResource(yarn.Resource(q.FairShare)))
	}
	return a.print(report, fmt.Sprintf("%s\n%s", rows.render(a.console.out), amountLegend))
}
