package service

import (
	"fmt"
	"math"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/ptr"
	"github.com/heddle/heddle/zkstore"
)

// A job's account of its time has two keepers. The record's covers all that came before the
// present application, and the AM's goes on from there. Readers join the two, and the service
// does so for good when the application ends. Neither costs the record a write of its own.

// openAccount is a status's account. One that has none yet has waited since it was created.
func openAccount(status *framework.Status) framework.Goodput {
	if status.Goodput.IsZero() {
		return status.Goodput.Enter(framework.PhaseWaiting, status.FrameworkCreatedTimestamp, "")
	}
	return status.Goodput
}

// accountOf is what the AMs of an application have recorded, if anything.
func accountOf(job *zkstore.Job) framework.Goodput {
	status := ptr.Value(ptr.Value(job).Status)
	if status.Goodput.IsZero() && status.StartedTimestamp != 0 { // The AM is of an earlier release.
		return status.Goodput.Enter(framework.PhaseRunning, status.StartedTimestamp, "")
	}
	return status.Goodput
}

// liveAccount reaches up to the job's last change of phase. It takes no clock, so that
// a view stays the same for as long as nothing happens.
func liveAccount(status *framework.Status, job *zkstore.Job) framework.Goodput {
	if status.FrameworkState == framework.FrameworkCompleted {
		return status.Goodput
	}
	return openAccount(status).Then(accountOf(job), math.MaxInt64)
}

// foreseeAccount is for the time from the application's end to onCollected, in which readers
// do not see the job. The AM may have saved more than this step has read.
func (m *machine) foreseeAccount() {
	m.private.EarlierGoodput = openAccount(m.status)
	m.status.Goodput = liveAccount(m.status, m.snapshot.Job)
}

// closeAccount takes in the last word of the application's AM.
func (m *machine) closeAccount(job *zkstore.Job, now time.Time) {
	m.status.Goodput = m.private.EarlierGoodput
	m.private.EarlierGoodput = framework.Goodput{}
	account := openAccount(m.status).Then(accountOf(job), now.UnixMilli()).Until(now.UnixMilli())
	if last := account.Last(); last.Phase == framework.PhaseLost && last.Reason == "" {
		account = account.Recast(framework.PhaseEnding, "") // Its gang was stopping, and did not get to restart.
	}
	m.status.Goodput = account.Enter(framework.PhaseEnding, now.UnixMilli(), "")
}

// accountForNextAttempt is called once it is known that the job goes on. What seemed to be its
// end was then the beginning of a restart.
func (m *machine) accountForNextAttempt(now time.Time) {
	account := m.status.Goodput
	switch {
	case m.status.FrameworkState == framework.FrameworkCompleted:
		account = openAccount(m.status).Enter(framework.PhaseWaiting, ptr.Or(m.status.FrameworkCompletedTimestamp, now.UnixMilli()), "")
	case account.Last().Phase != framework.PhaseEnding:
	case account.StartingMs+account.RunningMs+account.LostMs == 0:
		account = account.Recast(framework.PhaseWaiting, "") // It has had nothing to lose.
	case m.private.Ending == endingRecalled && account.Undo().Last().Phase == framework.PhaseLost:
		account = account.Undo().Until(now.UnixMilli())
	default:
		account = account.Recast(framework.PhaseLost, m.reasonToRestart())
	}
	m.status.Goodput = account
}

func (m *machine) reasonToRestart() string {
	if m.private.Ending != "" {
		return string(m.private.Ending)
	}
	if m.outdated() || m.missedUpdate() {
		return "the job was updated"
	}
	reason := fmt.Sprintf("the application ended with exit code %d", ptr.Value(m.status.ExitCode))
	if description := ptr.Value(m.status.ExitDescription); description != "" && ptr.Value(m.status.ExitCode) < 0 {
		reason += ": " + description
	}
	return reason
}
