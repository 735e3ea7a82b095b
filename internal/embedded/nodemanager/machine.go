package nodemanager

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"github.com/sirupsen/logrus"

	"github.com/heddle/heddle/internal/base/gpulock"
)

// Machine is what this machine has for containers.
type Machine struct {
	MemoryMB int64
	CPUs     int
	// GPUs are those that the server's CUDA_VISIBLE_DEVICES leaves it, by index.
	// It is nil on a machine without GPUs, and empty if all are hidden.
	GPUs []GPU
	// topology is the output of nvidia-smi topo -m, which covers hidden GPUs too.
	topology string
}

// GPU is a physical device.
type GPU struct {
	Index int
	UUID  string
	Name  string
}

// Device is how all servers on the machine know the GPU.
func (g GPU) Device() gpulock.Device { return gpulock.DeviceOf(g.Index, g.UUID) }

// Detect measures the machine. GPUs that nvidia-smi does not list within
// timeout are left out with a warning, so that a wedged driver cannot stop the server.
func Detect(ctx context.Context, timeout time.Duration, log logrus.FieldLogger) (Machine, error) {
	memoryMB, err := detectMemoryMB()
	if err != nil {
		return Machine{}, fmt.Errorf("measure the machine's memory, which needs Linux's /proc: %w", err)
	}
	machine := Machine{MemoryMB: memoryMB, CPUs: runtime.NumCPU()}
	if _, err := exec.LookPath("nvidia-smi"); err != nil {
		return machine, nil
	}

	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer in %s", timeout))
	defer cancel()
	var topologyErr error
	var reading sync.WaitGroup
	reading.Go(func() { machine.topology, topologyErr = nvidiaSMI(ctx, "topo", "-m") })
	gpus, err := listGPUs(ctx)
	reading.Wait()
	if err != nil {
		log.WithError(err).Warn("Running without the machine's GPUs")
	} else if topologyErr != nil {
		log.WithError(topologyErr).Warn("Placing tasks without the GPUs' topology")
	}
	if visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set && gpus != nil {
		gpus, err = visibleGPUs(gpus, visible)
		if err != nil {
			log.WithError(err).Warn("Using only part of CUDA_VISIBLE_DEVICES")
		}
	}
	machine.GPUs = gpus
	return machine, nil
}

// detectMemoryMB is the machine's memory, or the limit of the server's cgroup if that is lower.
func detectMemoryMB() (int64, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	info, err := proc.Meminfo()
	if err != nil {
		return 0, err
	}
	if info.MemTotalBytes == nil {
		return 0, errors.New("/proc/meminfo has no MemTotal")
	}
	bytes := *info.MemTotalBytes
	for _, file := range cgroupLimitFiles() {
		text, _ := os.ReadFile(file) // An absent file, like the word "max", sets no limit.
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			bytes = min(bytes, limit)
		}
	}
	return int64(bytes >> 20), nil
}

func cgroupLimitFiles() []string {
	files := []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}
	self, err := procfs.Self()
	if err != nil {
		return files
	}
	groups, _ := self.Cgroups()
	for _, group := range groups {
		for dir := group.Path; group.HierarchyID == 0 && path.IsAbs(dir) && dir != "/"; dir = path.Dir(dir) {
			files = append(files, path.Join("/sys/fs/cgroup", dir, "memory.max"))
		}
	}
	return files
}

// nvidiaSMI returns when ctx ends even if the command does not: stuck in the
// driver, it cannot be killed.
func nvidiaSMI(ctx context.Context, args ...string) (string, error) {
	command := exec.CommandContext(ctx, "nvidia-smi", args...)
	command.WaitDelay = killDelay
	var output []byte
	done := make(chan error, 1)
	go func() {
		var err error
		output, err = command.Output()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", fmt.Errorf("nvidia-smi %s: %w", args[0], context.Cause(ctx))
	case err := <-done:
		if err != nil {
			return "", fmt.Errorf("nvidia-smi %s: %w: %.200s", args[0], err, strings.TrimSpace(string(output)))
		}
		return string(output), nil
	}
}

func listGPUs(ctx context.Context) ([]GPU, error) {
	text, err := nvidiaSMI(ctx, "--query-gpu=index,uuid,name", "--format=csv,noheader")
	if err != nil {
		return nil, err
	}
	return parseGPUs(text)
}

// parseGPUs skips the warnings that nvidia-smi mixes with its rows.
func parseGPUs(text string) ([]GPU, error) {
	var gpus []GPU
	for line := range strings.Lines(text) {
		fields := strings.SplitN(line, ",", 3)
		if len(fields) < 3 {
			continue
		}
		if index, err := strconv.ParseUint(strings.TrimSpace(fields[0]), 10, 16); err == nil {
			gpus = append(gpus, GPU{Index: int(index), UUID: strings.TrimSpace(fields[1]), Name: strings.TrimSpace(fields[2])})
		}
	}
	if gpus == nil {
		return nil, fmt.Errorf("nvidia-smi listed no GPU: %.200q", strings.TrimSpace(text))
	}
	return byIndex(gpus), nil
}

func byIndex(gpus []GPU) []GPU {
	slices.SortStableFunc(gpus, func(a, b GPU) int { return a.Index - b.Index })
	return slices.CompactFunc(gpus, func(a, b GPU) bool { return a.Index == b.Index })
}

// visibleGPUs applies CUDA_VISIBLE_DEVICES as CUDA does: each entry is an index
// or the start of a UUID, and the first that names no GPU ends the list.
func visibleGPUs(all []GPU, setting string) ([]GPU, error) {
	visible := []GPU{}
	for _, entry := range deviceEntries(setting) {
		at := slices.IndexFunc(all, func(gpu GPU) bool { return gpu.isNamed(entry) })
		if at < 0 {
			return byIndex(visible), fmt.Errorf("%q is neither the index nor the UUID of a whole GPU, so it and the entries after it are ignored", entry)
		}
		visible = append(visible, all[at])
	}
	return byIndex(visible), nil
}

func (g GPU) isNamed(entry string) bool {
	return entry == strconv.Itoa(g.Index) || strings.HasPrefix(entry, "GPU-") && strings.HasPrefix(g.UUID, entry)
}

// IsVisible reports whether a client's CUDA_VISIBLE_DEVICES names a GPU. Unlike
// visibleGPUs it reads past an unknown entry, which may be a GPU that the server lacks.
func IsVisible(gpu GPU, setting string) bool {
	return slices.ContainsFunc(deviceEntries(setting), gpu.isNamed)
}

// deviceEntries splits CUDA_VISIBLE_DEVICES, which ends at an empty entry or at -1.
func deviceEntries(setting string) (entries []string) {
	for entry := range strings.SplitSeq(setting, ",") {
		entry = strings.TrimSpace(entry)
		if entry == "" || entry == "-1" {
			break
		}
		entries = append(entries, entry)
	}
	return entries
}
