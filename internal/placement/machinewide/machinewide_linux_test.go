package machinewide

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/gpulock"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/zkstore"
)

func newDevices() []gpulock.Device {
	return []gpulock.Device{gpulock.Device(rand.Text()), gpulock.Device(rand.Text())}
}

func newServer(t *testing.T, devices []gpulock.Device) *GPUs {
	store := must.Get(zkstore.Open(t.Context(), storetest.NewMemory().Connect()))(t)
	return New(gpulock.ClusterOf(rand.Text()), map[string][]gpulock.Device{"node": devices}, ledger.New(store.Ledger()), logrus.New())
}

func run(t *testing.T, g *GPUs) {
	var running sync.WaitGroup
	running.Go(func() { g.Run(t.Context()) })
	t.Cleanup(running.Wait)
}

func leaseOn(indexes ...int) ledger.Lease {
	return ledger.Lease{Node: "node", Container: "container", GPUs: framework.GPUsOf(indexes...)}
}

func TestAReservationIsWholeOrNothing(t *testing.T) {
	devices := newDevices()
	first, second := newServer(t, devices), newServer(t, devices)
	must.Get(first.Reserve(leaseOn(1, 2)))(t)
	_, err := second.Reserve(leaseOn(0), leaseOn(1))
	must.Equal(t, "refused", errors.Is(err, gpulock.ErrHeld), true)
	must.Equal(t, "what the loser has kept", len(first.ForeignHolds()), 0)
	must.Equal(t, "what the winner has", second.ForeignHolds()["node"][0].GPU, 1)
	must.Get(second.Reserve(leaseOn(0, 2)))(t) // GPU 2 is only declared.
}

func TestLocksFollowTheLedger(t *testing.T) {
	devices := newDevices()
	g, ctx := newServer(t, devices), context.Background()
	held := func() [2]bool { return [2]bool{devices[0].LeaseLock().Held(), devices[1].LeaseLock().Held()} }
	written := must.Get(g.Reserve(leaseOn(0)))(t)
	must.Succeed(t, g.ledger.UpdateMachine(ctx, "machine", func(m *ledger.Machine) { m.Hold(leaseOn(1)) }))
	g.settle(ctx)
	must.Equal(t, "with one lease on its way, and one from before a restart", held(), [2]bool{true, true})

	run(t, g)
	written()
	must.Eventually(t, "the lock of a lease that was never written to end", func() bool { return held() == [2]bool{false, true} })
	must.Succeed(t, g.ledger.Sweep(ctx, time.Now(), func(string) bool { return true }))
	must.Eventually(t, "the lock to end with its lease", func() bool { return held() == [2]bool{} })
}

func TestWaitingJobsAreWokenWhenAForeignTaskEnds(t *testing.T) {
	devices := newDevices()
	g := newServer(t, devices)
	foreign := must.Get(devices[1].TaskLock().TryLock("other"))(t)
	must.Equal(t, "foreign holds", len(g.ForeignHolds()["node"]), 1)
	_, err := g.Reserve(leaseOn(1))
	must.Equal(t, "refused", errors.Is(err, gpulock.ErrHeld), true)

	run(t, g)
	freed := g.ledger.WatchFreed(t.Context())
	<-freed // It fires once when it is set.
	foreign.Release()
	<-freed
	must.Equal(t, "foreign holds afterwards", len(g.ForeignHolds()), 0)
}

func TestATaskThatOutlastsItsLeaseForLongHoldsItsGPU(t *testing.T) {
	devices := newDevices()
	g := newServer(t, devices)
	written := must.Get(g.Reserve(leaseOn(0)))(t)
	task := must.Get(devices[0].TaskLock().TryLock(g.cluster))(t)
	must.Equal(t, "holds while it is leased", len(g.ForeignHolds()), 0)
	written()
	g.settle(t.Context())
	must.Equal(t, "holds while it dies", len(g.ForeignHolds()), 0)
	g.unleased[devices[0]] = time.Now().Add(-dyingTime)
	must.Equal(t, "it is a leftover later", g.ForeignHolds()["node"][0].Leftover, true)
	task.Release()
	must.Equal(t, "its end wakes the waiting jobs", g.forgetEnded(), true)
}
