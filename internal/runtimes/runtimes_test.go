package runtimes

import (
	"fmt"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/support/must"
)

func planOf(runtime framework.Runtime, roles ...string) Plan {
	descriptor := framework.Descriptor{Runtime: runtime, TaskRoles: map[string]*framework.TaskRole{}}
	for _, role := range roles {
		descriptor.TaskRoles[role] = framework.NewTaskRole(1, "true")
	}
	return NewPlan(&descriptor)
}

func TestEveryNameHasAnAdapter(t *testing.T) {
	var adapted []string
	for runtime := range adapters {
		adapted = append(adapted, string(runtime))
	}
	slices.Sort(adapted)
	must.Equal(t, "the runtimes with adapters", adapted, slices.Sorted(slices.Values(framework.RuntimeNames())))
}

func TestNCCLsFilesChooseTheInterfaceFirst(t *testing.T) {
	for _, test := range []struct{ named, file, content, want string }{
		{"", "/etc/nccl.conf", "", "=eth1"},
		{"", "/etc/nccl.conf", "#NCCL_SOCKET_IFNAME=ib0\nNCCL_DEBUG=WARN\n", "=eth1"},
		{"", "/etc/nccl.conf", "NCCL_SOCKET_IFNAME=ib0", ""},
		{"", "/h/.nccl.conf", "NCCL_DEBUG=WARN\nNCCL_SOCKET_IFNAME=^lo\n", ""},
		{"/own", "/own", "NCCL_SOCKET_IFNAME=ib0", ""},
		{"/own", "/h/.nccl.conf", "NCCL_SOCKET_IFNAME=ib0", "=eth1"},
	} {
		files := fstest.MapFS{test.file[1:]: {Data: []byte(test.content)}}
		defaults := NodeDefaults(framework.PyTorch, Node{
			Env:         map[string]string{"HOME": "/h", "NCCL_CONF_FILE": test.named},
			InterfaceTo: func(string) string { return "eth1" },
			ReadFile:    func(name string) ([]byte, error) { return files.ReadFile(name[1:]) },
		})
		must.Equal(t, test.file+" with "+test.content, defaults["NCCL_SOCKET_IFNAME"], test.want)
	}
}

func TestWhoGetsARank(t *testing.T) {
	for _, test := range []struct {
		runtime     framework.Runtime
		roles, want []string
	}{
		{framework.PyTorch, []string{"worker", "Master", "aux", "tensorboard"}, []string{"Master", "worker", "aux"}},
		{framework.TensorFlow, []string{"evaluator", "ps", "worker", "chief", "aux"}, []string{"chief", "worker", "ps", "evaluator"}},
		{framework.TensorFlow, []string{"trainer"}, []string{"trainer"}},
		{"", []string{"worker"}, nil},
	} {
		must.Match(t, fmt.Sprint(test.runtime, test.roles), planOf(test.runtime, test.roles...).Gang.Members, test.want)
	}
}

func TestSuccessDoesNotWaitForParameterServersOrSidecars(t *testing.T) {
	plan := planOf(framework.TensorFlow, "worker", "ps", "tensorboard")
	if !plan.Essential("worker") || plan.Essential("ps") || plan.Essential("tensorboard") {
		t.Error("only the workers should be essential")
	}
}

func TestAnEvaluatorIsListedOnlyToItself(t *testing.T) {
	table := planOf(framework.TensorFlow, "worker", "evaluator").Table("id", []Member{
		{Role: "worker", IP: "192.0.2.1", Ports: []int{1}, Processes: 1},
		{Role: "evaluator", IP: "2001:db8::2", Ports: []int{2}, Processes: 1},
	})
	for rank, want := range []string{
		`{"cluster":{"worker":["192.0.2.1:1"]},"task":{"type":"worker","index":0}}`,
		`{"cluster":{"evaluator":["[2001:db8::2]:2"],"worker":["192.0.2.1:1"]},"task":{"type":"evaluator","index":0}}`,
	} {
		must.Equal(t, "TF_CONFIG", table.Variables(rank, 0)["TF_CONFIG"], want)
	}
}

func TestProcessesAreRankedTaskByTask(t *testing.T) {
	members := []Member{
		{Role: "chief", IP: "192.0.2.1", Ports: []int{1, 2}, Processes: 2, GPUs: 2},
		{Role: "worker", IP: "192.0.2.2", Ports: []int{3, 4, 5}, Processes: 3, GPUs: 6},
	}
	for runtime, want := range map[framework.Runtime]map[string]string{
		framework.PyTorch: {
			"RANK": "3", "WORLD_SIZE": "5", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "3", "GROUP_RANK": "1", "NODE_RANK": "1",
			"GROUP_WORLD_SIZE": "2", "MASTER_ADDR": "192.0.2.1", "MASTER_PORT": "1",
		},
		framework.JAX: {"JAX_PROCESS_ID": "3", "OMPI_COMM_WORLD_RANK": "3", "OMPI_COMM_WORLD_SIZE": "5", "JAX_LOCAL_DEVICE_IDS": "2,3"},
		framework.TensorFlow: {"TF_CONFIG": `{"cluster":{"chief":["192.0.2.1:1"],` +
			`"worker":["192.0.2.1:2","192.0.2.2:3","192.0.2.2:4","192.0.2.2:5"]},"task":{"type":"worker","index":2}}`},
	} {
		got := planOf(runtime, "chief", "worker").Table("id", members).Variables(1, 1)
		for name, value := range want {
			must.Equal(t, name, got[name], value)
		}
	}
}

func TestALoneJAXProcessGetsAllItsGPUs(t *testing.T) {
	table := planOf(framework.JAX, "worker").Table("id", []Member{{Role: "worker", Processes: 1, GPUs: 3}})
	must.Equal(t, "the devices", table.Defaults(0)["JAX_LOCAL_DEVICE_IDS"], "0,1,2")
}

func TestEveryGPUGoesToAProcess(t *testing.T) {
	for gpus := range 17 {
		for processes := 1; processes <= 16; processes++ {
			var all framework.GPUSet
			given := 0
			for local := range processes {
				own := Devices(gpus, processes, local)
				if share := gpus / processes; own.Len() < max(share, min(gpus, 1)) || own.Len() > share+1 {
					t.Errorf("process %d of %d gets %q of %d GPUs", local, processes, own, gpus)
				}
				all = all.Union(own)
				given += own.Len()
			}
			if all != framework.FirstGPUs(gpus) || processes <= gpus && given != gpus {
				t.Errorf("%d processes get %q of %d GPUs, %d in all", processes, all, gpus, given)
			}
		}
	}
}

func TestLaunchedProcesses(t *testing.T) {
	for command, want := range map[string]int{
		"python train.py --deepspeed ds.json":           0,
		"python train.py --strategy deepspeed --x":      0,
		"python torchrun_demo.py":                       0,
		"torchrun train.py":                             8,
		"cd x && env/bin/accelerate launch train.py":    8,
		"python -m torch.distributed.run train.py":      8,
		"torchrun --nproc_per_node=2 train.py":          2,
		"torchrun --nproc-per-node 16 --tee 3 train.py": 16,
	} {
		service := framework.TaskService{EntryPoint: command, Resource: framework.Resource{GPUNumber: 8}}
		must.Equal(t, command, planOf("").LaunchedProcesses(&service), want)
	}
}
