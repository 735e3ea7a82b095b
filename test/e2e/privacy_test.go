package e2e

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func TestHadoopShowsNoCommandToOtherUsers(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Hadoop, harness.Options{HDFS: true})
	// The task finds its command in its own file, and fails with that on stderr.
	descriptor := workers(1, `until curl -sfL --noproxy '*' "`+infoFileURL(server)+`&user.name=$HADOOP_USER_NAME" |
		grep hunter2 >&2; do sleep 0.2; done; exit 3`)
	descriptor.User = framework.User{Name: "ann"}
	job := submit(server, "discreet", descriptor)
	status := job.AwaitExit(3).Status
	must.Contain(t, *status.ExitDiagnostics, "hunter2")

	as := func(user string) *hdfs.FS {
		return must.Get(hdfs.New(hdfs.Config{Address: server.Cluster.NameNodeAddress(), User: user}))(t)
	}
	file := hdfs.FrameworkDir(server.HDFSRoot(), job.Name) + "/FrameworkInfo.json"
	must.Equal(t, "the file's mode", must.Get(as("ann").Stat(t.Context(), file))(t).Mode().Perm(), 0o600)
	_, err := as("stranger").ReadSmall(t.Context(), file)
	must.Match(t, "a stranger's read", err, fs.ErrPermission)

	rm := must.Get(yarn.NewClient(yarn.Config{URLs: server.Cluster.RMURLs()}))(t)
	report := must.Get(rm.Application(t.Context(), *status.ApplicationID))(t)
	must.Equal(t, "the exit code in YARN's report", *must.Get(framework.ParseDiagnostics(report.Diagnostics))(t).ExitCode, 3)
	if strings.Contains(report.Name+report.Diagnostics, "hunter2") {
		t.Errorf("YARN shows the command: %+v", report)
	}
}
