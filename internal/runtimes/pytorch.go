package runtimes

import (
	"strconv"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/base/lazy"
)

// pyTorch gives each process what torchrun gives its workers. In case the command
// is torchrun itself, it also gives that its options, which are the PET_ variables.
type pyTorch struct{ *Table }

func (t pyTorch) variables(p place) map[string]string {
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

func (t pyTorch) defaults(member int) map[string]string {
	gpus := t.members[member].GPUs
	defaults := map[string]string{
		"PET_NPROC_PER_NODE": strconv.Itoa(max(1, gpus)),
		// Heddle restarts the gang; torchrun restarting one node would desynchronise it.
		"PET_MAX_RESTARTS": "0",
		"PET_RDZV_BACKEND": "static",
	}
	if gpus == 0 && t.size > 1 {
		// Without it, Accelerate and Hugging Face's Trainer find no GPU and train alone.
		defaults["ACCELERATE_USE_CPU"] = "true"
	}
	return defaults
}

var (
	launcherWord    = lazy.Regexp(`(^|[\s/;&|(])(torchrun|torch\.distributed\.(run|launch)|accelerate[ -]launch|deepspeed)\s`)
	deepSpeedOption = lazy.Regexp(`\s--[\w-]+\s+deepspeed\b`)
	workersOption   = lazy.Regexp(`--nproc[-_]per[-_]node[= ]+(\d{1,4})\s`)
)

// LaunchedProcesses estimates how many processes a task's command starts
// through a launcher such as torchrun. It is 0 if the command names none.
func LaunchedProcesses(service *framework.TaskService) int {
	if !launcherWord().MatchString(deepSpeedOption().ReplaceAllString(service.EntryPoint, "")) {
		return 0
	}
	count := service.Resource.GPUNumber
	if option := workersOption().FindStringSubmatch(service.EntryPoint); option != nil {
		count, _ = strconv.Atoi(option[1]) // It is a few digits.
	}
	return max(count, 1)
}
