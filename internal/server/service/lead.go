package service

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/heddle/heddle/yarn"
	"github.com/heddle/heddle/zkstore"
)

// workers is how many frameworks take a step at once.
const workers = 16

// lead runs the state machines until ctx ends or the lead is lost.
func (s *Service) lead(ctx context.Context, leader *zkstore.Leader) {
	s.log.Info("This server leads")
	s.leading.Store(true)
	term, end := context.WithCancel(ctx)
	c, steps := s.newController(leader), newQueue()
	c.masters = c.watchMasters(steps)
	r := &resync{controller: c, steps: steps, asking: outage{log: c.log, what: "reach the ResourceManager"}}
	logs := &logCopier{controller: c, turns: newQueue(), sweepDue: make(chan struct{}, 1)}

	s.currentWaitlist.Store(c.waitlist)
	defer s.currentWaitlist.Store(nil)
	s.index.listen(func(old, next *entry) {
		c.onChange(steps, old, next)
		if s.logs != nil {
			logs.onChange(old, next)
		}
	})
	for _, e := range s.index.filter(needsStep) {
		steps.add(e.name)
	}
	var running sync.WaitGroup
	running.Go(func() { steps.run(term, workers, c.work) })
	running.Go(func() { every(term, s.config.Settings.ResyncInterval, r.run) })
	if s.config.Capacity != nil {
		running.Go(func() { c.newAdmitter(steps).run(term) })
	}
	running.Go(func() { c.maintain(term, steps) })
	if s.logs != nil {
		running.Go(func() { logs.run(term) })
	}

	_ = await(ctx, leader.Lost())
	s.leading.Store(false)
	end()
	running.Wait()
	c.masters.Wait()
	s.index.listen(nil)
	leader.Resign(ctx)
	if ctx.Err() == nil {
		s.log.Warn("This server no longer leads")
	}
}

func (s *Service) newController(leader *zkstore.Leader) *controller {
	return &controller{Service: s, leader: leader, ended: newEnded(), waitlist: newWaitlist(), rules: rules{
		backoff: s.config.Settings.ConflictBackoff, exitSpec: s.config.Master.Settings.ExitSpec,
		binary: s.config.Binary.SHA256, binaryURL: s.binaryURL(), intN: s.config.IntN, places: s.places,
		tls: s.config.Master.Service.Certificates != "", master: s.master(),
	}}
}

// needsStep reports whether a framework is unfinished, or is an active child whose
// parent may have changed. Children that finished long ago are left to tidy, so that a
// new leader's first steps go to the live frameworks.
func needsStep(e *entry) bool { return !e.trigger.atRest || e.parent != nil && e.active() }

// onChange queues the steps that a change in the Index calls for. It runs with the Index
// locked.
func (c *controller) onChange(steps *queue, old, next *entry) {
	if next != nil && (old == nil || old.trigger != next.trigger) && needsStep(next) {
		steps.add(next.name)
	}
	if old == nil && !next.active() {
		return
	}
	if was, is := old.cascadeState(), next.cascadeState(); was.request.Created != is.request.Created || was.stopped != is.stopped {
		for _, child := range c.index.catalog[catalogKey{parent: cmp.Or(old, next).name}] {
			steps.add(child.name)
		}
	}
	if old != nil && next != nil && !old.started && next.started && next.launched != 0 {
		c.metrics.waiting.Observe(secondsSince(next.launched))
	}
}

// resync asks the RM about all applications in one call, and wakes the
// frameworks whose application has changed or is no longer among the unfinished.
type resync struct {
	*controller
	steps  *queue
	asking outage
	last   map[string]reportDigest
}

// reportDigest is the part of the RM's report that shows in a status.
type reportDigest struct {
	state                      yarn.ApplicationState
	finalStatus                yarn.FinalStatus
	progress                   float32
	trackingURL, waitingReason string
	masterLogURL, queue        string
}

var unfinishedStates = []yarn.ApplicationState{
	yarn.ApplicationNew, yarn.ApplicationNewSaving, yarn.ApplicationSubmitted, yarn.ApplicationAccepted, yarn.ApplicationRunning,
}

// unfinishedApplications asks again as the owner of those that the server's own user may not view.
// An earlier release has submitted them, or a server that runs as another user.
func (c *controller) unfinishedApplications(ctx context.Context) ([]yarn.Application, error) {
	filter := yarn.ApplicationFilter{States: unfinishedStates, Tags: []string{c.clusterTag()}}
	reports, err := c.config.RM.Applications(ctx, filter)
	asOwner := map[string][]yarn.Application{}
	for i, report := range reports {
		if !report.Redacted {
			continue
		}
		if _, asked := asOwner[report.User]; !asked {
			asOwner[report.User], _ = c.rmAs(report.User).Applications(ctx, filter) // The redacted report will do until the next time.
		}
		if at := slices.IndexFunc(asOwner[report.User], func(whole yarn.Application) bool { return whole.ID == report.ID }); at >= 0 {
			reports[i] = asOwner[report.User][at]
		}
	}
	return reports, err
}

func (r *resync) run(ctx context.Context) {
	live := r.index.filter(func(e *entry) bool { return e.live })
	if len(live) == 0 {
		r.last = nil
		return
	}
	reports, err := r.unfinishedApplications(ctx)
	r.asking.note(ctx, err)
	if err != nil {
		return
	}
	r.masters.Observe(ctx, slices.DeleteFunc(slices.Clone(reports), func(report yarn.Application) bool { return !r.index.isLive(report.ID) }))
	present := make(map[string]reportDigest, len(reports))
	for _, report := range reports {
		present[report.ID] = reportDigest{report.State, report.FinalStatus, report.Progress, report.TrackingURL, waitingReason(&report), report.AMLogsURL, report.Queue}
	}
	for _, e := range live {
		if now, listed := present[e.applicationID]; !listed || now != r.last[e.applicationID] {
			r.steps.add(e.name)
		}
	}
	r.last = present
}
