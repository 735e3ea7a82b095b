package simulation

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

func init() {
	// It has no retry, so it fails if an edit or a torn save costs one.
	workloads["the-roles"] = `
runtime: pytorch
taskRoles:
  master: {taskNumber: 1, taskService: {entryPoint: work=12, resource: {cpuNumber: 1, memoryMB: 1024, gpuNumber: 1}}}
  worker: {taskNumber: 2, taskService: {entryPoint: work=12, resource: {cpuNumber: 1, memoryMB: 1024, gpuNumber: 1}}}`
	editedRoles["the-roles"] = "worker"
}

// stormCluster tears the saves of one seed in five, and gives two in seven the embedded RM.
func stormCluster(seed uint64) Config {
	if isPlot(seed) {
		return plotCluster(seed)
	}
	config := smallCluster(seed)
	config.TornSaves = seed%5 == 0
	config.PatientRM = seed%13 < 3
	config.EmbeddedRM = seed%7 < 2
	config.CapacityScheduler = seed%7 > 2
	return config
}

// toggleMaster removes a gang's first role, or adds it, and so moves every other rank.
func toggleMaster(descriptor *framework.Descriptor) {
	if descriptor.TaskRoles["master"] != nil {
		delete(descriptor.TaskRoles, "master")
		return
	}
	master := *descriptor.TaskRoles["worker"]
	master.TaskNumber = 1
	master.MinTaskNumber = 0
	descriptor.TaskRoles["master"] = &master
}

// crashMasterOf kills a framework's AM, so that the next edit is made while none runs.
func crashMasterOf(name string) Fault {
	return func(w *World, _ func(int) int, _ time.Duration) {
		for _, app := range w.rm.live {
			if app.config.Framework == name {
				w.note("%s crashes", app.master.name)
				app.master.crash()
			}
		}
	}
}

// checkRetries: each failure of a job that nothing else disturbed has cost exactly one retry.
// It is for the workloads in which one task fails, and then succeeds.
func (o operator) checkRetries(name string) error {
	if name != "the-batch" && name != "the-training" {
		return nil
	}
	retries, failures := 0, 0
	for _, task := range o.tasks(name, editedRoles[name]) {
		retries += task.RetryState.RetriedCount
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, count := range o.program(name).failures {
		failures += count
	}
	if !o.program(name).disturbed && retries != failures {
		return fmt.Errorf("%s has spent %d retries on %d failures", name, retries, failures)
	}
	return nil
}

func TestOverlappingUpdatesOfTheLargestDescriptorAreServed(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		largest := func(version, tasks int) string {
			var env []string
			for name := range 4 {
				var value strings.Builder
				for value.Len() < 120<<10 {
					value.WriteString(rand.Text())
				}
				env = append(env, fmt.Sprintf("V%d: %s", name, &value))
			}
			service := fmt.Sprintf("entryPoint: serve, version: %d, env: {%s}", version, strings.Join(env, ", "))
			return oneRole("", tasks, 1, "rollingUpdate: {minReadySec: 5}", service)
		}
		runs := func(version string, tasks int) func() bool {
			return func() bool { return c.Violations() != nil || c.Running("the-job")["worker@"+version] >= tasks }
		}
		c.Disturb("the-job")
		c.start(largest(0, 2))
		c.put("the-job", largest(1, 2))
		c.await("the first update", runs("1", 1))
		c.put("the-job", largest(2, 3))
		c.await("the second update", runs("2", 1))
		c.Inject(CrashMaster, first, 0)
		c.await("its end", runs("2", 3))
		must.Succeed(c.t, c.Violations())
	})
}
