package doctor

import (
	"net"
	"os"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// findings holds each check's worst finding.
type findings map[string]Finding

func (f findings) add(finding Finding) {
	if level := f[finding.Check].Level; level != Warning && level != Failure {
		f[finding.Check] = finding
	}
}

// expect takes, for each check, its level and a part of its message or fix.
func (f findings) expect(t *testing.T, want map[string]string) {
	t.Helper()
	for check, expected := range want {
		level, text, _ := strings.Cut(expected, " ")
		if got := f[check]; got.Level != Level(level) || !strings.Contains(got.Message+got.Fix, text) || got.Level != OK && got.Fix == "" {
			t.Errorf("%s: got %+v, want %s", check, got, expected)
		}
	}
}

func examine(t *testing.T, change func(*configs.Config)) findings {
	options, found := Options{Config: configs.Default()}, findings{}
	change(&options.Config)
	Examine(t.Context(), options, found.add)
	return found
}

// The trial job is tested with the command, in internal/cli.
func TestRealHadoop(t *testing.T) {
	cluster := rig.Shared(t)
	examine(t, func(c *configs.Config) {
		c.YARN = cluster.RMURLs()
		c.ZooKeeper = cluster.ZooKeeperHosts()
		c.ZooKeeperRoot = "/"
		c.Service.AMMaxAttempts = 11
	}).expect(t, map[string]string{
		"resourcemanager": "ok active", "hadoop-version": "ok Hadoop 3.", "nodes": "ok 3 running", "gpus": "ok 12 GPUs",
		"gpu-isolation": "warning resource-plugins", "rm-recovery": "warning recovery.enabled=true", "virtual-memory": "ok",
		"am-attempts": "warning attempts at 10", "launch-speed": "ok", "submission": "ok", "container": "note --server",
		"zookeeper": "ok ZooKeeper 3.", "zookeeper-connections": "ok no limit", "zookeeper-access": "warning open to all",
	})
}

func TestAClosedRootOnRealZooKeeper(t *testing.T) {
	servers := rig.ZooKeeper(t)
	conn, _, err := zk.Connect(servers, contactTimeout, zk.WithLogInfo(false))
	must.Succeed(t, err)
	defer conn.Close()
	root := must.Get(conn.Create("/doctor-", nil, zk.FlagEphemeral|zk.FlagSequence, zk.DigestACL(zk.PermAll, "heddle", "secret")))(t)
	examine(t, func(c *configs.Config) {
		c.ZooKeeper = servers
		c.ZooKeeperRoot = root
	}).expect(t, map[string]string{"zookeeper-access": "ok closed", "zookeeper-secret": "note Copy zookeeper.secret"})
	examine(t, func(c *configs.Config) {
		c.ZooKeeper = servers
		c.ZooKeeperRoot = root + "-absent"
	}).expect(t, map[string]string{"zookeeper-access": "ok will close it"})
}

func TestDaemonsThatAreDown(t *testing.T) {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
	address := listener.Addr().String()
	listener.Close()
	examine(t, func(c *configs.Config) {
		c.YARN = []string{"http://" + address}
		c.ZooKeeper = []string{address}
	}).expect(t, map[string]string{"zookeeper": "failure " + address, "resourcemanager": "failure " + address})
}

func TestPoorSettings(t *testing.T) {
	found := findings{}
	c := &checker{Options{Config: configs.Default()}, found.add}
	c.checkSite(func(key string) string {
		return map[string]string{
			"yarn.webapp.enable-rest-app-submissions":   " FALSE ",
			"yarn.nodemanager.resource.memory.enforced": "false",
			"yarn.resourcemanager.recovery.enabled":     "true",
		}[key]
	}, yarn.FairScheduler)
	c.checkConnections("tickTime=2000\nmaxClientCnxns=60\n")
	c.checkVersion("2.10.2")
	c.checkGPUs(t.Context(), nil, c.checkNodes([]yarn.Node{{State: yarn.NodeRunning}, {Host: "b", State: yarn.NodeUnhealthy, HealthReport: "disk full"}}))
	c.checkMasterShare(yarn.Queue{Children: []yarn.Queue{{Name: "root.a", AMMax: yarn.Resource{MemoryMB: 8192}}}})
	found.expect(t, map[string]string{
		"submission": "failure enable-rest-app-submissions=true", "virtual-memory": "warning vmem-check-enabled=false", "rm-recovery": "ok",
		"am-attempts": "warning am.max-attempts to at least 3", "launch-speed": "warning assignmultiple=true", "hadoop-version": "warning 2.10.2",
		"zookeeper-connections": "warning only 60", "gpus": "warning yarn.io/gpu", "nodes": "warning disk full", "am-share": "warning root.a (2)",
	})
}
