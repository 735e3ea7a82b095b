package fairscheduler

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

const threeQueues = `<queue name="develop"><weight>2</weight></queue><queue name="saler"/><queue name="qa"/>`

func TestDivide(t *testing.T) {
	const none = math.MaxInt64
	plain := claim{weight: 1, max: none}
	for name, c := range map[string]struct {
		total  int64
		claims []claim
		want   []int64
	}{
		"the heaviest is rounded up":       {24576, []claim{{2, 0, none}, plain, plain, plain}, []int64{9831, 4915, 4915, 4915}},
		"the sum may exceed the total":     {10, []claim{plain, plain, plain}, []int64{4, 4, 4}},
		"minimums are never scaled down":   {100, []claim{{1, 80, none}, {1, 60, none}}, []int64{80, 60}},
		"no weight gets only its minimum":  {100, []claim{{0, 30, none}, {0, 0, none}, plain}, []int64{30, 0, 70}},
		"a minimum, a weight and a cap":    {100, []claim{{1, 70, none}, {3, 0, none}, {1, 0, 10}}, []int64{70, 23, 7}},
		"maximums can leave some unshared": {100, []claim{{1, 0, 10}, {1, 0, 0}}, []int64{10, 0}},
	} {
		t.Run(name, func(t *testing.T) { must.Match(t, "shares", divide(c.total, c.claims), c.want) })
	}
}

func TestSimulatedShares(t *testing.T) {
	cluster := res(24576, 12, 4)
	fair := []yarn.Resource{res(12288, 0, 0), res(6144, 0, 0), res(6144, 0, 0)}
	drf := []yarn.Resource{res(12288, 6, 2), res(6144, 3, 1), res(6144, 3, 1)}
	for name, c := range map[string]struct {
		policy, active  string
		steady, instant []yarn.Resource
	}{
		"fair divides only memory": {"", "develop saler qa", fair, fair},
		"drf divides every type":   {useDRF, "develop saler qa", drf, drf},
		"fair with qa inactive":    {"", "root.develop saler saler", fair, []yarn.Resource{res(16384, 0, 0), res(8192, 0, 0), {}}},
		"drf with qa inactive":     {useDRF, "develop saler", drf, []yarn.Resource{res(16384, 8, 3), res(8192, 4, 1), {}}},
		"none active":              {useDRF, "", drf, make([]yarn.Resource, 3)},
	} {
		t.Run(name, func(t *testing.T) {
			report := must.Get(Simulate(allocations(t, c.policy+threeQueues), cluster, strings.Fields(c.active)))(t)
			queues := report.Root().ChildQueues.Queues
			for i, q := range []QueueInfo{queues[0], queues[2], queues[1]} {
				must.Match(t, q.Name, []yarn.Resource{yarn.Resource(q.SteadyShare), yarn.Resource(q.FairShare)}, []yarn.Resource{c.steady[i], c.instant[i]})
			}
		})
	}
}

func TestSimulateChecksItsInput(t *testing.T) {
	file := allocations(t, `<queue name="a"><queue name="b"/></queue><queue name="users" type="parent"/>`)
	for active, want := range map[string]string{
		"a.c":       "there is no queue root.a.c; the leaf queues are root.a.b",
		"a":         "queue root.a is a parent",
		"default":   "<nil>",
		"users.ann": "<nil>",
	} {
		_, err := Simulate(file, small, []string{active})
		must.Contain(t, fmt.Sprint(err), want)
	}
	_, err := Simulate(file, res(-1, 1, 0), nil)
	must.Contain(t, fmt.Sprint(err), "a cluster cannot have -1 MB")
}

func TestSharesOfApplications(t *testing.T) {
	for name, c := range map[string]struct {
		policy    string
		sizeBased bool
		want      []int64
	}{
		"are equal, whatever the demand": {"fair", false, []int64{1200, 1200}},
		"go to the oldest under fifo":    {"fifo", false, []int64{2400, 0}},
		"follow log2 of the demand":      {"fair", true, []int64{1000, 1400}},
	} {
		t.Run(name, func(t *testing.T) {
			config := configWith(func(config *Config) { config.SizeBasedWeight = c.sizeBased })
			s := newCluster(t, config, `<queue name="q"><schedulingPolicy>`+c.policy+`</schedulingPolicy></queue>`, res(2400, 8, 0))
			s.submit("old", "q", 1, small)
			s.submit("new", "q", 16, small)
			s.after(0)
			must.Match(t, "MB", []int64{s.apps["old"].share.MemoryMB, s.apps["new"].share.MemoryMB}, c.want)
		})
	}
}
