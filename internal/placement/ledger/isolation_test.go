package ledger

import (
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

func TestCorrectedLeasesKeepTheirSizesAndNeverOverlap(t *testing.T) {
	m := Machine{Leases: []Lease{
		{Container: "a", Node: "n", GPUs: framework.GPUsOf(0, 1)},
		{Container: "b", Node: "n", GPUs: framework.GPUsOf(2, 3)},
		{Node: "n", GPUs: framework.GPUsOf(4)},
		{Container: "c", Node: "other", GPUs: framework.GPUsOf(0, 4)},
	}}
	leased := func() (sets []string) {
		for _, lease := range m.Leases {
			sets = append(sets, lease.GPUs.String())
		}
		return sets
	}
	m.Correct("b", framework.GPUsOf(0, 4))
	must.Equal(t, "after the first", leased(), []string{"1,2", "0,4", "3", "0,4"})
	m.Correct("a", framework.GPUsOf(1, 5))
	m.Correct("gone", framework.GPUsOf(0))
	must.Equal(t, "after the second", leased(), []string{"1,5", "0,4", "3", "0,4"})
}
