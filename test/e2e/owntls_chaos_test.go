//go:build chaos

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/heddle/heddle/internal/server"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// The server and the nodes each have a network of their own, and there is no HDFS. So the
// binary, uploads and outputs all cross between machines, through the server.
func TestTheGuidesFirstCommandGivesTLS(t *testing.T) {
	guide := string(must.Get(os.ReadFile("../../docs/operations/hadoop.md"))(t))
	flags := strings.Fields(regexp.MustCompile(`(?m)^heddle serve (.*)`).FindStringSubmatch(guide)[1])
	cluster := rig.Start(t, rig.Options{Namespaces: true, Nodes: 2})
	flags = replaceFlag(flags, "--yarn", cluster.RMURLs()[0])
	flags = replaceFlag(flags, "--zookeeper", cluster.ZooKeeperHosts()[0])
	host, _, err := cluster.ServerHost()
	must.Succeed(t, err)

	// The release spoke plain HTTP, which is all that its running containers know.
	s := harness.Start(t, harness.Hadoop, harness.Options{Cluster: cluster, Binary: buildCommit(t, releasedCommit), Flags: []string{"--listen", host + ":9086"}})
	earlier := submit(s, "earlier", workers(3, exitOnRequest, toleratesFailures))
	before := earlier.AwaitRunning(3)
	s.Stop()

	s.Binary = harness.Binary(t)
	s.Flags = append(s.Flags, flags...)
	guided := s.Launch()
	guided.AwaitOutput("Serving")
	url, caFile := "https://"+host+":9086", server.CertificatesFile(s.DataDir)
	must.Contain(t, s.Output("doctor", "--server", url, "--ca-file", caFile), "a trial job fetched from and reached "+url)
	fails(t, s.Run("list", "--server", url), "unknown authority", "ca.pem", "HEDDLE_CA_FILE")
	fails(t, s.Run("list", "--server", "http://"+host+":9086"), "use "+url)
	harness.Signal(t, guided.PID(), syscall.SIGTERM)
	guided.Wait()

	// The harness calls a server at its local address, and 127.0.0.1 is now another machine's.
	s.Flags = append(s.Flags, "--listen", host+":9086")
	s.Start()
	replaceMaster(t, earlier, before)
	checkAdopted(t, s, earlier, before)

	s.AwaitLead()
	s.Flags = slices.Concat(s.Flags, []string{"--listen", host + ":9087"})
	standby := s.StartPeer()
	must.Equal(t, "the second server's authority", must.Get(os.ReadFile(filepath.Join(standby.DataDir, "ca.pem")))(t), must.Get(os.ReadFile(caFile))(t))
	later := submit(s, "later", workers(3, exitOnRequest, toleratesFailures))
	before = later.AwaitRunning(3)
	s.Stop()
	standby.AwaitLead()
	replaceMaster(t, later, before)
	checkAdopted(t, standby, later, before)
}
