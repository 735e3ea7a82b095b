package capacity

import (
	"fmt"
	"testing"

	"github.com/heddle/heddle/internal/placement/ledger"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/yarn"
)

func TestQuarantinesStopAtTheirShare(t *testing.T) {
	snapshot := &Snapshot{}
	for i := range 8 {
		snapshot.Nodes = append(snapshot.Nodes, Node{Node: yarn.Node{Host: fmt.Sprint(i), State: yarn.NodeRunning}, GPUs: 4})
	}
	var inForce []ledger.Quarantine
	for _, node := range snapshot.Nodes {
		if added := (ledger.Quarantine{Node: node.Host}); snapshot.AdmitsQuarantine(added, inForce, 0.25) {
			inForce = append(inForce, added)
		}
	}
	must.Equal(t, "the nodes in quarantine", len(inForce), 2)
	must.Equal(t, "a GPU beyond the share is admitted", snapshot.AdmitsQuarantine(ledger.Quarantine{Node: "7", GPUs: 1}, inForce, 0.25), false)
}

func TestAgeDoesNotOverruleTheScheduler(t *testing.T) {
	full := yarn.Resource{GPUs: 4}
	snapshot := &Snapshot{
		PendingJobs: []ledger.PendingJob{{Submitted: 1, Framework: "z", Queue: "root.full", WantsGPUs: true}},
		Queues:      yarn.Scheduler{Root: yarn.Queue{Children: []yarn.Queue{{Name: "root.full", Used: full, Share: full}, {Name: "root.starved", Share: full}}}},
	}
	for name, test := range map[string]struct {
		job  ledger.PendingJob
		want int
	}{
		"a younger job of the queue":       {ledger.PendingJob{Submitted: 2, Queue: "root.full", WantsGPUs: true}, 1},
		"an older job":                     {ledger.PendingJob{Submitted: 1, Queue: "root.full", WantsGPUs: true}, 0},
		"a job with no GPU":                {ledger.PendingJob{Submitted: 2, Queue: "root.full"}, 0},
		"a job of a queue below its share": {ledger.PendingJob{Submitted: 2, Queue: "root.starved", WantsGPUs: true}, 0},
	} {
		must.Equal(t, "the jobs ahead of "+name, len(snapshot.OlderThan(test.job)), test.want)
	}
	snapshot.PendingJobs = []ledger.PendingJob{{Submitted: 2, Queue: "root.starved"}}
	must.Equal(t, "the younger jobs ahead of one whose queue has its share", len(snapshot.OlderThan(ledger.PendingJob{Submitted: 1, Queue: "root.full"})), 1)
}

func TestAUsersReservationBindsOnlyThatUser(t *testing.T) {
	snapshot := &Snapshot{PendingJobs: []ledger.PendingJob{{Submitted: 1, Queue: "lab", User: "ann", ReservesUserLimit: true}}}
	for user, want := range map[string]bool{"ann": true, "bob": false} {
		_, kept := snapshot.QueueKeptFor(ledger.PendingJob{Submitted: 2, Queue: "lab", User: user})
		must.Equal(t, "the queue is kept from "+user, kept, want)
	}
}
