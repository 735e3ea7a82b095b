//go:build chaos

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// With aggregation on, a node deletes an application's logs seconds after its end. The
// cluster has no history server to read them from.
func TestAggregatedLogsAreKept(t *testing.T) {
	cluster := rig.Start(t, rig.Options{Nodes: 1, Settings: map[string]string{"yarn.log-aggregation-enable": "true"}})
	server := harness.Start(t, harness.Hadoop, harness.Options{Cluster: cluster})
	job := submit(server, "train", workers(2, untilDone+"; seq 400000"))
	job.AwaitRunning(2)
	onNode := filepath.Join(cluster.Dir(), "*", "logs", *job.Snapshot().Status.ApplicationID)
	must.Equal(t, "log folders", len(must.Get(filepath.Glob(onNode))(t)), 1)

	server.Kill()
	job.Touch("done")
	must.Eventually(t, "the node's deletion of the logs", func() bool { return len(must.Get(filepath.Glob(onNode))(t)) == 0 })
	server.Start()
	job.AwaitExit(0)
	check := func() {
		stdout := server.Run("logs", job.Name, "worker/1").Stdout
		must.Equal(t, "lines", strings.Count(stdout, "\n"), 400000)
		must.Contain(t, stdout, "\n399999\n400000\n")
		must.Contain(t, server.Run("logs", job.Name, "--master").Stdout, "The application ends")
	}
	check()
	awaitCopies(t, server, 3)
	must.Succeed(t, cluster.Kill(rig.NodeManager(1)))
	must.Succeed(t, cluster.Kill(rig.NameNode))
	check()
	must.Succeed(t, cluster.Restart(t.Context(), rig.NameNode))
}
