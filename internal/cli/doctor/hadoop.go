package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/hadoop/conf"
	"github.com/heddle/heddle/internal/hadoop/delegation"
	"github.com/heddle/heddle/internal/hadoop/kerberos"
	"github.com/heddle/heddle/yarn"
)

func (c *checker) hadoop(ctx context.Context) {
	rm, info, err := c.reachRM(ctx)
	if refusal, ok := errors.AsType[*yarn.RefusedError](err); ok && refusal.Status == http.StatusUnauthorized {
		c.fail("resourcemanager", "%v", err).fix("For a cluster under Kerberos, give --keytab or --ticket-cache.")
		return
	}
	if err != nil {
		c.fail("resourcemanager", "%v", err).fix("Give --yarn the web address of each ResourceManager, as in http://rm:8088.")
		return
	}
	defer rm.Close()
	c.ok("resourcemanager", "the ResourceManager at %s is active", info.URL)
	c.checkVersion(info.HadoopVersion)
	if len(c.Config.ZooKeeper) == 0 {
		c.fail("zookeeper", "no ZooKeeper is named, and jobs on Hadoop keep their state there").fix("Give --zookeeper HOST:PORT.")
	}

	ctx, cancel := context.WithTimeout(ctx, 6*contactTimeout)
	defer cancel()
	nodes, err := rm.Nodes(ctx)
	if err != nil {
		c.fail("nodes", "%v", err).fix("Let this user read the ResourceManager's REST API.")
		return
	}
	running := c.checkNodes(nodes)
	c.checkGPUs(ctx, rm, running)
	scheduler, err := rm.Scheduler(ctx)
	if err == nil {
		c.checkMasterShare(scheduler.Root)
		c.checkQueueLimits(scheduler)
	}
	if site, known := c.readSite(ctx, rm); known {
		if len(running) > 0 {
			scheme, _, _ := strings.Cut(info.URL, ":")
			site = c.preferNode(ctx, site, scheme+"://"+running[0].HTTPAddress)
		}
		c.checkSite(site, scheduler.Type)
		c.checkPreemption(site, scheduler, running)
	}
	if c.Server == nil {
		settings, _ := rm.Settings(ctx) // Admins may have closed that page.
		c.defaultFileSystem(c.foreseeFileSystem(ctx, settings))
	}
}

// preferNode asks a node for its own settings, of which the ResourceManager has at best a copy.
func (c *checker) preferNode(ctx context.Context, cluster site, url string) site {
	return func(key string) string {
		if !strings.HasPrefix(key, "yarn.nodemanager.") {
			return cluster(key)
		}
		node, err := c.logIn(url)
		if err != nil {
			return cluster(key)
		}
		defer node.Close()
		value, err := node.Conf(ctx, key)
		if err != nil {
			return cluster(key)
		}
		return value
	}
}

func (c *checker) logIn(urls ...string) (*yarn.Client, error) {
	login := c.Config.Kerberos
	proxy, _, err := delegation.LogIn(delegation.Access{
		ResourceManagers: urls, ConfDir: c.Config.HadoopConfDir, CAFile: login.CAFile,
		Kerberos: kerberos.Config{Keytab: login.Keytab, Principal: login.Principal, Cache: login.TicketCache},
	})
	if err != nil {
		return nil, err
	}
	return proxy.Client, nil
}

func (c *checker) reachRM(ctx context.Context) (*yarn.Client, yarn.Info, error) {
	rm, err := c.logIn(c.Config.YARN...)
	if err != nil {
		return nil, yarn.Info{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*contactTimeout)
	defer cancel()
	info, err := rm.Info(ctx)
	return rm, info, err
}

func (c *checker) checkVersion(version string) {
	var major, minor int
	_, err := fmt.Sscanf(version, "%d.%d", &major, &minor)
	switch {
	case err == nil && major == 3 && minor >= 3 && minor <= 5:
		c.ok("hadoop-version", "Hadoop %s", version)
	case err == nil && major < 3:
		c.warn("hadoop-version", "Hadoop %s is older than the 3.3 to 3.5 that Heddle is tested on, and may lack calls that it makes", version).fix("Upgrade to Hadoop 3.3 or later.")
	default:
		c.note("hadoop-version", "Hadoop %s is not among the 3.3 to 3.5 that Heddle is tested on", version).fix("Try a job before you rely on it.")
	}
}

func (c *checker) checkNodes(nodes []yarn.Node) (running []yarn.Node) {
	var unhealthy []string
	for _, node := range nodes {
		switch node.State {
		case yarn.NodeRunning:
			running = append(running, node)
		case yarn.NodeUnhealthy, yarn.NodeLost:
			unhealthy = append(unhealthy, strings.TrimSpace(fmt.Sprintf("%s is %s %s", node.Host, node.State, node.HealthReport)))
		}
	}
	switch {
	case len(running) == 0:
		c.fail("nodes", "no node is running").fix("Start the NodeManagers; 'yarn node -list -all' shows their states.")
	case len(unhealthy) > 0:
		c.warn("nodes", "%d running, but %.500s", len(running), strings.Join(unhealthy, "; ")).fix("See those NodeManagers' logs. A full disk is the usual cause.")
	default:
		c.ok("nodes", "%d running", len(running))
	}
	return running
}

func (c *checker) checkGPUs(ctx context.Context, rm *yarn.Client, nodes []yarn.Node) {
	var total int64
	var sample yarn.Node
	for _, node := range nodes {
		total += node.Total.GPUs
		if node.Total.GPUs > 0 {
			sample = node
		}
	}
	if total == 0 {
		c.warn("gpus", "YARN counts no GPUs, so its queues cannot share them out").
			fix("Add yarn.io/gpu to yarn.resource-types in resource-types.xml, and give each node's count; or declare gpuNumber with 'heddle nodes configure'.")
		return
	}
	c.ok("gpus", "YARN counts %d GPUs", total)
	switch devices, err := rm.GPUDevices(ctx, sample.HTTPAddress); {
	case err != nil:
		c.note("gpu-isolation", "%s does not say whether it isolates GPUs: %v", sample.Host, err).fix("The server must reach that web port too, to read logs.")
	case len(devices) == 0:
		c.warn("gpu-isolation", "%s does not enforce GPUs, so a task can ignore CUDA_VISIBLE_DEVICES", sample.Host).
			fix("If users do not trust each other, set yarn.nodemanager.resource-plugins=yarn.io/gpu, with LinuxContainerExecutor and cgroups.")
	default:
		c.ok("gpu-isolation", "the GPU plugin of %s manages %d devices", sample.Host, len(devices))
	}
}

// fewMasters is how many jobs a queue should be able to run at once.
const fewMasters = 4

func masterMemoryMB() int64 { return int64(framework.NewDescriptor().Platform.AMResource.MemoryMB) }

func (c *checker) checkMasterShare(root yarn.Queue) {
	var tight []string
	for q := range root.All() {
		if len(q.Children) == 0 && q.AMMax.MemoryMB > 0 && q.AMMax.MemoryMB < fewMasters*masterMemoryMB() {
			tight = append(tight, fmt.Sprintf("%s (%d)", q.Name, max(1, q.AMMax.MemoryMB/masterMemoryMB())))
		}
	}
	if len(tight) == 0 {
		c.ok("am-share", "no queue reports room for fewer than %d ApplicationMasters", fewMasters)
		return
	}
	c.warn("am-share", "few jobs can run at once in %.300s, for want of room for their ApplicationMasters", strings.Join(tight, ", ")).
		fix("Raise yarn.scheduler.capacity.maximum-am-resource-percent or the queue's maxAMShare, or lower amResource.memoryMB in descriptors.")
}

// readSite asks the ResourceManager for each setting, and the local files for
// those that it does not show, such as capacity-scheduler.xml's.
func (c *checker) readSite(ctx context.Context, rm *yarn.Client) (site, bool) {
	local, localErr := conf.Load(c.Config.HadoopConfDir)
	hasLocal := localErr == nil && c.Config.HadoopConfDir != ""
	_, err := rm.Conf(ctx, "yarn.resourcemanager.scheduler.class")
	switch {
	case err != nil && !hasLocal:
		c.warn("settings", "the cluster's settings cannot be read, so none was checked: %v", err).fix("Give --hadoop-conf-dir, to the server too.")
		return nil, false
	case err != nil:
		c.note("settings", "the ResourceManager does not show its settings, so those in %s are checked", c.Config.HadoopConfDir).fix("See that they are the cluster's.")
		return local.Get, true
	}
	return func(key string) string {
		value, err := rm.Conf(ctx, key)
		if err != nil && hasLocal {
			return local.Get(key)
		}
		return value
	}, true
}
