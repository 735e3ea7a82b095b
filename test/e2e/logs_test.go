package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// keptRuns lists the folders of kept logs, one for each run.
func keptRuns(t *testing.T, server *harness.Server) []string {
	blobs := filepath.Join(server.DataDir, "blobs")
	if at := slices.Index(server.Flags, "--blob-dir"); at >= 0 {
		blobs = server.Flags[at+1]
	}
	return must.Get(filepath.Glob(filepath.Join(blobs, "logs", "*", "*")))(t)
}

// awaitCopies waits until n containers, with the AMs', have been copied since they ended.
func awaitCopies(t *testing.T, server *harness.Server, n int) {
	t.Helper()
	must.Eventually(t, fmt.Sprint("copies of ", n, " containers"), func() bool {
		copied := 0
		for _, run := range keptRuns(t, server) {
			for _, state := range must.Get(filepath.Glob(filepath.Join(run, "*", "state.json")))(t) {
				if text := string(must.Get(os.ReadFile(state))(t)); !strings.Contains(text, "running") && !strings.Contains(text, `"ended":0`) {
					copied++
				}
			}
		}
		return copied >= n
	})
}

// awaitAggregation waits until the nodes have moved an application's logs to HDFS.
func awaitAggregation(t *testing.T, server *harness.Server, applicationID string) {
	t.Helper()
	onNodes := filepath.Join(server.Cluster.Dir(), "*", "logs", applicationID)
	must.Eventually(t, "the nodes' deletion of the logs", func() bool { return len(must.Get(filepath.Glob(onNodes))(t)) == 0 })
}

// dropNodeLogs does what a node does when its time is up.
func dropNodeLogs(t *testing.T, server *harness.Server, applicationID string) {
	patterns := []string{
		filepath.Join(server.DataDir, "master-logs", applicationID),
		filepath.Join(server.DataDir, "cluster", "nodes", "*", "logs", strings.Replace(applicationID, "application", "container", 1)+"_*"),
	}
	if server.Cluster != nil {
		patterns = []string{filepath.Join(server.Cluster.Dir(), "*", "logs", applicationID)}
	}
	if server.Cluster != nil && server.Cluster.IsProduction() {
		awaitAggregation(t, server, applicationID)
		sequence := must.Get(yarn.ParseApplicationID(applicationID))(t).Sequence
		dir := fmt.Sprintf("/app-logs/default/bucket-logs-tfile/%04d/%s", sequence, applicationID)
		files := must.Get(hdfs.New(hdfs.Config{Address: server.Cluster.NameNodeAddress(), User: rig.Superuser}))(t)
		must.Succeed(t, files.Rename(t.Context(), dir, dir+".dropped"))
		return
	}
	dropped := 0
	for _, pattern := range patterns {
		for _, dir := range must.Get(filepath.Glob(pattern))(t) {
			must.Succeed(t, os.RemoveAll(dir))
			dropped++
		}
	}
	differs(t, "the number of log folders", dropped, 0)
}

func TestLogsOutlastTheNodeAndGoWithTheirRun(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{Config: "service: {kept-log-mb: 1}"}, func(t *testing.T, server *harness.Server) {
		const failsOnce = `[ -e $SCRATCH/failed ] || { echo first; touch $SCRATCH/failed; exit 1; }; echo waiting >&2; ` + untilDone + `; seq 400000`
		job := submit(server, "train", workers(1, failsOnce, retries(1)))
		task := awaitRerun(job, 0, 1)
		first := *job.Snapshot().Status.ApplicationID

		// The command ends while no server runs, and the run is replaced as soon as one does.
		server.Kill()
		job.Touch("done")
		must.Eventually(t, "the command's end", func() bool { return !harness.Alive(task.PID) })
		server.Start()
		job.AwaitExit(0)
		must.Get(server.Client.Submit(t.Context(), job.Name, workers(1, "echo again"), client.SubmitOptions{}))(t)
		second := *job.AwaitExit(0).Status.ApplicationID
		differs(t, "the application", second, first)
		awaitCopies(t, server, 4)
		dropNodeLogs(t, server, first)
		dropNodeLogs(t, server, second)

		must.Equal(t, "the latest run", server.Run("logs", job.Name).Stdout, "again\n")
		earlier := server.Run("logs", job.Name+"@1", "--all-attempts")
		must.Equal(t, "stderr", earlier.Stderr, "waiting\n")
		must.Contain(t, earlier.Stdout, "first\n1\n2\n3\n", "[1.6MiB of this log were rotated away]\n", "\n399999\n400000\n")
		must.Contain(t, server.Run("logs", job.Name+"@1", "--master").Stdout, "The application ends")

		must.Succeed(t, server.Delete(t.Context(), job.Name+"@1"))
		must.Eventually(t, "the removal of the first run's logs", func() bool { return len(keptRuns(t, server)) == 1 })
		must.Equal(t, "the latest run", server.Run("logs", job.Name).Stdout, "again\n")
	})
}
