package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/test/support/must"
)

func (c cluster) quarantines() []ledger.Quarantine {
	return must.Get(ledger.New(c.Store.Ledger()).Quarantines(c.ctx, time.Now()))(c.t)
}

// The other rank is stopped first, and takes the victim with it.
func TestPreemptionIsFreeThoughItsVictimDiesBeforeItIsTold(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.put("the-job", oneRole(pytorch, 2, 4, retries(0), "entryPoint: work=60, stopGraceSec: 30"))
		victim := slices.MinFunc(c.awaitRunning("the-job", "worker", 2), func(a, b framework.TaskStatus) int {
			return strings.Compare(*a.ContainerID, *b.ContainerID)
		})
		c.Inject(CutNode, c.nodeOf(victim), 9*time.Second)
		c.Inject(Preempt, first, 0)
		must.Contain(c.t, c.awaitExit("the-job", 0).RestartReason, fmt.Sprint(framework.ExitContainerPreempted))
	})
}

// Without the victim, the blame would fall on a rank that only died of its loss.
func TestALostNodeIsFreeThoughItsRankIsScaledAway(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		job := func(ranks int) string { return oneRole(pytorch, ranks, 4, retries(0), "entryPoint: work=60") }
		victim := c.start(job(2))[1]
		c.Inject(LoseNode, c.nodeOf(victim), time.Minute)
		time.Sleep(5 * time.Second) // The other rank has died, and YARN has yet to miss the node.
		c.put("the-job", job(1))
		must.Equal(c.t, "the reason for the restart", c.awaitExit("the-job", 0).RestartReason, "the gang was scaled down")
	})
}

func TestABrokenGPUIsFoundThoughItsTaskNeverExits(t *testing.T) {
	for name, descriptor := range map[string]string{
		"its peers die first": oneRole(pytorch, 3, 1, retries(0), "entryPoint: work=20 xid=1 only=1 linger=1"),
		"it hangs alone":      oneRole("", 2, 1, retries(0), "entryPoint: work=20 xid=1 only=1 linger=1, progressTimeoutSec: 5"),
	} {
		simulateCase(t, name, smallCluster(1), func(c cluster) {
			c.Disturb("the-job")
			c.put("the-job", descriptor)
			c.awaitExit("the-job", 0)
			if got := c.quarantines(); len(got) != 1 || !strings.Contains(got[0].Reason, "worker/1") {
				c.t.Errorf("the quarantines are %+v, want that of task 1", got)
			}
		})
	}
}

func TestAQuarantineQuotesOnlyTheSignOfTheFault(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.put("the-job", oneRole("", 1, 1, retries(0), "entryPoint: work=5 xid=1"))
		c.awaitExit("the-job", 0)
		must.Equal(c.t, "what every user is told", c.quarantines()[0].Reason, "task worker/0 of the-job: Xid …: 79")
		must.Equal(c.t, "what admins are told", c.quarantines()[0].FullReason, "task worker/0 of the-job: Xid (PCI:0000:3b:00): 79")
	})
}

func TestATaskWithNoGPUCannotBlameOne(t *testing.T) {
	simulate(t, smallCluster(1), func(c cluster) {
		c.put("the-job", oneRole("", 1, 0, retries(0), "entryPoint: work=5 xid=1"))
		c.awaitExit("the-job", 1)
		must.Match(c.t, "the quarantines", c.quarantines(), nil)
	})
}

func TestTextThatFollowsAJobLeavesNoQuarantine(t *testing.T) {
	const always = "entryPoint: work=60 xid=99"
	for name, descriptor := range map[string]string{
		"one task":                 oneRole("", 1, 1, retries(0), always),
		"several tasks":            oneRole("", 5, 1, retries(0), always),
		"a gang":                   oneRole(pytorch, 6, 1, retries(0), always),
		"a gang with no GPU spare": oneRole(pytorch, smallCluster(1).Nodes, 4, retries(0), always),
	} {
		simulateCase(t, name, smallCluster(1), func(c cluster) {
			began := time.Now()
			c.Disturb("the-job")
			c.put("the-job", descriptor)
			if restarts := c.awaitExit("the-job", 1).RestartCount; restarts > 1 || time.Since(began) > 5*time.Minute {
				c.t.Errorf("the job took %d restarts and %s to fail", restarts, time.Since(began))
			}
			must.Match(c.t, "the quarantines", c.quarantines(), nil)
		})
	}
}

func TestAQuarantineThatNoTryTestsSoonBindsOnlyItsOwnJob(t *testing.T) {
	config := smallCluster(1)
	config.Settings.RequestMinTimeout = time.Hour
	config.Settings.RequestMaxTimeout = time.Hour
	simulate(t, config, func(c cluster) {
		c.put("others", oneRole("", config.Nodes-1, 4, "", "entryPoint: work=300"))
		c.awaitRunning("others", "worker", config.Nodes-1)
		c.put("the-job", oneRole("", 1, 4, retries(0), "entryPoint: work=60 xid=1"))
		time.Sleep(30 * time.Second)
		suspected := c.quarantines()[0].Node

		began := time.Now()
		c.put("next", oneRole("", 1, 4, "", "entryPoint: work=5"))
		c.awaitExit("next", 0)
		must.Equal(c.t, "the next job's node", *c.tasks("next", "worker")[0].Host, suspected)
		if waited := time.Since(began); waited < 30*time.Second || waited > time.Minute {
			c.t.Errorf("the next job took %s, want it to wait for the rest of the quarantine's first minute", waited)
		}

		c.awaitExit("the-job", 0)
		if *c.tasks("the-job", "worker")[0].Host == suspected {
			c.t.Errorf("the second try ran on %s again", suspected)
		}
		if got := c.quarantines(); len(got) != 1 || got[0].Lapsed || got[0].OnTrialIn != "" {
			c.t.Errorf("the quarantines are %+v, want one that is upheld", got)
		}
	})
}

func TestAGangNamesTheQuarantineThatLeavesItTooFewNodes(t *testing.T) {
	config := smallCluster(1)
	simulate(t, config, func(c cluster) {
		book, host := ledger.New(c.Store.Ledger()), c.nodes[0].host
		must.Get(book.AddQuarantine(c.ctx, time.Now(), ledger.Quarantine{Node: host, GPUs: framework.FirstGPUs(1)}, nil))(c.t)
		c.put("too-large", oneRole(pytorch, config.Nodes+1, 4, "", "entryPoint: serve"))
		c.awaitReason("too-large", "it can never start")
		c.put("the-job", oneRole(pytorch, config.Nodes, 4, "", "entryPoint: work=5"))
		c.awaitReason("the-job", "until a quarantine ends (GPU 0 of "+host+")")
		must.Succeed(c.t, book.LiftQuarantine(c.ctx, host, framework.FirstGPUs(1)))
		c.awaitExit("the-job", 0)
	})
}

func TestLiftingAGPUsQuarantineWakesTheTaskThatNeedsIt(t *testing.T) {
	config := smallCluster(1)
	config.Settings.RequestMinTimeout = time.Hour
	config.Settings.RequestMaxTimeout = time.Hour
	simulate(t, config, func(c cluster) {
		book, host := ledger.New(c.Store.Ledger()), c.nodes[0].host
		must.Get(book.AddQuarantine(c.ctx, time.Now(), ledger.Quarantine{Node: host, GPUs: framework.FirstGPUs(1)}, nil))(c.t)
		c.put("the-job", oneRole("", config.Nodes, 4, "", "entryPoint: serve"))
		time.Sleep(time.Minute)
		must.Succeed(c.t, book.LiftQuarantine(c.ctx, host, framework.FirstGPUs(1)))
		c.awaitRunning("the-job", "worker", config.Nodes)
	})
}
