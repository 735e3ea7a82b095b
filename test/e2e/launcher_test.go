package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
)

// paiRole has the shape that OpenPAI's rest-server sends.
const paiRole = `{
	"taskNumber": %d,
	"taskService": {
		"version": 0,
		"entryPoint": "source YarnContainerScripts/0.sh \\\"two  words\\\" '$TASK_ROLE_NAME'",
		"sourceLocations": [%q],
		"resource": {
			"cpuNumber": 1, "memoryMB": 512, "gpuNumber": 2, "diskType": 0, "diskMB": 0,
			"portDefinitions": {"http": {"start": 0, "count": 1}, "ssh": {"start": 0, "count": 1}}
		}
	},
	"applicationCompletionPolicy": {"minFailedTaskCount": 1, "minSucceededTaskCount": null}
}`

const paiDescriptor = `{
	"version": 10,
	"user": {"name": "alice"},
	"retryPolicy": {"maxRetryCount": 0, "fancyRetryPolicy": true},
	"taskRoles": {"ps": %s, "worker": %s},
	"platformSpecificParameters": {
		"queue": "default", "taskNodeGpuType": null, "gangAllocation": true,
		"amResource": {"cpuNumber": 1, "memoryMB": 1024, "diskType": 0, "diskMB": 0}
	}
}`

// infoFileURL is where a task's shell finds its job's file by WebHDFS, which knows no mount table.
func infoFileURL(server *harness.Server) string {
	nameNode, _, _ := strings.Cut(server.Cluster.NameNodeAddress(), ":")
	return fmt.Sprintf("http://%s:9870/webhdfs/v1%s${HDFS_FRAMEWORK_INFO_FILE#%s}?op=OPEN", nameNode, server.HDFSRoot(), server.MountedRoot())
}

func TestAJobAsOpenPAISendsItRunsOnHadoop(t *testing.T) {
	t.Parallel()
	program := taskProgram(t)
	server := harness.Start(t, harness.Hadoop, harness.Options{GPUs: true, HDFS: true, Flags: []string{"--auth", "header", "--launcher-compat"}})
	job := server.Job("alice~mnist")

	const scripts = "/Container/alice/mnist/YarnContainerScripts"
	files := must.Get(hdfs.New(hdfs.Config{Address: server.Cluster.NameNodeAddress()}))(t)
	must.Succeed(t, files.MkdirAll(t.Context(), server.HDFSRoot()+scripts, 0o755))
	must.Succeed(t, files.Replace(t.Context(), server.HDFSRoot()+scripts+"/0.sh", fmt.Appendf(nil, `
		echo "arguments: [$1] [$2]"
		SCRATCH=%s %s meet "%s"`, job.Dir, program, infoFileURL(server))))

	source := server.MountedRoot() + scripts
	body := fmt.Sprintf(paiDescriptor, fmt.Sprintf(paiRole, 1, source), fmt.Sprintf(paiRole, 2, source))
	alice := servertest.Caller{URL: server.URL()}.With("UserName", "alice")
	alice.Do(t, http.MethodPut, "/v1/Frameworks/"+job.Name, body).Require(t, http.StatusAccepted)

	for _, task := range job.AwaitRunning(3) {
		must.Contain(t, job.AwaitLog(task.TaskRoleName, task.TaskIndex, "met everyone"),
			"arguments: [two  words] ["+task.TaskRoleName+"]", "met ps-0", "met worker-0", "met worker-1")
		must.Equal(t, "the number of GPUs", task.GPUs.Len(), 2)
		must.Equal(t, "the ports", *task.Ports, fmt.Sprintf("http:%d;ssh:%d;", portsOf(task)[0], portsOf(task)[1]))
	}
	job.Touch("done")
	job.AwaitExit(0)
}

// stderrAsOpenPAIFindsIt uses the two patterns of its rest-server, each at its first match.
func stderrAsOpenPAIFindsIt(t *testing.T, diagnostics string) string {
	t.Helper()
	start := regexp.MustCompile(`ExitCodeException exitCode.*?:`).FindStringIndex(diagnostics)
	end := regexp.MustCompile(`at org\.apache\.hadoop\.util\.Shell\.runCommand`).FindStringIndex(diagnostics)
	if start == nil || end == nil {
		t.Fatalf("the diagnostics lack a marker: %q", diagnostics)
	}
	return strings.TrimSpace(diagnostics[start[1]:end[0]])
}

func TestOpenPAIFindsTheStderrOfAFailedJob(t *testing.T) {
	// The limit would cut the end of the diagnostics that go by way of YARN.
	options := harness.Options{Flags: []string{"--auth", "header", "--launcher-compat"}, Config: "am: {diagnostics-max-bytes: 1024}"}
	harness.On(t, []harness.Setup{harness.Embedded, harness.Hadoop}, options, func(t *testing.T, server *harness.Server) {
		job := submit(server, "failing", workers(1, `seq 100000 >&2; echo Error: no data >&2; exit 3`))
		own := job.AwaitExit(3)
		must.Equal(t, "markers on Heddle's own route", strings.Contains(*own.Status.ExitDiagnostics, "ExitCodeException"), false)

		pai := servertest.Caller{URL: server.URL()}
		all := pai.Get(t, "/v1/Frameworks/failing").At("aggregatedFrameworkStatus")
		for _, diagnostics := range []servertest.JSON{
			all.At("frameworkStatus.applicationExitDiagnostics"),
			all.At("aggregatedTaskRoleStatuses.worker.taskStatuses.taskStatusArray").Items()[0].At("containerExitDiagnostics"),
			pai.Get(t, "/v1/Frameworks/failing/FrameworkStatus").At("applicationExitDiagnostics"),
			pai.Get(t, "/v1/Frameworks/failing/AggregatedFrameworkStatus").At("frameworkStatus.applicationExitDiagnostics"),
		} {
			stderr := stderrAsOpenPAIFindsIt(t, diagnostics.String())
			must.Equal(t, "stderr without its numbers", strings.TrimLeft(stderr, "0123456789\n"), "Error: no data")
			must.Contain(t, diagnostics.String(), "exitCode=3:", "99999\n100000\n")
		}
	})
}

func TestTheLongestNamesRun(t *testing.T) {
	harness.On(t, harness.All, harness.Options{HDFS: true}, func(_ *testing.T, server *harness.Server) {
		name, role := strings.Repeat("n", 256), strings.Repeat("r", 256)
		descriptor := workers(1, `echo saved >$HEDDLE_OUTPUT_DIR/model && echo "$FRAMEWORK_NAME."`)
		descriptor.TaskRoles[role] = worker(descriptor)
		job := submit(server, name, descriptor)
		job.AwaitExit(0)
		job.AwaitLog(role, 0, name+".")
	})
}
