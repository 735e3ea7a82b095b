package server_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle/heddle/internal/embedded"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/servertest"
)

func TestAnOutageShowsInReadinessAndMetrics(t *testing.T) {
	t.Parallel()
	cluster := must.Get(embedded.Start(t.Context(), embedded.Config{DataDir: t.TempDir(), Secret: "secret"}))(t)
	defer cluster.Close()
	config := servertest.Config(t)
	config.YARN = []string{cluster.URL()}
	config.HadoopConfDir = t.TempDir()
	// The embedded ResourceManager does not tell its scheduler's address, as a closed Hadoop does not.
	must.Succeed(t, os.WriteFile(filepath.Join(config.HadoopConfDir, "yarn-site.xml"), []byte("<configuration/>"), 0o644))
	s := servertest.Start(t, config).Caller()
	expectMetrics := func(lines ...string) {
		t.Helper()
		metrics := s.Get(t, "/metrics").Text
		for _, line := range lines {
			if !regexp.MustCompile(`(?m)^` + line + `$`).MatchString(metrics) {
				t.Errorf("no metric matches %s", line)
			}
		}
	}
	expectMetrics("heddle_resourcemanager_up 1", "heddle_resourcemanager_errors_total 0")
	must.Contain(t, s.Do(t, "POST", "/v1/Queues/Reload", "").Require(t, 400).Text, "yarn rmadmin -refreshQueues")

	must.Succeed(t, cluster.Close())
	must.Eventually(t, "the server to be unready", func() bool { return s.Do(t, "GET", "/readyz", "").Status == 503 })
	must.Contain(t, s.Do(t, "GET", "/readyz", "").Text, "127.0.0.1")
	for _, token := range []string{"", "Bearer wrong"} {
		stranger := s.With("Authorization", token)
		unready := stranger.Do(t, "GET", "/readyz", "").Require(t, 503).Text
		must.Contain(t, unready, "the ResourceManager does not answer")
		must.Equal(t, "whether a stranger sees an address", strings.Contains(unready+stranger.Get(t, "/metrics").Text, "127.0.0.1"), false)
	}
	must.Contain(t, s.Do(t, "GET", "/v1/Nodes", "").Require(t, 503).Text, strings.TrimPrefix(cluster.URL(), "http://"))
	expectMetrics("heddle_resourcemanager_up 0", `heddle_resourcemanager_errors_total ([2-9]|\d\d+)`, "heddle_store_up 1", "heddle_store_errors_total 0")
	s.Get(t, "/healthz")
	s.Get(t, "/v1/Frameworks")
}
