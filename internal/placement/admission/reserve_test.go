package admission_test

import (
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

func TestAJobThatLacksOnlyAPortKeepsNoNodeIdle(t *testing.T) {
	ports := framework.PortDefinitions{{Label: "http", Start: 8080, Count: 1}}
	c := newCluster(t, 1)
	c.run("first", "n0", 2)
	c.Snapshot.Nodes[0].Leases[0].Ports = ports.Fixed()
	c.submit("second", 1, 2, func(d *framework.Descriptor) { d.TaskRoles["worker"].TaskService.Resource.PortDefinitions = ports })
	c.starve()
	must.Contain(t, c.reason("second"), "port 8080")
	c.submit("small", 1, 1, by("bob"))
	c.admits("small")
}

func TestAJobOfAStoppedQueueSaysSoAndKeepsNoNodeIdle(t *testing.T) {
	c := newCluster(t, 1).withCapacityScheduler(false)
	queue := c.Snapshot.Queues.Path("root.shared")[0]
	queue.Stopped = true
	c.run("first", "n0", 3, in("other"))
	c.submit("gang", 2, 1, gang)
	c.starve()
	must.Contain(t, c.reason("gang"), "queue root.shared is stopped")
	c.submit("small", 1, 1, by("bob"), in("other"))
	c.admits("small")

	c.end("first")
	queue.Stopped = false
	c.admits("gang")
}
