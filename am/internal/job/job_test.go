package job

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

func TestAContainerThatNoSaveNamesIsNotLaunched(t *testing.T) {
	descriptor := framework.NewDescriptor()
	descriptor.TaskRoles = map[string]*framework.TaskRole{"worker": {TaskNumber: 2}}
	j := New(Config{protocol.MasterConfig{Settings: protocol.DefaultSettings()}, yarn.AttemptID{Number: 1}, rand.New(rand.NewPCG(1, 1)), logrus.New()})
	j.status.Roles = map[string]framework.TaskRoleStatus{}
	j.now = time.Now()
	j.follow(&descriptor)
	tasks := j.tasks.Tasks("worker")
	for i, id := range []string{"kept", "given up"} {
		j.tasks.Transition(tasks[i], framework.ContainerRequested)
		j.allocate(tasks[i], &Allocation{Placement: Placement{Host: "node"}, Container: yarn.Container{ID: id}})
	}
	j.abandon(tasks[1], framework.ExitGangRestarted)

	if launches := j.Ready(j.now).Launches; len(launches) != 1 || launches[0].Container.ID != "kept" {
		t.Errorf("the launches are %+v, want only that of the kept container", launches)
	}
}
