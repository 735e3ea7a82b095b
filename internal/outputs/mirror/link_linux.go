package mirror

import (
	"context"
	"sync"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/protocol"
)

const (
	callTimeout = protocol.PollPeriod + 5*time.Second
	// These pace failed restores, and failed calls. The executor's own link finds the next AM.
	firstRetry   = 20 * time.Millisecond
	longestRetry = time.Second
	// Two clocks drift apart by at most one part in driftShare. A reply that seems later than
	// maxDelayMillis shows that one has been set.
	driftShare     = 5000
	maxDelayMillis = 2000
)

// link keeps the AM told of the Mirror's report, and passes on its orders.
type link struct {
	call func(context.Context, protocol.SaveReport) (protocol.SaveOrder, error)
	// orders holds the latest order that has not been taken.
	orders  chan order
	changed chan struct{}

	mu     sync.Mutex
	report protocol.SaveReport
	serial int64
	epoch  framework.Epoch
	// ahead is how far the AM's clock is ahead of this one, at least, as of comparedAt.
	ahead      int64
	comparedAt time.Time
}

// order is one whose work ends with ctx.
type order struct {
	protocol.SaveOrder
	ctx context.Context
}

func newLink(call func(context.Context, protocol.SaveReport) (protocol.SaveOrder, error)) *link {
	return &link{call: call, orders: make(chan order, 1), changed: make(chan struct{}, 1)}
}

func (l *link) update(change func(*protocol.SaveReport)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.report
	change(&l.report)
	if l.report != before {
		pace.Nudge(l.changed)
	}
}

// hangUpWith marks an order as done, and leaves it to the next connection to say so.
func (l *link) hangUpWith(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.report.Done = id
}

// masterTime converts a time of this machine to epoch milliseconds by the AM's clock.
func (l *link) masterTime(local time.Time) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return local.UnixMilli() + l.ahead
}

// connect keeps calling until disconnect is called.
func (l *link) connect(ctx context.Context) (disconnect func()) {
	ctx, cancel := context.WithCancel(ctx)
	var calling sync.WaitGroup
	calling.Go(func() { l.follow(ctx) })
	return func() {
		cancel()
		calling.Wait()
		select {
		case <-l.orders: // It was for a run that is over.
		default:
		}
	}
}

// follow lets a transfer go on when its round is called off, since the next can use it.
// The transfer ends only with the terms on which it began.
func (l *link) follow(ctx context.Context) {
	next := l.await(ctx)
	for ctx.Err() == nil {
		working, stopWork := context.WithCancel(ctx)
		for first := next; ctx.Err() == nil && sameTerms(first, next); next = l.await(ctx) {
			select {
			case <-l.orders:
			default:
			}
			l.orders <- order{next, working}
			if next.Step == protocol.Go || next.Step == protocol.GiveUp {
				<-ctx.Done()
			}
		}
		stopWork()
	}
}

func sameTerms(a, b protocol.SaveOrder) bool {
	return a.Torn == b.Torn && a.Staging == b.Staging && (a.Step == protocol.GiveUp) == (b.Step == protocol.GiveUp)
}

// await returns the next order, unless ctx ends first.
func (l *link) await(ctx context.Context) protocol.SaveOrder {
	for retry := firstRetry; ctx.Err() == nil; {
		next, isNew, err := l.exchange(ctx)
		if isNew {
			return next
		}
		if err != nil {
			pace.Pause(ctx, retry)
			retry = min(2*retry, longestRetry)
		}
	}
	return protocol.SaveOrder{}
}

// exchange makes one call, which a change of the report cuts short.
func (l *link) exchange(ctx context.Context) (next protocol.SaveOrder, isNew bool, err error) {
	report := l.nextReport()
	idle := report.Alone && report.State == protocol.Writing && !report.Dirty && report.Done == report.Seen
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	answered := make(chan error, 1)
	if !idle {
		go func() {
			var err error
			next, err = l.call(call, report)
			answered <- err
		}()
	}
	select {
	case err = <-answered:
		return next, err == nil && l.accept(next), err
	case <-l.changed:
	case <-ctx.Done():
	}
	cancel()
	if !idle {
		<-answered
	}
	return protocol.SaveOrder{}, false, nil
}

func (l *link) nextReport() protocol.SaveReport {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.changed:
	default:
	}
	l.serial++
	report := l.report
	report.Serial = l.serial
	return report
}

// accept reports whether an order is new, for this run, and from the present AM.
func (l *link) accept(next protocol.SaveOrder) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if next.ID == "" || next.ID == l.report.Seen {
		return false
	}
	l.report.Seen = next.ID
	if next.Epoch.Compare(l.epoch) < 0 {
		return false
	}
	// The quickest reply gives the best bound, until the clocks may have drifted or been set.
	ahead := next.Now - time.Now().UnixMilli()
	drift := time.Since(l.comparedAt).Milliseconds() / driftShare
	if ahead >= l.ahead-drift || ahead < l.ahead-maxDelayMillis || next.Epoch != l.epoch {
		l.ahead = ahead
		l.comparedAt = time.Now()
	}
	l.epoch = next.Epoch
	return next.Run == l.report.Run
}
