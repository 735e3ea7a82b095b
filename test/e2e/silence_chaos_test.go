//go:build chaos

package e2e

import (
	"testing"
	"time"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// It is among the slow tests because no job is flagged within a minute.
func TestASilentGangIsFlaggedAndLeftAlone(t *testing.T) {
	const script = `
		[ $TASK_INDEX = 0 ] || exec sleep 600
		for step in {1..10}; do SHOW; sleep 1; done
		until [ -e $SCRATCH/resume ]; do sleep 0.2; done
		while :; do SHOW; sleep 1; done`
	server := startEmbedded(t, harness.Options{})
	show := func(way string) string { return "SHOW() { " + way + "; }" + script }
	jobs := []*harness.Job{
		submit(server, "prints", workers(2, show("echo step"), gangRestart)),
		submit(server, "touches", workers(2, show("touch $HEDDLE_PROGRESS_FILE"), gangRestart)),
	}
	greets := submit(server, "greets", workers(2, "seq 100; sleep 600", gangRestart))
	before := jobs[0].AwaitRunning(2)
	for _, job := range jobs {
		flagged := must.Poll(3*time.Minute, time.Second, func() bool { return job.Snapshot().Status.Silence != nil })
		must.Equal(t, job.Name+" is flagged", flagged, true)
	}
	must.Equal(t, "the flag of a job with no habit", greets.Snapshot().Status.Silence, nil)

	flag := *jobs[0].Snapshot().Status.Silence
	server.Kill()
	server.Start()
	must.Eventually(t, "a new AM to hear the executors", func() bool {
		found, err := server.Stacks(t.Context(), "prints")
		return err == nil && len(found.Unread) == 1 && found.Unread[0].Reason == "it is not Python"
	})
	must.Equal(t, "the flag under the new AM", jobs[0].Snapshot().Status.Silence, &flag)
	for _, job := range jobs {
		job.Touch("resume")
		job.Await("the flag to go", func(s client.Snapshot) bool { return s.Status.Silence == nil })
	}
	untouched(t, jobs[0].AwaitRunning(2), before)
}
