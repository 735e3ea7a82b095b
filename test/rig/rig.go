// Package rig runs unmodified Hadoop and ZooKeeper on one Linux machine, for
// tests and for trying Heddle out. Maven fetches the jars.
//
// Every daemon has a loopback address of its own and keeps its default ports:
// masters are 127.NET.0.1 to .3 and NodeManagers 127.NET.0.11 and up. So YARN
// sees distinct hosts, and clusters with different NETs run side by side.
//
// All that is known about a cluster lies in its folder, so any process can
// attach to it:
//
//	conf/       a client's HADOOP_CONF_DIR
//	krb5/       krb5.conf, keytabs and the certificate, if it is secured
//	zoo*.cfg    one for each ZooKeeper server
//	NAME.cmd    a daemon's command line, as JSON
//	NAME.pid    its process
//	NAME.log    its output
//
// Tests use [Shared] or [ZooKeeper], and [Start] when they need to disturb a daemon.
package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle/heddle/internal/hadoop/conf"
)

// Cluster is a running rig.
type Cluster struct {
	dir string

	rmURLs, schedulers, zooKeepers, nodes []string
	nameNode                              string

	// shared forbids disturbing daemons that other tests rely on.
	shared bool
	// attached daemons end with this process.
	attached bool
	claim    io.Closer
}

// Up starts a cluster in dir and returns when it is ready for work. What an
// earlier cluster stored in dir is kept. After a failure nothing is left running.
func Up(ctx context.Context, dir string, options Options) (*Cluster, error) {
	if err := Prerequisites(); err != nil {
		return nil, err
	}
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	c, err := open(dir)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(c.Daemons(), c.Running) {
		return nil, fmt.Errorf("the cluster in %s is up already", c.dir)
	}
	c.attached = !options.Detach
	options.Net, c.claim, err = claimNet(options.Net)
	if err != nil {
		return nil, err
	}
	if err := c.up(ctx, options); err != nil {
		return nil, errors.Join(err, c.Down())
	}
	return c, nil
}

func (c *Cluster) up(ctx context.Context, options Options) error {
	if options.Namespaces {
		if err := (&network{Options: options, dir: c.dir}).build(); err != nil {
			return err
		}
	}
	if err := (&layout{Options: options, dir: c.dir}).write(ctx); err != nil {
		return err
	}
	if err := c.readAddresses(); err != nil {
		return err
	}
	if options.Kerberos {
		if err := c.startKDC(ctx, options.kdcAddress()); err != nil {
			return err
		}
	}
	// Daemons retry until their peers listen, so all of them can start at once.
	for _, daemon := range slices.DeleteFunc(c.Daemons(), c.Running) {
		if err := c.launch(daemon); err != nil {
			return err
		}
	}
	if err := c.Ready(ctx); err != nil || !options.Production {
		return err
	}
	return c.administer(ctx)
}

// Attach returns the cluster that runs in dir.
func Attach(dir string) (*Cluster, error) {
	c, err := open(dir)
	if err != nil {
		return nil, err
	}
	if len(c.Daemons()) == 0 {
		return nil, fmt.Errorf("%s holds no cluster", c.dir)
	}
	return c, c.readAddresses()
}

func open(dir string) (*Cluster, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	return &Cluster{dir: dir}, err
}

// Dir returns the cluster's folder.
func (c *Cluster) Dir() string { return c.dir }

// ConfDir returns a client's HADOOP_CONF_DIR.
func (c *Cluster) ConfDir() string { return filepath.Join(c.dir, "conf") }

// RMURLs returns the web address of each ResourceManager.
func (c *Cluster) RMURLs() []string { return slices.Clone(c.rmURLs) }

// SchedulerAddresses returns where each ResourceManager takes an AM's calls.
func (c *Cluster) SchedulerAddresses() []string { return slices.Clone(c.schedulers) }

// NodeHosts returns the host of each NodeManager, in the order of [NodeManager].
func (c *Cluster) NodeHosts() []string { return slices.Clone(c.nodes) }

// ZooKeeperHosts returns the host:port of each server, in the order of [ZooKeeperServer].
func (c *Cluster) ZooKeeperHosts() []string { return slices.Clone(c.zooKeepers) }

// NameNodeAddress returns the NameNode's host:port, or "" without HDFS.
func (c *Cluster) NameNodeAddress() string { return c.nameNode }

// IsFair reports whether the ResourceManager runs FairScheduler.
func (c *Cluster) IsFair() bool {
	_, err := os.Stat(filepath.Join(c.ConfDir(), allocationFile))
	return err == nil
}

func (c *Cluster) readAddresses() error {
	for i := 1; c.has(ZooKeeperServer(i)); i++ {
		address, err := zooKeeperAddress(filepath.Join(c.dir, zooKeeperFile(i)))
		if err != nil {
			return err
		}
		c.zooKeepers = append(c.zooKeepers, address)
	}
	if !c.has(ResourceManager(1)) {
		return nil
	}
	for i := 1; c.has(NodeManager(i)); i++ {
		site, err := conf.Load(filepath.Join(c.dir, string(NodeManager(i)), "conf"))
		if err != nil {
			return err
		}
		c.nodes = append(c.nodes, site.Get("yarn.nodemanager.hostname"))
	}
	site, err := conf.Load(c.ConfDir())
	if err != nil {
		return err
	}
	if c.has(NameNode) {
		c.nameNode = cmp.Or(site.Get("dfs.namenode.rpc-address"), strings.TrimPrefix(site.Get("fs.defaultFS"), "hdfs://"))
	}
	c.rmURLs, err = conf.WebURLs(site.Lookup)
	if err != nil {
		return err
	}
	c.schedulers, err = conf.SchedulerAddresses(site.Lookup, "localhost")
	return err
}

func zooKeeperAddress(path string) (string, error) {
	data, err := os.ReadFile(path)
	settings := map[string]string{}
	for line := range strings.Lines(string(data)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[key] = value
	}
	return settings["clientPortAddress"] + ":" + settings["clientPort"], err
}
