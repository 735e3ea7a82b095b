// Package jobenv decides which of a user's variables a job may have: those of
// its descriptor, and those of the shell that submits it.
package jobenv

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/protocol"
	"github.com/heddle/heddle/internal/runtimes"
	"github.com/heddle/heddle/internal/secrets"
)

const (
	useGPUs      = "ask for GPUs with --gpus N (resource.gpuNumber), or for certain ones with resource.gpuAttribute"
	useTasks     = "the job's size comes from -n N (taskNumber) and --procs N (taskService.processes)"
	useProcs     = "start several processes in each task with --procs N (taskService.processes)"
	usePort      = "ask for a port with --port LABEL[=PORT] (resource.portDefinitions)"
	useOtherName = "leave it out, or give your variable another name"
)

// taskVariables are those that Heddle sets in every task, each with the way to
// get what a user who sets it wants.
var taskVariables = map[string]string{
	"CUDA_VISIBLE_DEVICES":    useGPUs,
	"CONTAINER_GPUS":          useGPUs,
	"CONTAINER_PORTS":         usePort,
	"HEDDLE_WORLD_SIZE":       useTasks,
	"HEDDLE_LOCAL_WORLD_SIZE": useProcs,
	"HEDDLE_CPUS":             "ask for CPUs with --cpus N (resource.cpuNumber)",
	"CUDA_DEVICE_ORDER":       "it is always PCI_BUS_ID, so that a GPU has the number that nvidia-smi shows",
	"HADOOP_USER_NAME":        "choose the user with --user NAME (user.name)",
	"FRAMEWORK_NAME":          "name the job with --name NAME (name)",
	"PWD":                     "choose the folder with taskService.workingDir",
	"HEDDLE_OUTPUT_DIR":       "outputDir, or --output-dir, chooses where it is",

	"FRAMEWORK_VERSION": useOtherName, "SERVICE_VERSION": useOtherName, "TASK_ROLE_NAME": useOtherName, "TASK_INDEX": useOtherName,
	"CONTAINER_ID": useOtherName, "APP_ID": useOtherName, "ATTEMPT_ID": useOtherName, "CONTAINER_IP": useOtherName, "AM_VERSION": useOtherName,
	"HDFS_ROOT_DIR": useOtherName, "HDFS_USER_STORE_ROOT_DIR": useOtherName, "HDFS_FRAMEWORK_INFO_FILE": useOtherName,
	"ZK_CONNECT_STRING": useOtherName, "ZK_ROOT_DIR": useOtherName, "LAUNCHER_LOG_DIR": useOtherName,
	"HEDDLE_RESTART_COUNT": useOtherName, "HEDDLE_RANK": useOtherName, "HEDDLE_LOCAL_RANK": useOtherName,
	protocol.ContainerDirVariable: useOtherName, "HEDDLE_PEERS_FILE": useOtherName, "HEDDLE_HOST_FILE": useOtherName,
	"HEDDLE_PROGRESS_FILE": useOtherName, "HEDDLE_PYTHON_HOOKS": useOtherName, protocol.DefaultsVariable: useOtherName,
}

// runtimeRemedies say how to change a runtime's variable, by the setting that decides it.
var runtimeRemedies = map[runtimes.Setting]string{
	runtimes.RuntimeSetting:    "to choose it yourself, leave out --runtime (runtime)",
	runtimes.TaskNumberSetting: useTasks,
	runtimes.ProcessesSetting:  useProcs,
}

// Overridden is a variable or field of a descriptor that would not reach a task as written.
type Overridden struct {
	// Keys lead to it in the descriptor.
	Keys    []string
	Message string
}

// Problem is the fault, without its line.
func (o Overridden) Problem() framework.Problem {
	return framework.Problem{Kind: framework.Invalid, Path: strings.Join(o.Keys, "."), Message: o.Message}
}

// Check finds the variables that Heddle would override, and the sizes that it would ignore. It is
// not part of framework.Decode, because descriptors that are already stored must still be read.
func Check(descriptor *framework.Descriptor) (found []Overridden) {
	plan := runtimes.NewPlan(descriptor)
	for _, roleName := range plan.Roles {
		if least := descriptor.TaskRoles[roleName].MinTaskNumber; least > 0 && !plan.Gang.Members.Has(roleName) {
			found = append(found, Overridden{
				[]string{"taskRoles", roleName, "minTaskNumber"},
				fmt.Sprintf("is %d, but only the roles of the gang can be elastic, and this one is a sidecar; leave it out", least),
			})
		}
		service := &descriptor.TaskRoles[roleName].TaskService
		remedies := remediesFor(plan, roleName, service)
		env := map[string]string{}
		maps.Copy(env, descriptor.Env)
		maps.Copy(env, service.Env)
		for name := range descriptor.Secrets {
			env[name] = secrets.Masked
		}
		for _, name := range slices.Sorted(maps.Keys(env)) {
			if remedies[name] == "" || isWhatHeddleSets(name, env[name], service) {
				continue
			}
			keys := []string{"env", name}
			if _, secret := descriptor.Secrets[name]; secret {
				keys[0] = "secrets"
			} else if _, own := service.Env[name]; own {
				keys = append([]string{"taskRoles", roleName, "taskService"}, keys...)
			}
			if !slices.ContainsFunc(found, func(o Overridden) bool { return slices.Equal(o.Keys, keys) }) {
				found = append(found, Overridden{keys, fmt.Sprintf("%s=%.80q would have no effect, since Heddle sets it; %s", name, env[name], remedies[name])})
			}
		}
	}
	return found
}

// remediesFor has every variable that Heddle sets in a role's tasks.
func remediesFor(plan runtimes.Plan, role string, service *framework.TaskService) map[string]string {
	remedies := maps.Clone(taskVariables)
	for name, setting := range plan.Variables(role, service) {
		remedies[name] = runtimeRemedies[setting]
	}
	for _, port := range service.Resource.PortDefinitions {
		remedies[protocol.PortVariable(port.Label)] = usePort
	}
	return remedies
}

func isWhatHeddleSets(name, value string, service *framework.TaskService) bool {
	return name == "CUDA_DEVICE_ORDER" && value == "PCI_BUS_ID" ||
		name == "CUDA_VISIBLE_DEVICES" && (value == "" || value == "-1") && service.Resource.GPUNumber == 0
}
