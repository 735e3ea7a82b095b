package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
)

const (
	patience     = 4 * time.Minute
	pollInterval = 100 * time.Millisecond
	probeTimeout = 5 * time.Second
)

// Ready waits until every daemon that has not been stopped or killed is at
// work. It fails as soon as one of them exits.
func (c *Cluster) Ready(ctx context.Context) error {
	for _, check := range []struct {
		what  string
		ready func() bool
	}{
		{"ZooKeeper", c.zooKeeperReady},
		{"the ResourceManager and its nodes", c.yarnReady},
		{"HDFS", c.hdfsReady},
	} {
		if err := poll(ctx, check.what, func() (bool, error) { return check.ready(), c.crashed() }); err != nil {
			return err
		}
	}
	return nil
}

// ActiveResourceManager waits until a ResourceManager is active and names it.
func (c *Cluster) ActiveResourceManager(ctx context.Context) (Daemon, error) {
	var active int
	err := poll(ctx, "an active ResourceManager", func() (bool, error) {
		active = c.activeRM()
		return active >= 0, c.crashed()
	})
	return ResourceManager(active + 1), err
}

// ActiveRMURL waits until a ResourceManager is active, and returns its URL. A standby only redirects.
func (c *Cluster) ActiveRMURL(ctx context.Context) (string, error) {
	active, err := c.ActiveResourceManager(ctx)
	for i, url := range c.rmURLs {
		if ResourceManager(i+1) == active {
			return url, err
		}
	}
	return "", err
}

// ZooKeeperLeader waits until a ZooKeeper server leads and names it.
func (c *Cluster) ZooKeeperLeader(ctx context.Context) (Daemon, error) {
	var leader int
	err := poll(ctx, "a ZooKeeper leader", func() (bool, error) {
		leader = slices.IndexFunc(c.zooKeepers, func(address string) bool {
			mode := zooKeeperMode(address)
			return mode == "leader" || mode == "standalone"
		})
		return leader >= 0, c.crashed()
	})
	return ZooKeeperServer(leader + 1), err
}

// KnowsRunning reports whether a ResourceManager has heard from a container's node
// that it runs. Until then the container ends with its AM. Only the log tells.
func (c *Cluster) KnowsRunning(containerID string) bool {
	return slices.ContainsFunc([]Daemon{ResourceManager(1), ResourceManager(2)}, func(rm Daemon) bool {
		log, _ := os.ReadFile(c.LogFile(rm)) // Most clusters have no second one.
		return bytes.Contains(log, []byte(containerID+" Container Transitioned from ACQUIRED to RUNNING"))
	})
}

func (c *Cluster) crashed() error {
	for _, daemon := range c.Daemons() {
		if _, err := os.Stat(c.file(daemon, ".pid")); err == nil && !c.Running(daemon) {
			log, _ := os.ReadFile(c.LogFile(daemon))
			return fmt.Errorf("%s has exited; %s ends with:\n%s", daemon, c.LogFile(daemon), lastLines(log))
		}
	}
	return nil
}

func (c *Cluster) zooKeeperReady() bool {
	for i, address := range c.zooKeepers {
		if c.Running(ZooKeeperServer(i+1)) && zooKeeperMode(address) == "" {
			return false
		}
	}
	return true
}

// zooKeeperMode returns "" unless the server is serving clients.
func zooKeeperMode(address string) string {
	conn, err := net.DialTimeout("tcp", address, probeTimeout)
	if err != nil {
		return ""
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(probeTimeout))
	_, _ = io.WriteString(conn, "srvr")
	reply, _ := io.ReadAll(conn)
	_, rest, _ := strings.Cut(string(reply), "Mode: ")
	mode, _, _ := strings.Cut(rest, "\n")
	return mode
}

func (c *Cluster) activeRM() int {
	return slices.IndexFunc(c.rmURLs, func(url string) bool { return c.haState(url) == "ACTIVE" })
}

func (c *Cluster) haState(rmURL string) string {
	var reply struct{ ClusterInfo struct{ HAState string } }
	c.getJSON(rmURL+"/ws/v1/cluster/info", &reply)
	return reply.ClusterInfo.HAState
}

func (c *Cluster) yarnReady() bool {
	expected := false
	for i, url := range c.rmURLs {
		if c.Running(ResourceManager(i + 1)) {
			expected = true
			if c.haState(url) == "" {
				return false
			}
		}
	}
	active := c.activeRM()
	if active < 0 {
		return !expected
	}
	var reply struct {
		Nodes struct {
			Node []struct{ NodeHostName string }
		}
	}
	c.getJSON(c.rmURLs[active]+"/ws/v1/cluster/nodes?states=RUNNING", &reply)
	for i, host := range c.nodes {
		if !c.Running(NodeManager(i + 1)) {
			continue
		}
		// The RM may still list the node's last life, so the node is asked too.
		listed := slices.Contains(reply.Nodes.Node, struct{ NodeHostName string }{host})
		if !listed || !c.getJSON(c.webURL(host, "8042", "8044")+"/ws/v1/node/info", &struct{}{}) {
			return false
		}
	}
	return true
}

func (c *Cluster) hdfsReady() bool {
	if !c.Running(NameNode) {
		return true
	}
	var reply struct {
		Beans []struct {
			FSState          string
			CapacityTotal    int64
			NumLiveDataNodes int
		}
	}
	host, _, _ := strings.Cut(c.nameNode, ":")
	c.getJSON(c.webURL(host, "9870", "9871")+"/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState", &reply)
	// A DataNode takes blocks only after its first heartbeat, which reports its capacity.
	return len(reply.Beans) > 0 && reply.Beans[0].FSState == "Operational" &&
		(reply.Beans[0].CapacityTotal > 0 || !c.Running(DataNode)) &&
		(reply.Beans[0].NumLiveDataNodes == erasureDataNodes || !c.IsProduction())
}

func (c *Cluster) webURL(host, plainPort, securedPort string) string {
	if c.Secured() {
		return "https://" + host + ":" + securedPort
	}
	return "http://" + host + ":" + plainPort
}

// getJSON uses no proxy and leaves no connection open.
func (c *Cluster) getJSON(url string, reply any) bool {
	probes := &http.Client{Timeout: probeTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	if c.Secured() {
		var err error
		probes.Transport, err = c.securedProbes()
		if err != nil {
			return false
		}
	}
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	request.Header.Set("Accept", "application/json")
	response, err := probes.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK && json.NewDecoder(response.Body).Decode(reply) == nil
}

func poll(ctx context.Context, what string, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("gave up after "+patience.String()))
	defer cancel()
	for wait := pollInterval / 10; ; wait = min(2*wait, 3*pollInterval) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if pace.Sleep(ctx, wait) != nil {
			return fmt.Errorf("wait for %s: %w", what, context.Cause(ctx))
		}
	}
}

func lastLines(output []byte) string {
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return strings.Join(lines[max(len(lines)-40, 0):], "\n")
}
