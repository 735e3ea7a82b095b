package simulation

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/executor/runstate"
	"github.com/heddle/heddle/internal/protocol"
)

// executor is the production state machine, with simulated commands.
type executor struct {
	*process
	container *container
	secret    []byte
	machine   runstate.Machine
	clock     runstate.Clock
	// command is the present run, from its preparation to its end.
	command *command
	// interrupt abandons the call in flight, for a newer report.
	interrupt context.CancelFunc
	// masterAttempt is that of the last order.
	masterAttempt int
	// peersVersion is that of the last list fetched. Only follow uses it.
	peersVersion string
}

func (w *World) startExecutor(c *container, boot protocol.Boot, secret []byte) {
	e := &executor{process: w.newProcess(c.ID), container: c, secret: secret, interrupt: func() {}}
	c.executor = e
	c.node.executors = append(c.node.executors, e)
	delay := w.between(20*time.Millisecond, 300*time.Millisecond, c.ID)
	w.running.Go(func() {
		if pace.Sleep(e.life, delay) == nil {
			e.follow(boot.MasterURL)
		}
	})
}

// follow trades reports for orders, and looks for the next AM when that fails.
func (e *executor) follow(masterURL string) {
	client, app := &http.Client{Transport: e}, e.container.app
	for serial := int64(1); e.life.Err() == nil; serial++ {
		ctx, cancel := context.WithTimeout(e.life, protocol.PollPeriod+5*time.Second)
		e.mu.Lock()
		report := e.machine.Report()
		report.Serial = serial
		report.Timing = e.clock.Timing(time.Now())
		e.interrupt = cancel
		e.mu.Unlock()
		var order protocol.Order
		err := protocol.Call(ctx, client, masterURL+protocol.SyncPath, e.name, e.secret, report, &order)
		superseded := ctx.Err() == context.Canceled
		cancel()
		if err == nil && e.take(order) {
			e.fetchPeers(client, masterURL, order.PeersVersion)
			continue
		}
		if superseded {
			continue
		}
		if pace.Sleep(e.life, e.between(100*time.Millisecond, time.Second, e.name)) != nil || e.isCut() {
			continue
		}
		found, ended := e.locate(app.config.Framework, app.id)
		if ended {
			e.mu.Lock()
			e.apply(func() runstate.Action { return e.machine.Abandon(time.Now(), math.MaxInt64) })
			e.mu.Unlock()
			return
		}
		masterURL = cmp.Or(found, masterURL)
	}
}

// fetchPeers costs the AM what a real executor's fetch does. Only benchmarks care.
func (e *executor) fetchPeers(client *http.Client, masterURL, version string) {
	if !e.config.Unchecked || version == e.peersVersion {
		return
	}
	if err := protocol.Call(e.life, client, masterURL+protocol.PeersPath, e.name, e.secret, struct{}{}, nil); errors.Is(err, errUnread) {
		e.peersVersion = version
	}
}

func (e *executor) isCut() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.container.node.isCut()
}

func (e *executor) take(order protocol.Order) (accepted bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.machine.Fenced(order) {
		return false
	}
	e.checkOrder(e, order)
	e.clock.Set(order, time.Now())
	e.recordOrder(order.Epoch.MasterAttempt)
	e.masterAttempt = order.Epoch.MasterAttempt
	e.apply(func() runstate.Action { return e.machine.Take(order, time.Now()) })
	return true
}

// apply gives the machine an event, and sets its action going.
func (e *executor) apply(event func() runstate.Action) {
	if e.life.Err() != nil {
		return
	}
	before := e.machine.Report()
	switch action := event().(type) {
	case runstate.Prepare:
		e.command = &command{executor: e, run: action.Run, spec: action.Spec}
		e.command.prepare()
	case runstate.Start:
		e.command.start(action.Spec)
	case runstate.Stop:
		e.command.stop(action.Deadline)
	case runstate.Quit:
		e.exit(0)
	}
	if e.machine.Report() != before {
		e.clock.Watch(e.machine.Report(), time.Now())
		e.interrupt()
	}
}

// die kills the executor, and with it its command.
func (e *executor) die(how string) {
	if e.life.Err() != nil {
		return
	}
	e.exit(137)
	if c := e.command; c != nil && c.live {
		e.checkInterruption(c, how)
		c.end(protocol.Exit{Cause: protocol.Stopped})
	}
}

func (e *executor) exit(status int) {
	e.kill()
	n := e.container.node
	n.executors = slices.DeleteFunc(n.executors, func(other *executor) bool { return other == e })
	e.whenReachable(n, e.name, func() { e.complete(e.container, status, "") })
}
