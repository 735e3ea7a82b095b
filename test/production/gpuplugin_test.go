//go:build production

package production

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/test/rig"
	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
	"github.com/heddle/heddle/test/support/shareddata"
)

const inDocker = "YARN_CONTAINER_RUNTIME_TYPE: docker, YARN_CONTAINER_RUNTIME_DOCKER_IMAGE: pytorch"

// gpuNode is a cluster of one NodeManager that runs Hadoop's GPU plugin and Docker runtime. The
// scripts in testdata/gpunode stand in for the driver, the native container-executor and Docker.
type gpuNode struct {
	*rig.Cluster
	dir string
}

func startGPUNode(t *testing.T) gpuNode {
	const controller, key = "/sys/fs/cgroup/devices", "yarn.nodemanager."
	cgroup, err := os.MkdirTemp(controller, "heddle-test-")
	if err != nil {
		shareddata.Missing(t, "this needs root, and the devices controller of cgroup v1: "+err.Error())
	}
	t.Cleanup(func() {
		must.Eventually(t, "the control groups to empty", func() bool {
			children, _ := filepath.Glob(filepath.Join(cgroup, "container_*"))
			for _, child := range children {
				_ = os.Remove(child)
			}
			return os.Remove(cgroup) == nil
		})
	})
	node := gpuNode{dir: harness.PublicDir(t)}
	must.Succeed(t, os.CopyFS(node.dir, os.DirFS("testdata/gpunode")))
	node.write(t, "cgroup", cgroup)
	node.Cluster = rig.Start(t, rig.Options{Nodes: 1, Settings: map[string]string{
		key + "container-executor.class":                           "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor",
		key + "linux-container-executor.path":                      filepath.Join(node.dir, "container-executor"),
		key + "linux-container-executor.cgroups.hierarchy":         filepath.Base(cgroup),
		key + "resource-plugins":                                   "yarn.io/gpu",
		key + "resource-plugins.gpu.path-to-discovery-executables": filepath.Join(node.dir, "nvidia-smi"),
		key + "resource-plugins.gpu.docker-plugin":                 "nvidia-docker-v2",
		key + "runtime.linux.allowed-runtimes":                     "default,docker",
	}})
	return node
}

func (n gpuNode) write(t *testing.T, name, text string) {
	must.Succeed(t, os.WriteFile(filepath.Join(n.dir, name), []byte(text), 0o644))
}

// serve starts a server, with these GPUs in quarantine.
func (n gpuNode) serve(t *testing.T, quarantined ...int) *harness.Server {
	server := harness.Start(t, harness.Hadoop, harness.Options{Cluster: n.Cluster})
	if len(quarantined) > 0 {
		must.Succeed(t, server.Quarantine(t.Context(), n.NodeHosts()[0], client.QuarantineRequest{GPUs: quarantined}))
	}
	return server
}

// training is a job whose tasks have no retries.
func (n gpuNode) training(header string, tasks, gpus int) string {
	return fmt.Sprintf(`
		%s
		taskRoles:
		  worker:
		    taskNumber: %d
		    taskRetryPolicy: {maxRetryCount: 0}
		    taskService: {entryPoint: %s/train, resource: {cpuNumber: 1, memoryMB: 256, gpuNumber: %d}}`, header, tasks, n.dir, gpus)
}

// awaitUse returns the GPUs that a job's tasks really use, once they all run. Their variables,
// statuses and leases must name the same.
func awaitUse(t *testing.T, server *harness.Server, job *harness.Job, count int) (all framework.GPUSet) {
	t.Helper()
	for index, task := range job.AwaitRunning(count) {
		if used := job.AwaitFile(fmt.Sprint(index)); used != fmt.Sprintf("%s %d", task.GPUs, *task.GPUs) {
			t.Fatalf("the status of task %d names GPUs %s, but those in use and CONTAINER_GPUS are %q", index, task.GPUs, used)
		}
		must.Eventually(t, "the lease to name those GPUs", func() bool {
			gpus := must.Get(server.Nodes(t.Context()))(t)[0].GPUs
			return !slices.ContainsFunc(task.GPUs.Indexes(), func(i int) bool {
				return gpus[i].Holder == nil || gpus[i].Holder.FrameworkName != job.Name || gpus[i].Holder.Index != index
			})
		})
		all = all.Union(*task.GPUs)
	}
	return all
}

// finish lets a job succeed, and returns the GPUs of each run that it has had.
func finish(t *testing.T, job *harness.Job) []string {
	t.Helper()
	job.Touch("end")
	must.Equal(t, "retries spent", harness.RetriesSpent(job.AwaitExit(0).Tasks), 0)
	return slices.Sorted(strings.FieldsSeq(job.File("used")))
}

func TestUnderTheGPUPlugin(t *testing.T) {
	node := startGPUNode(t)

	t.Run("the plugin's page is understood", func(t *testing.T) {
		must.Contain(t, node.serve(t).Run("doctor", "--yarn", node.RMURLs()[0]).String(), "manages 4 devices")
	})

	// From here on the page fails, as it does when a GPU has fallen off the bus.
	node.write(t, "broken", "")

	t.Run("a GPU fails once, and jobs get the others", func(t *testing.T) {
		node.write(t, "bad", "0\n")
		defer node.write(t, "bad", "")
		server := node.serve(t)
		first := server.Submit("first", node.training("", 1, 1))
		first.AwaitTask("worker", 0, "a second try", func(task framework.TaskStatus) bool { return task.Attempt == 1 })
		second := server.Submit("second", node.training("", 2, 1))
		firsts, seconds := awaitUse(t, server, first, 1), awaitUse(t, server, second, 2)
		must.Equal(t, "the GPUs in use", firsts.Union(seconds).String(), "1,2,3")
		must.Equal(t, "the runs of the first job", finish(t, first), []string{"0", firsts.String()})
		must.Equal(t, "the runs of the second", strings.Join(finish(t, second), ","), seconds.String())
	})

	for _, test := range []struct {
		name, header     string
		bad, tasks, gpus int
		runs             []string
	}{
		{"a task gets the GPUs on both sides of a quarantined one", "", 1, 1, 3, []string{"0,2,3"}},
		{"a gang gets all the good GPUs", "runtime: pytorch", 2, 3, 1, []string{"0", "1", "3"}},
		{"a task in Docker gets good GPUs", "env: {" + inDocker + "}", 0, 1, 2, []string{"1,2"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			server := node.serve(t, test.bad)
			job := server.Submit("job", node.training(test.header, test.tasks, test.gpus))
			awaitUse(t, server, job, test.tasks)
			must.Equal(t, "the runs", finish(t, job), test.runs)
		})
	}

	t.Run("jobs of all sizes take turns on the good GPUs", func(t *testing.T) {
		server := node.serve(t, 1)
		var jobs []*harness.Job
		for i, gpus := range []int{3, 1, 2, 1, 2, 1} {
			name := fmt.Sprint("job", i)
			server.Job(name).Touch("end")
			jobs = append(jobs, server.Submit(name, node.training("", 2, gpus)))
		}
		for _, job := range jobs {
			runs := finish(t, job)
			if len(runs) != 2 || strings.Contains(strings.Join(runs, ","), "1") {
				t.Errorf("%s ran on %q, and should run twice, never on GPU 1", job.Name, runs)
			}
		}
	})

	t.Run("a DataLoader in Docker has room in /dev/shm", func(t *testing.T) {
		python := cmp.Or(os.Getenv("HEDDLE_TEST_PYTHON"), "python3")
		server := node.serve(t)
		load := func(name, env string) *harness.Job {
			return server.Submit(name, fmt.Sprintf(`
				env: {%s}
				taskRoles:
				  worker:
				    taskNumber: 1
				    taskRetryPolicy: {maxRetryCount: 0}
				    taskService: {entryPoint: timeout 300 %s %s/load.py, resource: {cpuNumber: 1, memoryMB: 2048}}`, env, python, node.dir))
		}
		load("roomy", inDocker).AwaitExit(0)

		// Heddle leaves a job's own mount alone. The stand-in for Docker ignores it, and so gives 64 MB.
		cramped := load("cramped", inDocker+`, YARN_CONTAINER_RUNTIME_DOCKER_MOUNTS: "/small:/dev/shm"`)
		cramped.AwaitEnd()
		must.Contain(t, server.Output("status", "cramped"), "/dev/shm holds only 64 MB")
	})
}
