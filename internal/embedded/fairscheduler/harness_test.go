package fairscheduler

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func parse(t must.T, xml string) *allocfile.File {
	t.Helper()
	return must.Get(allocfile.Parse([]byte(xml)))(t)
}

func allocations(t must.T, inside string) *allocfile.File {
	t.Helper()
	return parse(t, "<allocations>"+inside+"</allocations>")
}

func res(memoryMB, vcores, gpus int64) yarn.Resource {
	return yarn.Resource{MemoryMB: memoryMB, VCores: vcores, GPUs: gpus}
}

func askFor(id int64, size yarn.Resource) Ask { return Ask{Ask: yarn.Ask{ID: id, Resource: size}} }

var (
	small  = res(1024, 1, 0)
	oneGPU = res(2048, 1, 1)
)

const useDRF = "<defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>"

// cluster is a Scheduler with a clock, and shorthand for what tests do to it.
type cluster struct {
	*Scheduler
	t       *testing.T
	clock   time.Time
	lastAsk int64
}

// newCluster names its nodes n1, n2 and so on.
func newCluster(t *testing.T, config Config, queues string, nodes ...yarn.Resource) *cluster {
	t.Helper()
	c := &cluster{Scheduler: New(config, allocations(t, queues), epoch), t: t, clock: epoch}
	for i, capacity := range nodes {
		c.SetNode(Node{Name: fmt.Sprint("n", i+1), Capacity: capacity})
	}
	return c
}

// submit adds an application of the user "alice" with count asks.
func (c *cluster) submit(id, queue string, count int, size yarn.Resource) {
	c.t.Helper()
	must.Get(c.AddApp(App{ID: id, User: User{Name: "alice"}, Queue: queue, Submitted: epoch.Add(time.Duration(c.lastAsk))}, c.clock))(c.t)
	c.lastAsk++
	c.ask(id, count, size)
}

func (c *cluster) ask(id string, count int, size yarn.Resource) {
	c.t.Helper()
	for range count {
		c.lastAsk++
		must.Succeed(c.t, c.AddAsk(id, askFor(c.lastAsk, size)))
	}
}

// Preemptions is what one Update decided.
type Preemptions struct{ Warned, Killed []Container }

func (c *cluster) after(d time.Duration) Preemptions {
	before := slices.Clone(c.warned)
	c.clock = c.clock.Add(d)
	decided := Preemptions{Killed: c.Update(c.clock)}
	for _, victim := range c.warned {
		if !slices.Contains(before, victim) {
			decided.Warned = append(decided.Warned, victim.Container)
		}
	}
	return decided
}

func (c *cluster) vacate(containers ...Container) {
	for _, container := range containers {
		c.Vacate(container.ID)
	}
}

func (c *cluster) queue(name string) QueueInfo {
	c.t.Helper()
	at := slices.Index(c.queueNames(), allocfile.FullName(name))
	must.Equal(c.t, "there is a queue "+name, at >= 0, true)
	return c.Report().Root().Flatten()[at]
}

func (c *cluster) queueNames() (names []string) {
	for _, q := range c.Report().Root().Flatten() {
		names = append(names, q.Name)
	}
	return names
}

func owners(containers []Container) (apps []string) {
	for _, c := range containers {
		apps = append(apps, c.AppID)
	}
	return apps
}

func tally(containers []Container) map[string]int {
	counts := map[string]int{}
	for _, c := range containers {
		counts[c.AppID]++
	}
	return counts
}

func configWith(change func(*Config)) Config {
	config := DefaultConfig()
	change(&config)
	return config
}
