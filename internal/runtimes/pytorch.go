package runtimes

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/lazy"
)

func init() { adapters[framework.PyTorch] = pyTorch{} }

// pyTorch gives each process what torchrun gives its workers. The command may be
// torchrun itself, so it also sets torchrun's options, which are the PET_ variables.
type pyTorch struct{}

func (pyTorch) traits() traits {
	return traits{
		picksDevices: true,
		decidedBy: map[string]Setting{
			"WORLD_SIZE": TaskNumberSetting, "GROUP_WORLD_SIZE": TaskNumberSetting, "PET_NNODES": TaskNumberSetting,
			"LOCAL_WORLD_SIZE": ProcessesSetting, "LOCAL_RANK": ProcessesSetting,
		},
		hint: hintAtIdleGPUs,
	}
}

func (pyTorch) variables(t *Table) func(position) map[string]string {
	return func(p position) map[string]string {
		leader, own := t.members[0], t.members[p.member]
		tasks, task := strconv.Itoa(len(t.members)), strconv.Itoa(p.member)
		return map[string]string{
			"MASTER_ADDR":      leader.IP,
			"MASTER_PORT":      leader.port(0),
			"RANK":             strconv.Itoa(p.rank),
			"WORLD_SIZE":       strconv.Itoa(t.size),
			"LOCAL_RANK":       strconv.Itoa(p.local),
			"LOCAL_WORLD_SIZE": strconv.Itoa(own.Processes),
			"GROUP_RANK":       task,
			"GROUP_WORLD_SIZE": tasks,
			// Lightning takes its ranks from the variables above only if this one is
			// set. Where it starts a task's processes itself, it reads NODE_RANK.
			"TORCHELASTIC_RUN_ID": t.id,
			"NODE_RANK":           task,

			"PET_MASTER_ADDR":   leader.IP,
			"PET_MASTER_PORT":   leader.port(0),
			"PET_RDZV_ENDPOINT": leader.address(0),
			"PET_RDZV_ID":       t.id,
			"PET_NNODES":        tasks,
			"PET_NODE_RANK":     task,
			"PET_LOCAL_ADDR":    own.IP,
		}
	}
}

func (pyTorch) defaults(t *Table, member Member) map[string]string {
	defaults := map[string]string{
		"PET_NPROC_PER_NODE": strconv.Itoa(max(1, member.GPUs)),
		// Heddle restarts the gang; torchrun restarting one node would desynchronise it.
		"PET_MAX_RESTARTS": "0",
		"PET_RDZV_BACKEND": "static",
	}
	if member.GPUs == 0 && t.size > 1 {
		// Without it, Accelerate and Hugging Face's Trainer find no GPU and train alone.
		defaults["ACCELERATE_USE_CPU"] = "true"
	}
	return defaults
}

const ncclInterfaceVariable = "NCCL_SOCKET_IFNAME"

// nodeDefaults bind Gloo and NCCL to the interface that leads to rank 0.
func (pyTorch) nodeDefaults(node Node) map[string]string {
	name := node.InterfaceTo(node.FromAM["MASTER_ADDR"])
	if name == "" {
		return nil
	}
	defaults := map[string]string{glooInterfaceVariable: name}
	// The user's or the node's file may choose NCCL's interface, and the variable would override it.
	for _, file := range []string{cmp.Or(node.Env["NCCL_CONF_FILE"], path.Join(node.Env["HOME"], ".nccl.conf")), "/etc/nccl.conf"} {
		// NCCL passes over a file that it cannot read, and neither decodes nor trims one.
		text, _ := node.ReadFile(file)
		if strings.Contains("\n"+string(text), "\n"+ncclInterfaceVariable+"=") {
			return defaults
		}
	}
	defaults[ncclInterfaceVariable] = "=" + name // Without the =, eth1 would match eth10 too.
	return defaults
}

func hintAtIdleGPUs(service *framework.TaskService) string {
	if service.Resource.GPUNumber < 2 || service.Processes != 0 || launchedProcesses(service) > 0 {
		return ""
	}
	return fmt.Sprintf("this task has %d GPUs and one process; unless the script starts more itself, "+
		"--procs gpu (taskService.processes) starts one for each GPU", service.Resource.GPUNumber)
}

var (
	launcherWord    = lazy.Regexp(`(^|[\s/;&|(])(torchrun|torch\.distributed\.(run|launch)|accelerate[ -]launch|deepspeed)\s`)
	deepSpeedOption = lazy.Regexp(`\s--[\w-]+\s+deepspeed\b`)
	workersOption   = lazy.Regexp(`--nproc[-_]per[-_]node[= ]+(\d{1,4})\s`)
)

func launchedProcesses(service *framework.TaskService) int {
	if !launcherWord().MatchString(deepSpeedOption().ReplaceAllString(service.EntryPoint, "")) {
		return 0
	}
	count := service.Resource.GPUNumber
	if option := workersOption().FindStringSubmatch(service.EntryPoint); option != nil {
		count, _ = strconv.Atoi(option[1]) // It is a few digits.
	}
	return max(count, 1)
}
