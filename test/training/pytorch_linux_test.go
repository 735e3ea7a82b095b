package training

import (
	"os"
	"syscall"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// The chaos suite has the other two pairs of launcher and cluster.
func TestTorchrunSurvivesOnTheEmbeddedCluster(t *testing.T) {
	surviveFaults(t, harness.Embedded, torchrun)
}
func TestPackedPythonSurvivesOnHadoop(t *testing.T) { surviveFaults(t, harness.Hadoop, packedPython) }

// surviveFaults puts one job through all faults, since each start of PyTorch takes seconds.
func surviveFaults(t *testing.T, setup harness.Setup, launch launcher) {
	t.Parallel()
	d := startDDP(t, startServer(t, setup, harness.Options{}), launch, 3)

	t.Log("kill -9 of rank 1")
	harness.Signal(t, d.pid(1), syscall.SIGKILL)
	d.awaitRecovery(outcome{kept: []int{0, 1}, retries: 1, reason: []string{"worker/1", "ended first"}})

	t.Log("kill -STOP of rank 1")
	harness.Signal(t, d.pid(1), syscall.SIGSTOP)
	d.awaitRecovery(outcome{kept: []int{0, 1}, retries: 1, reason: []string{"worker/1", "hung", "since"}})
	for rank := range 2 {
		must.Contain(t, d.log(rank, client.Stderr), " in train\n")
	}

	t.Log("migration of rank 1")
	must.Succeed(t, d.server.Migrate(t.Context(), d.Name, *d.before.Tasks[1].ContainerID, framework.AnyLevel))
	d.awaitRecovery(outcome{kept: []int{0}, graceful: true})

	d.awaitSameWeights()
}

func TestRunNeedsNoDescriptorOnHadoop(t *testing.T) {
	t.Parallel()
	path := pytorch(t).path()
	server := harness.Start(t, harness.Hadoop, harness.Options{})
	script := must.Get(os.ReadFile(example(t, "pytorch/train.py")))(t)
	must.Succeed(t, os.WriteFile(server.Dir+"/train.py", script, 0o644))
	output := server.Output("run", "-n", "2", "--runtime", "pytorch", "--env", "PATH="+path, "--", "torchrun", "train.py")
	must.Equal(t, "the final weights", find(t, finalWeights, output), undisturbedWeights(t))
}
