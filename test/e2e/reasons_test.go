package e2e

import (
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestAWaitNamesWhoHoldsAndWhoHasReserved(t *testing.T) {
	server := startEmbedded(t, harness.Options{Flags: []string{"--nodes", "1"}, Config: "am: {starved-after: 100ms}"})
	holder := submit(server, "holder", workers(1, untilDone, gpus(2)))
	holder.AwaitRunning(1)
	gang := submit(server, "gang", workers(4, "true", gpus(1), gangAllocation))
	awaitReason(gang, "the GPUs are held by holder (2 GPUs)")
	must.Eventually(t, "the gang's reservation", func() bool { return must.Get(server.Nodes(t.Context()))(t)[0].ReservedFor == "gang" })
	must.Contain(t, server.Output("nodes"), "rr", "node 127.0.0.1 is reserved for gang, but open to jobs of one task and one GPU")
	awaitReason(gang, "node 127.0.0.1 is reserved for this job, but open to jobs of one task and one GPU")
	submit(server, "passes", workers(1, "true", gpus(1))).AwaitExit(0)
	must.Equal(t, "a GPU is called free", strings.Contains(server.Output("nodes", "--gpus"), "free"), false)

	const reserved = "the older job gang has reserved 127.0.0.1"
	run := server.Spawn("run", "--name", "small", "--no-folder", "--gpus", "2", "--", "true")
	run.AwaitOutput(reserved)
	must.Contain(t, server.Output("why", "small"), "small is waiting", reserved)
	must.Contain(t, server.Output("status", "small"), reserved)
	must.Contain(t, server.Run("logs", "small").Stderr, "small has no logs yet", reserved)
	must.Eventually(t, "the list to give the cause", func() bool { return strings.Contains(server.Output("list", "small"), "the older job gang") })

	// Another user may list the job, but not read it.
	token := must.Get(server.IssueToken(t.Context(), client.TokenRequest{User: "bob"}))(t).Secret
	bob := must.Get(client.New(client.Config{URLs: []string{server.URL()}, Token: token}))(t)
	must.Equal(t, "the reason that others see", must.Get(bob.List(t.Context(), client.ListOptions{Search: "small"}))(t).Summaries[0].WaitingReason, "")

	stopped := submit(server, "stopped", workers(3, "true", gpus(1)))
	awaitReason(stopped, reserved)
	wait := server.Spawn("wait", "stopped")
	wait.AwaitOutput(reserved)
	stopped.Stop()
	first, _, _ := strings.Cut(wait.Wait().Stderr, "\n")
	must.Contain(t, first, "stopped: waiting: ")
	must.Contain(t, strings.Join(strings.Fields(server.Output("status", "stopped")), " "), "worker 3 0 0 0 0")

	holder.Touch("done")
	gang.AwaitExit(0)
	must.Equal(t, "the exit status", run.Wait().Code, 0)
	must.Eventually(t, "the end of the reservations", func() bool { return must.Get(server.NodeList(t.Context()))(t).Reservations == nil })
}

func TestAJobIsListedInTheQueueThatARuleChose(t *testing.T) {
	server := startEmbedded(t, harness.Options{})
	ofAlice := func(d *framework.Descriptor) { d.User.Name = "alice" }
	must.Equal(t, "its queue", submit(server, "placed", workers(1, "true", ofAlice)).AwaitExit(0).Summary.Queue, "root.alice")
	submit(server, "too-large", workers(1, "true", ofAlice, gpus(5))).Await("the queue that it will go to", func(s client.Snapshot) bool {
		return s.Summary.Queue == "root.alice" && s.Status.ApplicationID == nil
	})
	server.Stop()
	server.Start()
	for queue, want := range map[string]string{"alice": "placed", "root.alice": "placed", "default": "", "other.alice": ""} {
		must.Equal(t, "the jobs of "+queue, strings.TrimSpace(server.Output("list", "placed", "--names", "--queue", queue)), want)
	}
}
