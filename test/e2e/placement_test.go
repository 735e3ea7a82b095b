package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

func TestNoGPUOrPortIsHeldTwice(t *testing.T) {
	harness.On(t, harness.All, harness.Options{GPUs: true}, func(t *testing.T, server *harness.Server) {
		// A task fails, and its framework with it, if another has one of its GPUs or ports.
		holders := workers(4, taskProgram(t)+" hold "+server.Dir, gpus(1), ports("http", 0, 1), ports("data", 0, 2))
		jobs := []*harness.Job{submit(server, "a", holders), submit(server, "b", holders), submit(server, "c", holders)}
		checkHeldOnce(t, jobs)

		fourth := submit(server, "d", holders)
		noneFits := fmt.Sprintf("0 of %d nodes fit: 3 lack 1 free GPU", len(must.Get(server.Nodes(t.Context()))(t)))
		waiting := awaitReason(fourth, noneFits)
		must.Equal(t, "the fourth's running tasks", len(harness.Running(waiting)), 0)
		must.Contain(t, server.Output("why", "d"), noneFits)

		jobs[0].Touch("done")
		jobs[0].AwaitExit(0)
		checkHeldOnce(t, append(jobs[1:], fourth))
	})
}

func checkHeldOnce(t *testing.T, jobs []*harness.Job) {
	t.Helper()
	gpus, ports := map[string]framework.GPUSet{}, map[int]bool{}
	for _, job := range jobs {
		for _, task := range job.AwaitRunning(4) {
			job.AwaitLog("worker", task.TaskIndex, "holding")
			gpus[*task.Host] = gpus[*task.Host].Union(*task.GPUs)
			for _, port := range portsOf(task) {
				ports[port] = true
				must.Equal(t, "the answer on a task's port", fetch(fmt.Sprint(*task.IP, ":", port)), fmt.Sprintf("worker-%d v0", task.TaskIndex))
			}
		}
	}
	must.Equal(t, "the number of ports", len(ports), 36)
	must.Equal(t, "the number of nodes", len(gpus), 3)
	for host, held := range gpus {
		must.Equal(t, "the GPUs held on "+host, held, framework.FirstGPUs(4))
	}
}

// checkGangsTakeTurns needs room for four GPUs, of which each gang wants three.
func checkGangsTakeTurns(t *testing.T, server *harness.Server, queueName string) {
	// Tasks that end one by one deal the GPUs out to both gangs piecemeal.
	blocker := submit(server, "blocker", workers(4, "exec sleep 600", gpus(1), queue(queueName)))
	blocker.AwaitRunning(4)
	gang := workers(3, `touch $SCRATCH/$TASK_INDEX; until [ -e $SCRATCH/0 -a -e $SCRATCH/1 -a -e $SCRATCH/2 ]; do sleep 0.2; done`,
		gpus(1), gangAllocation, queue(queueName))
	jobs := []*harness.Job{submit(server, "first", gang), submit(server, "second", gang)}
	for _, job := range jobs {
		awaitReason(job, "3 of 3 tasks wait")
	}
	for left := 3; left >= 0; left-- {
		must.Succeed(t, server.Scale(t.Context(), blocker.Name, "worker", left))
		blocker.AwaitRunning(left)
	}
	for _, job := range jobs {
		final := job.AwaitExit(0)
		must.Equal(t, "the framework's counters", final.Status.RetryState, framework.RetryState{})
		must.Equal(t, "the retries spent", harness.RetriesSpent(final.Tasks), 0)
	}
}

func TestTwoGangsTakeTurnsOnFourGPUs(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{GPUs: true}, func(t *testing.T, server *harness.Server) {
		submit(server, "filler", workers(2, "exec sleep 600", gpus(4))).AwaitRunning(2)
		checkGangsTakeTurns(t, server, "default")
	})
}

func TestTwoGangsTakeTurnsInACappedQueue(t *testing.T) {
	checkGangsTakeTurns(t, startEmbedded(t, withQueues(t, `<allocations>
		<defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>
		<queue name="capped"><maxResources>memory-mb=16384, vcores=32, yarn.io/gpu=4</maxResources></queue>
	</allocations>`, "")), "capped")
}

func TestWhyTellsNotNowFromNever(t *testing.T) {
	const never = "no node could ever hold"
	server := startEmbedded(t, withQueues(t, `<allocations>
		<queue name="narrow"><maxResources>memory-mb=256, vcores=8</maxResources></queue>
		<queue name="solo"><maxRunningApps>1</maxRunningApps></queue>
		<queue name="masters"><maxAMShare>0.01</maxAMShare></queue>
	</allocations>`, "nodes: [{gpu-type: A100}, {gpu-type: T4}]"))
	gpuType := func(name string) func(*framework.Descriptor) {
		return func(d *framework.Descriptor) { d.Platform.TaskNodeGPUType = &name }
	}
	const idle = "exec sleep 600"
	port := harness.FreePort(t)
	submit(server, "holder", workers(1, idle, gpus(3), gpuType("A100"), ports("http", port, 1), queue("solo"))).AwaitRunning(1)
	must.Succeed(t, server.Quarantine(t.Context(), "127.0.0.2", client.QuarantineRequest{GPUs: []int{0}, Reason: "it smokes"}))

	for name, test := range map[string]struct {
		descriptor *framework.Descriptor
		reason     []string
	}{
		"busy":        {workers(1, idle, gpus(2), gpuType("A100")), []string{"0 of 2 nodes fit", "1 lacks 2 free GPUs"}},
		"port":        {workers(1, idle, ports("http", port, 1)), []string{fmt.Sprintf("2 have port %d taken", port)}},
		"quarantined": {workers(1, idle, gpus(4), gpuType("T4")), []string{"1 has GPUs in quarantine"}},
		"too-large":   {workers(1, idle, gpus(5)), []string{"2 have fewer than 5 GPUs", never}},
		"misspelt":    {workers(1, idle, gpus(1), gpuType("A1000")), []string{`"A1000"`, "known types: A100, T4", never}},
		"queue-max":   {workers(2, idle, queue("narrow")), []string{"root.narrow", "maximum of 256 MB"}},
		"queue-apps":  {workers(1, idle, queue("solo")), []string{"root.solo", "maxRunningApps"}},
		"no-am-slot": {workers(1, idle, queue("masters"), func(d *framework.Descriptor) { d.Platform.AMResource.MemoryMB = 2048 }),
			[]string{"root.masters", "maxAMShare"}},
	} {
		reason := awaitReason(submit(server, name, test.descriptor), test.reason...).Status.WaitingReason
		must.Equal(t, name+" can never run", strings.Contains(reason, never), test.reason[len(test.reason)-1] == never)
		must.Contain(t, server.Output("why", name), test.reason...)
	}
}

func TestADryRunPlacesTasksAndChangesNothing(t *testing.T) {
	harness.On(t, harness.Clusters, harness.Options{GPUs: true}, func(t *testing.T, server *harness.Server) {
		busy := *submit(server, "busy", workers(1, "exec sleep 600", gpus(3))).AwaitRunning(1)[0].Host
		file := server.WriteFile("planned.yaml", `
			taskRoles:
			  worker:
			    taskNumber: 3
			    taskService:
			      entryPoint: "true"
			      resource: {cpuNumber: 1, memoryMB: 256, gpuNumber: 4}`)
		// Where the queue limits each user, another test's user rightly changes the answer.
		dryRun := func(flags ...string) (output string) {
			must.Eventually(t, "no other user to ask", func() bool {
				output = server.Run(append([]string{"submit", "--dry-run", file}, flags...)...).Stdout
				return !strings.Contains(output, "while others ask too")
			})
			return output
		}
		var plan client.Plan
		must.Succeed(t, json.Unmarshal([]byte(dryRun("-o", "json")), &plan))
		must.Equal(t, "it fits", plan.Fits, false)
		must.Equal(t, "the number of tasks placed", len(plan.Placements), 2)
		differs(t, "the second node", plan.Placements[1].Host, plan.Placements[0].Host)
		for _, placement := range plan.Placements {
			differs(t, "the node", placement.Host, busy)
			must.Equal(t, "the GPUs", placement.GPUs, []int{0, 1, 2, 3})
		}
		must.Contain(t, plan.Unplaced[0].Reason, "lack 4 free GPUs")
		must.Equal(t, "the third can never run", plan.Unplaced[0].Never, false)

		must.Contain(t, dryRun(), plan.Placements[0].Host, "lack 4 free GPUs")
		must.Equal(t, "the number of frameworks", len(must.Get(server.List(t.Context(), client.ListOptions{}))(t).Summaries), 1)
		submit(server, "real", workers(2, "true", gpus(4), gangAllocation)).AwaitExit(0)
	})
}

func TestATaskGetsTheBestLinkedGPUs(t *testing.T) {
	const topology = `
		     GPU0 GPU1 GPU2 GPU3
		GPU0  X   SYS  SYS  NV4
		GPU1 SYS   X   PIX  SYS
		GPU2 SYS  PIX   X   SYS
		GPU3 NV4  SYS  SYS   X`
	harness.On(t, harness.Clusters, harness.Options{GPUs: true}, func(t *testing.T, server *harness.Server) {
		cluster := framework.ClusterConfiguration{Nodes: map[string]*framework.NodeConfiguration{}}
		for _, node := range must.Get(server.Nodes(t.Context()))(t) {
			cluster.Nodes[node.Host] = &framework.NodeConfiguration{GPUTopology: topology}
		}
		must.Get(server.SetClusterConfiguration(t.Context(), cluster))(t)
		submit(server, "pair", workers(1, "echo has $CUDA_VISIBLE_DEVICES.; exec sleep 600", gpus(2))).AwaitLog("worker", 0, "has 0,3.")
	})
}
