package e2e

import (
	"archive/zip"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

func TestTheFirstExampleRunsFromAClone(t *testing.T) {
	t.Parallel()
	harness.Build(t, "./cmd/heddle") // Compiling from nothing can take longer than a command may.
	clone := harness.NewSandbox(t)
	clone.Dir = must.Get(shareddata.RepositoryRoot())(t)
	clone.Binary = "go"
	output := clone.Output("run", "./cmd/heddle", "run", "examples/hello.yaml")
	must.Contain(t, output, "server", "worker", "http", "metrics", "data")
	must.Equal(t, "the processes left in containers", clone.ContainerPIDs(), nil)
}

func TestRunSaysWhichTaskFailedAndWhy(t *testing.T) {
	harness.In(t, harness.All, func(t *testing.T, setup harness.Setup) {
		server := harness.Start(t, setup, harness.Options{})
		result := server.Run("run", server.WriteFile("broken.yaml", `
			platformSpecificParameters:
			  amResource: {cpuNumber: 1, memoryMB: 512}
			taskRoles:
			  trainer:
			    taskNumber: 2
			    taskService:
			      entryPoint: |
			        [ $TASK_INDEX = 1 ] || exec sleep 600
			        echo loading; echo the dataset is missing >&2; exit 7`))
		fails(t, result, "task trainer/1 ended with exit code 7", "the dataset is missing")
		must.Equal(t, "the exit code", result.Code, 7)
		must.Contain(t, result.Stdout, "loading")
	})
}

func TestRunUsesTheCallersFolderAndEnvironment(t *testing.T) {
	t.Parallel()
	shell := harness.NewSandbox(t)
	shell.WriteFile("data.txt", "from the folder\n")
	// The second command finds the first one's server, whose environment is stale.
	for _, value := range []string{"first", `second "$(id)"`} {
		shell.Env = append(shell.Env, "GREETING="+value)
		output := shell.Output("run", "--", "sh", "-c", `cat data.txt; echo "$GREETING" "$1"`, "sh", "two  words")
		must.Contain(t, output, "from the folder", value+" two  words")
	}
}

func TestCtrlCStopsTheJobAndLeavesNoProcess(t *testing.T) {
	t.Parallel()
	shell := harness.NewSandbox(t)
	run := shell.Spawn("run", "--", "bash", "-c", `trap 'echo saved >checkpoint; exit' TERM; setsid sleep 600 & echo started $((6*7)); wait`)
	run.AwaitOutput("started 42")
	run.Interrupt()
	differs(t, "the exit code", run.Wait().Code, 0)
	must.Equal(t, "the processes left in containers", shell.ContainerPIDs(), nil)
	must.Equal(t, "the checkpoint", string(must.Get(os.ReadFile(filepath.Join(shell.Dir, "checkpoint")))(t)), "saved\n")
}

func TestTwoTerminalsNeverGetTheSameGPU(t *testing.T) {
	t.Parallel()
	shell := harness.NewSandbox(t)
	var terminals []*harness.Command
	for range 2 {
		terminals = append(terminals, shell.Spawn("run", "--node-gpus", "2", "--gpus", "1", "--", "bash", "-c",
			`mkdir gpu$CUDA_VISIBLE_DEVICES || exit; until [ -e gpu0 -a -e gpu1 ]; do sleep 0.2; done`))
	}
	for _, terminal := range terminals {
		result := terminal.Wait()
		must.Equal(t, result.String(), result.Code, 0)
	}
}

func TestAJobIsDrivenFromTheCommandLine(t *testing.T) {
	harness.In(t, harness.Clusters, func(t *testing.T, setup harness.Setup) {
		server := harness.Start(t, setup, harness.Options{})
		server.WriteFile("job/code/greet.sh", `echo "hello $(cat "$1") $TASK_INDEX"`)
		must.Succeed(t, os.WriteFile(filepath.Join(server.Dir, "job/assets.zip"), zipOf(t, "who.txt", "world"), 0o644))
		server.Output("submit", server.WriteFile("job/greeter.yaml", `
			platformSpecificParameters:
			  amResource: {cpuNumber: 1, memoryMB: 512}
			taskRoles:
			  worker:
			    taskNumber: 1
			    taskService:
			      sourceLocations: [code, assets.zip]
			      entryPoint: code/greet.sh $(find -L . -name who.txt); exec sleep 600`))
		// What was uploaded no longer depends on the files.
		must.Succeed(t, os.RemoveAll(filepath.Join(server.Dir, "job")))

		job := server.Job("greeter")
		server.Output("scale", "greeter", "worker", "2")
		tasks := job.AwaitRunning(2)
		job.AwaitLog("worker", 0, "hello world 0")
		job.AwaitLog("worker", 1, "hello world 1")
		must.Contain(t, server.Output("logs", "greeter"), "hello world 0", "hello world 1")
		must.Contain(t, server.Output("status", "greeter"), "worker", *tasks[1].Host)
		must.Contain(t, server.Output("list"), "greeter")

		server.Output("stop", "greeter")
		differs(t, "the exit code of wait", server.Run("wait", "greeter").Code, 0)
		harness.AwaitGone(t, pids(tasks)...)
		server.Output("delete", "greeter")
		fails(t, server.Run("status", "greeter"), "greeter")
		must.Equal(t, "it is listed", strings.Contains(server.Output("list"), "greeter"), false)
	})
}

func zipOf(t *testing.T, name, content string) []byte {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	must.Get(must.Get(writer.Create(name))(t).Write([]byte(content)))(t)
	must.Succeed(t, writer.Close())
	return archive.Bytes()
}
