//go:build chaos

package service_test

import (
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestRealRMRestartWithoutRecoveryResubmitsOnce(t *testing.T) {
	cluster := rig.Start(t, rig.Options{Nodes: 1, GPUs: 1})
	server := harness.Start(t, harness.Hadoop, harness.Options{Cluster: cluster})
	// It needs the only GPU, so it runs again only if its lease is freed.
	job := server.Submit("job", "taskRoles: {main: {taskNumber: 1, taskService: {entryPoint: sleep 6000, resource: {cpuNumber: 1, memoryMB: 128, gpuNumber: 1}}}}")
	old := job.AwaitRunning(1)[0]
	first := *job.Snapshot().Status.ApplicationID

	must.Succeed(t, cluster.Restart(t.Context(), rig.ResourceManager(1)))
	job.Await("a second application", func(s client.Snapshot) bool { return s.Status.ApplicationID != nil && *s.Status.ApplicationID != first })
	job.AwaitRunning(1)
	harness.AwaitGone(t, old.PID)
	must.Match(t, "retries spent", job.Snapshot().Status.RetryState.RetriedCount, 0)
	must.Match(t, "attempt", job.Snapshot().FrameworkAttempt, 1)
}
