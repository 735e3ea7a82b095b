package capacity_test

import (
	"testing"

	"github.com/heddle/heddle/internal/placement/capacity"
	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/test/support/texttest"
)

func TestAStoredTopologyWithNULsStillCounts(t *testing.T) {
	snapshot := capacity.Snapshot{Topologies: []string{texttest.Unmarked("GPU0 X NV2\nGPU1 NV2 X\n")}}
	if node := snapshot.ViewOf(ledger.PendingJob{}).SelectionNode(&capacity.Node{Topology: 1}, nil); node.Topology == nil {
		t.Error("the node has no topology")
	}
}
