package admission_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/admission"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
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

// blockedGangs are clusters in which one GPU of n0 keeps a gang of four waiting, by what the gang then reserves.
var blockedGangs = map[string]func(testing.TB) (c *cluster, queue edit){
	"nodes": func(t testing.TB) (*cluster, edit) {
		return newCluster(t, 1), in("shared")
	},
	"a queue": func(t testing.TB) (*cluster, edit) {
		return newCluster(t, 2, yarn.Queue{Name: "root.capped", Max: cappedAt(4)}), in("capped")
	},
	"a user's limit": func(t testing.TB) (*cluster, edit) {
		return newCluster(t, 3).withCapacityScheduler(false), in("shared")
	},
}

func TestAnEndlessTaskKeepsNoGPUsIdleForEver(t *testing.T) {
	for name, start := range blockedGangs {
		t.Run(name, func(t *testing.T) {
			c, queue := start(t)
			c.run("service", "n0", 1, queue)
			c.submit("gang", 4, 1, gang, queue)
			c.starve()
			c.submit("pair", 2, 1, queue)
			c.submit("small", 1, 1, queue)
			c.admits("small")
			must.Contain(t, c.reason("pair"), "kept for the older job gang")
			c.end("small")

			c.wait(c.Settings.ReservationTimeout)
			c.admits("pair")
			c.end("pair")
			c.end("service")
			c.admits("gang")
		})
	}
}

func TestSmallJobsWaitOnceOnlyRecentTasksAreInTheWay(t *testing.T) {
	for name, start := range blockedGangs {
		t.Run(name, func(t *testing.T) {
			c, queue := start(t)
			c.submit("gang", 4, 1, gang, queue)
			c.wait(2 * c.Settings.ReservationTimeout)
			c.run("recent", "n0", 1, queue)
			c.submit("small", 1, 1, queue)
			c.admits()
			must.Contain(t, c.reason("small"), "kept for the older job gang")
		})
	}
}

func TestAReservationThatTimesOutMovesToNodesThatWillDrain(t *testing.T) {
	c := newCluster(t, 2)
	c.run("service", "n0", 1)
	c.submit("big", 1, 4)
	c.run("first", "n1", 3)
	c.starve()
	must.Equal(t, "the reserved nodes", c.reservedNodes(), map[string][]string{"big": {"n0"}})

	c.wait(c.Settings.ReservationTimeout)
	c.end("first")
	c.run("second", "n1", 3)
	c.admits()
	must.Equal(t, "the nodes reserved next", c.reservedNodes(), map[string][]string{"big": {"n1"}})
}

func TestAStreamOfSmallJobsStarvesNoGang(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		longest := []time.Duration{time.Minute, 20 * time.Minute, 5 * time.Hour}[seed%3]
		step := longest / 50
		c, ends := newCluster(t, 1), map[string]time.Time{}
		begin := func(name string) {
			ends[name] = c.Snapshot.Taken.Add(longest - time.Duration(random.Int64N(int64(longest/2))))
		}
		c.run("first", "n0", 1)
		begin("first")
		c.submit("gang", 4, 1, gang)
		deadline := c.Snapshot.Taken.Add(3*longest + step)
		for admitted := c.decide(); !slices.Contains(admitted, "gang"); admitted = c.decide() {
			if c.Snapshot.Taken.After(deadline) {
				t.Fatalf("seed %d: the gang has waited for three times the longest task: %s", seed, c.reason("gang"))
			}
			for _, name := range admitted {
				c.grant(name, "n0", describe(1, 1))
				c.admitted(name).Stage = admission.Started
				begin(name)
			}
			c.wait(step)
			for name, end := range ends {
				if !end.After(c.Snapshot.Taken) {
					c.end(name)
					delete(ends, name)
				}
			}
			if len(c.Waiting) < 3 {
				c.submit(fmt.Sprint("small", c.ages), 1, 1)
			}
		}
	}
}

func TestAnEndlessTaskWithoutGPUsKeepsNoneIdle(t *testing.T) {
	capped := unlimited
	capped.MemoryMB = nodeSize.MemoryMB
	for name, c := range map[string]*cluster{
		"a node":  newCluster(t, 1, yarn.Queue{Name: "root.own"}),
		"a queue": newCluster(t, 2, yarn.Queue{Name: "root.own", Max: capped}),
	} {
		t.Log("The memory of", name, "is in the way.")
		c.run("service", "n0", 0, memory(8192), in("own"))
		c.submit("big", 1, 2, memory(12288), in("own"))
		c.starve()
		c.submit("pair", 2, 1, in("own"))
		c.submit("small", 1, 1, in("own"))
		c.admits("small")
		c.end("small")
		c.wait(c.Settings.ReservationTimeout)
		c.admits("pair")

		c.end("pair")
		c.end("service")
		c.run("recent", "n0", 0, memory(8192), in("own"))
		c.submit("late", 1, 1, in("own"))
		c.admits()
		must.Contain(t, c.reason("late"), "kept for the older job big")
	}
}

func TestAnotherApplicationKeepsNoGPUsIdle(t *testing.T) {
	c := newCluster(t, 1)
	c.book(grant{"n0", "root.shared", "erin", yarn.Resource{MemoryMB: 1024, VCores: 1, GPUs: 1}}, 1)
	c.submit("gang", 4, 1, gang)
	c.starve()
	c.submit("small", 1, 1)
	c.admits("small")
}

func TestAJobThatIsKeptOutIsNotChargedAgainstTheReservation(t *testing.T) {
	for name, start := range blockedGangs {
		t.Run(name, func(t *testing.T) {
			c, queue := start(t)
			c.run("holder", "n0", 1, queue)
			c.submit("gang", 4, 1, gang, queue)
			c.starve()
			c.Admitted = append(c.Admitted, c.job("contender", describe(2, 1, queue), yarn.Resource{}))
			c.end("holder")
			c.admits("gang")
		})
	}
}

func TestManyReservationsThatTimedOutKeepNoNewJobFromReserving(t *testing.T) {
	c := newCluster(t, 2)
	c.run("service", "n0", 1)
	for i := range 12 {
		c.submit(fmt.Sprint("stuck", i), 2, 4, gang, memory(1024+128*i))
	}
	c.wait(2 * c.Settings.ReservationTimeout)
	c.run("first", "n1", 3)
	c.submit("big", 1, 4, by("bob"))
	c.starve()
	must.Equal(t, "the reserved nodes", c.reservedNodes(), map[string][]string{"big": {"n0"}})
}

func TestAGangBehindALongTaskGetsNoAMToContendWithABacklog(t *testing.T) {
	c := newCluster(t, 1).withCapacityScheduler(false)
	c.run("service", "n0", 4, in("other"))
	c.Snapshot.Queues.Path("root.other")[0].Partitions[0].Demand = nodeSize.Times(2)
	c.submit("gang", 4, 1, gang, in("other"))
	c.starve()
	c.end("service")
	c.run("recent", "n0", 4, in("other"))
	c.admits("gang")
}
