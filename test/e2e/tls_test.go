package e2e

import (
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/server"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
)

// No node knows the authority, and there is no HDFS. So the binary, the upload
// and the AM's view of the cluster all have to come from the server.
func TestAJobRunsThroughAServerWithAPrivateCertificate(t *testing.T) {
	harness.In(t, harness.Clusters, func(t *testing.T, setup harness.Setup) {
		s, files, ctx := harness.Start(t, setup, harness.Options{}), servertest.Certificate(t, "127.0.0.1"), t.Context()
		s.Stop()
		s.Flags = append(s.Flags, "--tls-cert-file", files.CertFile, "--tls-key-file", files.KeyFile, "--tls-ca-file", files.CAFile)
		process := s.Launch()
		var url string
		must.Eventually(t, "the server", func() bool {
			url, _, _ = server.Find(s.DataDir)
			return url != "" || !process.Running()
		})
		connect := func(token string) *client.Client {
			return must.Get(client.New(client.Config{URLs: []string{url}, Token: token, CAFile: files.CAFile}))(t)
		}
		issued := must.Get(connect(s.Token).IssueToken(ctx, client.TokenRequest{User: "alice"}))(t)

		alice := connect(issued.Secret)
		const script = `echo "run by $HADOOP_USER_NAME"; cat $LAUNCHER_LOG_DIR/launch_container.sh; env`
		hash := must.Get(alice.Upload(ctx, strings.NewReader(script), int64(len(script))))(t)
		source := framework.UploadLocation(framework.UploadSource, hash, "run.sh")
		must.Get(alice.Put(ctx, "job", harness.Descriptor(t, `
			platformSpecificParameters: {amResource: {cpuNumber: 1, memoryMB: 512}}
			taskRoles:
			  main: {taskNumber: 1, taskService: {entryPoint: bash run.sh, sourceLocations: ["`+source+`"]}}`)))(t)
		ended := must.Get(alice.Wait(ctx, "job"))(t)
		output := string(must.Get(alice.Logs(ctx, "job", "main", 0, client.LogOptions{}))(t).Data)
		if *ended.Status.ExitCode != 0 || !strings.HasPrefix(output, "run by alice\n") {
			t.Fatalf("the job ended with %d and wrote %q", *ended.Status.ExitCode, output)
		}
		must.Equal(t, "a token is in the launch script or variables", strings.Contains(output, issued.Secret) || strings.Contains(output, s.Token), false)
		must.Contain(t, s.Output("list", "--server", url, "--data-dir", t.TempDir(), "--ca-file", files.CAFile), "job")
		fails(t, s.Run("list", "--server", url, "--data-dir", t.TempDir()), "unknown authority", "--ca-file")
		if metrics := metricsOf(t, url, files.CAFile); setup == harness.Hadoop {
			must.Contain(t, metrics, `code="200",route="GET `+protocol.CapacityPath) // The AM has reached the server.
		}
	})
}

func metricsOf(t *testing.T, url, caFile string) string {
	authority := must.Get(os.ReadFile(caFile))(t)
	scraper := http.Client{Transport: &http.Transport{TLSClientConfig: protocol.Service{Certificates: string(authority)}.TLSConfig(), DisableKeepAlives: true}}
	response, err := scraper.Get(url + "/metrics")
	must.Succeed(t, err)
	defer response.Body.Close()
	return string(must.Get(io.ReadAll(response.Body))(t))
}
