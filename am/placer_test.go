package am

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

func TestAChangeOfPortsDoesNotReviveAFreedLease(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	store, err := zkstore.Open(t.Context(), storetest.NewMemory().Connect())
	must(err)
	p := &Allocator{
		config: protocol.MasterConfig{Settings: protocol.DefaultSettings()}, ledger: ledger.New(store.Ledger()),
		random: rand.New(rand.NewPCG(1, 1)), events: newMailbox[Event](), log: logrus.New(),
		last: &capacity.Snapshot{}, lastAt: time.Now(),
	}
	var work AllocatorWork
	for i, id := range []string{"kept", "freed"} {
		s := Allocation{Placement: Placement{Host: "node", Rendezvous: 20000 + i}, Container: yarn.Container{ID: id}, StalePorts: framework.PortsOf(20000 + i)}
		must(p.ledger.UpdateMachine(t.Context(), "node", func(m *ledger.Machine) {
			m.Hold(ledger.Lease{Container: id, Node: "node", Ports: s.AllPorts()})
		}))
		work.Replacements = append(work.Replacements, PortReplacement{Allocation: s})
	}
	work.Frees = []Allocation{work.Replacements[1].Allocation}
	must(p.do(t.Context(), work))

	machines, err := p.ledger.Machines(t.Context())
	must(err)
	if leases := machines["node"].Leases; len(leases) != 1 || leases[0].Container != "kept" || leases[0].Ports.Has(20000) {
		t.Errorf("the leases are %+v, want only that of the kept container, with a new port", leases)
	}
}
