package service

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/yarn"
)

const (
	// leaseSweepPeriod is the longest that a lease outlives its application when
	// freeing it at once has failed.
	leaseSweepPeriod = 30 * time.Second
	// freeingDuty keeps the freeing of leases, which reads every machine's record,
	// to a fifth of the time. The applications that end meanwhile share a pass.
	freeingDuty = 4
)

// ended holds the applications whose leases are yet to be freed. Their AMs are
// fenced, so none can take a lease after the pass that frees them.
type ended struct {
	mu    sync.Mutex
	ids   map[string]bool
	added chan struct{}
}

func newEnded() *ended { return &ended{ids: map[string]bool{}, added: make(chan struct{}, 1)} }

func (e *ended) add(applicationID string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ids[applicationID] = true
	pace.Nudge(e.added)
}

func (e *ended) take() map[string]bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	ids := e.ids
	e.ids = map[string]bool{}
	return ids
}

// freeLeases frees the leases of applications as they end, until ctx does. It is
// apart from the steps, so that no final status waits for it.
func (c *controller) freeLeases(ctx context.Context) {
	freeing := outage{log: c.log, what: "free an ended application's leases"}
	for await(ctx, c.ended.added) == nil {
		began, ids := time.Now(), c.ended.take()
		err := ledger.New(c.leader.Ledger()).Sweep(ctx, began, func(id string) bool { return ids[id] })
		freeing.note(ctx, err)
		if err != nil {
			for id := range ids {
				c.ended.add(id)
			}
			pace.Pause(ctx, time.Second)
		}
		pace.Pause(ctx, min(freeingDuty*time.Since(began), time.Second))
	}
}

// sweepLeases frees what a leader that died left behind. The Index may lag a
// submission, so only the RM can declare an application dead.
func (c *controller) sweepLeases(ctx context.Context) error {
	verdicts := map[string]bool{}
	var asking error
	err := ledger.New(c.leader.Ledger()).Sweep(ctx, time.Now(), func(id string) bool {
		if c.index.isLive(id) || ledger.IsWaitingKey(id) || asking != nil {
			return false
		}
		if _, asked := verdicts[id]; !asked {
			report, err := c.config.RM.Application(ctx, id)
			verdicts[id] = errors.Is(err, yarn.ErrNotFound) || err == nil && report.State.Ended()
			if errors.Is(err, yarn.ErrUnreachable) {
				asking = err
			}
		}
		return verdicts[id]
	})
	return errors.Join(err, asking)
}
