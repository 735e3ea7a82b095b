package am

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/zkstore"
)

// transitionQueue feeds events to the job, saves what it decides, and only then
// acts on it.
//
// One save is under way at a time. The job goes on deciding meanwhile, and all
// that gathers is the next save. So the busier the job, the larger the batches.
type transitionQueue struct {
	job    *Job
	events *mailbox[Event]
	writer *zkstore.Writer
	// act must not block.
	act func(Ready)
	log logrus.FieldLogger
}

func (q *transitionQueue) run(ctx context.Context) error {
	saved, saving := make(chan error, 1), false
	var commits sync.WaitGroup
	defer commits.Wait()
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-q.events.ready:
		case <-alarm.C:
		case err := <-saved:
			saving = false
			if err != nil {
				return fmt.Errorf("save the status: %w", err)
			}
		}
		q.job.Step(time.Now(), q.events.take()...)
		if !saving {
			q.job.stalls.saveEnded()
			if out := q.job.Ready(); out.SavesNothing() {
				q.act(out)
			} else {
				saving = true
				q.job.stalls.saveBegan(time.Now())
				commits.Go(func() { saved <- q.commit(ctx, out) })
			}
		}
		if next := q.job.timers.next(); !next.IsZero() {
			alarm.Reset(time.Until(next))
		}
	}
}

func (q *transitionQueue) commit(ctx context.Context, out Ready) error {
	err := persist(ctx, q.log, "save the status", func() error { return q.writer.Save(ctx, out.Save) })
	if err == nil {
		q.act(out)
	}
	return err
}
