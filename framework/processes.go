package framework

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// Processes is how many copies of its command a task runs. Zero is unset, which runs one.
type Processes int

// ProcessPerGPU runs one process for each of the task's GPUs. Documents write it as gpu.
const ProcessPerGPU Processes = -1

const (
	maxProcesses = 256
	perGPUWord   = "gpu"
)

// ProcessCount is how many processes each task runs.
func (s *TaskService) ProcessCount() int {
	if s.Processes == ProcessPerGPU {
		return s.Resource.GPUNumber
	}
	return max(int(s.Processes), 1)
}

// ParseProcesses reads a whole number from 1 to 256, or the word gpu.
func ParseProcesses(text string) (Processes, error) {
	word := strings.TrimSpace(text)
	if strings.EqualFold(word, perGPUWord) {
		return ProcessPerGPU, nil
	}
	count, err := strconv.Atoi(word)
	if err != nil || count < 1 || count > maxProcesses {
		return 0, fmt.Errorf("is %.80q, but must be %s", text, processesWanted)
	}
	return Processes(count), nil
}

var processesWanted = fmt.Sprintf("a whole number from 1 to %d, or %s", maxProcesses, perGPUWord)

// MarshalJSON writes a number, or "gpu".
func (p Processes) MarshalJSON() ([]byte, error) {
	if p == ProcessPerGPU {
		return strconv.AppendQuote(nil, perGPUWord), nil
	}
	return strconv.AppendInt(nil, int64(p), 10), nil
}

// UnmarshalJSON reads what MarshalJSON writes.
func (p *Processes) UnmarshalJSON(data []byte) error {
	text := strings.Trim(string(data), `"`)
	if text == "null" || text == "0" {
		*p = 0
		return nil
	}
	parsed, err := ParseProcesses(text)
	if err != nil {
		return fmt.Errorf("processes: %w", err)
	}
	*p = parsed
	return nil
}

func (p *Processes) read(r *reader, at place) {
	word := strings.TrimSpace(at.node.Text)
	if strings.EqualFold(word, perGPUWord) {
		*p = ProcessPerGPU
		return
	}
	if _, err := strconv.ParseFloat(word, 64); err != nil {
		r.mismatch(at, processesWanted)
		return
	}
	r.integer(at, reflect.ValueOf(p).Elem(), &rule{bounds: between(1, maxProcesses)})
}

func (s *TaskService) checkProcesses(r *reader, at place) {
	if s.Processes == ProcessPerGPU && s.Resource.GPUNumber == 0 {
		r.fail(Invalid, at.key("processes"), "is gpu, but the tasks have no GPUs; ask for some with resource.gpuNumber (--gpus), or give a number of processes")
	}
}
