//go:build production

package e2e

import (
	"testing"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// The server is given none of Hadoop's settings, so it has the mount table only from the cluster.
func TestAggregatedLogsAreReadThroughViewFS(t *testing.T) {
	server := harness.Start(t, harness.Hadoop, harness.Options{})
	job := submit(server, "unseen", workers(1, untilDone+"; echo at the end", asUser("alice")))
	job.AwaitRunning(1)
	id := *job.Snapshot().Status.ApplicationID
	server.Kill()
	job.Touch("done")
	awaitAggregation(t, server, id)
	server.Start()
	job.AwaitExit(0)
	must.Equal(t, "the output", server.Output("logs", job.Name), "at the end\n")
	must.Contain(t, server.Output("logs", job.Name, "--master"), "The application ends")
}
