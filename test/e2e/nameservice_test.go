package e2e

import (
	"fmt"
	"io"
	"path/filepath"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func confDir(t *testing.T, properties string) string {
	return filepath.Dir(harness.NewSandbox(t).WriteFile("core-site.xml", "<configuration>"+properties+"</configuration>"))
}

func TestANameServiceThatOnlyTheServerKnowsServesAJob(t *testing.T) {
	t.Parallel()
	cluster := rig.Shared(t)
	dir := confDir(t, fmt.Sprintf(`<property name="dfs.nameservices" value="pair"/><property name="dfs.ha.namenodes.pair" value="a,b"/>
		<property name="dfs.namenode.rpc-address.pair.a" value="%s"/><property name="dfs.namenode.rpc-address.pair.b" value="%s:1"/>`,
		cluster.NameNodeAddress(), cluster.NodeHosts()[0]))
	server := harness.Start(t, harness.Hadoop, harness.Options{HDFS: true, Flags: []string{"--hadoop-conf-dir", dir, "--hdfs", "hdfs://pair"}})
	must.Contain(t, must.Get(server.Server(t.Context()))(t).FileSystem.BinariesProblem, "no name service pair")

	job := submit(server, "job", workers(1, "ls -A UserStore && echo read >$HEDDLE_OUTPUT_DIR/result", func(d *framework.Descriptor) {
		worker(d).TaskService.SourceLocations = []string{"hdfs://pair" + server.HDFSRoot() + "/job/UserStore"}
	}))
	job.AwaitExit(0)
	result := must.Get(server.OpenOutput(t.Context(), job.Name, "result", client.OutputOptions{}))(t)
	defer result.Close()
	must.Equal(t, "the output", string(must.Get(io.ReadAll(result))(t)), "read\n")
}

func TestAPathOnAnotherKindOfFileSystemIsNotReadFromTheNode(t *testing.T) {
	t.Parallel()
	dir := confDir(t, `<property name="fs.defaultFS" value="s3a://bucket"/>`)
	server := harness.Start(t, harness.Hadoop, harness.Options{Flags: []string{"--hadoop-conf-dir", dir}})
	job := submit(server, "job", workers(1, "true", func(d *framework.Descriptor) { worker(d).TaskService.SourceLocations = []string{"/etc/passwd"} }))
	must.Contain(t, *job.AwaitExit(framework.ExitAMNonTransientException).Status.ExitDiagnostics, "it means s3a://bucket/etc/passwd")
}
