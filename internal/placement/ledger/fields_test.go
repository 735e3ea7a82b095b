package ledger

import (
	"testing"

	"github.com/heddle/heddle/selection"
	"github.com/heddle/heddle/test/support/formattest"
)

func TestFieldsThatOutliveABuildAreKept(t *testing.T) {
	formattest.Keep(t, map[string]any{"machine": Machine{}, "waiter": PendingJob{}, "quarantine": Quarantine{}, "borrower": Borrower{}, "demand": selection.Demand{}})
}
