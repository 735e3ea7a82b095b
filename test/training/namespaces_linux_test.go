//go:build chaos

package training

import (
	"slices"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// TestANodeThatIsCutOffLeavesNoSecondRank gives the server and each node a network
// of its own, so that an address which works only on loopback fails.
func TestANodeThatIsCutOffLeavesNoSecondRank(t *testing.T) {
	pytorch(t)
	cluster := rig.Start(t, rig.Options{Namespaces: true, Settings: map[string]string{"yarn.nm.liveness-monitor.expiry-interval-ms": "20000"}})
	d := startDDP(t, startServer(t, harness.Hadoop, harness.Options{Cluster: cluster}), torchrun, 2, apart)
	rank, node := bystander(t, d.Job, cluster)
	stranded := []int{d.pid(rank), d.before.Tasks[rank].PID, d.ExecutorPID(d.before.Tasks[rank])}

	must.Succeed(t, cluster.CutOff(node))
	d.awaitRecovery(outcome{kept: []int{1 - rank}, reason: []string{*d.before.Tasks[rank].Host}})
	must.Equal(t, "the container outlives the cut, which nothing can cross", slices.ContainsFunc(stranded, harness.Alive), true)

	ranks, mended := []int{d.pid(0), d.pid(1)}, time.Now()
	must.Succeed(t, cluster.Reconnect(node))
	harness.AwaitGone(t, stranded...)
	t.Logf("recovery: the old copy gone after %.1f s", time.Since(mended).Seconds())
	must.Equal(t, "the ranks after the node's return", []int{d.pid(0), d.pid(1)}, ranks)

	// The only node that is free is the one that came back.
	must.Succeed(t, cluster.Ready(t.Context()))
	must.Succeed(t, d.server.Migrate(t.Context(), d.Name, *d.before.Tasks[rank].ContainerID, framework.NodeLevel))
	d.awaitRecovery(outcome{kept: []int{1 - rank}, graceful: true})
	d.awaitSameWeights()
}
