package e2e

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol/jobenv"
	"github.com/heddle/heddle/internal/server"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// variablesIn reads the output of env -0.
func variablesIn(text string) map[string]string {
	env := map[string]string{}
	for entry := range strings.SplitSeq(strings.TrimSuffix(text, "\x00"), "\x00") {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return env
}

// with returns a sandbox whose commands have more variables.
func with(s *harness.Sandbox, variables ...string) *harness.Sandbox {
	changed := *s
	changed.Env = slices.Concat(s.Env, variables)
	return &changed
}

func TestAJobHasItsOwnCallersEnvironment(t *testing.T) {
	t.Parallel()
	shell := harness.NewSandbox(t)
	with(shell, "FIRST_SHELL=1").Output("submit", "--name", "first", "--", "sleep", "600")
	shell.WriteFile("job.yaml", "taskRoles: {a: {taskNumber: 1, taskService: {entryPoint: 'greet >&2; env -0'}}}")
	own := []string{"SECRET=hunter2-of-the-shell", "LATIN=caf\xe9", "EMPTY=", "odd name=a=b\nc", "HEDDLE_OF_MINE=1", "MASTER_PORT=29511"}
	second := with(shell, append(own, "BASH_FUNC_greet%%=() { echo hello; }")...)

	for _, job := range [][]string{{"job.yaml"}, {"--", "greet >&2; env -0"}} {
		result := second.Run(append([]string{"run", "--name", "second"}, job...)...)
		must.Contain(t, result.Stderr, "hello\n")
		got := variablesIn(result.Stdout)
		for name, want := range variablesIn(strings.Join(own, "\x00")) {
			if value, set := got[name]; !set || value != want {
				t.Errorf("%s: %s is %q, want %q", job, name, value, want)
			}
		}
		must.Equal(t, "the variable of the shell that started the server", got["FIRST_SHELL"], "")
		must.Equal(t, "the status shows the secret", strings.Contains(shell.Output("status", "second", "-o", "json"), "hunter2"), false)
	}

	result := with(shell, "RANK=3", "MASTER_PORT=1", "SLURM_NTASKS=8", "SLURM_CONF=/etc/s", "HEDDLE_PORT_HTTP=1").Run("run", "--", "env", "-0")
	must.Contain(t, result.Stderr, "does not inherit HEDDLE_PORT_HTTP, MASTER_PORT, RANK, SLURM_NTASKS,")
	got := variablesIn(result.Stdout)
	must.Equal(t, "what describes another job", got["RANK"]+got["MASTER_PORT"]+got["SLURM_NTASKS"]+got["HEDDLE_PORT_HTTP"], "")
	must.Equal(t, "SLURM_CONF", got["SLURM_CONF"], "/etc/s")
}

func TestTheBackgroundServerKeepsNoSecretOfItsFirstJob(t *testing.T) {
	t.Parallel()
	shell := harness.NewSandbox(t)
	with(shell, "PLAIN=1", "TOKEN=hunter2").Output("submit", "--secret", "TOKEN", "--", "sleep", "600")
	url, token, err := server.Find(filepath.Join(filepath.Dir(shell.Dir), "state", "heddle"))
	must.Succeed(t, err)
	api := must.Get(client.New(client.Config{URLs: []string{url}, Token: token}))(t)
	must.Get(api.Submit(t.Context(), "page", workers(1, `echo "<$PLAIN,$TOKEN>"`), client.SubmitOptions{}))(t)
	shell.Output("wait", "page")
	must.Contain(t, shell.Output("logs", "page"), "<1,>")
}

// This also keeps jobenv's list of Heddle's variables complete.
func TestAJobThatATaskSubmitsHasNothingOfThatTask(t *testing.T) {
	server := startEmbedded(t, harness.Options{})
	plain := variablesIn(server.Output("run", "--", "env", "-0"))
	callers := variablesIn(strings.Join(server.Env, "\x00"))
	for _, runtime := range []framework.Runtime{framework.PyTorch, framework.TensorFlow, framework.JAX} {
		server.Output("run", "-n", "2", "--gpus", "2", "--port", "http", "--grace", "1m", "--runtime", string(runtime), "-e", "HEDDLE_TOKEN", "--",
			"[ $TASK_INDEX = 1 ] || { env -0 >outer; "+server.Binary+" run -- env -0 >inner; }")
		read := func(file string) map[string]string {
			return variablesIn(string(must.Get(os.ReadFile(filepath.Join(server.Dir, file)))(t)))
		}
		inner, outer := read("inner"), read("outer")
		must.Equal(t, string(runtime)+": the names", slices.Sorted(maps.Keys(inner)), slices.Sorted(maps.Keys(plain)))

		defaulted := strings.Split(outer["HEDDLE_DEFAULTED"], ",")
		for name := range outer {
			_, inherited := callers[name]
			descriptor := workers(2, "true", gpus(2), ports("http", 0, 1))
			descriptor.Runtime = runtime
			descriptor.Env = map[string]string{name: "mine"}
			mayBeSet := inherited || slices.Contains(defaulted, name) || slices.Contains([]string{"_", "SHLVL", "PYTHONPATH"}, name)
			if !mayBeSet && len(jobenv.Check(descriptor)) == 0 {
				got := server.Output("run", "--runtime", string(runtime), "-e", name+"=mine", "--", "printenv", name)
				must.Equal(t, name+", which is not refused", got, "mine\n")
			}
		}
	}
}

func TestAVariableThatHeddleWouldOverrideIsRefused(t *testing.T) {
	server := startEmbedded(t, harness.Options{})
	server.WriteFile("job.yaml", "runtime: pytorch\ntaskRoles:\n  a:\n    taskNumber: 1\n    taskService:\n      entryPoint: x\n      env:\n        WORLD_SIZE: 2\n")
	for line, want := range map[string]string{
		"run -e CUDA_VISIBLE_DEVICES=1 -- true":            "--gpus N",
		"run --runtime pytorch -e PET_NNODES=1:2 -- true":  "-n N",
		"submit --runtime jax -e JAX_PROCESS_ID=0 -- true": "--runtime",
		"run job.yaml":             "job.yaml:8: taskRoles.a.taskService.env.WORLD_SIZE",
		"validate job.yaml":        "job.yaml:8: taskRoles.a.taskService.env.WORLD_SIZE",
		"run -e V=caf\xe9 -- true": "UTF-8",
		"run -- echo\tcaf\xe9":     "UTF-8",
	} {
		result := server.Run(strings.Split(line, " ")...)
		must.Equal(t, line, result.Code, 2)
		must.Contain(t, result.Stderr, want)
	}
	_, err := server.Put(t.Context(), "by-api", workers(1, "true", func(d *framework.Descriptor) { d.Env = map[string]string{"TASK_INDEX": "1"} }))
	must.Contain(t, err.Error(), "env.TASK_INDEX")
	must.Equal(t, "without a runtime", server.Output("run", "-e", "PET_NNODES=1:2", "--", "printenv", "PET_NNODES"), "1:2\n")
	must.Equal(t, "an argument that is not UTF-8", server.Output("run", "--", "echo", "caf\xe9 'a\\'"), "caf\xe9 'a\\'\n")
}

func TestAJobGetsOnlyItsCallersGPUs(t *testing.T) {
	t.Parallel()
	machine := harness.NewFakeGPUs(t, 4)
	shell := with(harness.NewSandbox(t), machine.Path)
	seeing := func(devices string) *harness.Sandbox { return with(shell, "CUDA_VISIBLE_DEVICES="+devices) }
	const show = "echo $CUDA_VISIBLE_DEVICES"

	// The first caller's limit is not the server's.
	seeing("3").Output("submit", "--name", "holder", "--nodes", "2", "--gpus", "1", "--", show+" >held; exec sleep 600")
	must.Eventually(t, "the first job", func() bool {
		held, _ := os.ReadFile(filepath.Join(shell.Dir, "held"))
		return string(held) == "3\n"
	})
	must.Equal(t, "by number", seeing("1").Output("run", "--gpus", "1", "--", show), "1\n")
	must.Equal(t, "by UUID", seeing(machine.UUIDs[2][:12]+",3").Output("run", "--gpus", "1", "--", show), "2\n")
	must.Equal(t, "with no limit", shell.Output("run", "--gpus", "2", "--", show), "0,1\n")
	must.Equal(t, "with no GPU wanted", seeing("").Output("run", "--", show), "\n")

	for _, devices := range []string{"", "-1,0", "7", "1,2"} {
		result := seeing(devices).Run("run", "--gpus", "2", "--", "true")
		must.Equal(t, "the status with "+devices, result.Code, 2)
		must.Contain(t, result.Stderr, "CUDA_VISIBLE_DEVICES")
	}
	var plan client.Plan
	gang := seeing("0").Run("submit", "--dry-run", "-o", "json", "-n", "2", "--gpus", "1", "--runtime", "pytorch", "--", "true")
	must.Succeed(t, json.Unmarshal([]byte(gang.Stdout), &plan))
	must.Equal(t, "a gang of two on one GPU can never start", plan.Unplaced[0].Never, true)

	waiter := seeing("3").Spawn("run", "--gpus", "1", "--", show)
	waiter.AwaitOutput("its caller's CUDA_VISIBLE_DEVICES")
	shell.Output("stop", "holder")
	must.Equal(t, "once its GPU is free", waiter.Wait().Stdout, "3\n")
}

func TestTasksGetThreadsAndAHome(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		server.Env = slices.DeleteFunc(server.Env, func(entry string) bool { return strings.HasPrefix(entry, "OMP_NUM_THREADS=") })
		const show = `touch "$HOME/.$CONTAINER_ID.$$" && rm "$HOME/.$CONTAINER_ID.$$" && [ "$HOME" != /home/ ] && echo "${OMP_NUM_THREADS-none}."`
		for flags, want := range map[string]string{
			"--user ann":                    "none.",
			"--cpus 1":                      "1.",
			"-n 2":                          "1.",
			"--cpus 4 --procs 2":            "2.",
			"--cpus 4 -e OMP_NUM_THREADS=9": "9.",
		} {
			must.Contain(t, server.Output(slices.Concat([]string{"run", "--no-folder"}, strings.Fields(flags), []string{"--", show})...), want)
		}
	})
}
