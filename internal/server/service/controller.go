package service

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/disk"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/embedded/accounts"
	"github.com/heddle/heddle/internal/server/deadmasters"
	"github.com/heddle/heddle/internal/server/places"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

const (
	// maxActions ends a step in which applications keep ending at once, so that
	// the request is read again and other frameworks get their turn.
	maxActions = 16
	// stepTimeout frees a worker from a call that never returns.
	stepTimeout = 2 * time.Minute
)

// controller does the I/O of the state machines, for one term as leader.
type controller struct {
	*Service
	leader   *zkstore.Leader
	rules    rules
	ended    *ended
	waitlist *waitlist
	masters  *deadmasters.Watch
}

// work takes one step for the queue, and says when to take the next.
func (c *controller) work(ctx context.Context, name string, repeats int) requeue {
	stepCtx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	next, err := c.step(stepCtx, name)
	if err == nil {
		return next
	}
	// In an outage every framework fails again and again, so ever fewer tries are logged.
	if ctx.Err() == nil && !errors.Is(err, zkstore.ErrFenced) && repeats&(repeats-1) == 0 {
		c.log.WithField("framework", name).WithError(err).Warn("Cannot move the framework on; will try again")
	}
	return afterFailure
}

// step moves a framework on as far as it can go now.
func (c *controller) step(ctx context.Context, name string) (_ requeue, err error) {
	m, err := c.load(ctx, name)
	if err != nil {
		return requeue{}, err
	}
	saved := m.snapshot.Record
	defer func() { c.list(m, saved, err != nil) }()
	for range maxActions {
		a := m.next(time.Now())
		if a.savesFirst() {
			saved, err = c.save(ctx, m, a, saved)
			if err != nil {
				return requeue{}, err
			}
		}
		switch a {
		case rest:
			return requeue{}, c.packIfDue(ctx, m)
		case lookSoon:
			return soon, nil
		case sleep:
			return after(time.Until(time.UnixMilli(m.wakeAt))), nil
		case deleteRequest, stopRequest:
			return soon, c.obeyParent(ctx, m, a)
		}
		if err := c.perform(ctx, m, a); err != nil {
			m.onBlocked(a, err)
			_, saveErr := c.save(ctx, m, rest, saved)
			return requeue{}, errors.Join(err, saveErr)
		}
		if a == remove {
			saved = nil
		}
	}
	_, err = c.save(ctx, m, rest, saved)
	return soon, err
}

func (c *controller) load(ctx context.Context, name string) (*machine, error) {
	snapshot, err := c.config.Store.Snapshot(ctx, name, nil)
	if err != nil {
		return nil, err
	}
	var parent zkstore.Snapshot
	if request := effectiveRequest(&snapshot); request != nil && request.Descriptor.ParentFramework != nil {
		parent, err = c.config.Store.Snapshot(ctx, request.Descriptor.ParentFramework.ParentFrameworkName, nil)
		if err != nil {
			return nil, err
		}
	}
	if err := c.config.Store.Expand(&snapshot); err != nil && !errors.Is(err, zkstore.ErrDetailsLost) {
		return nil, err
	}
	m := newMachine(c.rules, snapshot, cascadeStateOf(&parent))
	if m.record.Live() && (m.private.Ending != "" || Withdrawn(&snapshot)) {
		m.graceLimit, err = c.config.Store.GraceLimit(ctx, name, m.record.UID, m.record.Attempt)
		if err != nil {
			return nil, err
		}
	}
	m.recalled = c.waitlist.isRecalled(name, editionOf(&m.record, m.private))
	m.masterObstacle = c.masters.Obstacle(m.applicationID())
	m.resumed, err = c.resumedPlace(ctx, &snapshot)
	return m, err
}

// save writes the machine's record if it differs from the saved one, which it
// returns. A write proves that this server still leads; where there is nothing
// to write, that is confirmed before an action that the store cannot fence.
func (c *controller) save(ctx context.Context, m *machine, before action, saved *zkstore.Record) (*zkstore.Record, error) {
	record := m.state()
	if !m.exists || saved != nil && reflect.DeepEqual(saved, &record) {
		if before == submit || before == kill || before == remove {
			return saved, c.leader.Confirm(ctx)
		}
		return saved, nil
	}
	if err := c.leader.SaveRecord(ctx, m.snapshot.Name, record); err != nil {
		return saved, err
	}
	c.report(ptr.Value(saved), record)
	if saved != nil && saved.Status.FrameworkState == framework.ApplicationRetrievingDiagnostics {
		c.ended.add(ptr.Value(saved.Status.ApplicationID))
	}
	return &record, nil
}

// report logs and counts what a save has changed.
func (c *controller) report(old, record zkstore.Record) {
	status := &record.Status
	log := c.log.WithField("framework", status.FrameworkName)
	if status.RequestError != "" && status.RequestError != old.Status.RequestError {
		log.WithField("error", status.RequestError).Warn("Ignoring an invalid request")
	}
	if status.MasterWarning != "" && status.MasterWarning != old.Status.MasterWarning {
		log.WithField("error", status.MasterWarning).Warn("An ApplicationMaster has failed")
	}
	if old.Status.FrameworkState == status.FrameworkState && old.Attempt == record.Attempt {
		return
	}
	log = log.WithFields(logrus.Fields{"state": status.FrameworkState, "attempt": record.Attempt, "application": ptr.Value(status.ApplicationID)})
	if old.Status.FrameworkState == framework.ApplicationRetrievingDiagnostics && len(record.History) > 0 {
		last := record.History[len(record.History)-1]
		log = log.WithField("exit", ptr.Value(last.ExitCode))
		c.metrics.completed.WithLabelValues(string(ptr.Value(last.ExitType))).Inc()
	}
	if old.Status.FrameworkState != framework.FrameworkCompleted && status.FrameworkState == framework.FrameworkCompleted {
		c.metrics.countCompleted(status.Goodput)
	}
	if record.Attempt == 0 && old.Status.ApplicationLaunchedTimestamp == nil && status.ApplicationLaunchedTimestamp != nil {
		c.metrics.launch.Observe(secondsSince(status.FrameworkCreatedTimestamp))
	}
	log.Info("The framework changed state")
}

func (c *controller) perform(ctx context.Context, m *machine, a action) error {
	switch a {
	case allocate:
		return c.allocate(ctx, m)
	case allocatePlaceholder:
		application, _ := c.config.RM.NewApplication(ctx) // The stop goes ahead without one.
		m.onPlaceholder(application.ID, time.Now())
		return nil
	case submit:
		return c.submit(ctx, m)
	case probe:
		return c.probe(ctx, m)
	case kill:
		return c.kill(ctx, m)
	case collect:
		return c.collect(ctx, m)
	case remove:
		return c.remove(ctx, m)
	}
	return fmt.Errorf("action %d is not one to perform", a)
}

func (c *controller) submit(ctx context.Context, m *machine) error {
	submission, err := c.prepare(ctx, &m.record)
	if disk.IsFull(err) {
		return err // The job waits until there is room.
	}
	if errors.Is(err, places.ErrUnusable) {
		m.onUnprepared("The job's outputDir cannot be used", err)
		return nil
	}
	if accounts.IsRefusal(err) {
		m.onUnprepared("The job's Unix account cannot be used", err)
		return nil
	}
	if err != nil {
		return err
	}
	switch err := c.config.RM.Submit(ctx, submission); {
	case err == nil:
		m.onSubmitted(time.Now())
	case errors.Is(err, yarn.ErrUnreachable) || ctx.Err() != nil:
		// It may have arrived. The id stays, and the next step asks the RM.
		return err
	case disk.IsFull(err):
		return err
	default:
		m.onRefused(err)
	}
	return nil
}

func (c *controller) probe(ctx context.Context, m *machine) error {
	report, err := c.rmAs(ptr.Value(m.record.Request).Descriptor.User.Name).Application(ctx, m.applicationID())
	answer := appReport{Application: report, unknown: errors.Is(err, yarn.ErrNotFound)}
	if err != nil && !answer.unknown {
		return err
	}
	if answer.unknown {
		answer.hadMaster, err = c.config.Store.HasHadMaster(ctx, m.snapshot.Name, &m.record)
		if err != nil {
			return err
		}
	}
	if report.State == yarn.ApplicationFailed {
		attempts, err := c.rmAs(report.User).Attempts(ctx, report.ID)
		if errors.Is(err, yarn.ErrUnreachable) {
			return err
		}
		answer.rejected = err == nil && len(attempts) == 0
	}
	if failed := m.newlyFailedMaster(&report); failed > 0 && !answer.unknown {
		application, _ := yarn.ParseApplicationID(report.ID) // The RM gave it.
		answer.masterDiagnostics, err = c.rmAs(report.User).AttemptDiagnostics(ctx, yarn.AttemptID{Application: application, Number: failed})
		if errors.Is(err, yarn.ErrUnreachable) { // If the RM has no cause to give, the failure counts without one.
			return err
		}
	}
	if m.progressHasMoved(report.Progress) {
		answer.Progress = c.exactProgress(ctx, m.snapshot.Name, report.Progress)
	}
	m.onReport(answer)
	return nil
}

// exactProgress gives a user's override the digits back that it has lost on its way through the RM.
func (c *controller) exactProgress(ctx context.Context, name string, reported float32) float32 {
	override, err := c.config.Store.ProgressOverride(ctx, name)
	if err != nil || override == nil || math.Abs(float64(override.ApplicationProgress-reported)) > yarn.ProgressPrecision {
		return reported
	}
	return override.ApplicationProgress
}

func (c *controller) kill(ctx context.Context, m *machine) error {
	// An edit may have given the job another user since, so the owner is the one that the RM names.
	err := c.rmAs(m.report.User).Kill(ctx, m.applicationID(), "Killed by Heddle: "+m.reasonToKill())
	if err != nil && !errors.Is(err, yarn.ErrNotFound) {
		return err
	}
	m.onKilled()
	return nil
}

// rmAs is the RM for calls about a user's application. Where YARN's access lists are on, it
// refuses a stranger's kill, and leaves the AM's container out of what it reports to one.
func (c *controller) rmAs(owner string) ResourceManager {
	if c.config.RMAs == nil {
		return c.config.RM
	}
	return c.config.RMAs(owner)
}

// collect reads the AM's outcome. The AM has been fenced by now, so that is final.
func (c *controller) collect(ctx context.Context, m *machine) error {
	job, err := c.config.Store.Job(ctx, m.snapshot.Name)
	if err != nil && !errors.Is(err, zkstore.ErrNotFound) && !isUnreadable(err) {
		return err
	}
	m.onCollected(&job, time.Now())
	return nil
}

func (c *controller) removeStored(ctx context.Context, name, user string) error {
	if c.config.Files != nil {
		if err := c.config.Files.RemoveFolder(ctx, name, user); err != nil {
			return err
		}
	}
	return c.leader.RemoveRecord(ctx, name)
}

func (c *controller) remove(ctx context.Context, m *machine) error {
	name, counted := m.snapshot.Name, m.status.FrameworkState == framework.FrameworkCompleted
	if err := c.leader.CloseRun(ctx, name, m.finalState(time.Now()), c.inlineBytes(ctx, 0)); err != nil {
		return err
	}
	if err := c.removeStored(ctx, name, ptr.Value(m.record.Request).Descriptor.User.Name); err != nil {
		return err
	}
	if !counted {
		c.metrics.countCompleted(m.status.Goodput)
	}
	log := c.log.WithField("framework", name)
	if output := c.places.Name(m.record.Outputs); output != "" && len(m.record.History) > 0 {
		log = log.WithField("keptOutput", output)
	}
	log.Info("Removed the run, which was deleted or replaced")
	m.onRemoved()
	return nil
}

var errRequestChanged = errors.New("the request has changed")

// obeyParent stops or deletes a child because its parent was stopped or deleted. If
// someone has written the child's request since the step read it, nothing is changed,
// and the next step decides again.
func (c *controller) obeyParent(ctx context.Context, m *machine, demand action) error {
	var err error
	if demand == deleteRequest {
		err = c.leader.DeleteRequest(ctx, m.snapshot)
	} else {
		err = c.leader.UpdateRequest(ctx, m.snapshot.Name, func(request *zkstore.Request) error {
			if request.UID != m.snapshot.UID || !reflect.DeepEqual(&request.Request, m.snapshot.Request) {
				return errRequestChanged
			}
			request.Descriptor.ExecutionType = framework.Stop
			request.LastRequestTimestamp = time.Now().UnixMilli()
			return nil
		})
	}
	if errors.Is(err, errRequestChanged) || errors.Is(err, zkstore.ErrConflict) || errors.Is(err, zkstore.ErrNotFound) {
		return nil
	}
	return err
}
