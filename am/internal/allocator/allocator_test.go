package allocator

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/am/internal/mailbox"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

type emptyCluster struct{}

func (emptyCluster) Snapshot(context.Context) (*capacity.Snapshot, error) {
	return &capacity.Snapshot{}, nil
}

func TestAChangeOfPortsDoesNotReviveAFreedLease(t *testing.T) {
	store := must.Get(zkstore.Open(t.Context(), storetest.NewMemory().Connect()))(t)
	p := New(Config{
		Master: protocol.MasterConfig{Settings: protocol.DefaultSettings()}, Ledger: ledger.New(store.Ledger()),
		Source: emptyCluster{}, Random: rand.New(rand.NewPCG(1, 1)), Events: mailbox.New[job.Event](), Log: logrus.New(),
	})
	var work job.AllocatorWork
	for i, id := range []string{"kept", "freed"} {
		s := job.Allocation{Placement: job.Placement{Host: "node", Rendezvous: 20000 + i}, Container: yarn.Container{ID: id}, StalePorts: framework.PortsOf(20000 + i)}
		must.Succeed(t, p.Ledger.UpdateMachine(t.Context(), "node", func(m *ledger.Machine) {
			m.Hold(ledger.Lease{Container: id, Node: "node", Ports: s.AllPorts()})
		}))
		work.Replacements = append(work.Replacements, job.PortReplacement{TaskRequest: job.TaskRequest{Rendezvous: 1}, Allocation: s})
	}
	work.LeasesToFree = []job.Allocation{work.Replacements[1].Allocation}
	must.Succeed(t, p.do(t.Context(), work))

	machines := must.Get(p.Ledger.Machines(t.Context()))(t)
	if leases := machines["node"].Leases; len(leases) != 1 || leases[0].Container != "kept" || leases[0].Ports.Has(20000) {
		t.Errorf("the leases are %+v, want only that of the kept container, with a new port", leases)
	}
}
