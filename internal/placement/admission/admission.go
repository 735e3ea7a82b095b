// Package admission decides which waiting jobs get a YARN application now.
//
// An AM costs a container, a part of its queue's share for AMs and a session in the store,
// and an ask that YARN cannot serve blocks those behind it. So a job waits in the service
// until it could start. [Decide] does no I/O and reads no clock.
//
//	need.go     what a job needs in order to start
//	pass.go     one decision: the jobs are tried in turn, and each that is admitted is charged
//	order.go    whose turn is next
//	room.go     trial placements on the nodes
//	outlook.go  jobs that could never start, and those that YARN would refuse
//	reserve.go  reservations, which keep small jobs from starving a large one
//	contend.go  jobs that are admitted without room, so that YARN sees their demand
//	recall.go   room that other jobs have only borrowed
package admission

import (
	"slices"
	"time"

	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
)

// Job is a job that waits, or has been admitted.
type Job struct {
	Name string
	Need *Need
	// Submitted gives the job its age, in epoch milliseconds. Retries keep it.
	Submitted int64
	// Since is when the job began to wait, or was admitted.
	Since time.Time
	// Recalled says that the job waits again, unchanged, after a [Decision] has recalled it.
	Recalled bool

	// The rest tells how far an admitted job has come.
	Stage       Stage
	Application string
	// Held is why YARN will not start the AM yet, if a limit is the cause.
	Held string
	// Backlog says that some of its tasks wait for room.
	Backlog bool
}

// Stage is how far an admitted job has come.
type Stage int

// The stages, in order.
const (
	Admitted Stage = iota
	// Accepted is a job whose application the scheduler counts.
	Accepted
	// Asking is a job whose AM runs.
	Asking
	// Started is a job of which some task has run.
	Started
)

// Input is all that a decision rests on.
type Input struct {
	// Snapshot must be no older than the stages of the admitted jobs, or a job could count
	// neither as charged nor as granted. It also gives the time, and the reservations so far.
	Snapshot          *capacity.Snapshot
	Settings          protocol.Settings
	Waiting, Admitted []Job
	// ReservedAt is the last decision's.
	ReservedAt time.Time
}

// Decision is what becomes of the waiting jobs.
type Decision struct {
	// Verdicts has one for each waiting job, by name.
	Verdicts map[string]Verdict
	// Recalled are the admitted jobs that have turned out to be impossible before any task has
	// run. They should give up their AMs, and wait again.
	Recalled []string
	// Reservations replace those of the waiting jobs in the ledger. They lack Expires.
	Reservations []ledger.PendingJob
	// Recalls are the borrowed containers that waiting jobs need.
	Recalls []ledger.Recall
	// ReservedAt is when a job last got a reservation, or was admitted through one.
	ReservedAt time.Time
	// Until is when time alone could change the decision, or zero if it cannot.
	Until time.Time
}

// Verdict admits a job, or says why it waits.
type Verdict struct {
	Admit  bool
	Reason string
	// Queue is where YARN would put a job that waits, or "" if that is only a guess.
	Queue string
	// Never says that the job cannot start until the cluster, its queue or the job changes.
	Never bool
	// TimesOut marks a job with gangAllocation whose tasks could each start, but never all.
	TimesOut bool
}

// Decide admits the jobs that can start beside those that were admitted before.
func Decide(in Input) Decision {
	p := newPass(in)
	p.recallImpossible()
	all := p.candidates(in.Waiting)
	waiting := p.serveStarved(slices.Clone(all))
	p.sortByTurn(waiting)
	for i := range waiting {
		c := waiting[i]
		if p.settle(c, p.judge(c)) {
			p.sortByTurn(waiting[i+1:])
		}
	}
	p.recallLoans(all)
	return p.Decision
}
