package allocator

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/am/internal/mailbox"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/bubble"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// fixture is an allocator on a cluster that the test may change.
type fixture struct {
	*Allocator
	t       *testing.T
	nodes   []capacity.Node
	queues  yarn.Scheduler
	pending []ledger.PendingJob
	outage  error
	// skew is by how much the server's clock is ahead.
	skew time.Duration
}

func newFixture(t *testing.T, nodes int, seed uint64) *fixture {
	store := must.Get(zkstore.Open(t.Context(), storetest.NewMemory().Connect()))(t)
	log, _ := test.NewNullLogger()
	f, size := &fixture{t: t}, yarn.Resource{MemoryMB: 64 << 10, VCores: 16, GPUs: 4}
	for i := range nodes {
		f.nodes = append(f.nodes, capacity.Node{Node: yarn.Node{Host: host(i), Rack: fmt.Sprint("rack", i/20), State: yarn.NodeRunning, Total: size}, GPUs: 4})
	}
	f.Allocator = New(Config{
		Master: protocol.MasterConfig{Settings: protocol.DefaultSettings()}, Application: "mine", Registration: yarn.Registration{Maximum: size},
		Ledger: ledger.New(store.Ledger()), Source: f, Random: rand.New(rand.NewPCG(seed, 1)), Events: mailbox.New[job.Event](), Log: log,
		Resolve: func(_ context.Context, host string) (string, error) { return host, nil },
	})
	return f
}

func host(i int) string { return fmt.Sprintf("node%04d", i) }

func (f *fixture) Snapshot(context.Context) (*capacity.Snapshot, error) {
	return &capacity.Snapshot{Taken: time.Now().Add(f.skew), Nodes: append([]capacity.Node{}, f.nodes...), Queues: f.queues, PendingJobs: f.pending}, f.outage
}

func (f *fixture) placeAll(batch job.AskBatch) job.AsksProposed {
	defer f.Events.Take()
	return f.place(f.t.Context(), &batch)
}

// lease also waits for the addresses, which on a busy machine may take longer than lookupWait.
func (f *fixture) lease(ctx context.Context, claims []job.Claim) error {
	err := f.Allocator.lease(ctx, claims)
	for err == nil && len(f.unaddressed) > 0 {
		<-f.outbox.Ready
		err = f.Allocator.lease(ctx, nil)
	}
	return err
}

func (f *fixture) leased() (results job.Leased) {
	for _, event := range f.Events.Take() {
		results = append(results, event.(job.Leased)...)
	}
	return results
}

func span(first, last int) framework.PortSet {
	return framework.PortsIn(framework.PortRange{Begin: first, End: last})
}

// samePortRanks are tasks that share three ports, and have one more each for a runtime.
func samePortRanks(count int, shared framework.PortSet) (tasks []job.TaskRequest) {
	resource := framework.Resource{CPUNumber: 1, MemoryMB: 1024, PortDefinitions: framework.PortDefinitions{{Label: "web", Count: 3}}}
	for i := range count {
		tasks = append(tasks, job.TaskRequest{Role: "worker", Index: i, Resource: resource, Rendezvous: 1, SamePort: true, SharedPorts: shared})
	}
	return tasks
}

func claimOn(host string, task job.TaskRequest) job.Claim {
	return job.Claim{TaskRequest: task, Container: yarn.Container{ID: fmt.Sprint(task.Role, task.Index, host), Host: host}}
}

func TestARuntimesPortIsNeverASharedOne(t *testing.T) {
	shared := span(3000, 3002)
	for seed := range uint64(20) {
		f := newFixture(t, 4, seed)
		for i := range f.nodes {
			f.nodes[i].PortRanges = span(3000, 3019)
		}
		for _, p := range f.placeAll(job.AskBatch{New: samePortRanks(4, shared)}) {
			must.Equal(t, "the runtime's ports outside the shared ones", p.Placement.RendezvousPorts().Without(shared).Len(), 1)
		}
	}
}

func TestSharedPortsAreOnesThatEveryNodeCanGive(t *testing.T) {
	for seed := range uint64(20) {
		f := newFixture(t, 3, seed)
		f.nodes[0].PortRanges = span(3000, 3019)
		f.nodes[1].PortRanges = span(3010, 3029)
		f.nodes[2].PortRanges = span(3000, 3029)
		f.nodes[2].Leases = []ledger.Lease{{Application: "theirs", Container: "c", Node: host(2), Ports: span(3010, 3016)}}
		tasks := samePortRanks(3, framework.PortSet{})
		for i, p := range f.placeAll(job.AskBatch{New: tasks}) {
			must.Equal(t, "why a task waits", p.Reason, "")
			// Another role's task comes first, and must leave the shared ports alone.
			other := job.TaskRequest{Role: "other", Index: i, Rendezvous: 5}
			must.Succeed(t, f.lease(t.Context(), []job.Claim{claimOn(p.Placement.Host, other), claimOn(p.Placement.Host, tasks[i])}))
			must.Equal(t, "the ports", f.leased()[1].Placement.Ports.String(), span(3017, 3019).String())
		}
	}
}

func TestARoleWaitsForPortsThatEnoughNodesAllow(t *testing.T) {
	for size, waits := range map[int]bool{2: false, 3: true, 4: false} {
		f := newFixture(t, 3, 1)
		for i, allowed := range []framework.PortSet{span(3000, 3019), span(3000, 3019), span(3017, 3019)} {
			f.nodes[i].PortRanges = allowed
			f.nodes[i].Leases = []ledger.Lease{{Application: "theirs", Container: "c", Node: host(i), Ports: span(3017, 3019)}}
		}
		tasks := samePortRanks(1, framework.PortSet{})
		tasks[0].Rendezvous = 0
		tasks[0].RoleSize = size
		must.Equal(t, fmt.Sprint("whether a role waits that has the size ", size), f.placeAll(job.AskBatch{New: tasks})[0].Placement == nil, waits)
		if waits { // The ledger has no lease on them by the time of the grant.
			must.Succeed(t, f.lease(t.Context(), []job.Claim{claimOn(host(0), tasks[0])}))
			must.Equal(t, "the ports", f.leased()[0].Placement.Ports.String(), "3017-3019")
		}
	}
}

func TestANodeThatDoesNotAllowTheSharedPortsIsNotAsked(t *testing.T) {
	f := newFixture(t, 1, 1)
	f.nodes[0].PortRanges = span(4000, 4019)
	p := f.placeAll(job.AskBatch{New: samePortRanks(1, span(3000, 3002))})[0]
	must.Equal(t, "whether YARN is asked", p.Viable, false)
	must.Contain(t, p.Reason, "unable to give the role's ports 3000-3002")
}

func TestSharedPortsCostEachTaskTheSame(t *testing.T) {
	bytesPerTask := func(tasks int) uint64 {
		f, batch := newFixture(t, tasks, 1), job.AskBatch{Constraints: job.Constraints{Gang: true}, New: samePortRanks(tasks, framework.PortSet{})}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		proposals := f.placeAll(batch)
		runtime.ReadMemStats(&after)
		must.Equal(t, "why the last task waits", proposals[tasks-1].Reason, "")
		return (after.TotalAlloc - before.TotalAlloc) / uint64(tasks)
	}
	if few, many := bytesPerTask(100), bytesPerTask(1000); many > 2*few {
		t.Errorf("a task costs %d bytes among 100, and %d among 1,000", few, many)
	}
}

func TestAGangWithSharedPortsFillsOneRackAfterAnother(t *testing.T) {
	f, racks := newFixture(t, 100, 1), map[string]int{}
	for _, p := range f.placeAll(job.AskBatch{Constraints: job.Constraints{Gang: true}, New: samePortRanks(40, framework.PortSet{})}) {
		racks[p.Placement.Rack]++
	}
	must.Equal(t, "the racks used", len(racks), 2)
}

func TestANameThatHangsHoldsUpOnlyItsOwnNode(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f, giveUp := newFixture(t, 3, 1), make(chan struct{})
		var hanging atomic.Int64
		f.Resolve = func(_ context.Context, name string) (string, error) {
			if name == host(2) {
				return name, nil
			}
			hanging.Add(1)
			<-giveUp
			return "", errors.New("no answer")
		}
		go f.Run(t.Context()) //nolint:errcheck // It ends with the test.
		f.Submit(job.AllocatorWork{Claims: []job.Claim{claimOn(host(0), job.TaskRequest{}), claimOn(host(1), job.TaskRequest{}), claimOn(host(2), job.TaskRequest{})}})
		time.Sleep(time.Second)
		must.Equal(t, "the lookups under way", hanging.Load(), 2)
		first := f.leased()
		must.Equal(t, "what is leased meanwhile", []any{len(first), first[0].IP}, []any{1, host(2)})

		close(giveUp)
		time.Sleep(time.Second)
		rest := f.leased()
		must.Equal(t, "the other answers", len(rest), 2)
		must.Contain(t, rest[0].Refusal, "its address is not known: no answer")
	})
}

func TestNothingIsLeasedOnAnOutdatedSnapshot(t *testing.T) {
	f := newFixture(t, 1, 1)
	f.placeAll(job.AskBatch{})
	f.outdate()
	f.outage = zkstore.ErrUnavailable
	must.Succeed(t, f.lease(t.Context(), []job.Claim{claimOn(host(0), job.TaskRequest{Rendezvous: 1})}))
	result := f.leased()[0]
	must.Equal(t, "whether an outage is blamed", result.Outage, true)
	must.Contain(t, result.Refusal, zkstore.ErrUnavailable.Error())
}

func TestAPlacementCountsTheNodesGPUs(t *testing.T) {
	f := newFixture(t, 1, 1)
	task := job.TaskRequest{Resource: framework.Resource{GPUNumber: 1}}
	must.Succeed(t, f.lease(t.Context(), []job.Claim{claimOn(host(0), task)}))
	must.Equal(t, "the node's GPUs", f.leased()[0].Placement.NodeGPUs, 4)
}

func TestARefusalSaysWhatTheNodeLacks(t *testing.T) {
	f := newFixture(t, 1, 1)
	task := job.TaskRequest{Resource: framework.Resource{GPUNumber: 60}}
	must.Succeed(t, f.lease(t.Context(), []job.Claim{claimOn(host(0), task)}))
	must.Equal(t, "the refusal", f.leased()[0].Refusal, "it has fewer than 60 GPUs")
}

func TestAReviewSeesWhatHasChanged(t *testing.T) {
	same := func(*capacity.Node) {}
	for name, c := range map[string]struct {
		before, after func(*capacity.Node)
		want          job.NodesReviewed
	}{
		"nothing":               {same, same, job.NodesReviewed{}},
		"a node goes":           {same, func(n *capacity.Node) { n.State = yarn.NodeLost }, job.NodesReviewed{}},
		"a node comes":          {func(n *capacity.Node) { n.State = yarn.NodeUnhealthy }, same, job.NodesReviewed{Gained: true}},
		"a node gets a label":   {same, func(n *capacity.Node) { n.Labels = []string{"fast"} }, job.NodesReviewed{Gained: true}},
		"a node gets more GPUs": {same, func(n *capacity.Node) { n.GPUs = 8 }, job.NodesReviewed{Gained: true}},
		"a quarantine ends":     {func(n *capacity.Node) { n.Quarantines = []ledger.Quarantine{{GPUs: 1}} }, same, job.NodesReviewed{Gained: true}},
		"a lease ends":          {func(n *capacity.Node) { n.Leases = []ledger.Lease{{Container: "c"}} }, same, job.NodesReviewed{Freed: true}},
	} {
		f := newFixture(t, 1, 1)
		plain := f.nodes[0]
		c.before(&f.nodes[0])
		f.placeAll(job.AskBatch{})
		f.nodes[0] = plain
		c.after(&f.nodes[0])
		must.Equal(t, name, f.review(t.Context()), c.want)
		must.Equal(t, name+", a second time", f.review(t.Context()), job.NodesReviewed{})
	}
}

func TestLedgerRecordsExpireByTheServersClock(t *testing.T) {
	for _, skew := range []time.Duration{-2 * time.Hour, 2 * time.Hour} {
		bubble.Test(t, func(t *testing.T) {
			f := newFixture(t, 4, 1)
			f.skew = skew
			task := job.TaskRequest{Resource: framework.Resource{CPUNumber: 1, MemoryMB: 128, GPUNumber: 2}}
			node := f.placeAll(job.AskBatch{New: []job.TaskRequest{task}})[0].Placement.Host
			must.Succeed(t, f.post(t.Context(), &job.PendingJob{Missing: []job.GangPart{{TaskRequest: task, Tasks: 1}}}))
			must.Succeed(t, f.quarantine(t.Context(), job.Quarantine{Host: host(0), GPUs: framework.GPUsOf(0)}))

			now := time.Now().Add(skew)
			intent := must.Get(f.Ledger.Machines(t.Context()))(t)[node].Leases[0]
			must.Equal(t, "the intent's life", intent.Expires.Sub(now), f.Master.Settings.WidenAfter+intentMargin)
			pending := must.Get(f.Ledger.PendingJobs(t.Context(), time.Time{}))(t)[0]
			must.Equal(t, "the wait's life", pending.Expires.Sub(now), pendingLife)
			quarantine := must.Get(f.Ledger.Quarantines(t.Context(), time.Time{}))(t)[0]
			must.Equal(t, "the quarantine's life", quarantine.Until.Sub(now), f.Master.Settings.QuarantineFor)
		})
	}
}
