package simulation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

// occupy runs "the-hog" on some GPUs of every node, until the function is called.
func (c cluster) occupy(gpus int) (vacate func()) {
	c.put("the-hog", oneRole("", c.config.Nodes, gpus, "", "entryPoint: serve"))
	c.awaitRunning("the-hog", "worker", c.config.Nodes)
	return func() {
		c.Disturb("the-hog")
		must.Succeed(c.t, c.Store.DeleteRequest(c.ctx, "the-hog"))
	}
}

func (c cluster) awaitReason(name, part string) {
	c.t.Helper()
	c.await(name+" waiting because of "+part, func() bool { return strings.Contains(c.waitingReason(name), part) })
}

// startPartly puts a gang that needs every node, and waits until all but one of its tasks are
// at the barrier. The last node has room, and grants nothing until resume is called.
func (c cluster) startPartly(entryPoint string) (resume func()) {
	c.t.Helper()
	stick := func(stuck bool) {
		c.Inject(func(w *World, _ func(int) int, _ time.Duration) { w.nodes[0].stuck = stuck }, nil, 0)
	}
	stick(true)
	c.put("the-job", oneRole(gang, c.config.Nodes, int(c.config.NodeSize.GPUs), "", "entryPoint: "+entryPoint))
	c.await("the gang at the barrier", func() bool {
		return countIn(framework.ContainerAllocated, c.tasks("the-job", "worker")) == c.config.Nodes-1
	})
	return func() { stick(false) }
}

func TestAWaitingTaskGetsTheResourceOfTheLatestEdit(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.occupy(3)
		c.put("the-job", oneRole("", 1, 2, "", "entryPoint: serve"))
		c.awaitReason("the-job", "0 of 4 nodes fit")
		c.put("the-job", oneRole("", 1, 1, "", "entryPoint: serve"))
		if !must.Poll(5*time.Second, pollStep, func() bool { return c.Running("the-job")["worker@0"] == 1 }) {
			c.t.Errorf("it fits now, but waits because %s", c.waitingReason("the-job"))
		}
	})
}

func TestATaskAtTheBarrierGetsTheResourceOfTheLatestEdit(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.startPartly("serve")
		c.put("the-job", oneRole(gang, 5, 0, "", "entryPoint: serve"))
		for _, task := range c.awaitRunning("the-job", "worker", 5) {
			must.Equal(c.t, fmt.Sprint("the GPUs of task ", task.TaskIndex), *task.GPUs, 0)
		}
	})
}

func TestARoleThatHasNeverRunTakesANewServiceVersionAtOnce(t *testing.T) {
	for name, top := range map[string]string{"tasks": "", "gang": gang, "runtime": pytorch} {
		simulateCase(t, name, smallCluster(1), func(c cluster) {
			vacate := c.occupy(4)
			const pace = "rollingUpdate: {timeoutSec: 10}"
			c.put("the-job", oneRole(top, 3, 1, pace, "entryPoint: serve, version: 1"))
			c.awaitReason("the-job", "0 of 4 nodes fit")
			c.put("the-job", oneRole(top, 3, 1, pace, "entryPoint: serve, version: 2"))
			time.Sleep(20 * time.Second)
			vacate()
			c.awaitRunning("the-job", "worker", 3)
			c.requireUpdated(3)
		})
	}
}

func TestARankThatDependsOnAHelperHoldsBackItsGang(t *testing.T) {
	const descriptor = `
runtime: pytorch
taskRoles:
  cache: {taskNumber: 1, taskService: {entryPoint: serve, resource: {cpuNumber: 1, memoryMB: 1024, gpuNumber: 1}}}
  master: {taskNumber: 1, dependsOn: [%s], taskService: {entryPoint: work=5}}
  worker: {taskNumber: 2, dependsOn: [%s], taskService: {entryPoint: work=5}}`
	for name, yaml := range map[string]string{"master": fmt.Sprintf(descriptor, "cache", ""), "worker": fmt.Sprintf(descriptor, "", "cache")} {
		simulateCase(t, name, smallCluster(1), func(c cluster) {
			vacate := c.occupy(4)
			c.Disturb("the-job")
			c.put("the-job", yaml)
			if must.Poll(10*time.Second, pollStep, func() bool { return len(c.Running("the-job")) > 0 }) {
				c.t.Fatalf("%v started without the rest of the gang", c.Running("the-job"))
			}
			vacate()
			status := c.awaitExit("the-job", 0)
			must.Equal(c.t, "the restarts, the last because "+status.RestartReason, status.RestartCount, 0)
		})
	}
}

func TestAGangsTimeoutDoesNotCountATasksBackOff(t *testing.T) {
	config := smallCluster(1)
	config.Settings.Compat = true
	config.Settings.GangTimeout = 20 * time.Second
	config.Settings.RetryMinDelay = 30 * time.Second
	simulate(t, config, func(c cluster) {
		c.put("the-job", oneRole(gang, 2, 0, retries(2), "entryPoint: work=90 fail=2 only=1"))
		c.awaitExit("the-job", 0)
	})
}

func TestARoleNeedNotWaitForAProbeThatATaskNeverGot(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.start(oneRole("", 1, 0, "", "entryPoint: serve"))
		c.put("the-job", oneRole("platformSpecificParameters: {taskServiceHealthCheck: {entryPoint: 'true'}}", 1, 0, "", "entryPoint: serve")+`
  front: {taskNumber: 1, dependsOn: [worker], taskService: {entryPoint: serve}}`)
		c.awaitRunning("the-job", "front", 1)
	})
}

func TestAVersionThatFitsNowhereDoesNotHoldBackTheOldOne(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.Disturb("the-job")
		container := *c.start(oneRole("", 2, 1, "", "entryPoint: serve"))[1].ContainerID
		c.put("the-job", oneRole("", 2, 8, "", "entryPoint: serve, version: 2"))
		c.awaitReason("the-job", "ever")
		must.Succeed(c.t, c.Store.PutMigration(c.ctx, "the-job", container, framework.Migration{}))
		moved := func() bool {
			task := c.tasks("the-job", "worker")[1]
			return task.TaskState == framework.ContainerRunning && *task.ContainerID != container
		}
		if !must.Poll(time.Minute, pollStep, moved) {
			c.t.Errorf("the migrated task waits because %s", c.waitingReason("the-job"))
		}
	})
}

func TestAGangThatWasScaledToNothingComesBackAsANewGeneration(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.Disturb("the-job")
		for _, size := range []int{2, 0, 2} {
			c.start(oneRole(pytorch, size, 1, "", "entryPoint: serve"))
		}
		job := c.job("the-job")
		must.Equal(c.t, "the restarts, the last because "+job.RestartReason, job.RestartCount, 1)
	})
}
