package simulation

import (
	"fmt"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// underCapacityScheduler plays a case in each way to leave room for eight GPUs.
func underCapacityScheduler(t *testing.T, play func(c cluster)) {
	for name, shrink := range map[string]func(*Config){
		"two nodes":    func(config *Config) { config.Nodes = 2 },
		"capped queue": func(config *Config) { config.QueueMax = 8 },
	} {
		config := smallCluster(1)
		config.CapacityScheduler = true
		shrink(&config)
		simulateCase(t, name, config, play)
	}
}

func (c cluster) requireWithin(limit time.Duration, fault string, done func() bool) {
	c.t.Helper()
	for end := time.Now().Add(limit); !done(); time.Sleep(pollStep) {
		if time.Now().After(end) {
			c.t.Fatalf("after %s %s", limit, fault)
		}
	}
}

func (c cluster) runs(name string, tasks int) func() bool {
	return func() bool { return c.Running(name)["worker@0"] == tasks }
}

// held counts the containers that YARN has granted to a job, and the asks that it has open.
func (c cluster) held(name string) (containers, asks int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, app := range c.rm.live {
		if app.config.Framework == name {
			containers += len(app.containers)
			asks += len(app.master.asks)
		}
	}
	return containers, asks
}

func (c cluster) holdsOnly(name string, containers int) func() bool {
	return func() bool {
		held, asks := c.held(name)
		return held == containers && asks == 0
	}
}

func (c cluster) requireAJobWithoutGPUsToStart() {
	c.t.Helper()
	c.put("the-echo", oneRole("", 1, 0, "", "entryPoint: serve"))
	c.requireWithin(6*time.Second, "a job without GPUs is still blocked by an ask that exceeds the headroom", c.runs("the-echo", 1))
}

func TestAnAskBeyondTheHeadroomBlocksNobody(t *testing.T) {
	underCapacityScheduler(t, func(c cluster) {
		c.put("the-hog", oneRole("", 1, 1, "", "entryPoint: serve"))
		c.awaitRunning("the-hog", "worker", 1)
		c.put("the-job", oneRole("", 8, 1, "", "entryPoint: serve"))
		c.awaitReason("the-job", "1 of 8 tasks wait")
		c.requireAJobWithoutGPUsToStart()

		time.Sleep(time.Minute) // By now it looks for room only seldom.
		c.Disturb("the-hog")
		c.put("the-hog", oneRole("", 0, 1, "", "entryPoint: serve"))
		c.await("the hog's end", c.holdsOnly("the-hog", 0))
		c.requireWithin(3*time.Second, "room that has returned is still unused", c.runs("the-job", 8))
	})
}

func TestThoseWhoLoseARaceForTheHeadroomWithdraw(t *testing.T) {
	underCapacityScheduler(t, func(c cluster) {
		names := []string{"job-a", "job-b", "job-c"}
		for _, tasks := range []int{0, 8} { // All three AMs run before any asks, so they see the same headroom.
			for _, name := range names {
				c.put(name, oneRole("", tasks, 1, "", "entryPoint: serve"))
			}
			time.Sleep(3 * time.Second)
		}
		for _, name := range names {
			_, asks := c.held(name)
			must.Equal(c.t, "the open asks of "+name, asks, 0)
		}
		c.requireAJobWithoutGPUsToStart()
	})
}

func TestAGangHoldsNothingWhileOthersHaveTheRoom(t *testing.T) {
	underCapacityScheduler(t, func(c cluster) {
		c.Disturb("the-job")
		c.Disturb("the-hog")
		c.start(oneRole(pytorch, 2, 1, "", "entryPoint: serve"))
		c.put("the-hog", oneRole("", 1, 3, "", "entryPoint: serve"))
		c.awaitRunning("the-hog", "worker", 1)

		c.put("the-job", oneRole(pytorch, 6, 1, "", "entryPoint: serve"))
		c.awaitReason("the-job", "4 of 6 tasks wait")
		time.Sleep(2 * time.Second)
		must.Equal(c.t, "the gang holds only its running members", c.holdsOnly("the-job", 2)(), true)
		c.requireAJobWithoutGPUsToStart()

		c.put("the-hog", oneRole("", 0, 3, "", "entryPoint: serve"))
		c.awaitRunning("the-job", "worker", 6)
	})
}

func TestAGangThatLosesANode(t *testing.T) {
	for nodes, kept := range map[int]int{3: 1, 2: 0} {
		config := smallCluster(1)
		config.CapacityScheduler = true
		config.Nodes = nodes
		simulateCase(t, fmt.Sprint("of ", nodes), config, func(c cluster) {
			c.Disturb("the-job")
			before := c.start(oneRole(pytorch, 2, 4, "", "entryPoint: serve"))
			n := c.rm.hosts[*before[0].Host]
			c.Inject(func(w *World, _ func(int) int, _ time.Duration) { w.takeAway(n, yarn.NodeDecommissioning) }, nil, 0)
			c.await("the restart", func() bool { return c.job("the-job").RestartCount == 1 })
			if kept == 0 {
				c.requireWithin(2*config.Settings.GangYieldAfter, "a gang that cannot be completed still holds containers", c.holdsOnly("the-job", 0))
				c.Inject(func(w *World, _ func(int) int, _ time.Duration) { w.bringBack(n) }, nil, 0)
			}
			after := c.awaitRunning("the-job", "worker", 2)
			must.Equal(c.t, "the other member has kept its container", *after[1].ContainerID == *before[1].ContainerID, kept == 1)
		})
	}
}

func TestAGangThatIsTooLargeForItsAMToAskTimesOut(t *testing.T) {
	underCapacityScheduler(t, func(c cluster) {
		c.put("the-job", oneRole(gang, 0, 1, "", "entryPoint: serve"))
		c.await("its AM", func() bool { return c.job("the-job").MasterURL != "" })
		c.put("the-job", oneRole(gang, 9, 1, "", "entryPoint: serve"))
		c.awaitReason("the-job", "it can never start")
		must.Equal(c.t, "it holds nothing", c.holdsOnly("the-job", 0)(), true)
		c.awaitExit("the-job", framework.ExitAMGangAllocationTimeout)
	})
}
