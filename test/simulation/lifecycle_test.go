package simulation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

// oneRole is a descriptor with the role "worker", whose tasks have the given GPUs.
func oneRole(top string, tasks, gpus int, role, service string) string {
	return fmt.Sprintf(`%s
taskRoles:
  worker: {taskNumber: %d, taskService: {resource: {cpuNumber: 1, memoryMB: 1024, gpuNumber: %d}, %s}, %s}`, top, tasks, gpus, service, role)
}

const (
	pytorch = "runtime: pytorch"
	gang    = "platformSpecificParameters: {gangAllocation: true}"
)

func retries(n int) string { return fmt.Sprintf("taskRetryPolicy: {maxRetryCount: %d}", n) }

func TestAFailedTaskIsRetriedInPlace(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		container := *c.start(oneRole("", 1, 1, retries(2), "entryPoint: work=5 fail=2"))[0].ContainerID
		c.awaitExit("the-job", 0)
		task := c.tasks("the-job", "worker")[0]
		must.Equal(c.t, "the counters", task.RetryState, framework.RetryState{RetriedCount: 2, UnknownRetriedCount: 2})
		must.Equal(c.t, "the container", *task.ContainerID, container)
	})
}

func TestATaskWithNoRetryLeftEndsTheJob(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.Disturb("the-job")
		c.put("the-job", oneRole("", 3, 0, retries(1), "entryPoint: work=60 fail=2 only=1"))
		must.Equal(c.t, "the task that is named as the cause", *c.awaitExit("the-job", 1).TriggerTaskIndex, 1)
	})
}

func TestRanksThatDieOneAfterAnotherMakeOneGeneration(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.put("the-job", oneRole(pytorch, 32, 0, retries(1), "entryPoint: work=20 fail=1 only=17"))
		status := c.awaitExit("the-job", 0)
		must.Equal(c.t, "the restarts", status.RestartCount, 1)
		must.Contain(c.t, status.RestartReason, "worker/17")
		for _, task := range c.tasks("the-job", "worker") {
			if charged := task.RetryState.RetriedCount == 1; task.Run != 1 || charged != (task.TaskIndex == 17) {
				c.t.Errorf("task %d ended at run %d of its container, with %+v", task.TaskIndex, task.Run, task.RetryState)
			}
		}
	})
}

func TestAHungGangBlamesItsSuspendedRank(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.put("the-job", oneRole(pytorch, 4, 1, retries(1), "entryPoint: work=60 hang=1 only=2, progressTimeoutSec: 10"))
		must.Contain(c.t, c.awaitExit("the-job", 0).RestartReason, "worker/2", "no output or progress since")
	})
}

func TestABrokenGPUIsQuarantinedAtNoCostInRetries(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.put("the-job", oneRole("", 1, 1, retries(0), "entryPoint: work=5 xid=1"))
		c.awaitExit("the-job", 0)
		before := must.Get(c.Store.TaskHistory(c.ctx, "the-job"))(c.t)[0]
		quarantines := c.quarantines()
		if len(quarantines) != 1 || quarantines[0].Node != *before.Host || quarantines[0].GPUs != *before.GPUs {
			c.t.Errorf("the quarantines are %+v, want GPU %s of %s", quarantines, before.GPUs, *before.Host)
		}
		if after := c.tasks("the-job", "worker")[0]; *after.Host == *before.Host {
			c.t.Errorf("the task ran on %s again", *after.Host)
		}
	})
}

// fourGPUs are the ways to leave room for no more than that.
var fourGPUs = map[string]func(*Config){
	"one node":     func(config *Config) { config.Nodes = 1 },
	"capped queue": func(config *Config) { config.QueueMax = 4 },
}

func TestTwoGangsThatCannotShareBothFinish(t *testing.T) {
	for name, shrink := range fourGPUs {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(4) {
				config := smallCluster(seed)
				shrink(&config)
				simulate(t, config, func(c cluster) {
					c.put("gang-a", oneRole(gang, 3, 1, "", "entryPoint: work=20"))
					c.put("gang-b", oneRole(gang, 3, 1, "", "entryPoint: work=20"))
					c.awaitExit("gang-a", 0)
					c.awaitExit("gang-b", 0)
				})
			}
		})
	}
}

func TestAStreamOfSmallJobsDoesNotStarveABigOne(t *testing.T) {
	for name, shrink := range map[string]func(*Config){
		"two nodes":    func(config *Config) { config.Nodes = 2 },
		"capped queue": func(config *Config) { config.QueueMax = 8 },
	} {
		config := smallCluster(1)
		config.Servers = 1
		shrink(&config)
		simulateCase(t, name, config, func(c cluster) {
			for i := 0; c.status("the-big").FrameworkState != framework.FrameworkCompleted; i++ {
				if i == 8 {
					c.put("the-big", oneRole(pytorch, 2, 4, "", "entryPoint: work=1"))
				} else if i > 40 {
					c.t.Fatalf("it still waits: %s", c.waitingReason("the-big"))
				}
				c.put(fmt.Sprint("small-", i), oneRole("", 1, 1, "", "entryPoint: work=20"))
				time.Sleep(3 * time.Second)
			}
		})
	}
}

func TestAWaitingJobSaysWhy(t *testing.T) {
	for _, test := range []struct{ name, descriptor, want string }{
		{"busy nodes", oneRole("", 1, 2, "", "entryPoint: serve"), "0 of 4 nodes fit"},
		{"too many GPUs for a node", oneRole("", 1, 8, "", "entryPoint: serve"), "ever"},
		{"more lone tasks than nodes", oneRole(pytorch+"\nplatformSpecificParameters: {antiaffinityAllocation: true}", 5, 0, "", "entryPoint: serve"), "need a node each"},
		{"a gang larger than the cluster", oneRole(pytorch, 9, 2, "", "entryPoint: serve"), "can never start"},
	} {
		simulateCase(t, test.name, smallCluster(1), func(c cluster) {
			c.occupy(3)
			c.put("the-job", test.descriptor)
			if !must.Poll(time.Minute, pollStep, func() bool { return strings.Contains(c.waitingReason("the-job"), test.want) }) {
				c.t.Errorf("it waits because %q, want %q", c.waitingReason("the-job"), test.want)
			}
		})
	}
}

func TestAGangThatCanNeverStartHoldsNothing(t *testing.T) {
	for name, shrink := range fourGPUs {
		config := smallCluster(1)
		config.CapacityScheduler = true
		shrink(&config)
		simulateCase(t, name, config, func(c cluster) {
			// Neither role is too large by itself.
			const master = "\n  master: {taskNumber: 1, taskService: {entryPoint: work=5, resource: {cpuNumber: 1, memoryMB: 2048, gpuNumber: 1}}}"
			c.put("the-gang", oneRole(pytorch, 4, 1, "", "entryPoint: work=5")+master)
			c.awaitReason("the-gang", "it can never start")
			c.put("the-other", oneRole("", 1, 4, "", "entryPoint: work=5"))
			c.awaitExit("the-other", 0)
			c.requireNoApplication("the-gang")
			c.put("the-gang", oneRole(pytorch, 3, 1, "", "entryPoint: work=5")+master)
			c.awaitExit("the-gang", 0)
		})
	}
}

func TestATaskThatYARNRefusesEndsTheJob(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.put("the-job", "taskRoles: {worker: {taskNumber: 1, taskService: {entryPoint: serve, resource: {cpuNumber: 99, memoryMB: 1024}}}}")
		c.awaitExit("the-job", framework.ExitAMRMHeartbeatYARNException)
	})
}

func TestARolloutKeepsAllButOneTaskUpThroughAnAMCrash(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.Disturb("the-job")
		c.start(oneRole("", 6, 1, "", "entryPoint: serve"))
		c.put("the-job", oneRole("", 6, 1, "", "entryPoint: serve, version: 2"))
		crashed := false
		for deadline := time.Now().Add(time.Minute); c.Running("the-job")["worker@2"] < 6; time.Sleep(10 * time.Millisecond) {
			running := c.Running("the-job")
			if running["worker@0"]+running["worker@2"] < 5 || time.Now().After(deadline) {
				c.t.Fatalf("it runs %v", running)
			}
			if running["worker@2"] == 3 && !crashed {
				c.Inject(CrashMaster, first, 0)
				crashed = true
			}
		}
	})
}

func TestTheNextAMRecordsAnExitThatHappenedMeanwhile(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.start(oneRole("", 2, 1, "", "entryPoint: work=5"))
		c.Inject(Pause, func(n int) int { return n - 1 }, time.Hour)
		c.awaitExit("the-job", 0)
		must.Equal(c.t, "the AM that saw the end", c.job("the-job").Epoch.MasterAttempt, 2)
		must.Equal(c.t, "the task's attempt", c.tasks("the-job", "worker")[1].Attempt, 0)
	})
}

func TestSamePortAndAntiAffinity(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.put("the-job", `
platformSpecificParameters: {antiaffinityAllocation: true}
taskRoles:
  worker:
    taskNumber: 4
    platformSpecificParameters: {samePortAllocation: true}
    taskService: {entryPoint: serve, resource: {cpuNumber: 1, memoryMB: 1024, portDefinitions: {a: {count: 2}}}}`)
		hosts, ports := map[string]bool{}, map[string]bool{}
		for _, task := range c.awaitRunning("the-job", "worker", 4) {
			hosts[*task.Host] = true
			ports[*task.Ports] = true
		}
		must.Equal(c.t, "the number of hosts", len(hosts), 4)
		must.Equal(c.t, "the number of sets of ports", len(ports), 1)
	})
}

func TestRanksThatNeverPrintMayOutliveTheOneThatDoes(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.put("the-job", oneRole(pytorch, 8, 1, retries(0), "entryPoint: work=60 talks=0, progressTimeoutSec: 10"))
		c.awaitExit("the-job", 0)
	})
}
