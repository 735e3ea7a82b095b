package executor

import (
	"context"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/executor/keeper"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/runtimes"
	"github.com/heddle/heddle/internal/runtimes/worldcheck"
)

// privateVariables are meant for the executor and the NodeManager alone.
var privateVariables = []string{protocol.BootVariable, devicesVariable, uuidsVariable, protocol.MemoryEnforcedVariable}

// torchrunGrace is how long torchrun by default lets its workers take to stop.
const torchrunGrace = 30 * time.Second

type environment map[string]string

// environment builds the command's variables from four layers, each overriding the one before:
// defaults, inherited variables, the AM's with the job's secrets, and those that only the node knows.
func (c *container) environment(ctx context.Context, spec *protocol.Spec, opened environment) (environment, error) {
	env, err := c.inherited(ctx, spec)
	if err != nil {
		return nil, err
	}
	for name, value := range spec.Env {
		if !slices.Contains(spec.Defaults, name) {
			env[name] = value
		}
	}
	maps.Copy(env, opened)
	if spec.Env["HOME"] == "" && opened["HOME"] == "" && !isHome(env["HOME"]) {
		env["HOME"], err = c.home(spec.User)
		if err != nil {
			return nil, err
		}
	}
	var defaulted []string
	for name, value := range defaults(spec, env) {
		if _, set := env[name]; !set {
			env[name] = value
			defaulted = append(defaulted, name)
		}
	}
	slices.Sort(defaulted)
	env[protocol.DefaultsVariable] = strings.Join(defaulted, ",")
	maps.Copy(env, c.nodeVariables(spec))
	if err := c.activate(ctx, env); err != nil {
		return nil, err
	}
	if spec.Ranked {
		err = worldcheck.Install(c.private(""), spec.Runtime, env)
	}
	return env, err
}

// inherited are the caller's variables, where the job brought them, and otherwise
// those that the NodeManager gave the executor.
func (c *container) inherited(ctx context.Context, spec *protocol.Spec) (environment, error) {
	own := parseEnvironment(os.Environ())
	if spec.CallerEnv == "" {
		maps.DeleteFunc(own, func(name, _ string) bool { return slices.Contains(privateVariables, name) })
		return own, nil
	}
	if err := c.loadCallerEnv(ctx, spec); err != nil {
		return nil, err
	}
	env := maps.Clone(c.callerEnv)
	for _, name := range protocol.ContainerVariables {
		if value, set := own[name]; set {
			env[name] = value
		}
	}
	return env, nil
}

func parseEnvironment(entries []string) environment {
	env := environment{}
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return env
}

// unpackEnvironment reads entries that each end in a NUL, as `env -0` writes them.
func unpackEnvironment(packed string) environment {
	return parseEnvironment(strings.FieldsFunc(packed, func(r rune) bool { return r == 0 }))
}

// defaults are the variables that a task gets unless its user has set them.
func defaults(spec *protocol.Spec, user environment) environment {
	env := environment{"PYTHONUNBUFFERED": "1", keeper.FaultHandlerVariable: "1"}
	for _, name := range spec.Defaults {
		env[name] = spec.Env[name]
	}
	if spec.Grace > torchrunGrace {
		env["TORCH_ELASTIC_SHUTDOWN_TIMEOUT"] = strconv.Itoa(int(spec.Grace / time.Second))
	}
	maps.Copy(env, runtimes.NodeDefaults(spec.Runtime, runtimes.Node{
		FromAM: spec.Env, Env: user, ReadFile: os.ReadFile,
		InterfaceTo: func(peer string) string { return peerInterface(spec.Env["CONTAINER_IP"], peer) },
	}))
	return env
}

// nodeVariables are what only the node knows.
func (c *container) nodeVariables(spec *protocol.Spec) environment {
	env := environment{
		"PWD":                         c.workingDir(spec),
		"LAUNCHER_LOG_DIR":            c.logDir,
		protocol.ContainerDirVariable: c.dir,
		"HEDDLE_PEERS_FILE":           c.peers.jsonPath,
		"HEDDLE_HOST_FILE":            c.peers.hostPath,
		"HEDDLE_PROGRESS_FILE":        c.progressFile(),
		"CUDA_DEVICE_ORDER":           "PCI_BUS_ID",
		"CUDA_VISIBLE_DEVICES":        c.gpus.visible,
	}
	if dir := c.outputDir(spec); dir != "" {
		env["HEDDLE_OUTPUT_DIR"] = dir
	}
	if len(c.gpus.isolated) > 0 {
		// The AM's own choice of GPUs counts for nothing on such a node.
		env["CONTAINER_GPUS"] = strconv.FormatInt(int64(c.gpus.own), 10)
	}
	return env
}

// of returns the environment of one of the task's processes.
func (e environment) of(process protocol.Process) environment {
	env := maps.Clone(e)
	maps.Copy(env, process.Env)
	if process.Devices != 0 {
		env["CUDA_VISIBLE_DEVICES"] = machineDevices(process.Devices, e["CUDA_VISIBLE_DEVICES"])
	}
	return env
}

// command is a program of the task's, with these variables and the umask that they carry.
func (e environment) command(args []string, dir string) keeper.Command {
	env := maps.Clone(e)
	delete(env, protocol.UmaskVariable)
	command := keeper.Command{Args: args, Env: env.list(), Dir: dir}
	if umask, err := strconv.ParseUint(e[protocol.UmaskVariable], 8, 9); err == nil {
		command.Umask = new(int(umask))
	}
	return command
}

func (e environment) list() []string {
	list := make([]string, 0, len(e))
	for _, name := range slices.Sorted(maps.Keys(e)) {
		list = append(list, name+"="+e[name])
	}
	return list
}

// expand replaces $NAME and ${NAME}.
func (e environment) expand(text string) string {
	return os.Expand(text, func(name string) string { return e[name] })
}
