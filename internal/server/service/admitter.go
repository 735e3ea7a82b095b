package service

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/heddle/heddle/internal/base/contain"
	"github.com/heddle/heddle/internal/placement/admission"
	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
)

const (
	// YARN frees a container a moment after Heddle has heard of its end. So after news the
	// cluster is read again in firstRecheck, and then at doubling intervals up to the poll's.
	firstRecheck = 20 * time.Millisecond
	// The poll finds what nothing signals, such as the end of another program's application.
	embeddedPoll, hadoopPoll = 500 * time.Millisecond, time.Second
	// admissionDuty keeps the rounds to a small part of the time. A job that has just come does not
	// wait for that. On a busy machine even a cheap round is slow, so the rest has a limit, which
	// grows with the waiting jobs as a round's cost does.
	admissionDuty                 = 30
	restLimitPerJob               = time.Millisecond
	leastRestLimit, mostRestLimit = 100 * time.Millisecond, 2 * time.Second
	// blindAfter is how long the cluster may be unreadable before jobs are admitted without knowing it.
	blindAfter = 10 * time.Second
	// reservationLife bounds how long nodes stay idle for a job while no server leads.
	reservationLife = 10 * time.Minute
)

// admitter judges the waitlist against the cluster, for one term as leader.
type admitter struct {
	*controller
	steps               *queue
	reading, publishing outage

	// decision was made for roster on snapshot, and stands while neither changes.
	roster   roster
	snapshot *capacity.Snapshot
	decision admission.Decision
	// settled says that the ledger is known to have no reservation of a waiting job.
	settled bool
	// failingSince is set while the cluster cannot be read.
	failingSince time.Time
}

func (c *controller) newAdmitter(steps *queue) *admitter {
	return &admitter{
		controller: c, steps: steps,
		reading: outage{log: c.log, what: "judge the waiting jobs"}, publishing: outage{log: c.log, what: "store the waiting jobs' reservations"},
	}
}

// run works until ctx ends. It reads nothing while no job waits.
func (a *admitter) run(ctx context.Context) {
	if await(ctx, a.index.activeRead) != nil {
		return
	}
	// A verdict needs all the jobs: those that are older, and those that have been promised room.
	var names []string
	for _, e := range a.index.filter(func(e *entry) bool { return !e.trigger.atRest }) {
		names = append(names, e.name)
	}
	a.waitlist.fill(ctx, names)
	for ctx.Err() == nil {
		a.whileJobsWait(ctx)
		_ = await(ctx, a.waitlist.arrived)
	}
}

func (a *admitter) whileJobsWait(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	poll := hadoopPoll
	if a.config.InProcess {
		poll = embeddedPoll
	}
	var freed <-chan struct{}
	for pause := firstRecheck; ctx.Err() == nil; pause = min(2*pause, poll) {
		began := time.Now()
		if !a.round(ctx) {
			return
		}
		if freed == nil {
			freed = ledger.New(a.config.Store.Ledger()).WatchFreed(ctx)
		}
		rest := min(admissionDuty*time.Since(began), leastRestLimit+time.Duration(len(a.roster.waiting))*restLimitPerJob, mostRestLimit)
		if a.rest(ctx, rest, max(pause, rest), freed) {
			pause = firstRecheck / 2
		}
	}
}

// rest waits for the longer time, or for the shorter one if there is news, and reports whether there was.
func (a *admitter) rest(ctx context.Context, least, most time.Duration, freed <-chan struct{}) (news bool) {
	began, timer := time.Now(), time.NewTimer(most)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return false
		case <-timer.C:
			return news
		case <-a.waitlist.arrived:
			return news
		case <-freed:
		case <-a.waitlist.changed:
		}
		news = true
		timer.Reset(least - time.Since(began))
	}
}

// round judges the waiting jobs once, and reports whether another round is needed.
func (a *admitter) round(ctx context.Context) (again bool) {
	// The roster comes first. A job that starts after it was read is still charged.
	r := a.waitlist.read(a.roster)
	stuck := slices.ContainsFunc(r.admitted, isStuck)
	if len(r.waiting) == 0 && !stuck && a.settled {
		a.failingSince = time.Time{}
		return false
	}
	err := contain.Run(ctx, a.log, func(ctx context.Context) error { return a.decide(ctx, r) })
	a.reading.note(ctx, err)
	if err != nil {
		a.record(r, a.blindVerdicts(r, err))
		return true
	}
	a.failingSince = time.Time{}
	a.record(r, func(l *listing) admission.Verdict { return a.decision.Verdicts[l.Name] })
	for _, name := range a.waitlist.recall(r, a.decision.Recalled) {
		a.steps.add(name)
	}
	err = a.publish(ctx)
	a.publishing.note(ctx, err)
	a.settled = err == nil && len(a.decision.Reservations) == 0
	return stuck || !a.settled || slices.ContainsFunc(r.waiting, func(job admission.Job) bool { return !a.decision.Verdicts[job.Name].Admit })
}

func (a *admitter) decide(ctx context.Context, r roster) error {
	snapshot, err := a.config.Capacity.Snapshot(ctx)
	if err != nil {
		return err
	}
	expired := !a.decision.Until.IsZero() && !snapshot.Taken.Before(a.decision.Until)
	if expired || a.snapshot == nil || r.version != a.roster.version || !isSameCluster(snapshot, a.snapshot) {
		a.decision = admission.Decide(admission.Input{
			Snapshot: snapshot, Settings: a.config.Master.Settings, Waiting: r.waiting, Admitted: r.admitted, ReservedAt: a.decision.ReservedAt,
		})
	}
	a.roster = r
	a.snapshot = snapshot
	a.lastSnapshot.Store(snapshot)
	return nil
}

func isSameCluster(a, b *capacity.Snapshot) bool {
	then := *b
	then.Taken = a.Taken
	return reflect.DeepEqual(a, &then)
}

func (a *admitter) record(r roster, verdictOn func(*listing) admission.Verdict) {
	for _, name := range a.waitlist.record(r, verdictOn, a.config.Master.Settings.GangTimeout) {
		a.steps.add(name)
	}
}

// blindVerdicts are for a cluster that cannot be read. YARN may take applications all the same,
// so after a while each round admits the oldest job, unless YARN has yet to accept another. One
// at a time keeps the end of an outage from releasing them all.
func (a *admitter) blindVerdicts(r roster, cause error) func(*listing) admission.Verdict {
	a.failingSince = cmp.Or(a.failingSince, time.Now())
	hopeful := slices.DeleteFunc(slices.Clone(r.waiting), func(job admission.Job) bool { return a.decision.Verdicts[job.Name].Never })
	underWay := slices.ContainsFunc(r.admitted, func(job admission.Job) bool { return job.Stage == admission.Admitted })
	chosen := ""
	if len(hopeful) > 0 && !underWay && time.Since(a.failingSince) >= blindAfter {
		chosen = slices.MinFunc(hopeful, func(a, b admission.Job) int { return cmp.Compare(a.Submitted, b.Submitted) }).Name
	}
	reason := brief(cause)
	return func(l *listing) admission.Verdict {
		if l.Name == chosen {
			return admission.Verdict{Admit: true}
		}
		return admission.Verdict{Reason: reason}
	}
}

// publish makes the ledger's reservations of waiting jobs those of the decision, so that AMs honour them.
// It also recalls the loans that those jobs need.
func (a *admitter) publish(ctx context.Context) (err error) {
	records := ledger.New(a.leader.Ledger())
	stored := map[string]ledger.PendingJob{}
	for _, pending := range a.snapshot.PendingJobs {
		if ledger.IsWaitingKey(pending.Application) {
			stored[pending.Application] = pending
		}
	}
	loosened := false
	for _, next := range a.decision.Reservations {
		old, known := stored[next.Application]
		delete(stored, next.Application)
		next.Expires = old.Expires
		changed := !reflect.DeepEqual(old, next)
		if changed || old.Expires.Sub(a.snapshot.Taken) < reservationLife/2 {
			next.Expires = a.snapshot.Taken.Add(reservationLife)
			err = errors.Join(err, records.PutPendingJob(ctx, next))
			loosened = loosened || known && changed
		}
	}
	for _, pending := range a.snapshot.PendingJobs {
		if _, dropped := stored[pending.Application]; dropped {
			_, removeErr := records.RemovePendingJob(ctx, pending.Application)
			err = errors.Join(err, removeErr)
			loosened = true
		}
	}
	if loosened {
		err = errors.Join(err, records.SignalFreed(ctx))
	}
	return errors.Join(err, records.Recall(ctx, a.decision.Recalls))
}
