package browser

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

const crowdNodes = `
nodes:
  - {gpus: 8, gpu-type: H100, rack: hall-a}
  - {gpus: 8, gpu-type: H100, rack: hall-a}
  - {gpus: 8, gpu-type: H100, rack: hall-a}
  - {gpus: 8, gpu-type: H100, rack: hall-a}
  - {gpus: 8, gpu-type: A100, rack: hall-b}
  - {gpus: 8, gpu-type: A100, rack: hall-b}
  - {gpus: 4, gpu-type: T4, rack: hall-b}
  - {gpus: 4, gpu-type: T4, rack: hall-b}`

const crowdQueues = `<allocations>
  <defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>
  <queue name="research">
    <weight>3</weight>
    <queue name="language"><weight>2</weight></queue>
    <queue name="vision"/>
    <queue name="speech"><maxRunningApps>2</maxRunningApps></queue>
  </queue>
  <queue name="serving"><minResources>8192 mb, 8 vcores</minResources></queue>
  <queue name="default"/>
</allocations>`

const (
	idle     = "exec sleep 3600"
	training = `for step in $(seq 40); do printf '\033[32mstep %4d\033[0m  loss %d.%03d\n' $((step * 50)) $((80 / (step + 9))) $((997 * step % 1000)); done; ` + idle
)

// crowdedCluster has jobs in every phase, on virtual nodes with one GPU in quarantine.
func crowdedCluster(t *testing.T) *harness.Server {
	queues := filepath.Join(t.TempDir(), "queues.xml")
	must.Succeed(t, os.WriteFile(queues, []byte(crowdQueues), 0o600))
	server := harness.Start(t, harness.Embedded, harness.Options{Config: crowdNodes, Flags: []string{"--fair-scheduler", queues, "--node-memory-mb", "262144"}})
	must.Succeed(t, server.Quarantine(t.Context(), "127.0.0.6", client.QuarantineRequest{GPUs: []int{7}, Reason: "Xid 79: fell off the bus"}))
	submit := func(name, description, user, queue, model string, tasks, gpus int, command string) *harness.Job {
		return server.Submit(name, fmt.Sprintf(`
			description: %q
			user: {name: %s}
			platformSpecificParameters: {queue: %s, taskNodeGpuType: %s}
			taskRoles:
			  worker:
			    taskNumber: %d
			    taskRetryPolicy: {maxRetryCount: 2}
			    taskService: {entryPoint: %q, resource: {gpuNumber: %d, cpuNumber: %d, memoryMB: %dGi}}`,
			description, user, queue, model, tasks, command, gpus, 1+2*gpus, 4+20*gpus))
	}
	submit("tokenize-corpus", "Shard and tokenize the crawl", "grace", "default", "null", 2, 0, "echo done").AwaitExit(0)
	failing := submit("whisper-finetune", "Accented speech, second pass", "alan", "research.speech", "A100", 1, 2,
		"sleep 0.5; echo 'ValueError: the batch has no samples' >&2; exit 1")
	stopped := submit("notebook", "", "alan", "default", "T4", 1, 1, idle)
	stopped.AwaitRunning(1)
	stopped.Stop()
	stopped.AwaitExit(framework.ExitAppStopFrameworkRequested)
	failing.AwaitExit(1)
	submit("llama-pretrain", "7B on the filtered crawl", "ada", "research.language", "H100", 3, 8, training).AwaitRunning(3)
	submit("reward-model", "Preference pairs, round 4", "ada", "research.language", "H100", 1, 4, idle).AwaitRunning(1)
	submit("vit-sweep", "Learning rates from 1e-4 to 3e-3", "grace", "research.vision", "A100", 5, 2, idle).AwaitRunning(5)
	submit("embeddings", "Serves the search index", "ops", "serving", "T4", 3, 1, idle).AwaitRunning(3)
	submit("diffusion-xl", "Waits for two whole nodes", "grace", "research.vision", "H100", 2, 8, idle)
	return server
}
