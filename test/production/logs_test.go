//go:build production

package production

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

const untilEnd = "until [ -e $SCRATCH/end ]; do sleep 0.1; done"

func printers(count int, command string) string {
	return fmt.Sprintf(`
		user: {name: alice}
		taskRoles:
		  worker:
		    taskNumber: %d
		    taskService:
		      entryPoint: %q
		      resource: {cpuNumber: 1, memoryMB: 128}`, count, command)
}

// logsCluster aggregates logs, and is the test's own so that its NameNode is quiet.
type logsCluster struct {
	*rig.Cluster
	files *hdfs.FS
	// marks counts the calls of nameNodeCalls.
	marks int
}

const aggregatedDir = "/indexed-logs"

func TestLogsUnderAggregation(t *testing.T) {
	cluster := &logsCluster{Cluster: rig.Start(t, rig.Options{Nodes: 1, Settings: map[string]string{
		"yarn.acl.enable":                                   "true",
		"yarn.admin.acl":                                    "yarn",
		"yarn.log-aggregation-enable":                       "true",
		"yarn.log-aggregation.file-formats":                 "IFile,TFile",
		"yarn.log-aggregation.file-controller.IFile.class":  "org.apache.hadoop.yarn.logaggregation.filecontroller.ifile.LogAggregationIndexedFileController",
		"yarn.log-aggregation.IFile.remote-app-log-dir":     aggregatedDir,
		"yarn.nodemanager.log-aggregation.compression-type": "gz",
	}})}
	cluster.files = must.Get(hdfs.New(hdfs.Config{Address: cluster.NameNodeAddress()}))(t)
	must.Succeed(t, cluster.files.MkdirAll(t.Context(), aggregatedDir, 0o777))
	must.Succeed(t, cluster.files.Chmod(t.Context(), aggregatedDir, 0o777))
	t.Run("following and copying cost the NameNode nothing", cluster.follow)
	t.Run("a job ends while no server runs", cluster.endUnseen)
	t.Run("a short job's aggregated logs are gone", cluster.endSoon)
	t.Run("the node is lost", cluster.loseNode)
}

func (c *logsCluster) serve(t *testing.T) *harness.Server {
	return harness.Start(t, harness.Hadoop, harness.Options{Cluster: c.Cluster})
}

// uncounted matches the counters of the calls that go on whatever clients do, and those that repeat others.
var uncounted = regexp.MustCompile(`^(Overall|SendHeartbeat|BlockRe|CacheReport|RegisterDatanode|VersionRequest|RenewLease)`)

// nameNodeCalls counts clients' calls so far. The NameNode shows its counters some seconds late, so
// this makes a call of a kind that nobody else does, and waits to see that counted.
func (c *logsCluster) nameNodeCalls(t *testing.T) (calls map[string]int) {
	const markCounter = "SetOwnerNumOps"
	host, _, _ := strings.Cut(c.NameNodeAddress(), ":")
	read := func() (marks int) {
		response, err := http.Get("http://" + host + ":9870/jmx?qry=Hadoop:service=NameNode,name=RpcDetailedActivityForPort*")
		must.Succeed(t, err)
		defer response.Body.Close()
		var reply struct{ Beans []map[string]any }
		must.Succeed(t, json.NewDecoder(response.Body).Decode(&reply))
		calls = map[string]int{}
		for name, value := range reply.Beans[0] {
			switch count, _ := value.(float64); {
			case name == markCounter:
				marks = int(count)
			case strings.HasSuffix(name, "NumOps") && count > 0 && !uncounted.MatchString(name):
				calls[name] = int(count)
			}
		}
		return marks
	}
	c.marks++
	must.Succeed(t, c.files.Chown(t.Context(), aggregatedDir, "yarn"))
	must.Eventually(t, "fresh counters", func() bool { return read() >= c.marks })
	return calls
}

func (c *logsCluster) logsOnNode(t *testing.T, job *harness.Job) func() []string {
	pattern := filepath.Join(c.Dir(), "*", "logs", *job.Snapshot().Status.ApplicationID)
	return func() []string { return must.Get(filepath.Glob(pattern))(t) }
}

// awaitCopy waits until the blob folder has so many pieces of a name.
func awaitCopy(t *testing.T, server *harness.Server, piece string, count int) {
	t.Helper()
	pattern := filepath.Join(server.DataDir, "..", "blobs", "logs", "*", "*", "container_*", piece)
	must.Eventually(t, "copies of "+piece, func() bool { return len(must.Get(filepath.Glob(pattern))(t)) >= count })
}

func (c *logsCluster) follow(t *testing.T) {
	leader := c.serve(t)
	leader.AwaitLead()
	server := leader.StartPeer()
	job := server.Submit("followed", printers(2, "until [ -e $SCRATCH/go ]; do sleep 0.1; done; for i in $(seq 100 139); do echo line $i; sleep 0.1; done; "+untilEnd))
	job.AwaitRunning(2)
	awaitCopy(t, server, "stderr.*.gz", 1) // The AM's.
	before := c.nameNodeCalls(t)
	must.Equal(t, "the counters have seen the node make its folders", before["MkdirsNumOps"] > 1, true)

	tasks, master := server.Spawn("logs", "-f", job.Name), server.Spawn("logs", "-f", "--master", job.Name)
	job.Touch("go")
	tasks.AwaitOutput("line 139")
	master.AwaitOutput("Placed on")
	awaitCopy(t, server, "stdout.360.gz", 2)
	must.Equal(t, "the NameNode's calls", c.nameNodeCalls(t), before)

	job.Touch("end")
	must.Equal(t, "lines", strings.Count(tasks.Wait().Stdout, "line"), 80)
	must.Contain(t, master.Wait().Stdout, "The application ends")
}

func (c *logsCluster) endUnseen(t *testing.T) {
	server := c.serve(t)
	job := server.Submit("unseen", printers(2, untilEnd+"; seq 400000; echo oops >&2"))
	job.AwaitRunning(2)
	onNode := c.logsOnNode(t, job)
	server.Kill()
	job.Touch("end")
	must.Eventually(t, "the node's deletion of the logs", func() bool { return len(onNode()) == 0 })
	server.Start()
	job.AwaitExit(0)
	read := server.Run("logs", job.Name, "worker/1")
	must.Equal(t, "lines", strings.Count(read.Stdout, "\n"), 400000)
	must.Equal(t, "stderr", read.Stderr, "oops\n")
	must.Contain(t, server.Run("logs", job.Name, "--master").Stdout, "The application ends")
	awaitCopy(t, server, "stderr.5.gz", 2)
}

func (c *logsCluster) endSoon(t *testing.T) {
	server := c.serve(t)
	job := server.Submit("short", printers(2, "echo hello from $TASK_INDEX"))
	job.AwaitExit(0)
	onNode := c.logsOnNode(t, job)
	must.Eventually(t, "the node's deletion of the logs", func() bool { return len(onNode()) == 0 })
	must.Succeed(t, c.files.Rename(t.Context(), aggregatedDir+"/alice", aggregatedDir+"/elsewhere"))
	must.Equal(t, "the output", server.Output("logs", job.Name, "worker/1"), "hello from 1\n")
	must.Contain(t, server.Output("logs", job.Name, "--master"), "The application ends")
}

func (c *logsCluster) loseNode(t *testing.T) {
	first := c.serve(t)
	first.AwaitLead()
	server := first.StartPeer()
	job := server.Submit("lost", printers(1, "echo one; until [ -e $SCRATCH/go ]; do sleep 0.1; done; echo two; "+untilEnd))
	task := job.AwaitRunning(1)[0]
	awaitCopy(t, server, "stdout.4.gz", 1)
	first.Stop()
	job.Touch("go")
	awaitCopy(t, server, "stdout.8.gz", 1)

	executor, master := job.ExecutorPID(task), job.MasterPID()
	must.Succeed(t, c.Kill(rig.NodeManager(1)))
	harness.Kill(t, master)
	harness.Kill(t, executor)
	harness.AwaitGone(t, master, executor)
	must.Succeed(t, os.RemoveAll(c.logsOnNode(t, job)()[0]))
	check := func() {
		read := server.Run("logs", job.Name)
		must.Equal(t, "the output", read.Stdout, "one\ntwo\n")
		must.Contain(t, read.Stderr, "is missing")
		must.Contain(t, server.Run("logs", job.Name, "--master").Stdout, "Placed on")
	}
	check()
	server.Output("stop", "--grace", "0", job.Name)
	check()
}
