package fairscheduler

import (
	"fmt"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/heddle/heddle/internal/embedded/fairscheduler/allocfile"
	"github.com/heddle/heddle/test/support/must"
)

func TestDefaultsAndInheritance(t *testing.T) {
	s := newCluster(t, DefaultConfig(), `
		<queueMaxResourcesDefault>50%</queueMaxResourcesDefault>
		<defaultMinSharePreemptionTimeout>7</defaultMinSharePreemptionTimeout>
		<queue name="p">
			<weight>3</weight><maxRunningApps>4</maxRunningApps>
			<maxChildResources>25%</maxChildResources>
			<maxContainerAllocation>512 mb, 1 vcores</maxContainerAllocation>
			<fairSharePreemptionThreshold>0.75</fairSharePreemptionThreshold>
			<allowPreemptionFrom>false</allowPreemptionFrom>
			<queue name="declared"><allowPreemptionFrom>true</allowPreemptionFrom></queue>
		</queue>`, eightSmall)
	s.submit("a", "p.undeclared", 0, small)
	want := limits{
		policy: allocfile.Fair, maxApps: allocfile.NoAppLimit, maxAMShare: 0.5, maxContainer: amount{MemoryMB: 512, VCores: 1},
		minShareTimeout: 7 * time.Second, fairShareTimeout: allocfile.Never, fairShareThreshold: 0.75,
		protected: true, labels: []string{"*"},
	}
	for name, maximum := range map[string]amount{"root.p.declared": {4096, 4, 0}, "root.p.undeclared": {2048, 2, 0}} {
		q := s.queues[name]
		must.Equal(t, name, q.limits, want, gocmp.AllowUnexported(limits{}))
		must.Match(t, name, []any{q.weight, q.max}, []any{float32(1), maximum})
	}
	s.SetNode(Node{Name: "n2", Capacity: eightSmall})
	must.Match(t, "the maximum in a larger cluster", s.queue("p.undeclared").Max, Resource(res(4096, 4, 0)))
}

func TestAQueueChangesShapeOnlyOnceItIsEmpty(t *testing.T) {
	s := newCluster(t, DefaultConfig(), `<queue name="busy"/><queue name="idle"/><queue name="split"/>`, eightSmall)
	s.submit("a", "busy", 1, small)
	s.submit("b", "split", 1, small)
	s.Reload(allocations(t, `<queue name="split"><queue name="x"/></queue>`))
	s.after(0)
	must.Match(t, "queues", s.queueNames(), []string{"root", "root.busy", "root.split"})
	must.Match(t, "grants", owners(s.OfferAll()), []string{"a", "b"})
	s.RemoveApp("a")
	s.RemoveApp("b")
	s.after(0)
	must.Match(t, "queues", s.queueNames(), []string{"root", "root.split", "root.split.x"})
}

func TestLowerLimitsKillNothing(t *testing.T) {
	s := newCluster(t, DefaultConfig(), "", eightSmall)
	s.submit("a", "q", 4, small)
	s.OfferAll()
	s.Reload(allocations(t, `<queue name="q"><maxResources>vcores=1</maxResources><maxRunningApps>0</maxRunningApps></queue>`))
	s.ask("a", 1, small)
	must.Match(t, "preemptions", s.after(time.Hour), Preemptions{})
	must.Match(t, "grants", s.OfferAll(), nil)
	must.Match(t, "containers", len(s.apps["a"].containers), 4)
}

func TestAnIllegalPolicy(t *testing.T) {
	const illegal = `<queue name="q"><schedulingPolicy>drf</schedulingPolicy></queue>`
	s := newCluster(t, DefaultConfig(), illegal)
	_, err := s.AddApp(App{ID: "a", Queue: "q"}, epoch)
	must.Contain(t, fmt.Sprint(err), "queue root.q cannot be created: its policy is drf")

	s.Reload(allocations(t, `<queue name="q"><schedulingPolicy>fifo</schedulingPolicy></queue>`))
	s.Reload(allocations(t, illegal))
	must.Match(t, "the policy after a reload", s.queue("q").Policy, "FIFO")
}
