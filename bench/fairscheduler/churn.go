package main

import (
	"runtime"
	"strconv"
	"time"

	"github.com/heddle/heddle/bench/internal/benchkit"
	"github.com/heddle/heddle/internal/embedded/fairscheduler"
	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
	"github.com/heddle/heddle/test/support/hadooppeer"
	"github.com/heddle/heddle/yarn"
)

// churn is the twin of Peer.java's timed run.
type churn struct {
	hadooppeer.Churn
	scheduler   *fairscheduler.Scheduler
	nodes, busy []string
	// running holds what each recent heartbeat granted, oldest first.
	running [][]fairscheduler.Container
	lastAsk int64
	now     time.Time
}

func newChurn(scene hadooppeer.Scene) (*churn, error) {
	file, err := allocfile.Parse(scene.File)
	if err != nil {
		return nil, err
	}
	config := fairscheduler.DefaultConfig()
	config.AssignMultiple = true
	c := &churn{Churn: *scene.Churn, now: time.Now()}
	c.scheduler = fairscheduler.New(config, nil, c.now)
	for i, capacity := range scene.Nodes {
		c.nodes = append(c.nodes, strconv.Itoa(i))
		c.scheduler.SetNode(fairscheduler.Node{Name: c.nodes[i], Capacity: capacity})
	}
	c.scheduler.Reload(file)
	for i, app := range scene.Apps {
		added := fairscheduler.App{ID: strconv.Itoa(i), User: fairscheduler.User{Name: app.User}, Queue: app.Queue}
		if _, err := c.scheduler.AddApp(added, c.now.Add(time.Duration(i))); err != nil {
			return nil, err
		}
		if i < apps {
			c.busy = append(c.busy, added.ID)
		}
	}
	return c, nil
}

func (c *churn) round() (granted int, err error) {
	for _, id := range c.busy {
		info := c.scheduler.App(id)
		for range c.Backlog - info.Asks {
			c.lastAsk++
			if err := c.scheduler.AddAsk(id, fairscheduler.Ask{Ask: yarn.Ask{ID: c.lastAsk, Resource: c.Size}}); err != nil {
				return 0, err
			}
		}
	}
	for i, node := range c.nodes {
		if i%(len(c.nodes)/2) == 0 {
			c.now = c.now.Add(time.Second / 2)
			c.scheduler.Update(c.now)
		}
		if len(c.running) == c.Lifetime*len(c.nodes) {
			for _, container := range c.running[0] {
				c.scheduler.Vacate(container.ID)
			}
			c.running = c.running[1:]
		}
		grants := c.scheduler.Offer(node)
		c.running = append(c.running, grants)
		granted += len(grants)
	}
	return granted, nil
}

// measure returns the allocations per CPU-second of a fresh scheduler once its
// nodes have filled. Unlike Hadoop's figure, it includes garbage collection.
func measure(scene hadooppeer.Scene, seconds float64) (float64, error) {
	c, err := newChurn(scene)
	if err != nil {
		return 0, err
	}
	for range 2 * c.Lifetime {
		if _, err := c.round(); err != nil {
			return 0, err
		}
	}
	runtime.GC()
	start, total := benchkit.CPUTime().Seconds(), 0
	for benchkit.CPUTime().Seconds()-start < seconds {
		granted, err := c.round()
		if err != nil {
			return 0, err
		}
		total += granted
	}
	return float64(total) / (benchkit.CPUTime().Seconds() - start), nil
}
