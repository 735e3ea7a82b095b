package fairscheduler

import (
	"fmt"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

var eightSmall = res(8192, 8, 0)

func TestContainersPerHeartbeat(t *testing.T) {
	upTo := func(maxAssign int) func(*Config) {
		return func(c *Config) {
			c.AssignMultiple = true
			c.DynamicMaxAssign = false
			c.MaxAssign = maxAssign
		}
	}
	for name, c := range map[string]struct {
		change func(*Config)
		want   int
	}{
		"one by default":           {func(*Config) {}, 1},
		"just over half":           {func(c *Config) { c.AssignMultiple = true }, 5},
		"up to max.assign":         {upTo(3), 3},
		"until the node is full":   {upTo(DefaultConfig().MaxAssign), 8},
		"max.assign 0 is no limit": {upTo(0), 8},
	} {
		t.Run(name, func(t *testing.T) {
			s := newCluster(t, configWith(c.change), "", eightSmall)
			s.submit("a", "q", 20, small)
			must.Match(t, "grants", len(s.Offer("n1")), c.want)
		})
	}
}

func TestOrderOfService(t *testing.T) {
	const fifo = "<schedulingPolicy>fifo</schedulingPolicy>"
	for name, c := range map[string]struct {
		xml, queueOfB string
		sizeOfB       yarn.Resource
		want          string
	}{
		"by weight":          {`<queue name="a"><weight>2</weight></queue>`, "b", small, "abaabaab"},
		"the needy first":    {`<queue name="b"><minResources>3072 mb, 0 vcores</minResources></queue>`, "b", small, "bbbaaaab"},
		"no weight last":     {`<queue name="a"><weight>0</weight></queue>`, "b", small, "bbbbbbaa"},
		"oldest first":       {`<queue name="a">` + fifo + `</queue>`, "a", small, "aaaaaabb"},
		"fair ignores GPUs":  {"", "b", res(1024, 1, 1), "abababab"},
		"drf counts GPUs":    {useDRF, "b", res(1024, 1, 2), "abaaabaa"},
		"a maximum binds":    {`<queue name="a"><maxResources>vcores=2</maxResources></queue>`, "b", small, "ababbbbb"},
		"so does a parent's": {`<queue name="p"><maxResources>vcores=2</maxResources><queue name="b"/></queue>`, "p.b", small, "ababaaaa"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newCluster(t, DefaultConfig(), c.xml, res(16384, 16, 8))
			s.submit("a", "a", 6, small)
			s.submit("b", c.queueOfB, 6, c.sizeOfB)
			must.Match(t, "order", strings.Join(owners(s.OfferAll())[:8], ""), c.want)
		})
	}
}

func TestAsksThatCouldNeverBeGranted(t *testing.T) {
	for want, c := range map[string]struct {
		setting string
		ask     Ask
	}{
		"exceeds the largest node, which has 2 GPUs":       {"", askFor(1, res(1, 1, 3))},
		"exceeds the maxResources of queue root.q, 0 GPUs": {"<maxResources>9999 mb, 9 vcores</maxResources>", askFor(1, oneGPU)},
		"exceeds the maxContainerAllocation of queue":      {"<maxContainerAllocation>vcores=1</maxContainerAllocation>", askFor(1, res(1, 2, 0))},
		"each amount must be from 0":                       {"", askFor(1, res(-1, 1, 0))},
		`may not use nodes labelled "x"`:                   {"<accessibleNodeLabels>y</accessibleNodeLabels>", Ask{Ask: yarn.Ask{Label: new("x")}}},
	} {
		s := newCluster(t, DefaultConfig(), `<queue name="q">`+c.setting+"</queue>", res(8192, 8, 2))
		s.submit("a", "q", 0, small)
		must.Contain(t, fmt.Sprint(s.AddAsk("a", c.ask)), want)
		must.Match(t, "open asks", s.App("a").Asks, 0)
	}
}

func TestMemoryIsRoundedUp(t *testing.T) {
	s := newCluster(t, DefaultConfig(), "", eightSmall)
	s.submit("a", "q", 1, res(129, 1, 0))
	must.Match(t, "size", s.OfferAll()[0].Resource, res(256, 1, 0))
}

func TestAMShare(t *testing.T) {
	for share, want := range map[string]int{"0.25": 2, "0.5": 4, "-1": 8, "0": 0} {
		s := newCluster(t, DefaultConfig(), useDRF+`<queue name="q"><maxAMShare>`+share+"</maxAMShare></queue>", res(16384, 16, 0))
		s.submit("halves the share of q", "other", 0, small)
		for i := range 8 {
			s.submit(fmt.Sprint(i), "q", 0, small)
			must.Succeed(t, s.AddAsk(fmt.Sprint(i), Ask{Ask: yarn.Ask{Resource: small}, AM: true}))
		}
		must.Match(t, "AMs at a share of "+share, len(s.OfferAll()), want)
		if want < 8 {
			must.Contain(t, s.Why("7"), "queue root.q is at its maxAMShare of "+share)
		}
	}
}

func TestWhereAnAskGoes(t *testing.T) {
	for name, c := range map[string]struct {
		ask yarn.Ask
		// want is the node that answers, in turns of n1, n2, n3, and at which offer.
		want string
	}{
		"anywhere never waits":       {yarn.Ask{}, "n1 at 1"},
		"a label":                    {yarn.Ask{Label: new("x")}, "n3 at 3"},
		"a strict host":              {yarn.Ask{Hosts: []yarn.Host{{Name: "n2"}}}, "n2 at 2"},
		"a strict host that is away": {yarn.Ask{Hosts: []yarn.Host{{Name: "n9"}}}, "nowhere"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newCluster(t, DefaultConfig(), "", small, small)
			s.SetNode(Node{Name: "n3", Capacity: small, Label: "x"})
			s.submit("a", "q", 0, small)
			c.ask.Resource = small
			must.Succeed(t, s.AddAsk("a", Ask{Ask: c.ask}))
			got := "nowhere"
			for i := range 20 {
				for _, granted := range s.Offer(fmt.Sprint("n", 1+i%3)) {
					got = fmt.Sprint(granted.Node, " at ", i+1)
				}
			}
			must.Match(t, "grant", got, c.want)
		})
	}
}

func TestAReservationGathersRoomForALargeAsk(t *testing.T) {
	s := newCluster(t, DefaultConfig(), "", eightSmall)
	s.submit("stream", "a", 100, small)
	running := s.OfferAll()
	s.submit("large", "b", 1, res(3072, 3, 0))
	for _, c := range running[:2] {
		s.vacate(c)
		must.Match(t, "grants while it gathers", s.OfferAll(), nil)
	}
	must.Match(t, "reserved", s.queue("b").Reserved, Resource(res(3072, 3, 0)))
	must.Contain(t, s.Why("stream"), "node n1 is reserved for large of queue root.b")
	s.vacate(running[2])
	must.Match(t, "grants", owners(s.OfferAll()), []string{"large"})
}

func TestReservableNodes(t *testing.T) {
	s := newCluster(t, configWith(func(c *Config) { c.ReservableNodes = 0.5 }), "", small, small, small)
	s.submit("first", "a", 3, small)
	s.OfferAll()
	s.submit("second", "b", 3, small)
	s.OfferAll()
	must.Match(t, "reserved nodes", s.App("second").ReservedNodes, 2)
	s.Reload(allocations(t, `<queue name="b"><maxResources>vcores=0</maxResources></queue>`))
	s.OfferAll()
	must.Match(t, "reserved nodes once its queue may not use them", s.App("second").ReservedNodes, 0)
}

func TestBackfill(t *testing.T) {
	for backfill, want := range map[bool]int{false: 0, true: 4} {
		s := newCluster(t, configWith(func(c *Config) { c.Backfill = backfill }), "", res(8192, 8, 1))
		s.submit("has the GPU", "a", 1, oneGPU)
		s.OfferAll()
		s.submit("wants it", "b", 1, oneGPU)
		s.OfferAll()
		s.submit("needs none", "c", 8, small)
		must.Match(t, "grants", len(s.OfferAll()), want)
	}
}

func TestAReleasedContainerFillsItsNodeUntilItLeaves(t *testing.T) {
	s := newCluster(t, DefaultConfig(), "", small)
	s.submit("a", "q", 2, small)
	first := s.OfferAll()[0]
	s.Release(first.ID)
	must.Match(t, "usage", s.queue("q").Used, Resource{})
	must.Match(t, "grants", s.OfferAll(), nil)
	s.vacate(first)
	must.Match(t, "grants", owners(s.OfferAll()), []string{"a"})
}

func TestWhyAndHeadroomAtAMaximum(t *testing.T) {
	s := newCluster(t, DefaultConfig(), `<queue name="p"><maxResources>vcores=2</maxResources><queue name="q"/></queue>`, eightSmall)
	s.submit("a", "p.q", 3, small)
	must.Match(t, "why, with room to spare", s.Why("a"), "")
	s.OfferAll()
	must.Match(t, "why", s.Why("a"), "queue root.p is at its maxResources: it may hold 2 vcores, it holds 2 vcores, and the next container needs 1 vcore")
	must.Match(t, "headroom", s.Headroom("a"), res(6144, 0, 0))
	s.submit("b", "p.q", 1, res(1024, 3, 0))
	must.Contain(t, s.Why("b"), "a container of 3 vcores can never start")
}
