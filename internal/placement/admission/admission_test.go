package admission_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/admission"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func TestWhatAJobNeedsToStart(t *testing.T) {
	alone := func(d *framework.Descriptor) { d.Platform.AntiaffinityAllocation = true }
	visible := func(gpus ...int) edit {
		return func(d *framework.Descriptor) {
			d.Caller = &framework.Caller{GPUs: map[string]framework.GPUSet{"n0": framework.GPUsOf(gpus...)}}
		}
	}
	// n0 has one GPU free, and n1 two.
	for name, test := range map[string]struct {
		job    *framework.Descriptor
		reason string
		never  bool
	}{
		"one of many loose tasks":         {job: describe(100, 1)},
		"a whole gang":                    {job: describe(3, 1, gang)},
		"no tasks":                        {job: describe(0, 8, gang)},
		"a task of any role":              {job: describe(1, 4, role("helper", 1, 1))},
		"a gang without its sidecar":      {job: describe(3, 1, gang, role("tensorboard", 1, 4))},
		"a gang after a role as large":    {job: describe(0, 0, gang, gangAllocation, role("setup", 3, 1), role("worker", 3, 1, "setup"))},
		"a gang of mixed sizes":           {job: describe(1, 2, gang, role("chief", 1, 1))},
		"a GPU that its caller sees":      {job: describe(1, 1, visible(3))},
		"a task larger than what is free": {job: describe(2, 3), reason: "worker: 2 of 2 tasks wait: 0 of 2 nodes fit: 2 lack 3 free GPUs"},
		"a part of a gang":                {job: describe(4, 1, gang), reason: "its tasks start together, and only 3 of the 4 have room"},
		"a part of a gangAllocation":      {job: describe(2, 1, gangAllocation, role("other", 2, 1)), reason: "only 3 of the 4"},
		"only a gang's sidecar":           {job: describe(4, 1, gang, role("tensorboard", 1, 0)), reason: "only 3 of the 4"},
		"only a role that depends":        {job: describe(1, 3, role("after", 1, 0, "worker")), reason: "lack 3 free GPUs"},
		"a GPU that its caller lacks":     {job: describe(1, 1, visible(0)), reason: "CUDA_VISIBLE_DEVICES"},
		"the role that could ever start":  {job: describe(1, 5, role("zeal", 1, 3)), reason: "zeal: 1 of 1 tasks wait"},
		"a task larger than any node":     {job: describe(1, 5), reason: "no node could ever hold this task", never: true},
		"a gang larger than the cluster":  {job: describe(9, 1, gang), reason: "it can never start: even empty", never: true},
		"a gang that cannot be packed":    {job: describe(2, 3, gang, role("chief", 1, 2)), reason: "it can never start", never: true},
		"more tasks apart than nodes":     {job: describe(3, 0, gang, alone), reason: "need a node each", never: true},
		"a gang larger than its queue":    {job: describe(3, 1, gang, in("capped")), reason: "maximum of 2 GPUs", never: true},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 2, yarn.Queue{Name: "root.capped", Max: cappedAt(2)})
			c.run("a", "n0", 3)
			c.run("b", "n1", 2)
			c.Waiting = []admission.Job{c.job("job", test.job, yarn.Resource{})}
			c.decide()
			verdict := c.last.Verdicts["job"]
			must.Contain(t, verdict.Reason, test.reason)
			must.Equal(t, "it is admitted", verdict.Admit, test.reason == "")
			must.Equal(t, "it can never start", verdict.Never, test.never)
		})
	}
}

func TestTheMasterNeedsRoomToo(t *testing.T) {
	c := newCluster(t, 2)
	master := yarn.Resource{MemoryMB: 1024, VCores: 1}
	c.Waiting = []admission.Job{c.job("all", describe(2, 0, gang, memory(16384)), master), c.job("most", describe(2, 0, gang, memory(15360)), master)}
	c.admits("most")
	must.Contain(t, c.reason("all"), "never", "ApplicationMaster")
}

func TestYARNIsLeftToRefuseWhatItWould(t *testing.T) {
	label := func(d *framework.Descriptor) { d.Platform.TaskNodeLabel = new("nowhere") }
	for name, test := range map[string]struct {
		job             *framework.Descriptor
		masterMB        int64
		compat, refused bool
	}{
		"an unknown queue":          {job: describe(1, 1, in("missing")), refused: true},
		"too much memory":           {job: describe(1, 1, memory(1<<20)), refused: true},
		"too large an AM":           {job: describe(1, 1), masterMB: 1 << 20, refused: true},
		"too many GPUs":             {job: describe(1, 5)},
		"too many GPUs, compatibly": {job: describe(1, 5), compat: true, refused: true},
		"a label":                   {job: describe(1, 1, label)},
		"a label, compatibly":       {job: describe(1, 1, label), compat: true, refused: true},
		"a job that only waits":     {job: describe(1, 1), compat: true},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 1).withCapacityScheduler(false)
			c.Settings.Compat = test.compat
			c.run("full", "n0", 4, in("other"))
			c.Waiting = []admission.Job{c.job("job", test.job, yarn.Resource{MemoryMB: max(test.masterMB, 512), VCores: 1})}
			must.Equal(t, "it is submitted", len(c.decide()) == 1, test.refused)
		})
	}
}

func TestImpossibleJobsBlockNobodyAndStartWhenTheClusterGrows(t *testing.T) {
	c := newCluster(t, 2)
	c.submit("gang", 9, 1, gangAllocation)
	c.submit("task", 1, 5, gangAllocation)
	c.starve()
	must.Equal(t, "the reservations", len(c.last.Reservations), 0)
	must.Equal(t, "which time out", []bool{c.last.Verdicts["gang"].TimesOut, c.last.Verdicts["task"].TimesOut}, []bool{true, false})
	c.submit("small", 1, 1)
	c.admits("small")
	c.addNode()
	c.admits("gang")
}

func TestRoomIsNotPromisedTwice(t *testing.T) {
	c := newCluster(t, 2)
	for _, name := range []string{"a", "b", "c"} {
		c.submit(name, 3, 1, gang)
	}
	c.admits("a", "b")
	c.admits()

	// What has been granted is not charged again.
	c.grant("a", "n0", describe(1, 1))
	c.grant("a", "n0", describe(1, 1))
	c.submit("pair", 2, 1, gang)
	c.admits("pair")

	// Nor is room kept for ever for jobs that do not take it.
	c.Settings.StarvedAfter = time.Hour
	c.admits()
	c.wait(c.last.Until.Sub(c.Snapshot.Taken))
	c.admits("c")
}

func TestAQueuesMaximumIsNotPromisedTwice(t *testing.T) {
	c := newCluster(t, 2, yarn.Queue{Name: "root.capped", Max: cappedAt(3)})
	c.submit("many", 100, 1, in("capped"))
	c.submit("next", 1, 1, in("capped"))
	c.admits("many")
	must.Contain(t, c.reason("next"), "root.capped", "maximum of 3 GPUs")
	c.submit("elsewhere", 5, 1, gang)
	c.admits("elsewhere")
}

func TestOneApplicationThatYARNHoldsBackIsEnough(t *testing.T) {
	c := newCluster(t, 1)
	c.submit("first", 1, 4)
	c.admits("first")
	c.admitted("first").Held = "alice has reached her limit"
	c.submit("second", 1, 4)
	c.submit("bobs", 1, 4, by("bob"))
	c.admits("bobs")
	c.end("bobs")
	c.admits()
	must.Contain(t, c.reason("second"), "first", "alice has reached her limit")
}

func TestTurns(t *testing.T) {
	t.Run("the user who holds least, then the oldest", func(t *testing.T) {
		c := newCluster(t, 1)
		c.run("held", "n0", 1)
		for _, name := range []string{"alice1", "alice2", "alice3", "bob1", "bob2", "bob3"} {
			c.submit(name, 1, 1, by(name[:len(name)-1]))
		}
		c.admits("alice1", "bob1", "bob2")
	})
	t.Run("queues by their weights", func(t *testing.T) {
		c := newCluster(t, 2, yarn.Queue{Name: "root.heavy", Weight: 3})
		c.run("h", "n0", 1, in("heavy"))
		c.run("s", "n0", 1)
		for i := range 6 {
			c.submit(fmt.Sprint("shared", i), 1, 1, by("bob"))
		}
		for i := range 6 {
			c.submit(fmt.Sprint("heavy", i), 1, 1, in("heavy"))
		}
		c.admits("shared0", "heavy0", "heavy1", "heavy2", "heavy3", "heavy4")
	})
}

func TestAStarvedGangReservesWhatItNeeds(t *testing.T) {
	c := newCluster(t, 3)
	c.run("a", "n0", 3)
	c.run("b", "n1", 1)
	c.run("c", "n2", 3)
	c.submit("big", 1, 4)
	c.submit("early", 1, 1)
	c.admits("early")
	c.end("early")
	must.Equal(t, "the next decision", c.last.Until.Sub(c.Snapshot.Taken), c.Settings.StarvedAfter)
	c.starve()
	must.Equal(t, "the reserved nodes", c.reservedNodes(), map[string][]string{"big": {"n1"}})

	c.submit("beside", 1, 1)
	c.submit("cpu", 1, 0, memory(15360))
	c.submit("late", 1, 2)
	c.admits("beside", "cpu")
	must.Contain(t, c.reason("late"), "kept for the older job big")

	c.end("cpu")
	c.end("b")
	c.admits("big")
	c.admits()
	must.Equal(t, "the nodes kept while it starts", c.reservedNodes(), map[string][]string{"big": {"n1"}})
	c.admitted("big").Stage = admission.Started
	c.decide()
	must.Equal(t, "the reservations", len(c.last.Reservations), 0)
}

func TestAGangOfMixedRolesReservesRoomForAll(t *testing.T) {
	c := newCluster(t, 3)
	c.run("a", "n0", 1)
	c.run("b", "n1", 2)
	c.run("c", "n2", 2)
	c.submit("gang", 1, 4, gang, role("chief", 1, 4))
	c.starve()
	must.Equal(t, "the reserved nodes", c.reservedNodes(), map[string][]string{"gang": {"n0", "n1"}})
}

func TestJobsWithoutGPUsPassUnlessTheyHoldWhatIsMissing(t *testing.T) {
	c := newCluster(t, 1)
	c.run("cpu", "n0", 0, memory(8192))
	c.submit("big", 2, 1, gang, memory(8192))
	c.starve()
	c.submit("more", 2, 0)
	c.admits()
	must.Contain(t, c.reason("more"), "kept for the older job big")
}

func TestReservationsAreFewAndSpacedOut(t *testing.T) {
	c := newCluster(t, 5)
	for i := range 5 {
		c.run(fmt.Sprint("holder", i), fmt.Sprint("n", i), 1)
	}
	for _, name := range []string{"alice1", "alice2", "bob1", "carol1", "dave1"} {
		c.submit(name, 1, 4, by(name[:len(name)-1]))
	}
	c.starve()
	c.admits()
	must.Equal(t, "the first", c.reservedNodes(), map[string][]string{"alice1": {"n0"}})
	for range 4 {
		c.starve()
	}
	must.Equal(t, "all", c.reservedNodes(), map[string][]string{"alice1": {"n0"}, "bob1": {"n1"}, "carol1": {"n2"}})
}

func TestAGangReservesItsQueueIfThatIsFull(t *testing.T) {
	c := newCluster(t, 2, yarn.Queue{Name: "root.capped", Max: cappedAt(4)})
	c.run("holder", "n0", 1, in("capped"))
	c.submit("gang", 4, 1, gang, in("capped"))
	c.starve()
	c.submit("behind", 2, 1, in("capped"), by("bob"))
	c.submit("cpu", 1, 0, in("capped"))
	c.submit("outside", 1, 4)
	c.admits("cpu", "outside")
	must.Contain(t, c.reason("behind"), "queue root.capped is kept for the older job gang")
}

func TestAGangThatItsUsersLimitHoldsBindsOnlyThatUser(t *testing.T) {
	c := newCluster(t, 4).withCapacityScheduler(false)
	c.run("holder", "n0", 3)
	c.submit("gang", 4, 1, gang)
	c.starve()
	must.Contain(t, c.reason("gang"), "user-limit-factor")
	c.submit("alices", 2, 1)
	c.submit("bobs", 1, 1, by("bob"))
	c.admits("bobs")
}

func TestTheReservationOfAnAMBindsYoungerJobs(t *testing.T) {
	c := newCluster(t, 1)
	c.submit("older", 1, 1)
	c.ages++
	c.Snapshot.PendingJobs = []ledger.PendingJob{{Application: "application_1_1", Framework: "running", Queue: "root.shared", Submitted: c.ages, ReservedNodes: []string{"n0"}}}
	c.submit("younger", 1, 1)
	c.admits("older")
	must.Contain(t, c.reason("younger"), "kept for the older job running")
}

func TestAQueueBelowItsGuaranteeShowsItsDemand(t *testing.T) {
	fill := func(c *cluster) {
		for i := range 4 {
			c.run(fmt.Sprint("borrower", i), fmt.Sprint("n", i), 4, in("other"), by("bob"))
		}
		c.submit("beyond", 15, 1, gang, by("carol"))
		c.submit("first", 2, 1, gang)
		c.submit("second", 2, 1, gang)
		c.submit("borrowers", 8, 1, gang, in("other"), by("bob"))
	}
	for _, preempts := range []bool{true, false} {
		fair := newCluster(t, 4, yarn.Queue{Name: "root.other"})
		for queue := range fair.Snapshot.Queues.Root.All() {
			queue.Preempts = preempts
		}
		for _, c := range []*cluster{fair, newCluster(t, 4).withCapacityScheduler(preempts)} {
			fill(c)
			if preempts {
				c.admits("first")
			}
			c.admits()
		}
	}
}

func TestAJobTakesTurnsWithABacklog(t *testing.T) {
	c := newCluster(t, 1)
	c.run("sweep", "n0", 4)
	c.submit("first", 1, 1)
	c.submit("second", 1, 1)
	c.admits()
	c.admitted("sweep").Backlog = true
	c.admits("first")
	c.admits()
}

// Small jobs keep coming, and would starve the gangs. Each job starts in the step that admits it.
func TestEveryPossibleJobStartsUnderAStreamOfSmallOnes(t *testing.T) {
	for seed := range uint64(4) {
		random, c := rand.New(rand.NewPCG(seed, 0)), newCluster(t, 3)
		descriptors, ends, gangs := map[string]*framework.Descriptor{}, map[int][]string{}, 0
		submit := func(name string, tasks, gpus int, edits ...edit) {
			descriptors[name] = describe(tasks, gpus, append(edits, by(fmt.Sprint("user", random.IntN(3))))...)
			c.Waiting = append(c.Waiting, c.job(name, descriptors[name], yarn.Resource{}))
		}
		for second := 0; second < 600 && gangs < 6; second++ {
			for _, name := range ends[second] {
				c.end(name)
			}
			submit(fmt.Sprint("small", second), 1, 1)
			if second < 60 && second%10 == 9 {
				submit(fmt.Sprint("gang", second), 2+random.IntN(11), 1, gang)
				submit(fmt.Sprint("impossible", second), 13, 1, gang)
			}
			for _, name := range slices.Backward(c.decide()) { // The youngest has the fewest nodes to choose from.
				c.startOnFreeNodes(name, descriptors[name])
				end := second + 1 + random.IntN(12)
				ends[end] = append(ends[end], name)
				if descriptors[name].Runtime != "" {
					gangs++
				}
			}
			c.wait(time.Second)
		}
		must.Equal(t, fmt.Sprint("the gangs that started with seed ", seed), gangs, 6)
	}
}

func (c *cluster) startOnFreeNodes(name string, d *framework.Descriptor) {
	for range d.TaskRoles["worker"].TaskNumber {
		older := c.Snapshot.OlderThan(ledger.PendingJob{
			Framework: name, Queue: "root.shared", Submitted: c.admitted(name).Submitted, WantsGPUs: true, Small: capacity.IsSmall(d),
		})
		at := slices.IndexFunc(c.Snapshot.Nodes, func(node capacity.Node) bool {
			kept := slices.ContainsFunc(older, func(job ledger.PendingJob) bool { return slices.Contains(job.ReservedNodes, node.Host) })
			return !kept && node.Used.GPUs < node.Total.GPUs
		})
		if at < 0 {
			c.Fatalf("%s was admitted without room", name)
		}
		c.grant(name, c.Snapshot.Nodes[at].Host, d)
	}
	c.admitted(name).Stage = admission.Started
}

func BenchmarkDecide(b *testing.B) {
	for _, nodes := range []int{3, 1250} {
		b.Run(fmt.Sprint("1000 jobs of 200 shapes, nodes=", nodes), func(b *testing.B) {
			c := newCluster(b, nodes)
			slices.SortFunc(c.Snapshot.Nodes, func(x, y capacity.Node) int { return strings.Compare(x.Host, y.Host) })
			for _, node := range c.Snapshot.Nodes {
				c.run("on-"+node.Host, node.Host, 4)
			}
			for i := range 1000 {
				c.submit(fmt.Sprint("job", i), 1+i%8, 1+i%5, gang, memory(1024+128*(i%25)), by(fmt.Sprint("user", i%10)))
			}
			c.starve()
			for b.Loop() {
				c.admits()
			}
		})
	}
}

func TestOneJobAtATimeFindsOutWhetherAnACLKeepsItsUserOut(t *testing.T) {
	c := newCluster(t, 1).withCapacityScheduler(false)
	for queue := range c.Snapshot.Queues.Root.All() {
		queue.ACLs = []string{" "}
	}
	c.Snapshot.Queues.Path("shared")[0].ACLs = []string{"alice,bob staff"}
	c.run("full", "n0", 4, in("other"))
	c.submit("alices", 1, 1)
	c.submit("carols", 1, 1, by("carol"))
	c.submit("carols-next", 1, 1, by("carol"))
	c.admits("carols")
	c.admits()
}

func TestAJobThatTurnsOutImpossibleIsRecalledAndNotSoonTriedAgain(t *testing.T) {
	c := newCluster(t, 2, yarn.Queue{Name: "root.alice", Max: cappedAt(2)})
	c.submit("guess", 4, 1, gang, in("default"))
	c.admits("guess")

	c.Admitted = []admission.Job{c.job("guess", describe(4, 1, gang, in("alice")), yarn.Resource{})}
	c.admitted("guess").Stage = admission.Asking
	c.admitted("guess").Backlog = true
	c.admits()
	c.wait(c.last.Until.Sub(c.Snapshot.Taken))
	c.admits()
	must.Equal(t, "the recalled", c.last.Recalled, []string{"guess"})

	c.end("guess")
	c.submit("guess", 4, 1, gang, in("default"))
	c.Waiting[0].Recalled = true
	c.starve()
	must.Equal(t, "the reservations", len(c.last.Reservations), 0)
	c.wait(time.Hour)
	c.admits("guess")
}

func TestAnAMThatYARNWillRefuseIsInNobodysWay(t *testing.T) {
	c := newCluster(t, 1).withCapacityScheduler(false)
	c.Waiting = []admission.Job{c.job("huge", describe(1, 0), yarn.Resource{MemoryMB: 1 << 20, VCores: 1})}
	c.submit("small", 1, 0)
	c.admits("huge", "small")
}
