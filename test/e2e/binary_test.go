package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/hadoop/hdfs"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// nodesWithoutLabel are all that a job gets by default, on every shared cluster.
const nodesWithoutLabel = 3

// countedServer is reached by nodes through a proxy that counts their downloads of the binary.
type countedServer struct {
	*harness.Server
	forCaches, forMasters atomic.Int32
	// refusing fails the NodeManagers' downloads, and nothing else.
	refusing atomic.Bool
}

func startCounted(t *testing.T, options harness.Options) *countedServer {
	s := &countedServer{}
	var target atomic.Pointer[url.URL]
	forward := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", target.Load().Host }}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		forCache := r.URL.Query().Get("op") == "OPEN" && r.URL.Query().Has("offset")
		if forCache && s.refusing.Load() {
			http.Error(w, "refused by the test", http.StatusBadGateway)
			return
		}
		if forCache {
			s.forCaches.Add(1)
		} else if strings.HasPrefix(r.URL.Path, "/v1/Binaries/") {
			s.forMasters.Add(1)
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	options.Flags = []string{"--advertise-url", proxy.URL}
	s.Server = harness.Start(t, harness.Hadoop, options)
	target.Store(must.Get(url.Parse(s.URL()))(t))
	return s
}

func onEveryNode(user string) *framework.Descriptor {
	return workers(nodesWithoutLabel, "sleep 600", func(d *framework.Descriptor) {
		d.User.Name = user
		d.Platform.AntiaffinityAllocation = true
	})
}

func binaryOf(t *testing.T, pid int) string {
	return must.Get(os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)))(t)
}

func TestTwoUsersJobsCostEachNodeOneFetchOfTheBinary(t *testing.T) {
	t.Parallel()
	for source, wantDownloads := range map[string]int32{"HDFS": 0, "the server": nodesWithoutLabel} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			server := startCounted(t, harness.Options{HDFS: source == "HDFS"})
			cached := map[string]bool{}
			for _, user := range []string{"alice", "bob"} {
				job := submit(server.Server, user, onEveryNode(user))
				for _, task := range job.AwaitRunning(nodesWithoutLabel) {
					binary := binaryOf(t, job.ExecutorPID(task))
					if strings.Contains(binary, "/filecache/") && !strings.Contains(binary, "/usercache/") {
						cached[binary] = true
					} else if source == "HDFS" || !os.SameFile(must.Get(os.Stat(binary))(t), must.Get(os.Stat(binaryOf(t, job.MasterPID())))(t)) {
						t.Errorf("a task of %s runs %s, which is not in the public cache", user, binary)
					}
				}
				must.Equal(t, "the nodes' downloads from the server, after the job of "+user, server.forCaches.Load(), wantDownloads)
				// The first AM cannot leave the fetching to YARN. It fetches a copy of its own, unless another
				// test has left the build in its node's cache.
				if n := server.forMasters.Load(); n > min(wantDownloads, 1) {
					t.Errorf("after the job of %s, AMs have fetched the binary %d times", user, n)
				}
				if source == "HDFS" {
					must.Equal(t, "whether the AM runs a task's copy", cached[binaryOf(t, job.MasterPID())], true)
					must.Equal(t, "the copies on all nodes", len(cached), nodesWithoutLabel)
				}
			}
		})
	}
}

func TestTasksStartThoughNodesCannotFillTheirPublicCache(t *testing.T) {
	t.Parallel()
	server := startCounted(t, harness.Options{HDFS: true})
	access := hdfs.Config{Address: server.Cluster.NameNodeAddress()}
	if server.Cluster.IsProduction() {
		access.User = rig.Superuser
	}
	files := must.Get(hdfs.New(access))(t)
	must.Eventually(t, "the binaries' folder to be closed", func() bool { return files.Chmod(t.Context(), server.HDFSRoot()+"/@binaries", 0o750) == nil })
	server.refusing.Store(true)
	tasks := submit(server.Server, "job", onEveryNode("alice")).AwaitRunning(nodesWithoutLabel)
	must.Equal(t, "retries spent", harness.RetriesSpent(tasks), 0)
	must.Contain(t, server.Log(), "@binaries has mode 750")
}
