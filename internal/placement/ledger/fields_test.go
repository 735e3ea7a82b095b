package ledger

import (
	"testing"

	"github.com/heddle/heddle/internal/formattest"
	"github.com/heddle/heddle/selection"
)

func TestFieldsThatOutliveABuildAreKept(t *testing.T) {
	formattest.Keep(t, map[string]any{"machine": Machine{}, "waiter": Waiter{}, "quarantine": Quarantine{}, "demand": selection.Demand{}})
}
