package deadmasters_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/server/deadmasters"
	"github.com/heddle/heddle/test/support/bubble"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

// link is how a NodeManager meets the server's calls.
type link int

const (
	answers link = iota
	refuses
	dropsAll
)

// cluster has applications whose AMs all start on the node "home", and which it moves to "other" if told to.
type cluster struct {
	*testing.T
	config deadmasters.Config
	watch  *deadmasters.Watch

	mu    sync.Mutex
	links map[string]link
	// beating says that the RM hears the AMs.
	beating     bool
	report      yarn.Application
	ended       []yarn.Attempt
	copies      int
	maxAttempts int
	refusal     error
	// onPing runs with the lock held.
	onPing         func()
	pings, changes int
	failed         []yarn.AttemptID
}

func simulate(t *testing.T, test func(*cluster)) {
	bubble.Test(t, func(t *testing.T) {
		log, _ := logtest.NewNullLogger()
		c := &cluster{T: t, links: map[string]link{}, beating: true, copies: 1, maxAttempts: 2, onPing: func() {}}
		c.report = yarn.Application{State: yarn.ApplicationRunning, FinalStatus: yarn.Undefined, AMNode: "home", Pulse: 1}
		c.config = deadmasters.Config{
			As: func(string) deadmasters.Hadoop { return c }, Nodes: c, Log: log,
			NodeTimeout: 8 * time.Second, HeartbeatInterval: time.Second, MaxAttempts: 3, FailureWindow: 10 * time.Second,
			Confirm: func(context.Context) error { return nil }, Changed: func(string) { c.changes++ },
		}
		test(c)
	})
}

func applicationID(n int) string { return yarn.ApplicationID{ClusterMillis: 1, Sequence: n}.String() }

// run plays the service's polls, with the heartbeats between them.
func (c *cluster) run(seconds int) {
	if c.watch == nil {
		c.watch = deadmasters.New(c.config)
		c.Cleanup(c.watch.Wait)
	}
	for range seconds {
		if c.beating {
			c.report.Pulse++
		}
		var reports []yarn.Application
		for n := range c.copies {
			reports = append(reports, must.Get(c.Application(c.Context(), applicationID(n)))(c))
		}
		c.watch.Observe(c.Context(), reports)
		time.Sleep(time.Second)
		synctest.Wait()
	}
}

func (c *cluster) die(how link) {
	c.beating = false
	c.links["home"] = how
}

func (c *cluster) container() string {
	return fmt.Sprintf("container_1_0000_%02d_000001", len(c.ended)+1)
}

func (c *cluster) Application(_ context.Context, id string) (yarn.Application, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	report := c.report
	report.ID = id
	report.AMLogsURL = "http://home/" + c.container()
	report.ReportedAt = time.Now().UnixMilli()
	for _, failed := range c.failed {
		if failed.Application.String() == id {
			report.AMNode = "other"
		}
	}
	return report, nil
}

func (c *cluster) Attempts(context.Context, string) (attempts []yarn.Attempt, _ error) {
	return append(append(attempts, c.ended...), yarn.Attempt{Number: len(c.ended) + 1, ContainerID: c.container()}), nil
}

func (c *cluster) MaxAttempts(context.Context) (int, error) { return c.maxAttempts, nil }

func (c *cluster) FailAttempt(_ context.Context, id yarn.AttemptID) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.refusal != nil {
		return fmt.Errorf("at %s: %w", time.Now(), c.refusal)
	}
	c.failed = append(c.failed, id)
	return nil
}

func (c *cluster) PingNode(ctx context.Context, node string) error {
	c.mu.Lock()
	c.pings++
	c.onPing()
	link := c.links[node]
	c.mu.Unlock()
	switch link {
	case refuses:
		return yarn.ErrUnreachable
	case dropsAll:
		<-ctx.Done()
		return yarn.ErrUnreachable
	}
	return nil
}

func (c *cluster) Snapshot(context.Context) (*capacity.Snapshot, error) {
	var snapshot capacity.Snapshot
	for _, name := range []string{"home", "neighbour", "other"} {
		snapshot.Nodes = append(snapshot.Nodes, capacity.Node{Node: yarn.Node{HTTPAddress: name, State: yarn.NodeRunning}})
	}
	return &snapshot, nil
}

func (c *cluster) obstacle() string { return c.watch.Obstacle(applicationID(0)) }

func TestWhichMastersAreReplaced(t *testing.T) {
	const never = 0
	for name, test := range map[string]struct {
		fault func(*cluster)
		// after is the seconds from the poll that saw its last sign of life.
		after int
	}{
		"its processes are killed": {func(c *cluster) { c.die(refuses) }, 4},
		"its machine vanishes":     {func(c *cluster) { c.die(dropsAll) }, 4},
		"its rack vanishes":        {func(c *cluster) { c.die(dropsAll); c.links["neighbour"] = dropsAll }, 4},
		"it dies while it starts":  {func(c *cluster) { c.die(dropsAll); c.report.State = yarn.ApplicationAccepted; c.report.Pulse = 0 }, 16},
		"its heartbeats are rare":  {func(c *cluster) { c.die(dropsAll); c.config.HeartbeatInterval = 10 * time.Second }, 40},
		"the timeout is longer":    {func(c *cluster) { c.die(dropsAll); c.config.NodeTimeout = time.Minute }, 30},

		"it is paused on a live node":         {func(c *cluster) { c.beating = false }, never},
		"only its NodeManager is down":        {func(c *cluster) { c.links["home"] = refuses }, never},
		"the server is cut off from its node": {func(c *cluster) { c.links["home"] = dropsAll }, never},
		"the server and the RM reach no node": {func(c *cluster) { c.die(dropsAll); c.links["neighbour"] = dropsAll; c.links["other"] = dropsAll }, never},
		"it is of a release without a pulse":  {func(c *cluster) { c.die(dropsAll); c.report.Pulse = 0 }, never},
		"it has unregistered":                 {func(c *cluster) { c.die(dropsAll); c.report.FinalStatus = yarn.Succeeded }, never},
		"the timeout is off":                  {func(c *cluster) { c.die(dropsAll); c.config.NodeTimeout = 0 }, never},
		"the RM hears it at the last moment": {func(c *cluster) {
			c.die(dropsAll)
			c.onPing = func() {
				if c.pings > 1 { // The other nodes are being tried.
					c.report.Pulse++
				}
			}
		}, never},
		"the server no longer leads": {func(c *cluster) {
			c.die(dropsAll)
			c.config.Confirm = func(context.Context) error { return errors.New("fenced") }
		}, never},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(c *cluster) {
				test.fault(c)
				if test.after == never {
					c.run(600)
					must.Equal(c, "the failed attempts", c.failed, nil)
					return
				}
				c.run(test.after - 1)
				must.Equal(c, "the attempts failed early", c.failed, nil)
				c.run(1)
				must.Equal(c, "the failed attempts", c.failed, []yarn.AttemptID{{Application: yarn.ApplicationID{ClusterMillis: 1}, Number: 1}})
				c.run(60)
				must.Equal(c, "the failures in all", len(c.failed), 1)
			})
		})
	}
}

func TestHealthyMastersCostNoCallAndManyDeadOnesDoNotQueue(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.copies = 1000
		c.run(30)
		must.Equal(c, "the calls to nodes", c.pings, 0)
		c.copies = 200
		c.die(dropsAll)
		c.run(4)
		must.Equal(c, "the failed attempts", len(c.failed), 200)
	})
}

func TestNoApplicationIsEndedForWantOfAttempts(t *testing.T) {
	for name, test := range map[string]struct {
		clusterLimit, ownLimit int
		window                 time.Duration
		// An earlier AM has just failed. These say whether the next is replaced at once, and at all.
		atOnce, later bool
	}{
		"Hadoop's default":    {2, 3, 10 * time.Second, false, true},
		"a higher cap":        {3, 3, 10 * time.Second, true, true},
		"Heddle's is lower":   {9, 2, 10 * time.Second, false, true},
		"failures never fade": {2, 3, 0, false, false},
		"a single attempt":    {1, 3, 10 * time.Second, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(c *cluster) {
				c.maxAttempts = test.clusterLimit
				c.config.MaxAttempts = test.ownLimit
				c.config.FailureWindow = test.window
				c.ended = []yarn.Attempt{{Number: 1, FinishedAt: time.Now().UnixMilli()}}
				c.die(refuses)
				c.run(10)
				must.Equal(c, "it is replaced within the window", len(c.failed) == 1, test.atOnce)
				must.Equal(c, "there is no obstacle", c.obstacle() == "", test.atOnce)
				c.run(60)
				must.Equal(c, "it is replaced later", len(c.failed) == 1, test.later)
				must.Equal(c, "there is no obstacle later", c.obstacle() == "", test.later)
			})
		})
	}
}

func TestRefusalIsToldOnceAndGoesWhenTheMasterIsHeard(t *testing.T) {
	simulate(t, func(c *cluster) {
		c.refusal = errors.New("not allowed")
		c.die(refuses)
		c.run(600)
		must.Contain(c, c.obstacle(), deadmasters.ObstaclePrefix, "home", "not allowed")
		must.Equal(c, "the changes", c.changes, 1)
		c.beating = true
		c.run(1)
		must.Equal(c, "the obstacle", c.obstacle(), "")
		must.Equal(c, "the changes", c.changes, 2)
	})
}
