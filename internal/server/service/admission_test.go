package service_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/yarn"
)

// fakeCluster is one node with four GPUs, of which a test says how many are in use.
type fakeCluster struct {
	mu      sync.Mutex
	used    int64
	failure error
	delay   time.Duration
	reads   int
}

func (c *fakeCluster) Snapshot(context.Context) (*capacity.Snapshot, error) {
	c.mu.Lock()
	c.reads++
	node := yarn.Node{Host: "node", State: yarn.NodeRunning, Total: yarn.Resource{MemoryMB: 1 << 20, VCores: 1000, GPUs: 4}, Used: yarn.Resource{GPUs: c.used}}
	snapshot, err, delay := &capacity.Snapshot{Taken: time.Now(), Nodes: []capacity.Node{{Node: node, GPUs: 4}}}, c.failure, c.delay
	c.mu.Unlock()
	time.Sleep(delay)
	return snapshot, err
}

func (c *fakeCluster) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
}

func (w *world) withCluster(used int64) *fakeCluster {
	c := &fakeCluster{used: used}
	w.config.Capacity = c
	return c
}

func gangOf(tasks int) edit {
	return func(d *framework.Descriptor) {
		d.Platform.GangAllocation = true
		d.TaskRoles["worker"].TaskNumber = tasks
		d.TaskRoles["worker"].TaskService.Resource.GPUNumber = 1
	}
}

func (w *world) requireHeld(name, reason string) {
	w.Helper()
	status := w.requireState(name, framework.FrameworkWaiting)
	must.Contain(w, status.WaitingReason, reason)
	must.Match(w, "application of "+name, status.ApplicationID, nil)
}

func TestAJobWaitsWithoutAnApplicationUntilItFits(t *testing.T) {
	simulate(t, func(w *world) {
		cluster := w.withCluster(4)
		w.start()
		for _, name := range []string{"job", "stopped", "deleted", "edited"} {
			w.put(name, gangOf(2))
			w.requireHeld(name, "lacks 1 free GPU")
			w.wait(time.Millisecond)
		}
		w.put("stopped", gangOf(2), stopped)
		w.requireExit("stopped", framework.ExitAppStopFrameworkRequested)
		w.delete("deleted")
		w.requireGone("deleted")
		w.requireSubmissions(0)
		w.put("edited")
		w.requireState("edited", framework.ApplicationWaiting)

		cluster.change(func() { cluster.used = 0 })
		must.Succeed(w, ledger.New(w.store.Ledger()).SignalFreed(w.Context()))
		w.wait(prompt)
		must.Match(w, "reason", w.requireState("job", framework.ApplicationWaiting).WaitingReason, "")
		w.requireSubmissions(2)

		w.wait(time.Second)
		var reads int
		cluster.change(func() { reads = cluster.reads })
		w.wait(time.Minute)
		cluster.change(func() { must.Match(w, "reads of the cluster while no job waits", cluster.reads-reads, 0) })
	})
}

func TestARetryWaitsForRoomToo(t *testing.T) {
	simulate(t, func(w *world) {
		cluster := w.withCluster(0)
		w.start()
		w.put("job", gangOf(2), retries(false, 1))
		m := w.startMaster("job")
		cluster.change(func() { cluster.used = 3 })
		m.finish(1)
		w.requireHeld("job", "only 1 of the 2 have room")
		cluster.change(func() { cluster.used = 0 })
		w.wait(time.Second)
		must.Match(w, "retries", w.requireState("job", framework.ApplicationWaiting).RetryState.RetriedCount, 1)
	})
}

func TestANewLeaderPromisesNoRoomTwiceAndKeepsTheOrder(t *testing.T) {
	simulate(t, func(w *world) {
		w.withCluster(0)
		first := w.start()
		for _, name := range []string{"z-admitted", "y-older", "a-younger"} {
			w.put(name, gangOf(3))
			w.wait(time.Millisecond)
		}
		first.crash()
		w.start()
		w.wait(5 * time.Second)
		w.requireSubmissions(1)
		w.rm.change(*w.status("z-admitted").ApplicationID, func(a *application) { a.State = yarn.ApplicationKilled })
		w.wait(2 * time.Second)
		w.requireState("y-older", framework.ApplicationWaiting)
		w.requireHeld("a-younger", "only 1 of the 3 have room")
	})
}

func TestTheClusterIsReadWhileTheRMGivesAnID(t *testing.T) {
	simulate(t, func(w *world) {
		const trip = 100 * time.Millisecond
		w.withCluster(0).delay = trip
		w.rm.inject(func(_ context.Context, method string, do func() error) error {
			if method == "NewApplication" {
				time.Sleep(trip)
			}
			return do()
		})
		w.start()
		w.wait(time.Second)
		w.put("job")
		w.wait(trip)
		w.requireSubmissions(1)
	})
}

func TestAClusterThatCannotBeReadHoldsNoJobForEver(t *testing.T) {
	simulate(t, func(w *world) {
		w.withCluster(0).failure = errors.New("a ledger record is damaged")
		w.start()
		w.put("first")
		w.put("second")
		w.requireHeld("first", "a ledger record is damaged")
		w.until("the submissions", func() bool { return len(w.rm.submissions()) == 2 })
	})
}

func TestAGangAllocationThatCanNeverStartTimesOut(t *testing.T) {
	simulate(t, func(w *world) {
		w.withCluster(4)
		w.start()
		w.put("never", gangOf(5))
		w.put("queued", gangOf(4))
		w.wait(w.config.Master.Settings.GangTimeout - time.Second)
		w.requireHeld("never", "it can never start")
		w.wait(3 * time.Second)
		must.Contain(w, *w.requireExit("never", framework.ExitAMGangAllocationTimeout).ExitDiagnostics, "it can never start")
		w.requireHeld("queued", "lacks 1 free GPU")
		w.requireSubmissions(0)
	})
}

func TestWaitingJobsAreStoredOnlyAsTheirReasonsChange(t *testing.T) {
	simulate(t, func(w *world) {
		const jobs = 100
		cluster := w.withCluster(4)
		w.config.Master.Settings.StarvedAfter = time.Hour
		s := w.start()
		for i := range jobs {
			w.put(fmt.Sprint("job", i), gangOf(4))
		}
		w.wait(10 * time.Second)
		var writes atomic.Int64
		s.backend.Inject(func(_ context.Context, call storetest.Call) error {
			if len(call.Ops) > 0 {
				writes.Add(1)
			}
			return call.Do()
		})
		w.wait(20 * time.Second)
		must.Match(w, "writes while nothing changes", writes.Load(), 0)

		cluster.change(func() { cluster.used = 2 })
		w.wait(time.Second)
		if n := writes.Load(); n == 0 || n > jobs*2/3 {
			w.Errorf("%d reasons were stored in a second, want some but not all", n)
		}
		must.Contain(w, s.WaitingReason(new(must.Get(w.store.Record(w.Context(), "job99"))(w))), "only 2 of the 4")
		w.wait(time.Minute)
		must.Match(w, "writes in all", writes.Load(), jobs)
	})
}
