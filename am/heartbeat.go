package am

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/am/internal/mailbox"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/yarn"
)

// The RM cannot call an AM, so the AM learns of a grant or an exit only by asking.
// While one is likely it asks every eagerInterval, for up to eagerFor.
const (
	eagerInterval = 20 * time.Millisecond
	eagerFor      = 2 * time.Second
)

// errFinished ends an attempt that has told the RM how the application ended.
var errFinished = errors.New("the application has finished")

// heartbeat is the AM's conversation with the RM. It never waits on the store.
type heartbeat struct {
	// reportsStderr lets the final report quote a task's stderr, which may quote its command.
	// Hadoop shows that report to anybody by default, and the service reads the store's.
	reportsStderr bool

	cluster  yarn.Master
	settings protocol.Settings
	events   *mailbox.Mailbox[job.Event]
	log      logrus.FieldLogger

	outbox *mailbox.Mailbox[rmUpdate]
	// expecting says that a container has probably ended.
	expecting atomic.Bool

	request      yarn.AllocateRequest
	awaitsGrants bool
	headroom     yarn.Resource
	finish       *framework.ApplicationExit
	// The heartbeat is eager until these times; for grants, only while an ask is open.
	eagerForGrants, eagerForCompletion time.Time
	failing                            bool
}

// rmUpdate is the part of a Ready that concerns the RM.
type rmUpdate struct {
	allocate     yarn.AllocateRequest
	awaitsGrants bool
	finish       *framework.ApplicationExit
}

func (h *heartbeat) run(ctx context.Context) error {
	next := time.NewTimer(0)
	defer next.Stop()
	for {
		due := false
		select {
		case <-ctx.Done():
			return nil
		case <-next.C:
			due = true
		case <-h.outbox.Ready:
		}
		if urgent := h.collect(); !urgent && !due {
			continue
		}
		if h.finish != nil {
			return h.unregister(ctx)
		}
		if err := h.beat(ctx); err != nil {
			return err
		}
		next.Reset(h.interval())
	}
}

// expectCompletion says that a container has probably ended. Any goroutine may call it.
func (h *heartbeat) expectCompletion() {
	h.expecting.Store(true)
	pace.Nudge(h.outbox.Ready)
}

// collect adds the waiting updates to the next request, and reports whether that
// should be sent at once.
func (h *heartbeat) collect() bool {
	r := &h.request
	for _, update := range h.outbox.Take() {
		r.Asks = append(r.Asks, update.allocate.Asks...)
		r.Cancel = append(r.Cancel, update.allocate.Cancel...)
		r.Release = append(r.Release, update.allocate.Release...)
		r.Progress = update.allocate.Progress
		h.awaitsGrants = update.awaitsGrants
		if update.finish != nil {
			h.finish = update.finish
		}
	}
	if h.expecting.Swap(false) {
		h.eagerForCompletion = time.Now().Add(eagerFor)
		return true
	}
	return h.finish != nil || len(r.Asks)+len(r.Cancel)+len(r.Release) > 0
}

func (h *heartbeat) beat(ctx context.Context) error {
	request := h.request
	h.request = yarn.AllocateRequest{Progress: request.Progress}
	reply, err := h.cluster.Allocate(ctx, request)
	switch {
	case errors.Is(err, yarn.ErrAttemptOver):
		return err
	case err != nil && !h.failing && ctx.Err() == nil:
		h.log.WithError(err).Warn("The ResourceManager does not answer; the tasks go on")
	case err == nil && h.failing:
		h.log.Info("The ResourceManager answers again")
	}
	if failing := err != nil; failing != h.failing {
		h.failing = failing
		h.events.Put(job.RMUnreachable(failing))
	}
	if len(request.Asks)+len(reply.Granted) > 0 {
		h.eagerForGrants = time.Now().Add(eagerFor)
	}
	headroom := reply.Headroom
	reply.Headroom = yarn.Resource{} // It is in every reply, but only a change is news.
	if !reflect.ValueOf(reply).IsZero() {
		h.events.Put(job.RMReplied(reply))
	}
	if err == nil && headroom != h.headroom {
		h.headroom = headroom
		h.events.Put(job.HeadroomChanged(headroom))
	}
	return nil
}

func (h *heartbeat) interval() time.Duration {
	now := time.Now()
	if !h.failing && (now.Before(h.eagerForCompletion) || h.awaitsGrants && now.Before(h.eagerForGrants)) {
		return min(eagerInterval, h.settings.HeartbeatInterval)
	}
	return h.settings.HeartbeatInterval
}

func (h *heartbeat) unregister(ctx context.Context) error {
	status := yarn.Failed
	switch *h.finish.ExitCode {
	case framework.ExitSucceeded:
		status = yarn.Succeeded
	case framework.ExitAppStopFrameworkRequested:
		status = yarn.Killed
	}
	report := *h.finish
	if !h.reportsStderr && report.ExitDiagnostics != nil {
		report.ExitDiagnostics = new("See 'heddle status' for the details.")
	}
	if err := h.cluster.Finish(ctx, status, report.Diagnostics(h.settings.DiagnosticsMaxBytes)); err != nil {
		return fmt.Errorf("unregister: %w", err)
	}
	return errFinished
}
