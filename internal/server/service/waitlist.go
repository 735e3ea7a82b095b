package service

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/heddle/heddle/internal/base/pace"
	"github.com/heddle/heddle/internal/placement/admission"
)

const (
	// verdictPatience is how long a step waits for a job's first verdict. A later one wakes another step.
	verdictPatience = 500 * time.Millisecond
	// fillPatience keeps a job whose steps hang or fail from holding up the verdicts on all others.
	fillPatience = 10 * time.Second
	// One change in the cluster can change the reasons of a thousand jobs. So at most
	// rewriteBurst are stored at once, and then one for each rewritePause.
	rewriteBurst = 50
	rewritePause = 500 * time.Millisecond
)

// waitlist is the leader's memory of the jobs that wait for admission, and of those that have
// had it. Steps write the jobs into it, and the admitter the verdicts. Nothing of it is stored:
// a new leader's first steps fill it again.
type waitlist struct {
	// changed is signalled when a verdict might change, and arrived too if there is a new job to judge.
	changed, arrived chan struct{}

	mu   sync.Mutex
	jobs map[string]*listing
	// version counts the changes to the jobs.
	version int
	// stepped has the names that have had a step. It is nil once all unfinished ones have.
	stepped map[string]bool
	// rewrittenUntil is how far ahead the allowance for storing reasons has been spent.
	rewrittenUntil time.Time
}

// edition tells a job's listing from those of its other attempts and earlier requests.
type edition struct {
	uid     string
	attempt int
	request int64
}

type listing struct {
	admission.Job
	edition
	// live says that the record has an application. Until then the verdict counts.
	live bool
	// recalled says that a live job is to wait again.
	recalled bool
	// verdict is the zero value until judged is closed.
	verdict admission.Verdict
	judged  chan struct{}
	// told is the reason that a step was last given or woken for, at toldAt.
	told   string
	toldAt time.Time
	// doomedSince is when the verdicts began to say TimesOut. timedOut says that this was long enough ago.
	doomedSince time.Time
	timedOut    bool
}

func (l *listing) waits() bool { return !l.live && !l.verdict.Admit }

func newWaitlist() *waitlist {
	return &waitlist{changed: make(chan struct{}, 1), arrived: make(chan struct{}, 1), jobs: map[string]*listing{}, stepped: map[string]bool{}}
}

func (w *waitlist) touch() {
	w.version++
	pace.Nudge(w.changed)
}

// enter lists a job as waiting, unless it is listed already. It reports whether the job is new
// and no other has had to wait, so that it will most likely be admitted.
func (w *waitlist) enter(name string, e edition, describe func() admission.Job) (likely bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	old := w.jobs[name]
	if old != nil && old.edition == e && !old.live {
		return false
	}
	l := &listing{Job: describe(), edition: e, judged: make(chan struct{})}
	if old != nil && old.waits() && old.uid == e.uid && old.attempt == e.attempt {
		l.Since = old.Since // An edit does not cost a job its wait.
	}
	w.jobs[name] = l
	w.touch()
	pace.Nudge(w.arrived)
	if w.stepped != nil {
		return false
	}
	for _, other := range w.jobs {
		if other.waits() && other.verdict.Reason != "" && !other.verdict.Never {
			return false
		}
	}
	return true
}

// ruling is a verdict as a step must act on it. The zero value says that there is none yet.
type ruling struct {
	admit, timedOut bool
	reason, queue   string
}

// rulingOn waits a moment for the first verdict on a job that the calling step has entered.
func (w *waitlist) rulingOn(ctx context.Context, name string) ruling {
	w.mu.Lock()
	l, filling := w.jobs[name], w.stepped != nil
	w.mu.Unlock()
	if !filling { // Otherwise the verdict needs the steps that this one would hold up.
		ctx, cancel := context.WithTimeout(ctx, verdictPatience)
		defer cancel()
		_ = await(ctx, l.judged)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	l.told = l.verdict.Reason
	l.toldAt = time.Now()
	return ruling{admit: l.verdict.Admit, timedOut: l.timedOut, reason: l.verdict.Reason, queue: l.verdict.Queue}
}

// follow lists a job that has an application. The job may lack its Need, which needOf then gives.
func (w *waitlist) follow(job admission.Job, e edition, needOf func() *admission.Need) {
	w.mu.Lock()
	defer w.mu.Unlock()
	old := w.jobs[job.Name]
	if old != nil && old.edition == e {
		job.Need = old.Need
	} else {
		job.Need = needOf()
	}
	if old == nil || !old.live || old.Job != job {
		w.jobs[job.Name] = &listing{Job: job, edition: e, live: true}
		w.touch()
		if isStuck(job) {
			pace.Nudge(w.arrived)
		}
	}
}

// isStuck reports whether an admitted job has an AM that can start none of its tasks.
func isStuck(job admission.Job) bool { return job.Stage == admission.Asking && job.Backlog }

// recall marks those of the named jobs that are still as the roster has them.
func (w *waitlist) recall(r roster, names []string) (marked []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range names {
		if l := w.jobs[name]; l != nil && !l.recalled && slices.Contains(r.admitted, l.Job) {
			l.recalled = true
			marked = append(marked, name)
		}
	}
	return marked
}

func (w *waitlist) isRecalled(name string, e edition) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	l := w.jobs[name]
	return l != nil && l.recalled && l.edition == e
}

// withdraw frees the room of a job whose application could not be made. It will be judged again.
func (w *waitlist) withdraw(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l := w.jobs[name]; l != nil && !l.waits() {
		delete(w.jobs, name)
		w.touch()
	}
}

func (w *waitlist) remove(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.jobs[name] != nil {
		delete(w.jobs, name)
		w.touch()
	}
}

func (w *waitlist) noteStep(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stepped != nil {
		w.stepped[name] = true
		pace.Nudge(w.changed)
	}
}

// fill waits until each of the names has had a step, or for fillPatience.
func (w *waitlist) fill(ctx context.Context, names []string) {
	ctx, cancel := context.WithTimeout(ctx, fillPatience)
	defer cancel()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range names {
		for !w.stepped[name] && ctx.Err() == nil {
			w.mu.Unlock()
			_ = await(ctx, w.changed)
			w.mu.Lock()
		}
	}
	w.stepped = nil
}

// roster is the waitlist at one moment.
type roster struct {
	version           int
	waiting, admitted []admission.Job
	// listings go with waiting.
	listings []*listing
}

// read returns the roster, which is last itself if nothing has changed.
func (w *waitlist) read(last roster) roster {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.version == last.version {
		return last
	}
	r := roster{version: w.version}
	for _, name := range slices.Sorted(maps.Keys(w.jobs)) {
		if l := w.jobs[name]; l.waits() {
			r.waiting = append(r.waiting, l.Job)
			r.listings = append(r.listings, l)
		} else {
			r.admitted = append(r.admitted, l.Job)
		}
	}
	return r
}

// record takes the verdicts on a roster, and returns the names that now need a step.
func (w *waitlist) record(r roster, verdictOn func(*listing) admission.Verdict, gangTimeout time.Duration) (due []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	var reworded []*listing
	for _, l := range r.listings {
		if w.jobs[l.Name] != l {
			continue
		}
		l.verdict = verdictOn(l)
		if !l.verdict.TimesOut || l.doomedSince.IsZero() {
			l.doomedSince = now
		}
		l.timedOut = now.Sub(l.doomedSince) >= gangTimeout && l.verdict.TimesOut
		first := !pace.Closed(l.judged)
		if first {
			close(l.judged)
		}
		if l.verdict.Admit {
			l.Since = now
			w.touch()
		}
		switch {
		case l.toldAt.IsZero(): // Its step is still waiting for this.
		case first || l.verdict.Admit || l.timedOut:
			due = append(due, l.Name)
		case l.verdict.Reason != l.told:
			reworded = append(reworded, l)
		}
	}
	slices.SortStableFunc(reworded, func(a, b *listing) int { return a.toldAt.Compare(b.toldAt) })
	for _, l := range reworded {
		if !w.mayRewrite(now) {
			break
		}
		l.told = l.verdict.Reason
		due = append(due, l.Name)
	}
	return due
}

func (w *waitlist) mayRewrite(now time.Time) bool {
	ahead := max(w.rewrittenUntil.Sub(now), 0)
	if ahead >= rewriteBurst*rewritePause {
		return false
	}
	w.rewrittenUntil = now.Add(ahead + rewritePause)
	return true
}

// reason is the latest of a job that waits, or "".
func (w *waitlist) reason(name, uid string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l := w.jobs[name]; l != nil && l.uid == uid && l.waits() {
		return l.verdict.Reason
	}
	return ""
}
