package service

import (
	"context"
	"fmt"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/lazy"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/internal/placement/admission"
	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// allocate gets a waiting job the id of an application, if it is admitted.
func (c *controller) allocate(ctx context.Context, m *machine) (err error) {
	var application yarn.NewApplication
	r := ruling{admit: true}
	if c.config.Capacity != nil {
		name := m.snapshot.Name
		likely := c.waitlist.enter(name, editionOf(&m.record, m.private), func() admission.Job {
			return admission.Job{
				Name: name, Need: c.needOf(m.descriptor()), Submitted: m.record.Request.FirstRequestTimestamp,
				Since: time.Now(), Recalled: m.private.Recalled == m.private.Seen,
			}
		})
		// An id costs the RM nothing. Fetching it while the admitter reads the cluster
		// saves a launch that round trip.
		if likely {
			application, err = c.config.RM.NewApplication(ctx)
			if err != nil {
				return err
			}
		}
		r = c.waitlist.rulingOn(ctx, name)
	}
	if !r.admit && !r.timedOut {
		m.onHeld(r)
		return nil
	}
	m.record.Outputs, err = c.survey(ctx, &m.record)
	if err == nil && application.ID == "" {
		application, err = c.config.RM.NewApplication(ctx)
	}
	if err != nil {
		return err
	}
	m.onAllocated(application)
	if r.timedOut {
		diagnostics := fmt.Sprintf("The gang still had no containers after %s. %s", c.config.Master.Settings.GangTimeout, r.reason)
		m.endApplication(m.exitSpec.ApplicationExit(framework.ExitAMGangAllocationTimeout, diagnostics))
	}
	return nil
}

// onHeld is the result of an allocate whose job must wait. The reason is "" if there is no verdict yet.
func (m *machine) onHeld(r ruling) {
	m.held = true
	if r.reason != "" {
		m.status.WaitingReason = shorten(r.reason)
		m.status.Queue = r.queue
	}
}

// obeyRecall ends the application of a job that must wait again. It has no task that needs a grace period.
func (m *machine) obeyRecall(now time.Time) {
	if m.recalled && m.private.Ending == "" && admittedJob(&m.record, m.snapshot.Job).Stage == admission.Asking {
		m.private.Ending = endingRecalled
		m.private.Recalled = m.private.Seen
		m.private.KillAt = now.UnixMilli()
	}
}

func editionOf(record *zkstore.Record, private privateState) edition {
	return edition{uid: record.UID, attempt: record.Attempt, request: private.Seen}
}

func (c *controller) needOf(descriptor *framework.Descriptor) *admission.Need {
	return admission.NeedOf(descriptor, c.masterContainer(&descriptor.Platform))
}

// heldBack matches the diagnostics of an application that a limit of the scheduler keeps from having an AM.
var heldBack = lazy.Regexp(`not yet activated.*(limit|exceed)|is at (its|their) max(RunningApps|AMShare)`)

// list tells the waitlist where a step has left a framework. Saved is its record in the store, or nil.
func (c *controller) list(m *machine, saved *zkstore.Record, failed bool) {
	name, record := m.snapshot.Name, ptr.Value(saved)
	state := record.Status.FrameworkState
	if c.config.Capacity == nil {
		return
	}
	defer c.waitlist.noteStep(name)
	switch {
	case failed && (saved == nil || state == framework.FrameworkWaiting || state == framework.ApplicationCreated):
		// It may be blocked for long, as by a full disk, and must not keep room meanwhile.
		c.waitlist.withdraw(name)
	case record.Live() && record.Request != nil:
		descriptor := &record.Request.Descriptor
		c.waitlist.follow(admittedJob(saved, m.snapshot.Job), editionOf(saved, privateStateOf(saved)), func() *admission.Need { return c.needOf(descriptor) })
	case !m.held:
		c.waitlist.remove(name)
	}
}

func admittedJob(record *zkstore.Record, saved *zkstore.Job) admission.Job {
	status := &record.Status
	job := admission.Job{
		Name: status.FrameworkName, Submitted: record.Request.FirstRequestTimestamp,
		Application: ptr.Value(status.ApplicationID), Since: time.Now(),
	}
	if launched := status.ApplicationLaunchedTimestamp; launched != nil {
		job.Since = time.UnixMilli(*launched)
	}
	reported := ptr.Value(saved).Status
	job.Backlog = ptr.Value(reported).WaitingReason != ""
	switch {
	case reported != nil && (saved.TasksRunning || reported.StartedTimestamp != 0 || reported.Outcome != nil):
		job.Stage = admission.Started
	case reported != nil:
		job.Stage = admission.Asking
	case status.FrameworkState == framework.ApplicationWaiting || status.FrameworkState == framework.ApplicationRunning:
		job.Stage = admission.Accepted
		if heldBack().MatchString(status.WaitingReason) {
			job.Held = status.WaitingReason
		}
	}
	return job
}

// WaitingReason is the latest reason of a job that waits for admission. The stored one may lag
// while many change. It is "" if the job does not wait, or this server does not lead.
func (s *Service) WaitingReason(record *zkstore.Record) string {
	list := s.currentWaitlist.Load()
	if list == nil || record.Status.FrameworkState != framework.FrameworkWaiting {
		return ""
	}
	return list.reason(record.Status.FrameworkName, record.UID)
}
