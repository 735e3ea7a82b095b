package executor

import (
	"cmp"
	"context"
	"math"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/executor/runstate"
	"github.com/heddle/heddle/internal/protocol"
)

// event changes the state machine.
type event func(*runstate.Machine) runstate.Action

// executor connects the state machine to the AM and to the present run.
type executor struct {
	*container
	// changed has a value when the report may differ from the one last sent.
	changed chan struct{}
	// done is closed when the machine says Quit.
	done chan struct{}
	quit func()
	logs liveLogs

	mu      sync.Mutex
	machine runstate.Machine
	clock   runstate.Clock
	run     *run
	recipe  recipeDelivery
}

func newExecutor(c *container) *executor {
	e := &executor{container: c, changed: make(chan struct{}, 1), done: make(chan struct{})}
	e.quit = sync.OnceFunc(func() { close(e.done) })
	return e
}

// serve returns the exit status, once no process of the task is left.
func (e *executor) serve(signals <-chan os.Signal) int {
	finishLogs := e.offerLogs()
	defer finishLogs()
	defer e.close()
	ctx, disconnect := context.WithCancel(context.Background())
	defer disconnect()
	ended := make(chan bool, 1)
	go func() { ended <- e.link.follow(ctx, e) }()
	go e.peers.keepCurrent(ctx)
	go e.link.keepTokensFresh(ctx)
	go e.followStandbys(ctx)

	select {
	case <-e.done:
		disconnect()
		if !<-ended {
			e.link.sendFinalReport(e.report())
		}
		return 0
	case <-ended:
		e.log.Info("The application has ended")
		e.abandon()
		return 0
	case received := <-signals:
		// YARN is stopping the container, and tells the AM why. Stop reporting first, or the AM would
		// take the command's exit for a failure of its own.
		disconnect()
		<-ended
		e.log.Infof("Stopping on signal: %v", received)
		e.abandon()
		number, _ := received.(syscall.Signal)
		return 128 + int(number)
	}
}

func (e *executor) abandon() {
	longest := time.Duration(math.MaxInt64)
	if e.link.deleted() {
		longest = deletedGrace
	}
	e.apply(func(m *runstate.Machine) runstate.Action { return m.Abandon(time.Now(), longest) })
	<-e.done
}

// apply gives the machine an event and sets its action going. It never blocks.
func (e *executor) apply(change event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	before := e.machine.Report()
	switch action := change(&e.machine).(type) {
	case runstate.Prepare:
		e.serveLogs(action.Spec)
		e.run = newRun(e.container, action.Run, e.apply)
		go e.run.execute(action.Spec)
	case runstate.Start:
		e.run.starts <- action.Spec
		return // The AM hears how the start went, and need not hear that it is next.
	case runstate.Stop:
		e.run.stop(action)
	case runstate.Quit:
		e.quit()
	}
	if e.run != nil && e.machine.Disowned() {
		e.run.disown()
	}
	if e.machine.Report() != before {
		e.clock.Watch(e.machine.Report(), time.Now())
		pace.Nudge(e.changed)
	}
}

func (e *executor) report() protocol.Report {
	e.mu.Lock()
	defer e.mu.Unlock()
	select {
	case <-e.changed:
	default:
	}
	report := e.machine.Report()
	report.PID = cmp.Or(report.Standby.PID, report.PID)
	report.Standby.Recipe = e.recipe.due(report)
	report.LogPort = e.logs.source.Load().Port()
	report.Timing = e.clock.Timing(time.Now())
	return report
}

func (e *executor) take(order protocol.Order) (accepted bool) {
	e.apply(func(m *runstate.Machine) runstate.Action {
		accepted = !m.Fenced(order)
		if accepted {
			e.clock.Set(order, time.Now())
			e.peers.want(order.PeersVersion)
			e.recipe.answered(order.Epoch)
		}
		if accepted && order.Spec != nil {
			e.standbys.Offer(order.Spec.Standby.Recipe)
		}
		return m.Take(order, time.Now())
	})
	return accepted
}
