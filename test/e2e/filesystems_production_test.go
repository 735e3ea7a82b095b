//go:build production

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestErasureCodedSourcesAndOutputsUnderViewFS(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Hadoop, harness.Options{HDFS: true})
	mounted, stored := rig.DataMount+server.Root+"/in", server.HDFSRoot()+"/in"
	sum := func(name string) string {
		return fmt.Sprintf("%x", sha256.Sum256(server.Cluster.WriteNoise(t, stored+"/"+name, 3<<20+17)))
	}
	sums := []string{sum("a"), sum("b"), sum("c"), sum("d/e")}

	job := submit(server, "job", workers(1, `sha256sum a b c d/e | cut -c-64 >$HEDDLE_OUTPUT_DIR/sums; cp a $HEDDLE_OUTPUT_DIR`, func(d *framework.Descriptor) {
		d.User.Name = rig.Superuser
		d.OutputDir = "viewfs://rig" + mounted + "/out"
		worker(d).TaskService.SourceLocations = []string{
			mounted + "/a", "viewfs://rig" + mounted + "/b", "hdfs://" + server.Cluster.NameNodeAddress() + stored + "/c", "viewfs://" + mounted + "/d",
		}
	}))
	job.AwaitExit(0)
	output := func(name string) []byte {
		content := must.Get(server.OpenOutput(t.Context(), job.Name, name, client.OutputOptions{}))(t)
		defer content.Close()
		return must.Get(io.ReadAll(content))(t)
	}
	must.Equal(t, "the sources' sums", strings.Fields(string(output("sums"))), sums)
	must.Equal(t, "the sum of a large output", fmt.Sprintf("%x", sha256.Sum256(output("a"))), sums[0])
}

// The server has no settings but the ResourceManager's.
func TestAPathThatViewFSDoesNotMountIsNotReadFromTheNode(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Hadoop, harness.Options{})
	job := submit(server, "job", workers(1, "true", func(d *framework.Descriptor) { worker(d).TaskService.SourceLocations = []string{"/etc/passwd"} }))
	must.Contain(t, *job.AwaitExit(framework.ExitAMNonTransientException).Status.ExitDiagnostics, "/etc/passwd is under no mount point of viewfs://rig")
}
