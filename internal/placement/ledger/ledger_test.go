package ledger

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/storetest"
	"github.com/heddle/heddle/zkstore"
)

func newLedger(t *testing.T) Ledger {
	return New(must.Get(zkstore.Open(t.Context(), storetest.NewMemory().Connect()))(t).Ledger())
}

func TestWhatIsInTheWayOfALease(t *testing.T) {
	port := framework.PortsOf(80)
	held := Lease{Application: "a", Role: "r", Container: "c1", Node: "n1", GPUs: 0b11, Ports: port, SharedPorts: port}
	intent := held
	intent.Container = ""
	for _, test := range []struct {
		name         string
		there, added Lease
		want         bool
	}{
		{"other GPUs", held, Lease{Container: "c2", Node: "n1", GPUs: 0b100}, true},
		{"a held GPU", held, Lease{Container: "c2", Node: "n1", GPUs: 0b110}, false},
		{"the same GPU of another node", held, Lease{Container: "c2", Node: "n2", GPUs: 0b1}, true},
		{"a port of another node of the machine", held, Lease{Container: "c2", Node: "n2", Ports: port}, false},
		{"a sibling's shared port there", held, Lease{Application: "a", Role: "r", Index: 1, Container: "c2", Node: "n2", Ports: port, SharedPorts: port}, true},
		{"a sibling's shared port on its node", held, Lease{Application: "a", Role: "r", Index: 1, Container: "c2", Node: "n1", Ports: port, SharedPorts: port}, false},
		{"the container's own lease", held, held, true},
		{"an intent, to a grant", intent, Lease{Container: "c2", Node: "n1", GPUs: 0b1}, true},
		{"an intent, to another intent", intent, Lease{Node: "n1", GPUs: 0b1}, false},
		{"the task's own intent", intent, intent, true},
	} {
		m := Machine{Leases: []Lease{test.there}}
		add := m.Intend
		if test.added.Held() {
			add = m.Hold
		}
		must.Equal(t, "added despite "+test.name, add(test.added), test.want)
	}
}

func TestOfManyWhoRaceForAGPUOneGetsIt(t *testing.T) {
	l := newLedger(t)
	var winners atomic.Int32
	var racers sync.WaitGroup
	for i := range 32 {
		racers.Go(func() {
			won := false
			if err := l.UpdateMachine(t.Context(), "m", func(m *Machine) { won = m.Hold(Lease{Container: fmt.Sprint(i), Node: "m", GPUs: 1}) }); err != nil {
				t.Error(err)
			}
			if won {
				winners.Add(1)
			}
		})
	}
	racers.Wait()
	must.Equal(t, "the racers who got the GPU", winners.Load(), 1)
}

func TestASweepLeavesOnlyWhatIsAlive(t *testing.T) {
	l, now := newLedger(t), time.Now()
	must.Succeed(t, l.UpdateMachine(t.Context(), "m", func(m *Machine) {
		m.Leases = []Lease{{Application: "live", Container: "kept"}, {Application: "ended", Container: "c"}, {Application: "live", Expires: now}}
	}))
	for _, application := range []string{"live", "ended"} {
		must.Succeed(t, l.PutPendingJob(t.Context(), PendingJob{Application: application, Expires: now.Add(time.Hour)}))
	}
	must.Succeed(t, l.Sweep(t.Context(), now, func(application string) bool { return application == "ended" }))
	must.Equal(t, "the leases", must.Get(l.Machines(t.Context()))(t)["m"].Leases, []Lease{{Application: "live", Container: "kept"}})
	must.Equal(t, "the pending jobs", must.Get(l.PendingJobs(t.Context(), now))(t), []PendingJob{{Application: "live", Expires: now.Add(time.Hour)}})
}

func TestAQuarantineEndsWhenLiftedOrOver(t *testing.T) {
	l, now := newLedger(t), time.Now()
	for _, q := range []Quarantine{{Node: "a", GPUs: 0b11}, {Node: "b", Until: now.Add(time.Minute)}} {
		must.Get(l.AddQuarantine(t.Context(), now, q, nil))(t)
	}
	must.Succeed(t, l.LiftQuarantine(t.Context(), "a", 0b01))
	left := must.Get(l.Quarantines(t.Context(), now.Add(time.Minute)))(t)
	must.Equal(t, "what is left", left, []Quarantine{{Node: "a", GPUs: 0b10}})
}

func TestEachQuarantineIsLiftedOnItsOwn(t *testing.T) {
	node, admins := Quarantine{Node: "a"}, Quarantine{Node: "a", GPUs: 0b11}
	first := Quarantine{Node: "a", GPUs: 0b11, Evidence: "c1 ecc", OnTrialIn: "app1"}
	second := Quarantine{Node: "a", GPUs: 0b11, Evidence: "c2 ecc", OnTrialIn: "app2"}
	upheld := Quarantine{Node: "a", GPUs: 0b11, Evidence: "c1 ecc"}
	ctx, now := t.Context(), time.Now()
	for name, test := range map[string]struct {
		change func(Ledger) error
		want   []Quarantine
	}{
		"the node's": {func(l Ledger) error { return l.LiftQuarantine(ctx, "a", 0) }, []Quarantine{admins, first, second}},
		"the GPUs'":  {func(l Ledger) error { return l.LiftQuarantine(ctx, "a", 0b11) }, []Quarantine{node}},
		"a refuted one": {
			func(l Ledger) error { return l.SettleQuarantines(ctx, map[string]Standing{"c1 ecc": Lifted}) }, []Quarantine{node, admins, second},
		},
		"an untested one, when its application ends": {func(l Ledger) error {
			must.Succeed(t, l.SettleQuarantines(ctx, map[string]Standing{"c1 ecc": Upheld}))
			return l.Sweep(ctx, now, func(string) bool { return true })
		}, []Quarantine{node, admins, upheld}},
	} {
		l := newLedger(t)
		for _, q := range []Quarantine{node, admins, first, second} {
			must.Get(l.AddQuarantine(ctx, now, q, nil))(t)
		}
		must.Succeed(t, test.change(l))
		must.Equal(t, "what is left after lifting "+name, must.Get(l.Quarantines(ctx, now))(t), test.want)
	}
}
