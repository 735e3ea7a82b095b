//go:build frameworks

package training

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

const (
	// The environment may borrow PyTorch, and then lacks its script.
	torchrunModule = "python -m torch.distributed.run"
	otherLauncher  = "Start the script with python"
)

var worlds = slices.Concat(lightningWorlds, []world{
	{name: "DDP", command: "python with_torch.py ddp", size: 2},
	{name: "DDP with procs", command: "python with_torch.py ddp", processes: 2, size: 4},
	{name: "DDP by torchrun", command: torchrunModule + " with_torch.py ddp", gpus: 2, size: 4},
	{name: "DDP by torchrun with c10d", command: torchrunModule + " --rdzv-backend c10d --rdzv-conf is_host=$((NODE_RANK == 0)) with_torch.py ddp", size: 2},
	{name: "DDP by torchrun standalone", command: torchrunModule + " --standalone --nproc-per-node 2 with_torch.py ddp", refusal: "Leave out --standalone"},
	{name: "DDP by torchrun for one node", command: torchrunModule + " --standalone --nnodes 1 with_torch.py ddp", refusal: "set up for 1 node"},
	{name: "DDP by torchrun with procs", command: torchrunModule + " with_torch.py ddp", processes: 2, refusal: "Leave out --procs"},
	{name: "DDP that spawns", command: "python with_torch.py spawn", refusal: otherLauncher},
	{name: "DDP that spawns in a lone task", command: "python with_torch.py spawn", tasks: 1, size: 2},
	{name: "DDP with a size of its own", command: "python with_torch.py ddp rank=$RANK world_size=4", refusal: "group of size 4"},
	{name: "DDP in a file", command: "python with_torch.py ddp rank=$RANK world_size=2 init_method=file://$SCRATCH/meet", size: 2},
	{name: "DDP alone in a file", command: "python with_torch.py ddp rank=0 world_size=1 init_method=file://$PWD/meet", refusal: "group of size 1"},
	{name: "DDP by torchrun with a port of its own", command: torchrunModule + " with_torch.py ddp rank=0 world_size=2 init_method=tcp://localhost:12355", refusal: "at port 12355"},
	{name: "FSDP", command: "python with_torch.py fsdp", size: 2},
	{name: "FSDP with procs", command: "python with_torch.py fsdp", processes: 2, size: 4},

	{name: "Lightning with procs", command: "python with_lightning.py trainer num_nodes=2 devices=2", processes: 2, size: 4},
	{name: "Lightning with two devices", command: "python with_lightning.py trainer num_nodes=2 devices=2", size: 4},
	{name: "Lightning with two devices and no num_nodes", command: "python with_lightning.py trainer devices=2", refusal: "Give it num_nodes=2 and devices=2"},
	{name: "Lightning that spawns with procs", command: "python with_lightning.py trainer num_nodes=2 devices=2 strategy=ddp_spawn", processes: 2, refusal: "leave out --procs"},
	{name: "Fabric", command: "python with_lightning.py fabric num_nodes=2", size: 2},
	{name: "Fabric with procs", command: "python with_lightning.py fabric num_nodes=2 devices=2", processes: 2, size: 4},
	{name: "Fabric with two devices", command: "python with_lightning.py fabric num_nodes=2 devices=2", size: 4},
	{name: "Fabric with its defaults", command: "python with_lightning.py fabric", refusal: "Give it num_nodes=2"},

	{name: "Trainer", command: "python with_transformers.py", size: 2},
	{name: "Trainer with procs", command: "python with_transformers.py", processes: 2, size: 4},
	{name: "Accelerate", command: "python with_accelerate.py", size: 2},
	{name: "Accelerate with procs", command: "python with_accelerate.py", processes: 2, size: 4},
	{name: "Accelerate by its launcher", command: "accelerate launch with_accelerate.py", size: 2},
	{name: "Accelerate by its launcher for two devices", command: "accelerate launch --multi_gpu --num_processes 2 with_accelerate.py", size: 4},
	{name: "Accelerate with GPUs that are not there", command: "CUDA_VISIBLE_DEVICES=0 python with_accelerate.py", gpus: 1, refusal: "found no GPU"},

	{name: "DeepSpeed", command: "python with_deepspeed.py", size: 2},
	{name: "DeepSpeed with procs", command: "python with_deepspeed.py", processes: 2, size: 4},
	{name: "DeepSpeed by its launcher", command: "deepspeed with_deepspeed.py", refusal: otherLauncher},

	{name: "JAX", command: "python with_jax.py", runtime: framework.JAX, size: 2},
	{name: "JAX with procs", command: "python with_jax.py", runtime: framework.JAX, processes: 2, size: 4},
	{name: "JAX with two devices", command: "JAX_NUM_CPU_DEVICES=2 python with_jax.py", runtime: framework.JAX, gpus: 2, size: 4, ranks: 2},
	{name: "JAX alone", command: `python -c "import jax; jax.grad(abs)(1.0)"`, runtime: framework.JAX, refusal: "Call jax.distributed.initialize()"},
	{name: "TensorFlow alone", command: `python -c "import tensorflow as tf; tf.distribute.MirroredStrategy()"`, runtime: framework.TensorFlow, refusal: "Use MultiWorker"},
	{name: "TensorFlow", command: "python with_tensorflow.py", runtime: framework.TensorFlow, size: 2},
	{name: "TensorFlow with procs", command: "python with_tensorflow.py", runtime: framework.TensorFlow, processes: 2, size: 4},
})

func frameworks(t *testing.T) python {
	return pythonWith(t, "HEDDLE_TEST_FRAMEWORKS_PYTHON", "deepspeed")
}

// TestEachLibraryIsOneWorld has tasks on one host, where a second rank 0 finds its
// port taken, and in networks of their own, where nothing shows that it exists.
func TestEachLibraryIsOneWorld(t *testing.T) {
	interpreter := frameworks(t)
	checkAll := func(t *testing.T, server *harness.Server, adjust func(*framework.TaskService)) {
		for _, w := range worlds {
			t.Run(w.name, func(t *testing.T) {
				w.check(t, server, interpreter, func(d *framework.Descriptor) {
					d.Platform.AntiaffinityAllocation = true
					adjust(&d.TaskRoles["worker"].TaskService)
				})
			})
		}
	}
	t.Run("embedded", func(t *testing.T) {
		checkAll(t, harness.Start(t, harness.Embedded, harness.Options{}), func(*framework.TaskService) {})
	})
	cluster := rig.Start(t, rig.Options{Namespaces: true})
	t.Run("embedded-namespaces", func(t *testing.T) {
		enter := must.Get(filepath.Abs("testdata/in_namespace.sh"))(t)
		network := strings.Split(cluster.NodeHosts()[0], ".")[2]
		checkAll(t, harness.Start(t, harness.Embedded, harness.Options{}), func(service *framework.TaskService) {
			service.EntryPoint = fmt.Sprintf("%s %s '%s'", enter, network, service.EntryPoint)
		})
	})
	t.Run("hadoop-namespaces", func(t *testing.T) {
		checkAll(t, harness.Start(t, harness.Hadoop, harness.Options{Cluster: cluster}), func(*framework.TaskService) {})
	})
}

func TestOtherLaunchersLetAScriptSave(t *testing.T) {
	interpreter, server := frameworks(t), harness.Start(t, harness.Embedded, harness.Options{})
	saveWhenStopped(t, server.Job("accelerate"), interpreter, "accelerate launch", 1)
	saveWhenStopped(t, server.Job("accelerate-2"), interpreter, "accelerate launch --multi_gpu --num_processes 2", 2)
	saveWhenStopped(t, server.Job("deepspeed"), interpreter, "LOCAL_SIZE=2 deepspeed --master_port $MASTER_PORT", 2)
}

func TestTheRanksThatFabricStartsAreSignalledToo(t *testing.T) {
	script := must.Get(filepath.Abs("testdata/save_with_fabric.py"))(t)
	job := harness.Start(t, harness.Embedded, harness.Options{}).Job("fabric")
	job.Put(world{tasks: 1, command: "python " + script}.descriptor(t, frameworks(t)))
	job.AwaitFile("training")
	job.Stop()
	must.Equal(t, "the checkpoint", job.AwaitFile("checkpoint"), "after [1, 1] signals")
}

func TestTheHuggingFaceExampleOutlivesARank(t *testing.T) {
	interpreter := frameworks(t)
	script := must.Get(os.ReadFile(example(t, "huggingface/train.py")))(t)
	for _, setup := range harness.Clusters {
		t.Run(string(setup), func(t *testing.T) {
			server := harness.Start(t, setup, harness.Options{})
			must.Succeed(t, os.WriteFile(server.Dir+"/train.py", script, 0o644))
			arguments := []string{"run", "--name", "tune", "--env", "PATH=" + interpreter.path()}
			// A machine may need these to reach the model, and Hadoop's tasks do not inherit them.
			for _, entry := range os.Environ() {
				if strings.HasPrefix(entry, "HF_") || strings.HasPrefix(entry, "SSL_CERT_") {
					arguments = append(arguments, "--env", entry)
				}
			}
			run := server.Spawn(append(arguments, strings.Fields("-n 2 --procs 2 --runtime pytorch --retries 1 -- python train.py")...)...)
			job := server.Job("tune")
			run.AwaitOutput("saved step 4")
			pid := must.Get(strconv.Atoi(find(t, `\[rank 3\] process (\d+)`, job.AwaitLog("worker", 1, "[rank 3] process"))))(t)
			harness.Signal(t, pid, syscall.SIGKILL)

			result := run.Wait()
			if result.Code != 0 || !strings.Contains(result.Stdout, "finished step 12 on 4 ranks") {
				t.Fatalf("it did not finish: %s", result)
			}
			find(t, `(resuming from \S+checkpoint-[48])`, result.Stdout)
			if status := job.Snapshot().Status; status.RestartCount != 1 || !strings.Contains(status.RestartReason, "worker/1 (rank 3)") {
				t.Errorf("%d restarts, the last because %s", status.RestartCount, status.RestartReason)
			}
		})
	}
}

func TestTensorFlowExample(t *testing.T) { learnTogether(t, "tensorflow") }
func TestJAXExample(t *testing.T)        { learnTogether(t, "jax") }

// learnTogether relies on each task of the example seeing only half of the data.
func learnTogether(t *testing.T, library string) {
	interpreter := frameworks(t)
	harness.In(t, harness.Clusters, func(t *testing.T, setup harness.Setup) {
		output := interpreter.runExample(t, setup, library+"/job.yaml")
		must.Equal(t, "the tasks that learnt both weights in:\n"+output, strings.Count(output, "learnt [1.0, 2.0] on 2 "), 2)
	})
}
