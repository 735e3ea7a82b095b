package cli

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
	"github.com/heddle/heddle/test/support/texttest"
)

// localServer is the process id of the data folder's server.
func localServer(t *testing.T, box *harness.Sandbox) int {
	text := must.Get(os.ReadFile(filepath.Join(box.Dir, "data", "lock")))(t)
	return must.Get(strconv.Atoi(strings.TrimSpace(string(text))))(t)
}

func localSandbox(t *testing.T) *harness.Sandbox {
	t.Parallel()
	box := harness.NewSandbox(t)
	box.Env = append(box.Env, "HEDDLE_DATA_DIR="+filepath.Join(box.Dir, "data"))
	return box
}

func awaitResult(t *testing.T, run *harness.Command, code int, stdout string) {
	t.Helper()
	if result := run.Wait(); result.Code != code || result.Stdout != stdout {
		t.Errorf("got %v", result)
	}
}

const twoSteps = "echo first; until [ -e go ]; do sleep 0.05; done; echo second"

func TestInterruptStopsTheJobAndLeavesNoProcess(t *testing.T) {
	box := localSandbox(t)
	run := box.Spawn("run", "--", "trap 'echo saved; exit' TERM; echo ready; sleep 600 & wait")
	run.AwaitOutput("ready\n")
	processes := append(box.ContainerPIDs(), localServer(t, box))
	run.Interrupt()
	awaitResult(t, run, exitInterrupted, "ready\nsaved\n")
	harness.AwaitGone(t, processes...)
}

func TestCommandsShareOneServerAndItsGPUs(t *testing.T) {
	box := localSandbox(t)
	var runs []*harness.Command
	for range 3 {
		runs = append(runs, box.Spawn("run", "--node-gpus=3", "--gpus=1", "--", "echo gpu $CUDA_VISIBLE_DEVICES; "+twoSteps))
	}
	for _, run := range runs {
		run.AwaitOutput("first\n")
	}
	box.WriteFile("go", "")
	all := ""
	for _, run := range runs {
		all += run.Wait().Stdout
	}
	must.Contain(t, all, "gpu 0\n", "gpu 1\n", "gpu 2\n")
}

func TestRunOutlastsItsBackgroundServer(t *testing.T) {
	box := localSandbox(t)
	run := box.Spawn("run", "--", twoSteps)
	run.AwaitOutput("first\n")
	harness.Signal(t, localServer(t, box), syscall.SIGKILL)
	box.WriteFile("go", "")
	awaitResult(t, run, 0, "first\nsecond\n")
}

func TestAKilledServerComesBackWithItsNodes(t *testing.T) {
	box := localSandbox(t)
	box.Output("submit", "--name=job", "--nodes=2", "--node-gpus=1", "-n2", "--gpus=1", "--", twoSteps)
	box.Output("wait", "job", "--for=running")
	killed := localServer(t, box)
	harness.Signal(t, killed, syscall.SIGKILL)
	harness.AwaitGone(t, killed)
	if nodes := box.Output("nodes"); strings.Count(nodes, " 1/1 ") != 2 {
		t.Errorf("want two nodes with a held GPU each:\n%s", nodes)
	}
	box.WriteFile("go", "")
	box.Output("wait", "job")
}

func TestRunReattachesToARestartedServer(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Embedded, harness.Options{})
	run := server.Spawn("run", "--", twoSteps)
	run.AwaitOutput("first\n")
	server.Kill()
	run.AwaitOutput("keeps trying")
	if result := server.Run("list"); result.Code != exitUnreachable {
		t.Errorf("list gave %v", result)
	}
	server.WriteFile("go", "")
	server.Start()
	awaitResult(t, run, 0, "first\nsecond\n")
}

func TestServeTakesOverFromABackgroundServer(t *testing.T) {
	box := localSandbox(t)
	box.Spawn("serve", "--listen=127.0.0.1:0", "--idle-exit=1h")
	must.Eventually(t, "the background server", func() bool { return exists(filepath.Join(box.Dir, "data", startupFile)) })
	serve := box.Spawn("serve", "--listen=127.0.0.1:0")
	serve.AwaitOutput("Serving")
	if second := box.Run("serve", "--listen=127.0.0.1:0"); second.Code != exitFailure || !strings.Contains(second.Stderr, "another server") || !serve.Running() {
		t.Errorf("a second serve gave %v", second)
	}
}

func TestFilesFromWindows(t *testing.T) {
	t.Parallel()
	config := servertest.Config(t)
	config.TLS = servertest.Certificate(t, "127.0.0.1")
	server, box := servertest.Start(t, config), harness.NewSandbox(t)
	authority := string(must.Get(os.ReadFile(config.TLS.CAFile))(t))
	list := []string{"list", "--server=" + server.URL(), "--token-file=token", "--ca-file=ca"}
	for encoding, token := range texttest.Marked(server.Token + "\r\n") {
		box.WriteFile("token", token)
		caFile := box.WriteFile("ca", texttest.Marked(authority)[encoding])
		box.Output(list...)
		must.Succeed(t, must.Get(client.New(client.Config{URLs: []string{server.URL()}, CAFile: caFile}))(t).Ready(t.Context()))

		box.WriteFile("queues", texttest.Marked("\r\n<allocations/>")[encoding])
		must.Contain(t, box.Output("validate", "queues"), "allocation file")
	}
	box.WriteFile("ca", texttest.Unmarked(authority))
	must.Contain(t, box.Run(list...).Stderr, "--ca-file", "saved as UTF-8")
	box.WriteFile("token", texttest.Unmarked(server.Token))
	must.Contain(t, box.Run(list...).Stderr, "read the token", "save the file as UTF-8")
}
