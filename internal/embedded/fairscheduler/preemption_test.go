package fairscheduler

import (
	"fmt"
	"testing"
	"time"

	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func starvesAfter5s(threshold float64) string {
	return fmt.Sprintf("<defaultFairSharePreemptionTimeout>5</defaultFairSharePreemptionTimeout>"+
		"<defaultFairSharePreemptionThreshold>%g</defaultFairSharePreemptionThreshold>", threshold)
}

// fullCluster has three applications of 8192 MB each, and a fourth that asks for
// as much. Every one's share is 6144 MB.
func fullCluster(t *testing.T, config Config, xml string) *cluster {
	s := newCluster(t, config, xml, res(24576, 24, 0))
	s.submit("dev1", "develop", 8, small)
	s.submit("dev2", "develop", 8, small)
	s.submit("sales", "saler", 8, small)
	s.OfferAll()
	s.submit("late", "qa", 8, small)
	return s
}

func TestFairShareStarvation(t *testing.T) {
	for _, c := range []struct {
		threshold float64
		elapsed   time.Duration
		starvedMB int64
		victims   int
	}{
		{0.8, 4900 * time.Millisecond, 0, 0},
		{0.8, 5 * time.Second, 4915, 4},
		{0.5, 5 * time.Second, 3072, 3},
		{1.0, 5 * time.Second, 6144, 6},
	} {
		t.Run(fmt.Sprint(c.threshold, " after ", c.elapsed), func(t *testing.T) {
			s := fullCluster(t, DefaultConfig(), starvesAfter5s(c.threshold)+threeQueues)
			warned := s.after(c.elapsed).Warned
			must.Match(t, "starvation", ptr.Or(s.queue("qa").FairShareStarvation, Resource{}).MemoryMB, c.starvedMB)
			must.Match(t, "victims", len(warned), c.victims)
			for app, count := range tally(warned) {
				must.Match(t, app+" keeps its share", count <= 2, true)
			}
		})
	}
}

func TestMinShareStarvation(t *testing.T) {
	for _, c := range []struct{ unmet, credited []int64 }{
		{[]int64{3072, 2048, 1024, 512}, []int64{3072, 2048, 1024, 0}},
		// Hadoop credits the last with its excess, 512 MB, and not with what remains.
		{[]int64{512, 1024, 2048, 3072}, []int64{512, 1024, 2048, 2560}},
	} {
		s := newCluster(t, DefaultConfig(), `<queue name="q"><minResources>12288 mb, 0 vcores</minResources>
			<minSharePreemptionTimeout>5</minSharePreemptionTimeout></queue>`, res(24576, 24, 0))
		s.submit("holder", "q", 6, small)
		s.submit("other", "other", 18, small)
		s.OfferAll()
		for i, mb := range c.unmet {
			s.submit(fmt.Sprint(i), "q", 1, res(mb, 1, 0))
		}
		must.Match(t, "victims before the timeout", s.after(4*time.Second).Warned, nil)
		must.Match(t, "there are victims after it", len(s.after(time.Second).Warned) > 0, true)
		for i, want := range c.credited {
			must.Match(t, fmt.Sprint("credit ", i), s.apps[fmt.Sprint(i)].minStarved.MemoryMB, want)
		}
	}
}

func TestVictimsAreWarnedThenKilledAndTheirSpaceIsKept(t *testing.T) {
	s := fullCluster(t, DefaultConfig(), starvesAfter5s(0.8)+threeQueues)
	warned := s.after(5 * time.Second).Warned
	must.Match(t, "announced", len(s.Preempting(warned[0].AppID)), tally(warned)[warned[0].AppID])
	must.Contain(t, s.Why("late"), "containers are being preempted for it")
	must.Match(t, "during the wait", s.after(15*time.Second-1), Preemptions{})
	must.Match(t, "after it", s.after(1), Preemptions{Killed: warned})
	for _, victim := range warned {
		s.ask(victim.AppID, 1, small)
		s.vacate(victim)
		must.Match(t, "grants", owners(s.OfferAll()), []string{"late"})
	}
	must.Match(t, "for the last 819 MB, less than a container", s.after(time.Minute), Preemptions{})
}

func TestAVictimThatEndsInTimeIsNotKilled(t *testing.T) {
	s := fullCluster(t, DefaultConfig(), starvesAfter5s(0.5)+threeQueues)
	warned := s.after(5 * time.Second).Warned
	s.vacate(warned[0])
	must.Match(t, "killed", s.after(15*time.Second).Killed, warned[1:])
}

func TestWhatPreventsPreemption(t *testing.T) {
	const protected = "<allowPreemptionFrom>false</allowPreemptionFrom>"
	for name, c := range map[string]struct {
		change func(*Config)
		xml    string
		want   map[string]int
	}{
		"the switch":           {func(c *Config) { c.Preemption = false }, starvesAfter5s(1), nil},
		"no timeout":           {func(*Config) {}, "", nil},
		"use at the threshold": {func(c *Config) { c.UtilizationThreshold = 1 }, starvesAfter5s(1), nil},
		"a protected root":     {func(*Config) {}, starvesAfter5s(1) + `<queue name="root">` + protected + "</queue>", nil},
		"a protected queue":    {func(*Config) {}, starvesAfter5s(1) + `<queue name="develop"><weight>2</weight>` + protected + "</queue>", map[string]int{"sales": 2}},
	} {
		t.Run(name, func(t *testing.T) {
			must.Match(t, "victims", tally(fullCluster(t, configWith(c.change), c.xml).after(time.Hour).Warned), c.want)
		})
	}
}

func TestAMsAreTheLastVictims(t *testing.T) {
	for name, c := range map[string]struct {
		worker  yarn.Resource
		spareIn []string
		want    []bool
	}{
		"a worker on another node": {small, nil, []bool{false}},
		"the AM if no other helps": {res(1024, 0, 0), nil, []bool{true}},
		"unless it is spared":      {res(1024, 0, 0), []string{"root"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newCluster(t, configWith(func(config *Config) { config.SpareAMsIn = c.spareIn }), starvesAfter5s(1), small, c.worker)
			s.submit("first", "a", 0, small)
			must.Succeed(t, s.Restore(Container{ID: "am", AppID: "first", Node: "n1", Resource: small, AM: true}))
			must.Succeed(t, s.Restore(Container{ID: "worker", AppID: "first", Node: "n2", Resource: c.worker}))
			s.submit("second", "b", 1, small)
			var areAMs []bool
			for _, victim := range s.after(5 * time.Second).Warned {
				areAMs = append(areAMs, victim.AM)
			}
			must.Match(t, "whether victims are AMs", areAMs, c.want)
		})
	}
}

// Memory and vcores are far below the utilisation threshold here.
func TestGPUsAloneTriggerPreemption(t *testing.T) {
	for name, c := range map[string]struct {
		xml  string
		want int
	}{
		"for a fair share": {starvesAfter5s(1), 4},
		"for a minimum": {`<queue name="b"><minResources>yarn.io/gpu=6</minResources>
			<minSharePreemptionTimeout>5</minSharePreemptionTimeout></queue>`, 6},
	} {
		t.Run(name, func(t *testing.T) {
			s := newCluster(t, DefaultConfig(), useDRF+c.xml, res(262144, 65, 8))
			s.submit("first", "a", 8, oneGPU)
			s.ask("first", 2, small)
			s.OfferAll()
			s.submit("second", "b", 8, oneGPU)
			warned := s.after(5 * time.Second).Warned
			must.Match(t, "victims", len(warned), c.want)
			s.vacate(warned...)
			s.ask("first", c.want, oneGPU)
			must.Match(t, "grants", tally(s.OfferAll()), map[string]int{"second": c.want})
			must.Match(t, "later", s.after(time.Hour), Preemptions{})
		})
	}
}

func TestAnApplicationWithAllItsGPUsCanStarveForMemory(t *testing.T) {
	s := newCluster(t, DefaultConfig(), useDRF+starvesAfter5s(1), res(16384, 16, 4))
	s.submit("mixed", "a", 1, oneGPU)
	s.submit("large", "b", 14, small)
	s.OfferAll()
	s.ask("mixed", 3, small)
	must.Match(t, "victims", tally(s.after(5*time.Second).Warned), map[string]int{"large": 3})
}
