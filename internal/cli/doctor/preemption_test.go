package doctor

import (
	"testing"

	"github.com/heddle/heddle/configs"
	"github.com/heddle/heddle/yarn"
)

func TestWhetherBorrowedSharesComeBack(t *testing.T) {
	node := yarn.Node{Total: yarn.Resource{GPUs: 4}}
	for _, test := range []struct {
		kind           yarn.SchedulerType
		preemptable    bool
		perRound, want string
	}{
		{yarn.CapacityScheduler, false, "", "note scheduler.monitor.enable"},
		{yarn.FairScheduler, false, "", "note yarn.scheduler.fair.preemption"},
		{yarn.CapacityScheduler, true, "", "warning at least 0.34"},
		{yarn.CapacityScheduler, true, "0.34", "ok"},
		{yarn.FairScheduler, true, "", "ok"},
	} {
		found := findings{}
		c := &checker{Options{Config: configs.Default()}, found.add}
		scheduler := yarn.Scheduler{Type: test.kind, Root: yarn.Queue{Children: []yarn.Queue{{}, {Preemptable: test.preemptable}}}}
		c.checkPreemption(func(string) string { return test.perRound }, scheduler, []yarn.Node{node, node, node})
		found.expect(t, map[string]string{"preemption": test.want})
	}
}
