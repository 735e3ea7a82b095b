//go:build chaos

package rig_test

import (
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/must"
)

func TestChaosNamespacesKeepHostsApart(t *testing.T) {
	cluster := rig.Start(t, rig.Options{Namespaces: true, YARNOnly: true, Nodes: 2})
	answers := func(node int) bool {
		conn, err := net.DialTimeout("tcp", net.JoinHostPort(cluster.NodeHosts()[node-1], "8042"), 3*time.Second)
		return err == nil && conn.Close() == nil
	}
	must.Succeed(t, cluster.CutOff(rig.NodeManager(1)))
	must.Equal(t, "the nodes that answer", []bool{answers(1), answers(2)}, []bool{false, true})
	must.Succeed(t, cluster.Reconnect(rig.NodeManager(1)))
	must.Succeed(t, cluster.Ready(t.Context()))

	address, prefix, err := cluster.ServerHost()
	must.Succeed(t, err)
	own := must.Get(exec.Command(prefix[0], append(prefix[1:], "ip", "-brief", "address")...).Output())(t)
	if !strings.Contains(string(own), address+"/") || strings.Contains(string(own), cluster.NodeHosts()[0]+"/") {
		t.Errorf("the server's namespace has the addresses %s", own)
	}
	must.Succeed(t, cluster.Down())
	if _, err := os.Stat("/run/netns/" + prefix[len(prefix)-1]); err == nil {
		t.Error("the server's namespace outlived the cluster")
	}
}

func TestChaosZooKeeperElectsAnotherLeader(t *testing.T) {
	cluster := rig.Start(t, rig.Options{ZooKeeperOnly: true, ZooKeeperServers: 3})
	first := must.Get(cluster.ZooKeeperLeader(t.Context()))(t)
	must.Succeed(t, cluster.Kill(first))
	second := must.Get(cluster.ZooKeeperLeader(t.Context()))(t)
	if second == first || cluster.Running(first) {
		t.Errorf("%s leads after %s was killed", second, first)
	}
	must.Succeed(t, cluster.Restart(t.Context(), first))
}
