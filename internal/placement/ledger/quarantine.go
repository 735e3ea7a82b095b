package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/heddle/heddle/framework"
)

// Quarantine keeps new tasks off some of a node's GPUs, or off the whole node.
type Quarantine struct {
	Node string `json:"node"`
	// GPUs is empty for the whole node.
	GPUs   framework.GPUSet `json:"gpus,omitempty"`
	Reason string           `json:"reason"`
	// Until is zero for a quarantine that lasts until it is lifted.
	Until time.Time `json:"until,omitzero"`
}

func (q Quarantine) over(now time.Time) bool { return !q.Until.IsZero() && !now.Before(q.Until) }

// Quarantines lists those in force.
func (l Ledger) Quarantines(ctx context.Context, now time.Time) ([]Quarantine, error) {
	all, _, err := read[[]Quarantine](ctx, l, clusterFolder, quarantinesKey)
	return slices.DeleteFunc(all, func(q Quarantine) bool { return q.over(now) }), err
}

// AddQuarantine puts a quarantine in force, in place of any of the same GPUs, and
// reports whether it did. If admit is not nil it decides, given those in force.
// All quarantines share one record so that this decision cannot race.
func (l Ledger) AddQuarantine(ctx context.Context, now time.Time, added Quarantine, admit func(inForce []Quarantine) bool) (bool, error) {
	var admitted bool
	err := update(ctx, l, clusterFolder, quarantinesKey, func(all *[]Quarantine) bool {
		*all = slices.DeleteFunc(*all, func(q Quarantine) bool { return q.over(now) })
		admitted = admit == nil || admit(*all)
		if admitted {
			*all = slices.DeleteFunc(*all, func(q Quarantine) bool { return q.Node == added.Node && q.GPUs == added.GPUs })
			*all = append(*all, added)
		}
		return len(*all) == 0
	})
	return admitted, err
}

// LiftQuarantine ends the quarantine of some of a node's GPUs or, if none are
// named, every quarantine on the node.
func (l Ledger) LiftQuarantine(ctx context.Context, node string, gpus framework.GPUSet) error {
	err := update(ctx, l, clusterFolder, quarantinesKey, func(all *[]Quarantine) bool {
		var kept []Quarantine
		for _, q := range *all {
			if q.Node == node && (gpus == 0 || q.GPUs != 0) {
				q.GPUs = q.GPUs.Without(gpus)
				if gpus == 0 || q.GPUs == 0 {
					continue
				}
			}
			kept = append(kept, q)
		}
		*all = kept
		return len(kept) == 0
	})
	if err != nil {
		return err
	}
	return l.SignalFreed(ctx)
}
