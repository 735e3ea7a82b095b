package simulation

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

func init() {
	workloads["the-elastic"] = `
runtime: pytorch
taskRoles:
  worker:
    minTaskNumber: 2
    taskNumber: 6
    scaleUnitNumber: 2
    growAfterSec: 5
    taskRetryPolicy: {maxRetryCount: 1}
    taskService: {entryPoint: work=30 fail=1 only=1 least=2 unit=2, resource: {cpuNumber: 1, memoryMB: 1024, gpuNumber: 2}}`
	workloads["the-insured"] = `
runtime: pytorch
taskRoles:
  worker:
    taskNumber: 2
    spareTaskNumber: 2
    taskService: {entryPoint: work=30, resource: {cpuNumber: 1, memoryMB: 1024, gpuNumber: 1, portDefinitions: {a: {count: 1}}}}`
	workloads["the-insured-service"] = `
taskRoles:
  web: {taskNumber: 2, spareTaskNumber: 1, taskService: {entryPoint: serve}}`
	editedRoles["the-elastic"] = "worker"
	editedRoles["the-insured"] = "worker"
	editedRoles["the-insured-service"] = "web"
}

// borrowers can all finish only if the elastic gang makes room.
var borrowers = []string{"the-batch", "the-elastic", "the-insured", "the-training"}

// gangOf is a gang that runs until it is stopped. The cluster has room for eight of its tasks.
func gangOf(fields string) string {
	return fmt.Sprintf(`{runtime: pytorch, taskRoles: {worker: {%s, %s}}}`, fields, twoGPUs)
}

// runsWith reports whether a gang has so many tasks, all of which run, and so many spares.
func (c cluster) runsWith(name string, tasks, spares int) bool {
	all := c.tasks(name, "worker")
	return len(all) == tasks && countIn(framework.ContainerRunning, all) == tasks && countReady(c.job(name).Spares) == spares
}

func countReady(spares []framework.Spare) (ready int) {
	for _, spare := range spares {
		if spare.Ready {
			ready++
		}
	}
	return ready
}

func (c cluster) awaitSize(name string, tasks, spares int) {
	c.t.Helper()
	c.await(fmt.Sprintf("%s with %d tasks and %d spares", name, tasks, spares), func() bool { return c.runsWith(name, tasks, spares) })
}

func (c cluster) spentRetries(name string) (retries int) {
	for _, task := range c.tasks(name, "worker") {
		retries += task.RetryState.RetriedCount
	}
	return retries
}

// machineDies: a gang runs again soon, though YARN takes ten minutes to notice.
func (p plot) machineDies() error {
	p.change(func() { p.config.PatientRM = true })
	kind := []struct {
		fields               string
		tasks, spares, after int
	}{
		{"taskNumber: 4, spareTaskNumber: 2", 4, 2, 4},
		{"minTaskNumber: 2, taskNumber: 8", 8, 0, 6},
		{"minTaskNumber: 2, taskNumber: 8, scaleUnitNumber: 4", 8, 0, 4},
		{"taskNumber: 4", 4, 0, 4},
	}[p.random.IntN(4)]
	p.put(plotJob, gangOf(kind.fields))
	p.awaitSize(plotJob, kind.tasks, kind.spares)
	p.shake()
	time.Sleep(time.Minute) // After a fault of its own, an AM is slow to blame a node.
	victim := p.tasks(plotJob, "worker")[p.random.IntN(kind.tasks)]
	p.Inject([]Fault{LoseNode, CutNode}[p.random.IntN(2)], p.nodeOf(victim), forever)
	isBack := func() bool {
		tasks := p.tasks(plotJob, "worker")
		return p.job(plotJob).RestartCount > 0 && len(tasks) == kind.after && countIn(framework.ContainerRunning, tasks) == kind.after
	}
	// The simulated ranks may take 20 s to save.
	if !must.Poll(45*time.Second, pollStep, isBack) {
		return fmt.Errorf("the gang (%s) still waits for a dead machine: %s", kind.fields, p.waitingReason(plotJob))
	}
	if p.job(plotJob).RestartCount > 1 || p.spentRetries(plotJob) > 0 {
		return errors.New("one dead machine has cost a retry, or a second restart")
	}
	return nil
}

// roomIsLent: an elastic gang gives a job just what it waits for, and takes it back afterwards.
func (p plot) roomIsLent() error {
	p.Disturb(plotJob)
	p.put(plotJob, gangOf("minTaskNumber: 2, taskNumber: 8, growAfterSec: 20"))
	p.awaitSize(plotJob, 8, 0)
	p.shake()
	needed := 1 + p.random.IntN(6)
	p.put("the-guest", gangOf(fmt.Sprint("taskNumber: ", needed)))
	p.shake()
	if !must.Poll(3*time.Minute, time.Second, func() bool { return p.runsWith("the-guest", needed, 0) && p.runsWith(plotJob, 8-needed, 0) }) {
		return fmt.Errorf("a job waits for %d borrowed containers, while their gang has %d: %s", needed, len(p.tasks(plotJob, "worker")), p.waitingReason("the-guest"))
	}
	p.Disturb("the-guest")
	must.Succeed(p.t, p.Store.DeleteRequest(p.ctx, "the-guest"))
	p.shake()
	if !must.Poll(3*time.Minute, time.Second, func() bool { return p.runsWith(plotJob, 8, 0) }) {
		return errors.New("the elastic gang has not grown into the room that has come free")
	}
	return nil
}

func TestAnElasticGangStartsOnceWithWhatIsFree(t *testing.T) {
	for fields, want := range map[string]int{
		"minTaskNumber: 1, taskNumber: 3":                      3,
		"minTaskNumber: 1, taskNumber: 100":                    5,
		"minTaskNumber: 1, taskNumber: 8, scaleUnitNumber: 2":  4,
		"minTaskNumber: 5, taskNumber: 8, spareTaskNumber: 10": 5,
	} {
		simulateCase(t, fields, smallCluster(1), func(c cluster) {
			c.put("the-other", gangOf("taskNumber: 3"))
			c.awaitSize("the-other", 3, 0)
			c.put("the-job", gangOf(fields))
			c.awaitSize("the-job", want, 0)
			time.Sleep(5 * time.Minute)
			must.Equal(c.t, "the restarts", c.job("the-job").RestartCount, 0)
			must.Equal(c.t, "the spares", c.job("the-job").Spares, nil)
		})
	}
}

func TestGrowthIsBatchedAndWaitsForItsTime(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		others := []string{"a", "b", "c"}
		for _, name := range others {
			c.Disturb(name)
			c.put(name, gangOf("taskNumber: 2"))
			c.awaitSize(name, 2, 0)
		}
		c.Disturb("the-job")
		c.put("the-job", gangOf("minTaskNumber: 1, taskNumber: 8, growAfterSec: 120"))
		c.awaitSize("the-job", 2, 0)
		began := time.Now()
		for _, name := range others {
			must.Succeed(c.t, c.Store.DeleteRequest(c.ctx, name))
			time.Sleep(20 * time.Second)
		}
		must.Equal(c.t, "the spares that it holds before it may grow", c.job("the-job").Spares, nil)
		c.awaitSize("the-job", 8, 0)
		if took := time.Since(began); took < 119*time.Second {
			c.t.Errorf("it grew after %s", took)
		}
		must.Equal(c.t, "the restarts", c.job("the-job").RestartCount, 1)
		must.Equal(c.t, "their reason", c.job("the-job").RestartReason, "the gang grew from 2 to 8 tasks")
	})
}

func TestOnlyWhatLetsAJobStartIsRecalled(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.put("the-job", gangOf("minTaskNumber: 4, taskNumber: 8"))
		c.awaitSize("the-job", 8, 0)
		c.put("the-large", gangOf("taskNumber: 5"))
		time.Sleep(10 * time.Minute) // Nothing may interrupt the gang meanwhile.
		c.requireNoApplication("the-large")
		must.Equal(c.t, "the restarts", c.job("the-job").RestartCount, 0)
	})
}

func TestAJobThatWaitsUnderItsAMRecallsToo(t *testing.T) {
	for _, capacityScheduler := range []bool{false, true} {
		config := smallCluster(1)
		config.CapacityScheduler = capacityScheduler
		simulate(t, config, func(c cluster) {
			web := func(tasks int) string {
				return fmt.Sprintf("taskRoles: {worker: {taskNumber: %d, taskService: {entryPoint: serve, resource: {cpuNumber: 1, memoryMB: 1024, gpuNumber: 2}}}}", tasks)
			}
			c.put("the-service", web(1))
			c.awaitSize("the-service", 1, 0)
			c.Disturb("the-job")
			c.put("the-job", gangOf("minTaskNumber: 2, taskNumber: 8"))
			c.awaitSize("the-job", 7, 0)
			c.put("the-service", web(4))
			c.awaitSize("the-service", 4, 0)
			c.awaitSize("the-job", 4, 0)
			time.Sleep(10 * time.Minute)
			must.Equal(c.t, "the restarts", c.job("the-job").RestartCount, 1)
		})
	}
}

func TestAChangeOfSizeGivesNoRetriesBack(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.Disturb("the-job")
		c.put("the-job", strings.Replace(gangOf("minTaskNumber: 1, taskNumber: 2, growAfterSec: 1, taskRetryPolicy: {maxRetryCount: 7}"), "serve", "fail=100 only=1", 1))
		c.awaitExit("the-job", 1)
		must.Equal(c.t, "the retries", c.spentRetries("the-job"), 7)
	})
}

func TestSparesAreOnOtherNodesAndAreReplaced(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.put("the-job", strings.Replace(gangOf("taskNumber: 2, spareTaskNumber: 1"), "gpuNumber: 2", "gpuNumber: 1", 1))
		c.awaitSize("the-job", 2, 1)
		before, spare := c.tasks("the-job", "worker"), c.job("the-job").Spares[0]
		if spare.Host == *before[0].Host || spare.Host == *before[1].Host {
			c.t.Errorf("the spare is on %s, beside a rank", spare.Host)
		}
		c.Disturb("the-job")
		must.Succeed(c.t, c.Store.PutMigration(c.ctx, "the-job", *before[0].ContainerID, framework.Migration{}))
		c.await("the restart", func() bool { return c.job("the-job").RestartCount == 1 })
		c.awaitSize("the-job", 2, 1)
		after := c.tasks("the-job", "worker")
		must.Equal(c.t, "the container of rank 0", *after[0].ContainerID, spare.ContainerID)
		must.Equal(c.t, "the container of rank 1", *after[1].ContainerID, *before[1].ContainerID)
	})
}

func TestSparesNeitherDelayTheStartNorGoToAnyJobThatWaits(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.put("the-job", gangOf("taskNumber: 6, spareTaskNumber: 100"))
		c.awaitSize("the-job", 6, 2)
		c.put("the-guest", gangOf("taskNumber: 1"))
		time.Sleep(10 * time.Minute)
		c.requireNoApplication("the-guest")
	})
}

func TestAnAMThatIsCutOffGivesUpNoNode(t *testing.T) {
	for _, fault := range []Fault{Stall, CutStore} {
		simulate(t, smallCluster(1), func(c cluster) {
			c.start(gangOf("taskNumber: 6"))
			c.Inject(fault, first, 2*time.Minute)
			time.Sleep(5 * time.Minute)
			must.Equal(c.t, "the restarts", c.job("the-job").RestartCount, 0)
		})
	}
}

const twoGPUs = `taskService: {entryPoint: serve, resource: {cpuNumber: 1, memoryMB: 1024, gpuNumber: 2}}`

func TestWhichJobsAnElasticGangMakesRoomFor(t *testing.T) {
	for name, test := range map[string]struct {
		guest string
		left  int
	}{
		"one that needs a place on every node": {`platformSpecificParameters: {antiaffinityAllocation: true}, taskRoles: {worker: {taskNumber: 4, %s}}`, 4},
		"a role that follows its gang":         {`taskRoles: {worker: {taskNumber: 3, %s}, eval: {taskNumber: 1, dependsOn: [worker], %[1]s}}`, 4},
		"a gang and the role before it":        {`taskRoles: {db: {taskNumber: 1, %s}, worker: {taskNumber: 5, dependsOn: [db], %[1]s}}`, 2},
		"not one that is too large with that":  {`taskRoles: {db: {taskNumber: 1, %s}, worker: {taskNumber: 6, dependsOn: [db], %[1]s}}`, 8},
	} {
		simulateCase(t, name, smallCluster(1), func(c cluster) {
			c.Disturb("the-job")
			c.put("the-job", gangOf("minTaskNumber: 2, taskNumber: 8"))
			c.awaitSize("the-job", 8, 0)
			c.put("the-guest", "{runtime: pytorch, "+fmt.Sprintf(test.guest, twoGPUs)+"}")
			time.Sleep(10 * time.Minute)
			must.Equal(c.t, "the tasks that are left", c.Running("the-job")["worker@0"], test.left)
			guests := 0
			for _, count := range c.Running("the-guest") {
				guests += count
			}
			must.Equal(c.t, "the guest's", guests, 8-test.left)
		})
	}
}

func TestAJobsOwnTasksComeBeforeWhatItHasBorrowed(t *testing.T) {
	for _, workers := range []string{"taskNumber: 6, spareTaskNumber: 2", "minTaskNumber: 2, taskNumber: 8"} {
		simulateCase(t, workers, smallCluster(1), func(c cluster) {
			c.Disturb("the-job")
			for evaluators := range 3 {
				c.put("the-job", fmt.Sprintf(`{runtime: pytorch, taskRoles: {worker: {%s, %s}, eval: {taskNumber: %d, dependsOn: [worker], %[2]s}}}`, workers, twoGPUs, evaluators))
				time.Sleep(2 * time.Minute)
				must.Equal(c.t, "the evaluators", c.Running("the-job")["eval@0"], evaluators)
			}
		})
	}
}

func TestAGangThatIsFinishingLeavesARecallToAnother(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.put("finishing", `taskRoles: {worker: {minTaskNumber: 1, taskNumber: 4, `+twoGPUs+`}, prepare: {taskNumber: 1, taskService: {entryPoint: work=20}}}`)
		time.Sleep(time.Minute)
		c.Disturb("the-job")
		c.put("the-job", gangOf("minTaskNumber: 1, taskNumber: 4"))
		c.awaitSize("the-job", 4, 0)
		c.put("the-guest", gangOf("taskNumber: 1"))
		c.awaitSize("the-guest", 1, 0)
	})
}

func TestAnElasticGangKeepsItsSizeThroughAnUpdateOfItsResources(t *testing.T) {
	for seed := range uint64(10) {
		simulate(t, smallCluster(seed), func(c cluster) {
			before := gangOf("minTaskNumber: 2, taskNumber: 8, growAfterSec: 3600")
			c.Disturb("the-job")
			c.put("the-job", before)
			c.awaitSize("the-job", 8, 0)
			c.put("the-job", strings.Replace(before, "resource: {cpuNumber: 1", "version: 1, resource: {cpuNumber: 2", 1))
			c.await("the update", func() bool { return c.Running("the-job")["worker@1"] == 8 })
		})
	}
}

func TestAnElasticGangThatFillsTheClusterLeavesABadGPU(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.Disturb("the-job")
		c.put("the-job", strings.Replace(gangOf("minTaskNumber: 2, taskNumber: 8, growAfterSec: 1"), "serve", "xid=1 only=7", 1))
		c.await("the restart", func() bool { return c.job("the-job").RestartCount > 0 })
		time.Sleep(10 * time.Minute)
		must.Equal(c.t, "it runs without those GPUs", c.runsWith("the-job", 7, 0), true)
		must.Equal(c.t, "the restarts", c.job("the-job").RestartCount, 1)
	})
}

func TestAnElasticGangDoesNotGrowBackWhereItKeptFailing(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.Disturb("the-job")
		fields := "minTaskNumber: 1, taskNumber: 2, growAfterSec: 1, taskRetryPolicy: {maxRetryCount: 3}"
		c.put("the-job", strings.Replace(gangOf(fields), "serve", "fail=3 only=1", 1))
		c.awaitSize("the-job", 2, 0)
		failing := *c.tasks("the-job", "worker")[1].Host
		c.await("the third failure", func() bool { return c.job("the-job").RestartCount > 3 })
		c.awaitSize("the-job", 2, 0)
		if host := *c.tasks("the-job", "worker")[1].Host; host == failing {
			c.t.Errorf("it is back on %s", host)
		}
	})
}

func TestScalingAnElasticRoleGivesNoRetriesBack(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.Disturb("the-job")
		for _, most := range []int{2, 1, 2} {
			fields := fmt.Sprintf("minTaskNumber: 1, taskNumber: %d, growAfterSec: 1, taskRetryPolicy: {maxRetryCount: 5}", most)
			c.put("the-job", strings.Replace(gangOf(fields), "serve", "fail=1 only=1", 1))
			time.Sleep(2 * time.Minute)
		}
		task := c.tasks("the-job", "worker")[1]
		must.Equal(c.t, "its attempt and retries", []int{task.Attempt, task.RetryState.RetriedCount}, []int{2, 1})
	})
}

func TestAJobThatIsNoGangReplacesOnlyItsSpareOnADeadMachine(t *testing.T) {
	config := smallCluster(1)
	config.PatientRM = true
	simulate(t, config, func(c cluster) {
		c.put("the-job", `taskRoles: {worker: {taskNumber: 1, spareTaskNumber: 1, `+twoGPUs+`}}`)
		c.awaitSize("the-job", 1, 1)
		dead := c.job("the-job").Spares[0].Host
		c.Inject(LoseNode, c.nodeOf(framework.TaskStatus{ContainerStatus: framework.ContainerStatus{Host: &dead}}), forever)
		time.Sleep(time.Minute)
		if spares := c.job("the-job").Spares; len(spares) != 1 || spares[0].Host == dead {
			c.t.Errorf("its spares are %v", spares)
		}
		c.Inject(CutNode, c.nodeOf(c.tasks("the-job", "worker")[0]), time.Minute)
		time.Sleep(2 * time.Minute)
		must.Equal(c.t, "the task's attempt", c.tasks("the-job", "worker")[0].Attempt, 0)
	})
}
