package fairscheduler

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
	"github.com/heddle/heddle/test/support/hadooppeer"
	"github.com/heddle/heddle/test/support/must"
)

// TestAnyHistoryKeepsTheTotals does everything to a scheduler in random order,
// and after each step recomputes from scratch what it keeps up incrementally.
func TestAnyHistoryKeepsTheTotals(t *testing.T) {
	var grants, kills int
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			d := newDice(seed)
			config := configWith(func(c *Config) {
				c.AssignMultiple = d.IntN(2) == 0
				c.Backfill = d.IntN(2) == 0
				c.SizeBasedWeight = d.IntN(4) == 0
			})
			h := history{cluster: newCluster(t, config, "", res(8192, 8, 2)), dice: d}
			h.reload()
			for range 300 {
				h.step()
				h.audit()
			}
			grants += h.grants
			kills += h.kills
			h.drain()
		})
	}
	if grants < 500 || kills < 10 {
		t.Errorf("%d grants and %d kills are too few to show anything", grants, kills)
	}
}

type history struct {
	*cluster
	dice          dice
	grants, kills int
}

func (h *history) reload() {
	file := parse(h.t, string(h.dice.allocationFile(pick(h.dice, anyTree, fairTree, drfTree))))
	*file.Root.FairShareTimeout = time.Second
	*file.Root.MinShareTimeout = time.Second
	h.Reload(file)
}

// step ignores refusals, which must leave the totals in order too.
func (h *history) step() {
	d := h.dice
	app, node := fmt.Sprint("app", d.IntN(6)), fmt.Sprint("n", 1+d.IntN(3))
	container := pick(d, append(slices.Sorted(maps.Keys(h.containers)), "unknown")...)
	switch n := d.IntN(100); {
	case n < 15:
		_, _ = h.AddApp(App{ID: app, User: User{Name: pick(d, "ann", "bob")}, Queue: pick(d, "", "a", "b", "a.a", "b.a", "c.b.a")}, h.clock)
	case n < 45:
		for range 1 + d.IntN(4) {
			ask := askFor(d.Int64N(12), res(1024*(1+d.Int64N(2)), 1, d.Int64N(4)/3))
			ask.AM = d.IntN(30) == 0
			_ = h.AddAsk(app, ask)
		}
	case n < 65:
		h.offer(node)
	case n < 80:
		h.kills += len(h.after(time.Duration(d.IntN(20)) * time.Second).Killed)
	default:
		pick(d,
			func() { h.Vacate(container) }, func() { h.Vacate(container) }, func() { h.Release(container) },
			func() { h.CancelAsk(app, d.Int64N(12)) }, func() { h.EndAttempt(app) }, func() { h.RemoveApp(app) },
			h.reload,
			func() { h.SetNode(Node{Name: node, Capacity: res(4096, 4, 1), Draining: d.IntN(5) == 0}) },
			func() { h.RemoveNode(pick(d, "n2", "n3")) },
		)()
	}
}

func (h *history) offer(node string) {
	for _, c := range h.Offer(node) {
		h.grants++
		if n := h.nodes[node]; !n.used.fitsIn(n.capacity()) || n.Draining {
			h.t.Fatalf("%+v overfills %+v", c, n.Node)
		}
		if q := h.apps[c.AppID].leaf.overMax(amount{}); q != nil {
			h.t.Fatalf("%+v takes %s over its maximum", c, q.name)
		}
	}
}

func (h *history) audit() {
	h.refreshShares()
	var occupied amount
	for _, n := range h.nodes {
		h.agree(n.Name, n.used, sizeOf(n.containers))
		occupied = occupied.plus(n.used)
	}
	h.agree("the cluster", h.occupied, occupied)
	h.root.walk(h.auditQueue)
}

func (h *history) auditQueue(q *queue) {
	var children, waiting, active []*schedulable
	add := func(c *schedulable, waits, isActive bool) {
		children = append(children, c)
		if waits {
			waiting = append(waiting, c)
		}
		if isActive {
			active = append(active, c)
		}
	}
	for _, child := range q.children {
		add(&child.schedulable, len(child.waiting) > 0, child.runnable > 0)
	}
	for a := range q.apps {
		var unmet amount
		for _, k := range a.asks {
			unmet = unmet.plus(k.size)
		}
		h.agree(a.name+"'s usage", a.used, sizeOf(a.containers))
		h.agree(a.name+"'s demand", a.unmet(), unmet)
		add(&a.schedulable, a.waits(), a.runnable)
	}

	var used, demand amount
	for _, c := range children {
		used = used.plus(c.used)
		demand = demand.plus(c.demand)
	}
	h.agree(q.name+"'s usage", q.used, used)
	h.agree(q.name+"'s demand", q.demand, demand.atMost(q.max))
	for i, share := range divideAmong(q.policy, q.share, active) {
		h.agree(active[i].name+"'s share", active[i].share, share)
	}

	// This is Hadoop's way: sort afresh.
	slices.SortFunc(waiting, func(a, b *schedulable) int {
		x, y := *a, *b
		x.rank = a.rankUnder(q.policy, h.Scheduler.cluster)
		y.rank = b.rankUnder(q.policy, h.Scheduler.cluster)
		if x.precedes(&y) {
			return -1
		}
		return 1
	})
	if !slices.Equal(waiting, q.waiting) {
		h.t.Fatalf("the waiting list of %s is not what sorting gives", q.name)
	}
}

func (h *history) agree(what string, kept, recomputed amount) {
	if kept != recomputed {
		h.t.Fatalf("%s is kept as %v, and is really %v", what, kept, recomputed)
	}
}

func sizeOf(set containerSet) (sum amount) {
	for _, c := range set {
		sum = sum.plus(c.size())
	}
	return sum
}

// drain checks that nothing outlives the applications.
func (h *history) drain() {
	for id := range h.apps {
		h.RemoveApp(id)
	}
	for id := range h.containers {
		h.Vacate(id)
	}
	h.Reload(nil)
	h.after(0)
	must.Match(h.t, "leftovers", []int{len(h.queues) - 1, len(h.held), len(h.userApps), len(h.warned), len(h.promises), len(h.resized)}, make([]int, 6))
	h.agree("the cluster", h.occupied.plus(h.root.demand), amount{})
}

// FuzzSimulate checks that any file that loads gives a report.
func FuzzSimulate(f *testing.F) {
	for _, verdict := range must.Get(hadooppeer.Verdicts())(f) {
		f.Add(verdict.File)
	}
	f.Add(newDice(1).allocationFile(anyTree))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := allocfile.Parse(data)
		if err != nil {
			return
		}
		report := must.Get(Simulate(file, oddCluster[0], leavesOf(data)))(t)
		must.Get(json.Marshal(report))(t)
		for _, q := range report.Root().Flatten() {
			if !(amount{}).fitsIn(amount(q.SteadyShare).atMost(amount(q.FairShare))) {
				t.Errorf("%s has the shares %v and %v", q.Name, q.SteadyShare, q.FairShare)
			}
		}
	})
}
