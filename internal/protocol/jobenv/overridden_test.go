package jobenv

import (
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

func TestOnlyARoleOfTheGangMayBeElastic(t *testing.T) {
	descriptor := framework.NewDescriptor()
	descriptor.Runtime = framework.PyTorch
	for _, name := range []string{"worker", "tensorboard"} {
		descriptor.TaskRoles[name] = framework.NewTaskRole(2, "true")
		descriptor.TaskRoles[name].MinTaskNumber = 1
	}
	found := Check(&descriptor)
	must.Equal(t, "the faults", len(found), 1)
	must.Contain(t, found[0].Problem().String(), "taskRoles.tensorboard.minTaskNumber", "is 1", "sidecar")
}
