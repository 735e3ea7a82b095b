package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
)

// Quarantine keeps new tasks off some of a node's GPUs, or off the whole node. Several
// may cover the same hardware, one for each piece of evidence, so that withdrawing one
// leaves the others.
type Quarantine struct {
	Node string `json:"node"`
	// GPUs is empty for the whole node.
	GPUs framework.GPUSet `json:"gpus,omitempty"`
	// Reason is for every user. FullReason, if set, quotes a job's stderr and is for admins.
	Reason     string `json:"reason"`
	FullReason string `json:"fullReason,omitempty"`
	// Until is zero for a quarantine that lasts until it is lifted.
	Until time.Time `json:"until,omitzero"`
	// Evidence names the sign in a job's stderr that caused it. An admin's has none.
	Evidence string `json:"evidence,omitempty"`
	// OnTrialIn is that job's application, until the job has run elsewhere without the
	// sign. If the application ends first, so does the quarantine.
	OnTrialIn string `json:"onTrialIn,omitempty"`
	// Lapsed says that it binds only that application for now. It still counts towards
	// the share of the cluster that may be in quarantine, since it may come back.
	Lapsed   bool     `json:"lapsed,omitempty"`
	Sighting Sighting `json:"sighting,omitzero"`
}

// Sighting is what a later run of a job needs to refute a quarantine that the job has caused.
type Sighting struct {
	Framework string `json:"framework"`
	User      string `json:"user"`
	Sign      string `json:"sign"`
	// Lasted is how long the task had run.
	Lasted time.Duration `json:"lasted"`
}

// Standing is how the trial of a job's quarantine stands.
type Standing int

// The standings. A quarantine starts on trial, and may lapse and come back until it is judged.
const (
	OnTrial Standing = iota
	Lapsed
	// Upheld keeps it for its time.
	Upheld
	Lifted
)

func (q Quarantine) over(now time.Time) bool { return !q.Until.IsZero() && !now.Before(q.Until) }

// CompareEnds orders quarantines by when they end.
func (q Quarantine) CompareEnds(other Quarantine) int {
	if q.Until.IsZero() || other.Until.IsZero() {
		return other.Until.Compare(q.Until) // The zero time is the earliest, and means never.
	}
	return q.Until.Compare(other.Until)
}

// Quarantines lists those whose time is not over, lapsed or not.
func (l Ledger) Quarantines(ctx context.Context, now time.Time) ([]Quarantine, error) {
	all, _, err := read[[]Quarantine](ctx, l, clusterFolder, quarantinesKey)
	return slices.DeleteFunc(all, func(q Quarantine) bool { return q.over(now) }), err
}

// AddQuarantine puts a quarantine in force, and reports whether it did. It takes the
// place of any of the same hardware and evidence; an admin's takes the place of every
// one of the same hardware. If admit is not nil it decides, given those in force.
// All quarantines share one record so that this decision cannot race.
func (l Ledger) AddQuarantine(ctx context.Context, now time.Time, added Quarantine, admit func(inForce []Quarantine) bool) (bool, error) {
	replaced := func(q Quarantine) bool {
		return q.Node == added.Node && q.GPUs == added.GPUs && (added.Evidence == "" || q.Evidence == added.Evidence)
	}
	var admitted bool
	err := update(ctx, l, clusterFolder, quarantinesKey, func(all *[]Quarantine) bool {
		*all = slices.DeleteFunc(*all, func(q Quarantine) bool { return q.over(now) })
		admitted = admit == nil || admit(*all)
		if admitted {
			*all = append(slices.DeleteFunc(*all, replaced), added)
		}
		return len(*all) == 0
	})
	return admitted, err
}

// LiftQuarantine ends the quarantines of some of a node's GPUs or, if none are named,
// those of the node as a whole. Neither touches the other.
func (l Ledger) LiftQuarantine(ctx context.Context, node string, gpus framework.GPUSet) error {
	_, err := l.reviseQuarantines(ctx, func(q *Quarantine) (keep bool) {
		if q.Node != node || (q.GPUs == 0) != (gpus == 0) {
			return true
		}
		q.GPUs = q.GPUs.Without(gpus)
		return q.GPUs != 0
	})
	if err != nil {
		return err
	}
	return l.SignalFreed(ctx)
}

// SettleQuarantines gives quarantines the standings that are listed by their evidence.
func (l Ledger) SettleQuarantines(ctx context.Context, standings map[string]Standing) error {
	freed := false
	_, err := l.reviseQuarantines(ctx, func(q *Quarantine) (keep bool) {
		standing, judged := standings[q.Evidence]
		if !judged {
			return true
		}
		q.Lapsed = standing == Lapsed
		if standing == Upheld {
			q.OnTrialIn = ""
		}
		freed = freed || standing == Lapsed || standing == Lifted
		return standing != Lifted
	})
	if err != nil || !freed {
		return err
	}
	return l.SignalFreed(ctx)
}

// reviseQuarantines lets revise change or drop each quarantine, and reports whether any was dropped.
func (l Ledger) reviseQuarantines(ctx context.Context, revise func(*Quarantine) (keep bool)) (dropped bool, err error) {
	err = update(ctx, l, clusterFolder, quarantinesKey, func(all *[]Quarantine) bool {
		var kept []Quarantine
		for _, q := range *all {
			if revise(&q) {
				kept = append(kept, q)
			}
		}
		dropped = len(kept) < len(*all)
		*all = kept
		return len(kept) == 0
	})
	return dropped, err
}
