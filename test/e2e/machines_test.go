package e2e

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

const eccError = `echo 'RuntimeError: CUDA error: uncorrectable ECC error encountered' >&2; exit 1`

// quarantined lists the GPUs that are put aside, as HOST/INDEX.
func quarantined(t *testing.T, server *harness.Server) (found []string) {
	for _, node := range must.Get(server.Nodes(t.Context()))(t) {
		for _, gpu := range node.GPUs {
			if gpu.Quarantine != nil || node.Quarantine != nil {
				found = append(found, fmt.Sprint(node.Host, "/", gpu.Index))
			}
		}
	}
	return found
}

func awaitQuarantined(t *testing.T, server *harness.Server, want ...string) {
	t.Helper()
	must.Eventually(t, fmt.Sprint("the quarantine of ", want), func() bool { return slices.Equal(quarantined(t, server), want) })
}

func TestAFaultyGPUIsQuarantinedAtNoCostToTheJob(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{GPUs: true}, func(t *testing.T, server *harness.Server) {
		job := submit(server, "unlucky", workers(1, `mkdir $SCRATCH/once || exit 0; `+eccError, gpus(1)))
		final := job.AwaitExit(0)
		must.Equal(t, "the retries spent", harness.RetriesSpent(final.Tasks), 0)
		fault := history(t, server, job, 2)[0]
		must.Equal(t, "the first exit code", *fault.ExitCode, framework.ExitMachineFault)
		differs(t, "the node", *final.Tasks[0].Host, *fault.Host)
		awaitQuarantined(t, server, *fault.Host+"/"+fault.GPUs.String())
		must.Contain(t, server.Output("nodes"), "uncorrectable ECC error")

		other := submit(server, "other", workers(3, "exec sleep 600", gpus(4)))
		other.AwaitRunning(2)
		awaitReason(other, "1 has GPUs in quarantine")
		server.Output("nodes", "lift", *fault.Host, "--gpus", fault.GPUs.String())
		other.AwaitRunning(3)
	})
}

func TestAJobThatOnlyPrintsOfAFaultPaysForIt(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{GPUs: true}, func(t *testing.T, server *harness.Server) {
		job := submit(server, "noisy", workers(1, eccError, gpus(1), func(d *framework.Descriptor) { d.RetryPolicy.MaxRetryCount = 1 }))
		job.AwaitExit(1)
		must.Match(t, "the GPUs in quarantine", quarantined(t, server), nil)
		codes := each(history(t, server, job, 3), func(attempt framework.TaskAttempt) int { return *attempt.ExitCode })
		must.Equal(t, "the exit codes of its two attempts", codes, []int{framework.ExitMachineFault, 1, 1})
	})
}

func TestTheSameTextLiftsAQuarantineWhileItsRunGoesOn(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{GPUs: true}, func(t *testing.T, server *harness.Server) {
		job := submit(server, "noisy", workers(1, `mkdir $SCRATCH/once && { `+eccError+`; }
			until [ -e $SCRATCH/print ]; do sleep 0.1; done; (`+eccError+`); exec sleep 600`, gpus(1)))
		must.Eventually(t, "a quarantine", func() bool { return len(quarantined(t, server)) == 1 })
		job.Touch("print")
		awaitQuarantined(t, server)
		must.Equal(t, "the try that runs on", job.AwaitRunning(1)[0].Attempt, 1)
	})
}

func TestTheSameTextLiftsAQuarantineThoughMuchOutputFollowsIt(t *testing.T) {
	server := startEmbedded(t, harness.Options{})
	job := submit(server, "noisy", workers(1, `(`+eccError+`); mkdir $SCRATCH/once || seq 100000 >&2; exit 1`, gpus(1)))
	job.AwaitExit(1)
	must.Equal(t, "the first exit code", *history(t, server, job, 2)[0].ExitCode, framework.ExitMachineFault)
	must.Match(t, "the GPUs in quarantine", quarantined(t, server), nil)
}

func TestTheSameTextInALaterRunLiftsAQuarantine(t *testing.T) {
	server := startEmbedded(t, harness.Options{})
	job := submit(server, "noisy", workers(1, `echo >>$SCRATCH/tries; [ $(wc -l <$SCRATCH/tries) = 2 ] && exit 2; `+eccError, gpus(1)))
	job.AwaitExit(2)
	must.Eventually(t, "a quarantine", func() bool { return len(quarantined(t, server)) == 1 })
	server.Output("resume", "noisy")
	awaitQuarantined(t, server)
}

func TestAQuarantineEndsWithAJobThatCouldNotTestIt(t *testing.T) {
	server := startEmbedded(t, harness.Options{})
	submit(server, "others", workers(2, "exec sleep 600", gpus(4))).AwaitRunning(2)
	submit(server, "noisy", workers(1, eccError, gpus(4)))
	must.Eventually(t, "a quarantine", func() bool { return len(quarantined(t, server)) == 4 })
	server.Output("delete", "noisy")
	awaitQuarantined(t, server)
}

func TestAnAdminQuarantinesANodeAndNamesItsFaults(t *testing.T) {
	server := startEmbedded(t, harness.Options{Config: `quarantine: {node-faults: ["scratch disk is \\w+"], max-share: 0.7}`})
	server.Output("nodes", "quarantine", "127.0.0.2", "--reason", "a fan rattles")
	must.Contain(t, server.Output("nodes"), "a fan rattles")

	job := submit(server, "unlucky", workers(1, `mkdir $SCRATCH/once || exit 0; echo the scratch disk is gone >&2; exit 1`))
	job.AwaitExit(0)
	hosts := each(history(t, server, job, 2), func(attempt framework.TaskAttempt) string { return *attempt.Host })
	must.Equal(t, "the nodes that it tried", slices.Sorted(slices.Values(hosts)), []string{"127.0.0.1", "127.0.0.3"})
	must.Eventually(t, "two nodes in quarantine", func() bool { return len(quarantined(t, server)) == 8 })
}

func TestADynamicPortThatIsTakenIsReplaced(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		// A retry in place keeps its ports, so the test knows which one to take.
		job := submit(server, "crowded", workers(1, `
			mkdir $SCRATCH/once || exec `+taskProgram(t)+` hold .
			until [ -e $SCRATCH/fail ]; do sleep 0.2; done; exit 1`, ports("http", 0, 1), retries(1)))
		first := job.AwaitRunning(1)[0]
		squatter := must.Get(net.Listen("tcp", fmt.Sprint(*first.IP, ":", portsOf(first)[0])))(t)
		defer squatter.Close()
		job.Touch("fail")

		job.AwaitLog("worker", 0, "holding")
		second := awaitRerun(job, 0, 1)
		differs(t, "the port", *second.Ports, *first.Ports)
		must.Equal(t, "the container", *second.ContainerID, *first.ContainerID)
		must.Equal(t, "the counters, which know only of the failure", second.RetryState, framework.RetryState{RetriedCount: 1, UnknownRetriedCount: 1})
		must.Equal(t, "the answer on the new port", fetch(fmt.Sprint(*second.IP, ":", portsOf(second)[0])), "worker-0 v0")
	})
}

func TestAFixedPortThatIsTakenMovesTheTask(t *testing.T) {
	server := startEmbedded(t, harness.Options{Config: "am: {retry-min-delay: 50ms}"})
	// The nodes share this machine's ports, so the task finds it taken wherever it goes.
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	port := listener.Addr().(*net.TCPAddr).Port
	job := submit(server, "fixed", workers(1, "echo $CONTAINER_PORTS >>$SCRATCH/runs", ports("http", port, 1)))
	tried := map[string]bool{}
	job.Await("a try on a second node", func(s client.Snapshot) bool {
		for host := range strings.FieldsSeq(s.Status.WaitingReason) {
			if strings.HasPrefix(host, "127.0.0.") {
				tried[host] = true
			}
		}
		return len(tried) > 1
	})
	must.Equal(t, "the runs while it is taken", job.File("runs"), "")
	must.Succeed(t, listener.Close())
	must.Equal(t, "the counters", job.AwaitExit(0).Tasks[0].RetryState, framework.RetryState{})
	must.Equal(t, "the runs", job.File("runs"), fmt.Sprintf("http:%d;\n", port))
}

func TestMigrationLeavesTheNode(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{}, func(t *testing.T, server *harness.Server) {
		job := submit(server, "nomad", workers(2, checkpointOnStop))
		before := awaitReady(job, 2)
		must.Succeed(t, server.Migrate(t.Context(), job.Name, *before[1].ContainerID, framework.NodeLevel))
		checkMoved(t, job, before)
	})
}

func TestMigrationLeavesTheRack(t *testing.T) {
	racks := map[string]string{"127.0.0.1": "left", "127.0.0.2": "left", "127.0.0.3": "right", "127.0.0.4": "right"}
	server := startEmbedded(t, harness.Options{Config: "nodes: [{rack: left}, {rack: left}, {rack: right}, {rack: right}]"})
	job := submit(server, "nomad", workers(1, "exec sleep 600"))
	for attempt := range 4 {
		before := awaitRerun(job, 0, attempt)
		must.Succeed(t, server.Migrate(t.Context(), job.Name, *before.ContainerID, framework.RackLevel))
		differs(t, "the rack", racks[*awaitRerun(job, 0, attempt+1).Host], racks[*before.Host])
	}
}

func TestADecommissionedNodeIsDrained(t *testing.T) {
	server := startEmbedded(t, harness.Options{})
	checkDrained(t, server, func(host string) { must.Succeed(t, server.Decommission(t.Context(), host)) })
}

func checkDrained(t *testing.T, server *harness.Server, decommission func(host string)) {
	job := submit(server, "tenant", workers(2, checkpointOnStop, gpus(4)))
	before := awaitReady(job, 2)
	if server.Setup == harness.Hadoop {
		job.AwaitReported() // YARN drops a node at once if it has heard of no container there.
	}
	decommission(*before[1].Host)
	checkMoved(t, job, before)
	must.Equal(t, "the exit code", *history(t, server, job, 1)[0].ExitCode, framework.ExitNodeDrained)
}

// checkMoved requires that the second of two tasks saves its work and goes to another node, at no cost.
func checkMoved(t *testing.T, job *harness.Job, before []framework.TaskStatus) {
	moved := awaitRerun(job, 1, 1)
	differs(t, "the node", *moved.Host, *before[1].Host)
	must.Equal(t, "the retries spent", moved.RetryState.RetriedCount, 0)
	must.Equal(t, "the tasks that saved their work", job.File("saved"), "1\n")
	untouched(t, job.AwaitRunning(2)[:1], before[:1])
}
