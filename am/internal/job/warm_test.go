package job_test

import (
	"strings"
	"testing"

	"github.com/heddle/heddle/am/internal/job"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
)

// startGangWithSpare runs two ranks in c1 and c2. Their spare has been asked for.
func startGangWithSpare(t *testing.T) *driver {
	d := newDriver(t)
	d.play("room 2; request", "{runtime: pytorch, taskRoles: {worker: {taskNumber: 2, spareTaskNumber: 1, taskService: {entryPoint: train}}}}")
	d.play("grant worker/0 node1; grant worker/1 node2", "")
	d.play("prepared c1; prepared c2", "")
	d.play("running c1; running c2", "")
	return d
}

func TestTheFirstTasksRecipeReachesEachSpare(t *testing.T) {
	d := startGangWithSpare(t)
	shares := []bool{d.orders["c1"].Spec.Standby.Share, d.orders["c2"].Spec.Standby.Share}
	must.Equal(t, "the tasks that are asked for their recipes", shares, []bool{true, false})
	d.play("grant spare node3", "")
	must.Equal(t, "the spare's first recipe", d.orders["c3"].Spec.Standby.Recipe, "")

	for _, c := range []struct {
		what           string
		reported, want protocol.Recipe
		orders         int
	}{
		{"a recipe", "torch", "torch", 1},
		{"the same recipe", "torch", "torch", 0},
		{"no recipe", "", "torch", 0},
		{"too long a recipe", protocol.Recipe(strings.Repeat("x", protocol.MaxRecipeBytes+1)), "torch", 0},
		{"another recipe", "torch numpy", "torch numpy", 1},
	} {
		d.out.Reset()
		d.step(d.report("c1", protocol.Report{Phase: protocol.Running, PID: 1, Standby: protocol.StandbyReport{Recipe: c.reported}}))
		must.Equal(t, "the orders after "+c.what, strings.Count(d.out.String(), "order "), c.orders)
		must.Equal(t, "the spare's recipe after "+c.what, d.orders["c3"].Spec.Standby.Recipe, c.want)
	}

	d.play("completed c3 -100 lost", "")
	d.play("wait 1s", "")
	d.play("grant spare node4", "")
	must.Equal(t, "the next spare's recipe", d.orders["c4"].Spec.Standby.Recipe, "torch numpy")
}

// The driver's clock stands still, so no poll can take the signal's place.
func TestASignalHasASpareOnQuarantinedHardwareGivenUp(t *testing.T) {
	d := startGangWithSpare(t)
	d.play("grant spare node3", "")
	d.play("prepared c3", "")
	idle := d.job.Ready(d.now)
	must.Equal(t, "the job listens for signals", idle.AwaitsCapacity, true)
	must.Equal(t, "the review before a signal", idle.Allocator.Borrowing, nil)

	d.job.Step(d.now, job.CapacityFreed{})
	review := d.job.Ready(d.now).Allocator.Borrowing
	must.Equal(t, "a signal starts a review of the spare", review != nil && review.Loans[0].Container == "c3", true)
	d.step(job.LoansReviewed{Quarantined: []string{"c3"}})
	must.Contain(t, d.out.String(), "release c3")
}
