package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/framework"
)

// commandRole is the one role of a job that is given as a command.
const commandRole = "worker"

const threadsVariable = "OMP_NUM_THREADS"

var switchWords = map[string]bool{"on": true, "true": true, "off": false, "false": false}

// jobFlags describe a job on the command line.
type jobFlags struct {
	resume       bool
	name, queue  string
	env, secrets []string
	timeLimit    time.Duration
	outputDir    string

	// commandOnly holds the flags below, which a descriptor has fields for.
	commandOnly                       *pflag.FlagSet
	tasks                             taskRange
	spares, scaleUnit                 int
	gpus, cpus, retries               int
	memory, gpuType, label, runtime   string
	processes, warmRestart            string
	ports, sources                    []string
	progressTimeout, grace, growAfter time.Duration
	noFolder                          bool
	maxFolder                         string
}

func (f *jobFlags) addTo(command *cobra.Command) {
	only := pflag.NewFlagSet("", pflag.ContinueOnError)
	only.SortFlags = false
	f.tasks = taskRange{most: 1}
	only.VarP(&f.tasks, "tasks", "n", "run so many tasks, or as many as there is room for: `N|MIN:MAX`")
	only.Var(numberFlag(&f.scaleUnit, 1), "scale-unit", "keep the size of an elastic gang a multiple of `N`")
	f.growAfter = new(framework.TaskRole).GrowAfter()
	timeFlag(only, &f.growAfter, "grow-after", "let an elastic gang keep a size for this TIME before it restarts to grow")
	only.Var(numberFlag(&f.spares, 0), "spares", "hold `N` more containers, to take the place of lost tasks")
	only.StringVar(&f.processes, "procs", "", "start `N|gpu` processes in each task; gpu is one for each GPU (default 1)")
	only.Var(numberFlag(&f.gpus, 0), "gpus", "give each task `N` GPUs")
	only.Var(numberFlag(&f.cpus, 1), "cpus", "give each task `N` CPUs")
	only.StringVar(&f.memory, "memory", "", "give each task this `SIZE`, as in 512 or 8Gi (default 2Gi)")
	only.StringVar(&f.gpuType, "gpu-type", "", "accept only these GPU `TYPES`, as in V100,A100")
	only.StringVar(&f.label, "node-label", "", "run in the partition of this `LABEL`")
	only.StringArrayVar(&f.ports, "port", nil, "give each task a free port, or a fixed one, under `LABEL[=PORT]`")
	runtimes := framework.RuntimeNames()
	last := len(runtimes) - 1
	only.StringVar(&f.runtime, "runtime", "", "set the rendezvous variables of this `LIBRARY`: "+strings.Join(runtimes[:last], ", ")+" or "+runtimes[last])
	only.Var(numberFlag(&f.retries, 0), "retries", "retry a failed task up to `N` times; -1 is for ever")
	only.StringVar(&f.warmRestart, "warm-restart", "", "keep a standby Python for each rank, to restart at once: `on|off` (default: on with --runtime)")
	timeFlag(only, &f.progressTimeout, "progress-timeout", "fail a task that shows no progress for this TIME")
	f.grace = time.Duration(new(framework.TaskService).GraceSec()) * time.Second
	timeFlag(only, &f.grace, "grace", "TIME between SIGTERM and SIGKILL")
	only.StringArrayVar(&f.sources, "source", nil, "put this `PATH` or URL in each container")
	only.BoolVar(&f.noFolder, "no-folder", false, "run in the container's own folder, and ship nothing of this one")
	only.StringVar(&f.maxFolder, "max-folder-size", "256Mi", "refuse to ship a current folder over this `SIZE`")
	f.commandOnly = only

	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.name, "name", "", "the job's `NAME` (default: from the file or the command)")
	flags.StringVarP(&f.queue, "queue", "q", "", "the `QUEUE` to run in")
	flags.StringArrayVarP(&f.env, "env", "e", nil, "set a variable, or pass on your own, as `NAME[=VALUE]`")
	flags.StringArrayVar(&f.secrets, "secret", nil, "as --env, but `NAME[=VALUE]` is stored encrypted, never shown, and masked in logs")
	timeFlag(flags, &f.timeLimit, "time-limit", "end the job after this TIME, as in 90m, 1h30 or 1-12:00:00")
	flags.StringVar(&f.outputDir, "output-dir", "", "keep the outputs in this `DIR`, which all nodes share, or at this hdfs:// URL")
	flags.AddFlagSet(only)
	configs.AddFlags(flags, nodeFlags...)
	completeFlag(command, "runtime", runtimes...)
	completeFlag(command, "procs", "gpu")
	completeFlag(command, "warm-restart", "on", "off")
	command.Args = f.checkArguments
}

func (f *jobFlags) checkArguments(command *cobra.Command, args []string) (err error) {
	// A descriptor is JSON, which would replace other bytes without a word.
	command.Flags().Visit(func(flag *pflag.Flag) {
		if value := flag.Value.String(); !utf8.ValidString(value) && flag.Name != "secret" { // readVariable checks that one, and shows no value.
			err = fmt.Errorf("--%s is %q, but must be UTF-8", flag.Name, value)
		}
	})
	if err != nil {
		return err
	}
	switch dash := command.ArgsLenAtDash(); {
	case len(args) == 0:
		return errors.New("give a descriptor FILE, or a command after --")
	case dash == 0 && !utf8.ValidString(commandLine(args)):
		return fmt.Errorf(`the command line %q is not UTF-8; write such a byte as in $'\xe9', or give each argument apart`, args[0])
	case dash == 0:
		return nil
	case dash > 0:
		return fmt.Errorf("give either the descriptor %s or a command after --, not both", args[0])
	case len(args) > 1:
		return fmt.Errorf("give one descriptor FILE, or put -- before a command: %s -- %s", command.CommandPath(), shellJoin(args))
	}
	f.commandOnly.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && err == nil {
			err = fmt.Errorf("--%s goes with a command after --; for %s, set it in the file", flag.Name, args[0])
		}
	})
	return err
}

// describe makes a descriptor of a command.
func (f *jobFlags) describe(command []string) (framework.Descriptor, error) {
	role := framework.NewTaskRole(f.tasks.most, commandLine(command))
	role.MinTaskNumber = f.tasks.least
	role.ScaleUnitNumber = f.scaleUnit
	role.SpareTaskNumber = f.spares
	if f.commandOnly.Changed("grow-after") {
		role.GrowAfterSec = new(seconds(f.growAfter))
	}
	role.TaskRetryPolicy.MaxRetryCount = f.retries
	service := &role.TaskService
	service.SourceLocations = f.sources
	service.ProgressTimeoutSec = seconds(f.progressTimeout)
	if f.commandOnly.Changed("grace") {
		service.StopGraceSec = new(seconds(f.grace))
	}
	descriptor := framework.NewDescriptor()
	descriptor.Name = commandName(command)
	descriptor.Description = new(shorten(service.EntryPoint, 200))
	descriptor.TaskRoles[commandRole] = role
	descriptor.Runtime = framework.Runtime(strings.ToLower(f.runtime))
	if f.gpuType != "" {
		descriptor.Platform.TaskNodeGPUType = &f.gpuType
	}
	if f.label != "" {
		descriptor.Platform.TaskNodeLabel = &f.label
	}
	if f.tasks.most < 1 {
		return descriptor, invalid("--tasks is %d, but must be at least 1", f.tasks.most)
	}
	for _, flag := range []string{"scale-unit", "grow-after"} {
		if f.commandOnly.Changed(flag) && f.tasks.least == 0 {
			return descriptor, invalid("--%s is for an elastic gang, so --tasks must be MIN:MAX, as in 2:8", flag)
		}
	}
	if f.commandOnly.Changed("procs") {
		processes, err := framework.ParseProcesses(f.processes)
		if err != nil {
			return descriptor, invalid("--procs %w", err)
		}
		service.Processes = processes
	}
	if f.commandOnly.Changed("warm-restart") {
		warm, known := switchWords[strings.ToLower(f.warmRestart)]
		if !known {
			return descriptor, invalid("--warm-restart is %q, but must be on or off", f.warmRestart)
		}
		descriptor.WarmRestart = &warm
	}
	if _, set := os.LookupEnv(threadsVariable); !set && f.commandOnly.Changed("cpus") && f.cpus == 1 {
		// A task's threads follow its CPUs, except at the default of one CPU, which sets no
		// limit. A descriptor cannot tell that default from --cpus 1, so the limit is set here.
		setVariable(&descriptor, threadsVariable, "1")
	}
	return descriptor, f.describeResource(&service.Resource)
}

func (f *jobFlags) describeResource(resource *framework.Resource) (err error) {
	resource.CPUNumber = f.cpus
	resource.GPUNumber = f.gpus
	if f.memory != "" {
		resource.Defaulted = false
		resource.MemoryMB, err = framework.ParseMemoryMB(f.memory)
		if err != nil {
			return invalid("--memory: %w", err)
		}
	}
	for _, text := range f.ports {
		label, start, fixed := strings.Cut(text, "=")
		port := framework.PortDefinition{Label: label, Count: 1}
		port.Start, err = strconv.Atoi(start)
		if fixed && err != nil {
			return invalid("--port is %q, but must be LABEL or LABEL=PORT, as in http=8080", text)
		}
		if _, err := strconv.Atoi(label); err == nil && !fixed {
			return invalid("--port %s needs a label, as in http=%[1]s", text)
		}
		resource.PortDefinitions = append(resource.PortDefinitions, port)
	}
	return nil
}

// override applies the flags that go with files too.
func (f *jobFlags) override(descriptor *framework.Descriptor) error {
	descriptor.Name = cmp.Or(f.name, descriptor.Name)
	descriptor.Platform.Queue = cmp.Or(f.queue, descriptor.Platform.Queue)
	descriptor.MaxRunTimeSec = cmp.Or(seconds(f.timeLimit), descriptor.MaxRunTimeSec)
	descriptor.OutputDir = cmp.Or(f.outputDir, descriptor.OutputDir)
	return f.setVariables(descriptor)
}

// flagOfField names, for errors, the flag that set a descriptor's field.
var flagOfField = map[string]string{
	"name": "name", "env": "env", "maxRunTimeSec": "time-limit", "taskNumber": "tasks", "gpuNumber": "gpus", "cpuNumber": "cpus",
	"memoryMB": "memory", "taskNodeGpuType": "gpu-type", "portDefinitions": "port", "runtime": "runtime",
	"maxRetryCount": "retries", "progressTimeoutSec": "progress-timeout", "stopGraceSec": "grace", "processes": "procs",
	"outputDir": "output-dir", "secrets": "secret",
	"minTaskNumber": "tasks", "spareTaskNumber": "spares", "scaleUnitNumber": "scale-unit", "growAfterSec": "grow-after",
}

func blameFlag(problem framework.Problem) string {
	for field := range strings.FieldsFuncSeq(problem.Path, func(r rune) bool { return r == '.' || r == '[' }) {
		if flag, ok := flagOfField[field]; ok {
			return "--" + flag + ": " + problem.Message
		}
	}
	return problem.Path + ": " + problem.Message
}
