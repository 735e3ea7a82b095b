package training

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shell"
)

const finalWeights = `final weights (\w+) on 2 ranks`

var undisturbed struct {
	sync.Mutex
	weights string
}

// undisturbedWeights is the result of the PyTorch example, as it is shipped.
func undisturbedWeights(t *testing.T) string {
	undisturbed.Lock()
	defer undisturbed.Unlock()
	if undisturbed.weights == "" {
		undisturbed.weights = find(t, finalWeights, pytorch(t).runExample(t, harness.Embedded, "pytorch/job.yaml"))
	}
	return undisturbed.weights
}

// launcher is a way to start the example. It returns the command and the sources that it needs.
type launcher func(*testing.T, *harness.Server) (command string, sources []string)

func torchrun(*testing.T, *harness.Server) (string, []string) { return "torchrun", nil }

// packedPython ships a virtual environment as an archive. It borrows PyTorch, which
// is too large to pack for each test, and shows itself by a module of its own.
func packedPython(t *testing.T, server *harness.Server) (string, []string) {
	dir := t.TempDir()
	shell.Output(t, exec.Command(string(pytorch(t)), "testdata/pack_environment.py", dir))
	return "env/bin/python -c 'import only_in_the_archive' && env/bin/python", []string{upload(t, server, dir+"/env.tar.gz")}
}

func upload(t *testing.T, server *harness.Server, path string) string {
	content := must.Get(os.ReadFile(path))(t)
	hash := must.Get(server.Upload(t.Context(), bytes.NewReader(content), int64(len(content))))(t)
	return framework.UploadLocation(framework.UploadSource, hash, filepath.Base(path))
}

// ddp is the PyTorch example, on its way through a number of interruptions.
type ddp struct {
	*harness.Job
	t      *testing.T
	server *harness.Server
	// generation counts the interruptions so far, and before is the status just before the next.
	generation int
	before     client.Snapshot
}

func startServer(t *testing.T, setup harness.Setup, options harness.Options) *harness.Server {
	pytorch(t)
	options.Flags = append(options.Flags, "--output-root", t.TempDir())
	return harness.Start(t, setup, options)
}

// startDDP returns once a checkpoint is saved. Training is slow until the last
// interruption is over, so that it cannot finish before one.
func startDDP(t *testing.T, server *harness.Server, launch launcher, interruptions int, adjust ...func(*framework.Descriptor)) *ddp {
	text := must.Get(os.ReadFile(example(t, "pytorch/job.yaml")))(t)
	descriptor := harness.Descriptor(t, string(text))
	descriptor.Name = ""
	descriptor.Env = map[string]string{"PATH": pytorch(t).path()}
	command, sources := launch(t, server)
	service := &descriptor.TaskRoles["worker"].TaskService
	service.SourceLocations = append([]string{upload(t, server, example(t, "pytorch/train.py"))}, sources...)
	service.EntryPoint = fmt.Sprintf("%s train.py --save-every 3 --pause 0.$((HEDDLE_RESTART_COUNT < %d ? 5 : 0))", command, interruptions)
	service.ProgressTimeoutSec = 15
	for _, change := range adjust {
		change(descriptor)
	}
	d := &ddp{Job: server.Job("ddp").Put(descriptor), t: t, server: server}
	d.awaitCheckpoint()
	return d
}

// awaitCheckpoint returns rank 0's output in the present generation.
func (d *ddp) awaitCheckpoint() string {
	d.t.Helper()
	d.AwaitTask("worker", 0, fmt.Sprint("generation ", d.generation), func(task framework.TaskStatus) bool {
		return task.Attempt >= d.generation && task.PID != 0
	})
	output := d.AwaitLog("worker", 0, "saved step")
	d.before = d.Snapshot()
	return output
}

// pid is that of the process that trains, which under torchrun is not the task's.
func (d *ddp) pid(rank int) int {
	return must.Get(strconv.Atoi(find(d.t, `is process (\d+)`, d.AwaitLog("worker", rank, "is process"))))(d.t)
}

// log returns a rank's output in the generation that was last interrupted.
func (d *ddp) log(rank int, stream client.Stream) string {
	chunk := must.Get(d.server.Logs(d.t.Context(), d.Name, "worker", rank, client.LogOptions{Stream: stream, Attempt: new(d.generation - 1)}))(d.t)
	return string(chunk.Data)
}

// outcome is what an interruption should lead to.
type outcome struct {
	// kept are the ranks that stay in their containers.
	kept    []int
	retries int
	// reason holds parts of the status's explanation.
	reason []string
	// graceful means that no step is lost.
	graceful bool
}

// awaitRecovery waits until the next generation has made progress.
func (d *ddp) awaitRecovery(want outcome) {
	d.t.Helper()
	before, began := d.before, time.Now()
	d.generation++
	resumed := find(d.t, `start after step ([1-9]\d*)`, d.awaitCheckpoint())
	d.t.Logf("recovery: a new checkpoint after %.1f s", time.Since(began).Seconds())
	after := d.before
	reason := after.Status.RestartReason
	must.Equal(d.t, "the restarts, the last because "+reason, after.Status.RestartCount, d.generation)
	for _, rank := range want.kept {
		must.Equal(d.t, fmt.Sprint("the container of rank ", rank), *after.Tasks[rank].ContainerID, *before.Tasks[rank].ContainerID)
	}
	must.Equal(d.t, "the retries spent because "+reason, harness.RetriesSpent(after.Tasks)-harness.RetriesSpent(before.Tasks), want.retries)
	must.Contain(d.t, reason, want.reason...)
	if want.graceful {
		must.Equal(d.t, "the step that it resumed after", resumed, find(d.t, `saved step (\d+) on SIGTERM`, d.log(0, client.Stdout)))
	}
}

func (d *ddp) awaitSameWeights() {
	d.t.Helper()
	must.Equal(d.t, "the restarts", d.AwaitExit(0).Status.RestartCount, d.generation)
	must.Equal(d.t, "the final weights", find(d.t, finalWeights, d.AwaitLog("worker", 0, "final weights")), undisturbedWeights(d.t))
}
