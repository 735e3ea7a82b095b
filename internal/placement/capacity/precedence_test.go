package capacity

import (
	"testing"

	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func TestADryRunGivesWayToTheSameReservationsAsAJob(t *testing.T) {
	gpu := yarn.Resource{MemoryMB: 1024, VCores: 1, GPUs: 1}
	for name, test := range map[string]struct {
		reservation ledger.PendingJob
		reason      string
	}{
		"nodes":                {ledger.PendingJob{ReservedNodes: []string{"n0", "n1", "n2", "n3"}}, "4 are kept for the older job big"},
		"the queue":            {ledger.PendingJob{ReservesQueue: true}, "queue root.default is kept for the older job big"},
		"the user's limit":     {ledger.PendingJob{ReservesUserLimit: true, User: "ann"}, "queue root.default is kept for the older job big"},
		"another user's limit": {ledger.PendingJob{ReservesUserLimit: true, User: "bob"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCompany()
			c.queue.Share = gpu
			c.queue.Used = gpu
			test.reservation.Framework = "big"
			test.reservation.Queue = "root.default"
			test.reservation.Submitted = 1
			test.reservation.WantsGPUs = true
			c.PendingJobs = []ledger.PendingJob{test.reservation}
			got := DryRun(c.Snapshot, gang("root.default", 1, gpu, ""), protocol.DefaultSettings())[0]
			must.Equal(t, "the task waits", got.Waiting > 0, test.reason != "")
			must.Contain(t, got.Reason, test.reason)
		})
	}
}

func TestAYoungerJobThatGoesFirstIsNotCalledOlder(t *testing.T) {
	c := newCompany()
	c.queue.Share = oneNodeHas
	c.queue.Used = oneNodeHas
	c.PendingJobs = []ledger.PendingJob{{Framework: "young", Queue: "root.other", Submitted: 2, ReservedNodes: []string{"n0"}}}
	nodes := c.ViewOf(ledger.PendingJob{Queue: "root.default", Submitted: 1}).SelectionNodes(noLease)
	must.Equal(t, "why n0 is closed", nodes[0].Closed, "kept for the job young")
}
