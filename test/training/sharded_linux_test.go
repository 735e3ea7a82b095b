package training

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/outputs"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// The chaos suite loses a whole node, with and without HDFS.
func TestShardedCheckpointsOutliveAContainer(t *testing.T) {
	t.Parallel()
	pytorch(t)
	trainSharded(t, harness.Start(t, harness.Hadoop, harness.Options{HDFS: true}), func(job *harness.Job) {
		harness.Signal(t, job.ExecutorPID(job.Task("worker", 1)), syscall.SIGKILL)
	})
}

// sharded is testdata/sharded.py on two nodes, as a user of the command line meets it.
type sharded struct {
	*harness.Job
	t      *testing.T
	server *harness.Server
}

func submitSharded(t *testing.T, server *harness.Server) sharded {
	server.WriteFile("sharded.py", string(must.Get(os.ReadFile("testdata/sharded.py"))(t)))
	job := server.Job("sharded")
	server.Output("submit", server.WriteFile("sharded.yaml", fmt.Sprintf(`
		name: %s
		runtime: pytorch
		platformSpecificParameters: {antiaffinityAllocation: true}
		taskRoles:
		  worker:
		    taskNumber: 2
		    taskRetryPolicy: {maxRetryCount: 1}
		    taskService: {sourceLocations: [sharded.py], entryPoint: %s sharded.py %s/hurry}`, job.Name, pytorch(t), job.Dir)))
	return sharded{job, t, server}
}

var storedMarker = regexp.MustCompile(`(?m)(?:^|\s)step-(\d+)/\.metadata(?:\s|$)`)

// awaitStored returns once the outputs list a checkpoint that is later than a step.
func (s sharded) awaitStored(after int) (step int) {
	must.Eventually(s.t, fmt.Sprint("a stored checkpoint after step ", after), func() bool {
		listing := s.server.Output("outputs", s.Name)
		if storedMarker.MatchString(listing) {
			step = must.Get(strconv.Atoi(find(s.t, storedMarker.String(), listing)))(s.t)
		}
		return step > after
	})
	return step
}

// awaitResumed requires that both ranks' given attempt begins at one step, no earlier than least.
func (s sharded) awaitResumed(attempt, least int) int {
	var steps []int
	for rank := range 2 {
		s.AwaitTask("worker", rank, fmt.Sprint("attempt ", attempt), func(task framework.TaskStatus) bool { return task.Attempt >= attempt && task.PID != 0 })
		steps = append(steps, must.Get(strconv.Atoi(find(s.t, `start after step (\d+)`, s.AwaitLog("worker", rank, "start after"))))(s.t))
	}
	if steps[0] != steps[1] || steps[0] < least {
		s.t.Fatalf("the ranks resume after steps %v, though step %d was stored", steps, least)
	}
	return steps[0]
}

// finish returns the weights that arrive on the client.
func (s sharded) finish() string {
	s.Touch("hurry")
	s.AwaitExit(0)
	dest := s.t.TempDir()
	s.server.Output("outputs", s.Name, dest)
	var names []string
	must.Succeed(s.t, fs.WalkDir(os.DirFS(dest), ".", func(name string, entry fs.DirEntry, err error) error {
		// Whether a loss or a stop set files aside depends on the moment at which it came.
		if err == nil && !entry.IsDir() && !outputs.Within(name, outputs.UnfinishedDir) {
			names = append(names, name)
		}
		return err
	}))
	want := []string{"heddle-workdir/worker-0/weights.bin"}
	for _, step := range []string{"step-0295/", "step-0300/"} {
		want = slices.Concat(want, []string{step + ".metadata", step + "__0_0.distcp", step + "__1_0.distcp"})
	}
	must.Equal(s.t, "the files on the client", names, want)
	return string(must.Get(os.ReadFile(filepath.Join(dest, want[0])))(s.t))
}

var shardedWeights struct {
	sync.Mutex
	undisturbed string
}

func undisturbedShardedWeights(t *testing.T) string {
	shardedWeights.Lock()
	defer shardedWeights.Unlock()
	if shardedWeights.undisturbed == "" {
		shardedWeights.undisturbed = submitSharded(t, harness.Start(t, harness.Embedded, harness.Options{})).finish()
	}
	return shardedWeights.undisturbed
}

// trainSharded loses a rank with its folder, stops the job and resumes it.
func trainSharded(t *testing.T, server *harness.Server, loseRank func(*harness.Job)) {
	job := submitSharded(t, server)
	stored := job.awaitStored(0)
	loseRank(job.Job)
	stored = job.awaitStored(job.awaitResumed(1, stored))

	server.Output("stop", job.Name)
	server.Output("resume", job.Name)
	job.awaitResumed(0, stored)

	if job.finish() != undisturbedShardedWeights(t) {
		t.Fatal("the weights differ from those of an undisturbed run")
	}
}
