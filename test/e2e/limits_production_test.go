//go:build production

package e2e

import (
	"fmt"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestDryRunsKnowTheUsersLimitAndThePartitions(t *testing.T) {
	server := harness.Start(t, harness.Hadoop, harness.Options{})
	gang := func(queue, label string, tasks, gpus int) *framework.Descriptor {
		descriptor := harness.Descriptor(t, fmt.Sprintf(`
			runtime: pytorch
			platformSpecificParameters: {queue: %s, taskNodeLabel: %q}
			taskRoles:
			  worker: {taskNumber: %d, taskService: {entryPoint: "true", resource: {cpuNumber: 1, memoryMB: 128, gpuNumber: %d}}}`, queue, label, tasks, gpus))
		descriptor.User.Name = "alice"
		return descriptor
	}
	for want, descriptor := range map[string]*framework.Descriptor{
		"one container over 3 GPUs, and it needs 8 at once (user-limit-factor 1)": gang(rig.ResearchQueue, "", 8, 1),
		"in partition " + rig.Partition + " lets one user go only one container":  gang(rig.ResearchQueue, rig.Partition, 4, 1),
		"may not use partition " + rig.Partition:                                  gang(rig.BatchQueue, rig.Partition, 1, 0),
	} {
		plan := must.Get(server.DryRun(t.Context(), "tried", descriptor))(t)
		must.Equal(t, "fits", plan.Fits, false)
		must.Equal(t, "never", plan.Unplaced[0].Never, true)
		must.Contain(t, plan.Unplaced[0].Reason, want)
	}
	server.Job("labelled").Put(gang(rig.ResearchQueue, rig.Partition, 3, 0)).AwaitExit(0)
}
