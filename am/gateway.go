package am

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/am/internal/mailbox"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/contain"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/protocol"
)

// An executor drops its held call when it has something new to report, and calls
// again at once. If it has not within hangUpTimeout, it was probably killed.
const hangUpTimeout = 50 * time.Millisecond

// The list of peers is encrypted for each executor, so each reply holds a copy in
// memory. At most peerReplies are sent at once. One that takes over peerReplyTime
// stops counting, so that a stalled node holds up no others.
const (
	peerReplies   = 32
	peerReplyTime = time.Second
)

var errLeaving = errors.New("this ApplicationMaster is leaving")

// gateway is the executors' side of the AM. It passes their reports to the job,
// and holds each reply until there is a new order, which has been saved.
type gateway struct {
	epoch framework.Epoch
	// now reads the AM's clock, on which the gateway began.
	now    func() time.Time
	began  time.Time
	events *mailbox.Mailbox[job.Event]
	// hungUp is called when an executor drops its call and makes no other.
	hungUp func()
	// open is closed by the first orders. Before them the gateway cannot tell which
	// containers the job owns, so calls wait.
	open, closed chan struct{}
	// replying holds a token for each reply with the peers that is on its way.
	replying chan struct{}

	mu       sync.Mutex
	sessions map[string]*executorSession
	// peers are packed once, however many executors fetch them.
	peers        func() protocol.Verbatim
	peersVersion string
	servers      []string
	// jobStarted is zero while the job cannot tell.
	jobStarted time.Time
	// broadcasts counts the changes to what all executors are told.
	broadcasts int
}

// executorSession is the gateway's state for one container.
type executorSession struct {
	order protocol.Order
	// changed is closed, and replaced, to wake the calls that wait.
	changed chan struct{}
	calls   int
	// probes counts the times that its executor alone was asked to report afresh.
	probes int
	stacks stacksRequest
}

func (s *executorSession) wake() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// probe gives the order a new version, so that the held call returns.
func (s *executorSession) probe() {
	s.probes++
	s.wake()
}

func newGateway(epoch framework.Epoch, now func() time.Time, events *mailbox.Mailbox[job.Event], hungUp func()) *gateway {
	return &gateway{
		epoch: epoch, now: now, began: now(), events: events, hungUp: hungUp,
		open: make(chan struct{}), closed: make(chan struct{}), replying: make(chan struct{}, peerReplies),
		sessions: map[string]*executorSession{}, peers: sync.OnceValue(protocol.Peers{}.Files().Pack),
	}
}

func (g *gateway) route(mux *http.ServeMux, secret []byte) {
	mux.Handle("POST "+protocol.SyncPath, protocol.Serve(secret, g.sync))
	mux.Handle("POST "+protocol.PeersPath, onSecondConnection(protocol.Serve(secret, g.listPeers)))
	mux.Handle("POST "+protocol.StacksPath, onSecondConnection(protocol.Serve(secret, g.takeStacks)))
}

// onSecondConnection is for the calls that an executor makes while its held call takes up its
// first connection. Left open, the second would double the AM's open files.
func onSecondConnection(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		handler(w, r)
	}
}

// publish gives out saved orders. One with no Version disowns its container.
func (g *gateway) publish(ready job.Ready) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.jobStarted = ready.StartedAt
	for container, order := range ready.Orders {
		session := g.sessions[container]
		if session == nil {
			session = &executorSession{changed: make(chan struct{})}
			g.sessions[container] = session
		}
		session.order = order
		session.wake()
		if order.Version == "" {
			delete(g.sessions, container)
		}
	}
	if peers := ready.Peers; peers != nil && peers.Version != g.peersVersion {
		g.peers = sync.OnceValue(peers.Pack)
		g.peersVersion = peers.Version
		g.notifyAll()
	}
	if ready.RollCall {
		g.notifyAll()
	}
	for _, container := range ready.Probes {
		if session := g.sessions[container]; session != nil {
			session.probe()
		}
	}
	if !pace.Closed(g.open) {
		close(g.open)
	}
}

// setServers tells the executors where to look for the next AM.
func (g *gateway) setServers(urls []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.servers = urls
	g.notifyAll()
}

func (g *gateway) notifyAll() {
	g.broadcasts++
	for _, session := range g.sessions {
		session.wake()
	}
}

// close ends the calls that wait. Their executors go on, and look for the next AM.
func (g *gateway) close() { close(g.closed) }

func (g *gateway) awaitOpen(ctx context.Context) error {
	select {
	case <-g.open:
		return nil
	case <-g.closed:
		return errLeaving
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *gateway) sync(ctx context.Context, container string, report protocol.Report) (protocol.Order, error) {
	reported := g.date(container, report)
	if err := g.awaitOpen(ctx); err != nil {
		return protocol.Order{}, err
	}
	call := g.receive(reported)
	poll := time.NewTimer(protocol.PollPeriod)
	defer poll.Stop()
	for leaving := false; ; {
		order, changed := g.orderFor(container)
		switch {
		case order.Version != report.Seen, reported.IsVague():
			return order, nil
		case leaving:
			return protocol.Order{}, errLeaving
		}
		select {
		case <-changed:
		case <-poll.C:
			order, _ = g.orderFor(container) // Its reading of the clock must be fresh.
			return order, nil
		case <-g.closed:
			leaving = true
		case <-ctx.Done():
			time.AfterFunc(hangUpTimeout, contain.Func(ctx, func() { g.checkBack(container, call) }))
			return protocol.Order{}, ctx.Err()
		}
	}
}

// date says when, on the AM's clock, a report that has just come was sent.
func (g *gateway) date(container string, report protocol.Report) job.Reported {
	reported := job.Reported{Container: container, Report: report, Received: g.now()}
	switch timing := report.Timing; {
	case timing == nil:
		reported.Sent = reported.Received
	case timing.Attempt == g.epoch.MasterAttempt:
		reported.Sent = g.began.Add(timing.Uptime)
	}
	return reported
}

// reading is the AM's clock, for an order that is given now.
func (g *gateway) reading() protocol.Reading {
	now := g.now()
	reading := protocol.Reading{Uptime: now.Sub(g.began)}
	if !g.jobStarted.IsZero() {
		reading.JobAge = now.Sub(g.jobStarted)
	}
	return reading
}

// receive passes a report on, and returns the number of the container's call.
func (g *gateway) receive(reported job.Reported) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	session, report := g.sessions[reported.Container], reported.Report
	if session == nil {
		return 0
	}
	g.events.Put(reported)
	if report.Run == session.order.Run && (report.Phase == protocol.Running || report.Exit != nil) {
		session.order.Spec = nil // The executor has it now, and it is most of what a task costs in memory.
	}
	session.calls++
	return session.calls
}

func (g *gateway) checkBack(container string, call int) {
	g.mu.Lock()
	session := g.sessions[container]
	gone := session != nil && session.calls == call
	g.mu.Unlock()
	if gone {
		g.hungUp()
	}
}

func (g *gateway) orderFor(container string) (protocol.Order, <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	session := g.sessions[container]
	if session == nil {
		return protocol.Order{Epoch: g.epoch, Version: string(protocol.Quit), Want: protocol.Quit}, nil
	}
	order := session.order
	order.Epoch = g.epoch
	order.Clock = g.reading()
	order.PeersVersion = g.peersVersion
	order.ServiceURLs = g.servers
	order.ReadStacks = session.stacks.name
	order.Version = fmt.Sprintf("%s.%d", order.Version, g.broadcasts+session.probes)
	return order, session.changed
}

func (g *gateway) listPeers(ctx context.Context, _ string, _ struct{}) (protocol.Verbatim, error) {
	if err := g.awaitOpen(ctx); err != nil {
		return nil, err
	}
	select {
	case g.replying <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	// A request's context ends when its reply has been written.
	sending, release := context.WithTimeout(ctx, peerReplyTime)
	context.AfterFunc(sending, contain.Func(ctx, func() {
		release()
		<-g.replying
	}))
	g.mu.Lock()
	packed := g.peers
	g.mu.Unlock()
	return packed(), nil
}
