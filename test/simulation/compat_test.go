package simulation

import (
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

func TestOnlyLauncherCompatIgnoresAGPUTypeWhileNoNodeHasOne(t *testing.T) {
	wantsK80 := oneRole("platformSpecificParameters: {taskNodeGpuType: K80}", 1, 1, "", "entryPoint: work=1")
	config := smallCluster(1)
	simulate(t, config, func(c cluster) {
		c.put("the-job", wantsK80)
		c.awaitReason("the-job", "no node has the GPU type")
	})
	config.Settings.Compat = true
	simulate(t, config, func(c cluster) {
		c.put("the-job", wantsK80)
		c.awaitExit("the-job", 0)
	})
}

func TestScalingAwayTheLastUnfinishedTaskCompletesTheJob(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.Disturb("the-job")
		descriptor := oneRole("", 1, 0, "", "entryPoint: work=1") + "\n  idle: {taskNumber: 1, taskService: {entryPoint: serve}}"
		c.put("the-job", descriptor)
		c.await("the worker's end", func() bool {
			tasks := c.tasks("the-job", "worker")
			return len(tasks) == 1 && tasks[0].TaskState == framework.TaskCompleted
		})
		scaled := describe(c.t, descriptor)
		scaled.TaskRoles["idle"].TaskNumber = 0
		must.Succeed(c.t, c.Put("the-job", scaled))
		c.awaitExit("the-job", 0)
	})
}
