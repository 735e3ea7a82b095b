//go:build production

package production

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func sleepers(count int) string {
	return fmt.Sprintf(`
		taskRoles:
		  worker:
		    taskNumber: %d
		    taskService:
		      entryPoint: until [ -e $SCRATCH/end ]; do sleep 0.1; done
		      resource: {cpuNumber: 1, memoryMB: 128, gpuNumber: 1}`, count)
}

func TestAMsWorkThroughAMRMProxy(t *testing.T) {
	cluster := rig.Start(t, rig.Options{Nodes: 1, Recovery: true, Settings: map[string]string{
		"yarn.nodemanager.amrmproxy.enabled": "true",
		"yarn.nodemanager.amrmproxy.address": "${yarn.nodemanager.hostname}:8149",

		// The proxy's key rolls after 31 s, and the old one ends 15 s later.
		"yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs": "31",
		"yarn.am.liveness-monitor.expiry-interval-ms":                        "10000",
		// Servers close each connection between two heartbeats, so the AM must show its token again.
		"ipc.client.idlethreshold":                                         "0",
		"ipc.client.connection.maxidletime":                                "200",
		"ipc.client.connection.idle-scan-interval.ms":                      "200",
		"yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms": "1000",
	}})
	server := harness.Start(t, harness.Hadoop, harness.Options{Cluster: cluster})
	job := server.Submit("proxied", sleepers(1))
	job.AwaitRunning(1)
	master := job.MasterPID()
	grow := func(count int) []framework.TaskStatus {
		job.Put(harness.Descriptor(t, sleepers(count)))
		return job.AwaitRunning(count)
	}

	t.Log("The AM takes the proxy's new token.")
	must.Eventually(t, "the proxy to roll the AM's token and drop the old key", func() bool {
		log := string(must.Get(os.ReadFile(cluster.LogFile(rig.NodeManager(1))))(t))
		_, later, _ := strings.Cut(log, "The local AMRMToken has been rolled-over")
		return strings.Contains(later, "Activating next master key")
	})
	grow(2)

	t.Log("It registers again with a ResourceManager that has restarted.")
	job.AwaitReported()
	must.Succeed(t, cluster.Restart(t.Context(), rig.ResourceManager(1)))
	tasks := grow(3)
	must.Equal(t, "the AM's process", job.MasterPID(), master)

	t.Log("The next AM finds the proxy, though its node's files no longer mention that.")
	site := filepath.Join(cluster.ConfDir(), "yarn-site.xml")
	silent := regexp.MustCompile(`.*amrmproxy.*\n`).ReplaceAll(must.Get(os.ReadFile(site))(t), nil)
	must.Succeed(t, os.WriteFile(site, silent, 0o644))
	job.AwaitReported()
	harness.Kill(t, master)
	must.Equal(t, "the earlier tasks", harness.Identities(grow(4)[:3]), harness.Identities(tasks))

	job.Touch("end")
	must.Equal(t, "retries of the job", job.AwaitExit(0).Status.RetryState.RetriedCount, 0)
}
