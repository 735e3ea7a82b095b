//go:build linux

package embedded_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/internal/embedded"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
	"github.com/heddle/heddle/yarn"
)

func declare(declared ...configs.Node) func(*embedded.Config) {
	return func(config *embedded.Config) { config.Nodes = declared }
}

// fakeDriver puts an nvidia-smi with the given body first on PATH.
func fakeDriver(t *testing.T, body string) {
	dir := t.TempDir()
	must.Succeed(t, os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte("#!/bin/sh\n"+body), 0o700))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	must.Succeed(t, os.Unsetenv("CUDA_VISIBLE_DEVICES"))
}

func fourGPUs(t *testing.T) {
	fakeDriver(t, `[ "$1" = topo ] && exec cat '`+shareddata.Path(t, "gpu-topology", "a30-nvlink-pairs-4gpu.txt")+`'
		for i in 0 1 2 3; do echo "$i, GPU-${i}f00, NVIDIA A30"; done`)
}

// devices returns HEDDLE_NODE_DEVICES as a container on each node sees it.
func (c *cluster) devices() (lists []string) {
	am := c.run(yarn.Submission{})
	for _, node := range c.Cluster.Nodes() {
		container := am.launch(am.get(on(node.Host)), "echo -n ${HEDDLE_NODE_DEVICES-unset}")
		am.completion(container)
		lists = append(lists, c.output(container))
	}
	return lists
}

func TestNodesNeverShareARealGPU(t *testing.T) {
	for name, test := range map[string]struct {
		visible *string
		nodes   []configs.Node
		counts  []int
		devices []string
	}{
		"one node as detected": {counts: []int{4}, devices: []string{"0,1,2,3"}},
		"equal parts":          {nodes: make([]configs.Node, 3), counts: []int{2, 1, 1}, devices: []string{"0,1", "2", "3"}},
		"some declared":        {nodes: []configs.Node{{}, {GPUs: new(3)}, {GPUs: new(0)}}, counts: []int{1, 3, 0}, devices: []string{"0", "1,2,3", ""}},
		"more than are real":   {nodes: slices.Repeat([]configs.Node{{GPUs: new(3)}}, 3), counts: []int{3, 3, 3}, devices: []string{"0,1,2", "3", ""}},
		"some hidden":          {visible: new("3,GPU-1f"), nodes: make([]configs.Node, 2), counts: []int{1, 1}, devices: []string{"1", "3"}},
		"all hidden":           {visible: new(""), nodes: []configs.Node{{GPUs: new(2)}}, counts: []int{2}, devices: []string{""}},
	} {
		t.Run(name, func(t *testing.T) {
			fourGPUs(t)
			if test.visible != nil {
				t.Setenv("CUDA_VISIBLE_DEVICES", *test.visible)
			}
			c := start(t, declare(test.nodes...))
			var counts []int
			for _, node := range must.Get(c.Client.Nodes(t.Context()))(t) {
				counts = append(counts, int(node.Total.GPUs))
			}
			must.Equal(t, "the GPUs counted", counts, test.counts)
			must.Equal(t, "the devices", c.devices(), test.devices)
		})
	}
}

func TestANodeIsDescribedAsIfItWereAMachine(t *testing.T) {
	fourGPUs(t)
	c := start(t, declare(configs.Node{}, configs.Node{Label: "fast", Rack: "r2", GPUType: "a30"}))
	first, second := c.Cluster.Nodes()[0], c.Cluster.Nodes()[1]
	must.Equal(t, "the types", []string{first.GPUType, second.GPUType}, []string{"NVIDIA A30", "a30"})
	must.Equal(t, "the CPUs reach Hadoop's default", first.CPUs >= 8, true)
	must.Equal(t, "the second node's first row", strings.Fields(strings.Split(second.GPUTopology, "\n")[1]), strings.Fields("GPU0 X NV4 PXB 24-47,72-95 1 N/A"))
	reported := must.Get(c.Client.Nodes(t.Context()))(t)[1]
	must.Equal(t, "host, rack and label", append([]string{reported.Host, reported.Rack}, reported.Labels...), []string{"127.0.0.2", "/r2", "fast"})
	must.Equal(t, "the host of a labelled ask", c.run(yarn.Submission{}).get(yarn.Ask{Resource: small, Label: new("fast")}).Host, "127.0.0.2")
}

func TestABrokenDriverDoesNotStopTheServer(t *testing.T) {
	for name, body := range map[string]string{"it hangs": "exec sleep 600", "it fails": "echo 'NVIDIA-SMI has failed'; exit 9"} {
		t.Run(name, func(t *testing.T) {
			fakeDriver(t, body)
			c := start(t, func(config *embedded.Config) { config.DetectTimeout = 100 * time.Millisecond })
			must.Equal(t, "a warning is logged", c.logged("without the machine's GPUs"), true)
			must.Equal(t, "the devices", c.devices(), []string{"unset"})
		})
	}
}

func TestRealGPUsAreNotDealtAgainWhileTheyAreHeld(t *testing.T) {
	fourGPUs(t)
	c := start(t, declare(make([]configs.Node, 2)...))
	ask := on("127.0.0.2")
	ask.Resource.GPUs = 1
	holder := c.run(yarn.Submission{}).startTask(ask)
	c.close()
	declare()(&c.config)
	startFails(t, c.config, holder.ID, "were [2 3]")

	holder.end(t, 0)
	must.Eventually(t, "a start to succeed", func() bool {
		var err error
		c.Cluster, err = embedded.Start(t.Context(), c.config)
		return err == nil
	})
	c.connect(c.URL())
	must.Equal(t, "the devices", c.devices(), []string{"0,1,2,3"})
}

func TestBadConfigurationsAreRefused(t *testing.T) {
	for want, option := range map[string]func(*embedded.Config){
		"a secret are required":                 func(config *embedded.Config) { config.Secret = "" },
		`"8088"; it must be HOST:PORT`:          func(config *embedded.Config) { config.Listen = "8088" },
		"has a comma":                           func(config *embedded.Config) { config.DataDir += "/a,b" },
		"255 nodes; the limit is 254":           nodes(255),
		"node 2: there are 65 GPUs":             declare(configs.Node{}, configs.Node{GPUs: new(65)}),
		"node 1: the memory is 8 MB":            declare(configs.Node{MemoryMB: 8}),
		`node 1: the label is "a b"`:            declare(configs.Node{Label: "a b"}),
		"node 1: there are -1 CPUs; allowed ar": declare(configs.Node{CPUs: -1}),
	} {
		config := baseConfig(t.TempDir())
		option(&config)
		startFails(t, config, want)
	}
}

func TestDecommissioningLetsContainersFinish(t *testing.T) {
	c := start(t)
	am := c.run(yarn.Submission{})
	running := am.startTask(anywhere)
	c.expect(http.StatusOK, "POST /nodes/127.0.0.1/decommission", secret, "")
	must.Equal(t, "grants on a draining node", len(am.ask(1, anywhere)), 0)
	running.end(t, 0)
	must.Equal(t, "the status", am.completion(running.Container).ExitStatus, 0)
	must.Equal(t, "the updates", am.nodes, []yarn.NodeUpdate{{Host: "127.0.0.1", State: yarn.NodeDecommissioning}, {Host: "127.0.0.1", State: yarn.NodeDecommissioned}})

	c.restart()
	must.Equal(t, "the state after a restart", c.nodeStates(), []yarn.NodeState{yarn.NodeDecommissioned})
	am = c.master(am.ApplicationID, 2)
	must.Equal(t, "grants on a decommissioned node", len(am.ask(1, anywhere)), 0)
	c.expect(http.StatusOK, "POST /nodes/"+running.HTTPAddress+"/restore", secret, "")
	must.Equal(t, "grants on the restored node", len(am.beat(yarn.AllocateRequest{}).Granted), 1)
}

func TestDecommissioningStopsContainersAtItsTimeout(t *testing.T) {
	c := start(t, ticking, nodes(2))
	am := c.run(yarn.Submission{})
	for host, body := range map[string]string{"127.0.0.1": `{"timeoutSec":0}`, "127.0.0.2": `{"timeoutSec":1}`} {
		running := am.startTask(on(host))
		c.expect(http.StatusOK, "POST /nodes/"+host+"/decommission", secret, body)
		must.Equal(t, "the status", am.completion(running.Container).ExitStatus, -100)
		must.Equal(t, "the task lives", alive(running.pid), false)
	}
	must.Equal(t, "the states", c.nodeStates(), []yarn.NodeState{yarn.NodeDecommissioned, yarn.NodeDecommissioned})
}

// breakDisk makes the health check's write fail, even for root.
func (c *cluster) breakDisk() (repair func()) {
	probe := filepath.Join(c.config.DataDir, "nodes", "127.0.0.1", "health-probe")
	must.Eventually(c.t, "the node to be unhealthy", func() bool {
		_ = os.MkdirAll(filepath.Join(probe, "in-the-way"), 0o700)
		return c.nodeStates()[0] == yarn.NodeUnhealthy
	})
	return func() { must.Succeed(c.t, os.RemoveAll(probe)) }
}

func TestAnUnhealthyNodeTakesNothingNewUntilItRecovers(t *testing.T) {
	c := start(t, ticking)
	am := c.run(yarn.Submission{})
	running := am.startTask(anywhere)
	repair := c.breakDisk()
	must.Contain(t, must.Get(c.Client.Nodes(t.Context()))(t)[0].HealthReport, "cannot be written")
	must.Equal(t, "grants", len(am.ask(1, anywhere)), 0)
	repair()
	must.Eventually(t, "the grant", func() bool { return len(am.beat(yarn.AllocateRequest{}).Granted) == 1 })
	must.Equal(t, "the task lives", alive(running.pid), true)
}

func TestANodeThatStaysUnhealthyLosesItsContainers(t *testing.T) {
	c := start(t, ticking, func(config *embedded.Config) { config.ResourceManager.UnhealthyGrace = 20 * time.Millisecond })
	am := c.run(yarn.Submission{})
	running := am.startTask(anywhere)
	c.breakDisk()
	must.Equal(t, "the status", am.completion(running.Container).ExitStatus, -101)
}

func TestASilentNodeIsLostUntilItIsHeardAgain(t *testing.T) {
	c := start(t)
	first := c.run(yarn.Submission{})
	running := first.startTask(anywhere)
	c.config.ResourceManager.UpdateInterval = 10 * time.Millisecond
	c.config.ResourceManager.NodeExpiry = 200 * time.Millisecond
	c.restart()
	status := c.master(first.ApplicationID, 2).completion(running.Container)
	must.Equal(t, "the status", status.ExitStatus, -100)
	must.Contain(t, status.Diagnostics, "lost")
	// The stop makes the node report once, which brings it back until it expires again.
	must.Eventually(t, "the node to return", func() bool { return !alive(running.pid) && len(c.logs.AllEntries()) >= 2 })
	must.Equal(t, "it was lost and came back", c.logged("now LOST") && c.logged("now RUNNING"), true)
}
