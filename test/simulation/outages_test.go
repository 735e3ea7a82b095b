package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/zkstore"
)

// These faults outlast one of the AM's own deadlines.

// last picks every process for CutStore, and the AM for Pause.
func last(n int) int { return n - 1 }

func TestAGangRestartsInPlaceAfterAnOutageOfTheStore(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		before := c.start(oneRole("restartScope: gang", 3, 1, retries(1), "entryPoint: serve"))
		c.Inject(CutStore, last, 20*time.Second)
		c.Disturb("the-job")
		c.Inject(failTask("the-job", "worker/1"), nil, 0)

		c.await("a restart", func() bool { return c.job("the-job").RestartCount == 1 })
		after := c.awaitRunning("the-job", "worker", 3)
		must.Contain(c.t, c.job("the-job").RestartReason, "worker/1")
		must.Equal(c.t, "the containers", harness.Containers(after), harness.Containers(before))
	})
}

func TestAnOutageDoesNotHaltAnUpdate(t *testing.T) {
	for name, outage := range map[string]Fault{"the store is down": CutStore, "the AM is replaced": Pause} {
		simulateCase(t, name, smallCluster(1), func(c cluster) {
			const pace = "rollingUpdate: {timeoutSec: 10}"
			c.Disturb("the-job")
			c.start(oneRole("", 2, 1, pace, "entryPoint: serve, version: 1"))
			c.put("the-job", oneRole("", 2, 1, pace, "entryPoint: serve, version: 2"))
			for c.Running("the-job")["worker@2"] == 0 {
				time.Sleep(time.Millisecond)
			}
			c.Inject(outage, last, time.Minute)
			time.Sleep(2 * time.Minute)
			c.requireUpdated(2)
		})
	}
}

func TestAnUpdateThatNeedsContainersWaitsForTheRM(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		const pace = "rollingUpdate: {timeoutSec: 10}"
		c.Disturb("the-job")
		c.start(oneRole("", 2, 1, pace, "entryPoint: serve, version: 1"))
		c.Inject(StopRM, nil, time.Minute)
		c.put("the-job", oneRole("", 2, 2, pace, "entryPoint: serve, version: 2"))
		time.Sleep(2 * time.Minute)
		c.requireUpdated(2)
	})
}

func TestATaskThatWasScaledAwayKeepsItsGraceUnderTheNextAM(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		resize := func(tasks int) {
			c.put("the-job", oneRole("", tasks, 1, "", "entryPoint: serve saves=40, stopGraceSec: 60"))
		}
		c.Disturb("the-job")
		resize(2)
		old := c.awaitRunning("the-job", "worker", 2)[1]
		resize(1)
		c.awaitRunning("the-job", "worker", 1)
		time.Sleep(time.Second)
		c.Inject(CrashMaster, first, 0)
		resize(2)
		time.Sleep(30 * time.Second)
		if successor := c.tasks("the-job", "worker")[1]; c.Running("the-job")["worker@0"] != 2 || successor.ContainerID != nil {
			c.t.Errorf("while the old copy saves, %v run and its successor is %s", c.Running("the-job"), successor.TaskState)
		}
		if successor := c.awaitRunning("the-job", "worker", 2)[1]; *successor.ContainerID == *old.ContainerID {
			c.t.Errorf("the successor has the old container %s", *old.ContainerID)
		}
	})
}

func TestAGangsTimeoutDoesNotCountAnOutage(t *testing.T) {
	for name, outage := range map[string]Fault{"store": CutStore, "ResourceManager": StopRM} {
		simulateCase(t, name, smallCluster(1), func(c cluster) {
			resume := c.startPartly("work=1")
			c.Inject(outage, last, 2*c.config.Settings.GangTimeout)
			resume()
			time.Sleep(2 * c.config.Settings.GangTimeout)
			c.awaitExit("the-job", 0)
		})
	}
}

func TestAnAMThatHearsNobodyDeclaresNoHang(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.start(oneRole(pytorch, 3, 1, retries(0), "entryPoint: serve talks=0, progressTimeoutSec: 10"))
		time.Sleep(time.Minute)
		c.Inject(Stall, first, time.Minute)
		time.Sleep(3 * time.Minute)
		c.awaitRunning("the-job", "worker", 3)
	})
}

func TestAGangHangsWhenItsOnlyTalkerIsUnheard(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		talker := c.start(oneRole(pytorch, 2, 4, retries(0), "entryPoint: work=600 talks=0, progressTimeoutSec: 10"))[0]
		c.Inject(SilenceNode, c.nodeOf(talker), time.Hour)
		restarted := func() bool { return c.job("the-job").RestartCount == 1 }
		must.Equal(c.t, "the gang restarted", must.Poll(2*time.Minute, pollStep, restarted), true)
		must.Contain(c.t, c.job("the-job").RestartReason, "worker/0")
	})
}

func TestAnAMSitsOutARecordThatItCannotRead(t *testing.T) {
	for name, test := range map[string]struct{ folder, data string }{
		"damaged leases": {"/Machines/", "junk"},
		"newer leases":   {"/Machines/", `{"format":99}`},
		"damaged tasks":  {"/Tasks/", "junk"},
		"newer tasks":    {"/Tasks/", `{"format":99}`},
	} {
		simulateCase(t, name, smallCluster(1), func(c cluster) {
			c.start(oneRole("", 1, 1, "", "entryPoint: work=90"))
			backend, paths := c.memory.Connect(), c.memory.Paths()
			defer backend.Close()
			path := paths[slices.IndexFunc(paths, func(path string) bool { return strings.Contains(path, test.folder) })]
			write := func(data []byte) {
				must.Succeed(c.t, backend.Multi(c.ctx, zkstore.Op{Kind: zkstore.OpSet, Path: path, Data: data, Version: zkstore.AnyVersion}))
			}
			sound, _, err := backend.Get(c.ctx, path, nil)
			must.Succeed(c.t, err)

			write([]byte(test.data))
			c.Inject(CrashMaster, first, 0)
			time.Sleep(time.Minute)
			write(sound)
			c.awaitExit("the-job", 0)
		})
	}
}

// failTask has a task's command exit with 1.
func failTask(name, task string) Fault {
	return func(w *World, _ func(int) int, _ time.Duration) { w.program(name).live[task][0].fail() }
}
