package runstate

import (
	"flag"
	"os"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line may name another.
	_ = flag.Set("rapid.checks", "2000")
	os.Exit(m.Run())
}

// world plays the executor around a Machine, and checks each action that it is given.
type world struct {
	*rapid.T
	machine Machine
	now     time.Time

	// run is the latest to be prepared. Its phase is empty once it is cleared.
	run      int
	phase    protocol.Phase
	starting bool
	deadline time.Time
	quit     bool

	// wanted is the order that should win in the end.
	wanted protocol.Order
	epoch  int
}

func (w *world) perform(action Action) {
	switch action := action.(type) {
	case Prepare:
		if w.phase != "" || action.Run <= w.run || w.wanted.Want == protocol.Quit {
			w.Fatalf("run %d is prepared while run %d is %q, under %+v", action.Run, w.run, w.phase, w.wanted)
		}
		w.run = action.Run
		w.phase = protocol.Preparing
	case Start:
		if w.phase != protocol.Prepared || w.starting || !w.deadline.IsZero() || w.wanted.Want != protocol.Start || w.wanted.Run != w.run {
			w.Fatalf("run %d is started while %q, under %+v", w.run, w.phase, w.wanted)
		}
		w.starting = true
	case Stop:
		if w.phase == "" || w.phase == protocol.Saving || !w.deadline.IsZero() && !action.Deadline.Before(w.deadline) {
			w.Fatalf("a needless %+v", action)
		}
		w.deadline = action.Deadline
	case Quit:
		if w.phase != "" || w.wanted.Want != protocol.Quit {
			w.Fatalf("it quits while run %d is %q, under %+v", w.run, w.phase, w.wanted)
		}
		w.quit = true
	}
}

// order gives any order at all, as late messages and old AMs might.
func (w *world) order(t *rapid.T) {
	w.now = w.now.Add(time.Second)
	order := protocol.Order{
		Epoch:   framework.Epoch{MasterAttempt: max(w.epoch+rapid.IntRange(-1, 1).Draw(t, "epoch"), 0)},
		Version: strconv.FormatInt(w.now.Unix(), 10),
		Run:     max(w.wanted.Run+rapid.IntRange(-1, 1).Draw(t, "run"), 0),
		Want:    rapid.SampledFrom([]protocol.Want{protocol.Start, protocol.Prepare, protocol.Start, protocol.Stop, protocol.Quit}).Draw(t, "want"),
		Grace:   time.Duration(rapid.IntRange(0, 9).Draw(t, "grace")) * time.Second,
		Spec:    &protocol.Spec{},
	}
	fenced, before := order.Epoch.MasterAttempt < w.epoch, w.machine.Report()
	if !fenced {
		w.epoch = order.Epoch.MasterAttempt
		if order.Want == protocol.Quit || w.wanted.Want != protocol.Quit && order.Run >= w.wanted.Run {
			w.wanted = order
		}
	}
	action := w.machine.Take(order, w.now)
	if after := w.machine.Report(); fenced && (action != nil || after != before) || !fenced && after.Seen != order.Version {
		t.Fatalf("%+v (fenced: %v) led to %+v and %+v", order, fenced, action, after)
	}
	w.perform(action)
}

// advance lets the run take its next step, if it has one that needs no order.
func (w *world) advance(mayFinish bool) bool {
	switch {
	case w.phase == protocol.Exited:
		w.phase = ""
		w.starting = false
		w.deadline = time.Time{}
		w.perform(w.machine.Cleared())
	case w.phase == protocol.Preparing:
		w.phase = protocol.Prepared
		w.perform(w.machine.Prepared(""))
	case w.phase == protocol.Prepared && w.starting:
		w.phase = protocol.Running
		w.perform(w.machine.Started(1))
	case w.phase == protocol.Running && mayFinish && rapid.Bool().Draw(w.T, "saves"):
		w.phase = protocol.Saving
		w.perform(w.machine.Saving(protocol.Exit{}))
	case !w.deadline.IsZero(), w.phase == protocol.Saving, w.phase == protocol.Running && mayFinish:
		w.phase = protocol.Exited
		w.perform(w.machine.Exited(protocol.Exit{}))
	default:
		return false
	}
	return true
}

func TestAnyOrdersAreFollowedSafelyAndToTheEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{T: t, run: -1, now: time.Unix(1, 0)}
		last := w.machine.Report()
		t.Repeat(map[string]func(*rapid.T){
			"order":   w.order,
			"advance": func(*rapid.T) { w.advance(true) },
			"": func(t *rapid.T) {
				report := w.machine.Report()
				if report.Run < last.Run {
					t.Fatalf("%+v follows %+v", report, last)
				}
				last = report
			},
		})
		for w.advance(false) {
			continue
		}
		report := w.machine.Report()
		reached := map[protocol.Want]bool{
			"":               report.Phase == protocol.Idle,
			protocol.Prepare: report.Run == w.wanted.Run && report.Phase != protocol.Preparing,
			protocol.Start:   report.Run == w.wanted.Run && (report.Phase == protocol.Running || report.Phase == protocol.Exited),
			protocol.Stop:    report.Run == w.wanted.Run && report.Phase == protocol.Exited,
			protocol.Quit:    w.quit,
		}
		if !reached[w.wanted.Want] {
			t.Fatalf("under %+v it rests at %+v", w.wanted, report)
		}
	})
}

func TestHealthCheckIsBlamedOnlyForAStopOfItsOwn(t *testing.T) {
	now := time.Unix(1, 0)
	for want, orderedFirst := range map[protocol.Cause]bool{protocol.Unhealthy: false, protocol.Stopped: true} {
		var m Machine
		m.Take(protocol.Order{Want: protocol.Start, Spec: &protocol.Spec{}}, now)
		m.Prepared("")
		m.Started(1)
		if orderedFirst {
			m.Take(protocol.Order{Want: protocol.Stop}, now)
		}
		m.FailedHealthCheck("sick", now)
		m.Exited(protocol.Exit{Cause: protocol.Stopped})
		must.Equal(t, "the cause", m.Report().Exit.Cause, want)
	}
}
