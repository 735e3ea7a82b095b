package framework

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func withProcesses(value string, gpus int) []byte {
	const text = "taskRoles: {w: {taskNumber: 1, taskService: {entryPoint: x, processes: %s, resource: {cpuNumber: 1, memoryMB: 1, gpuNumber: %d}}}}"
	return fmt.Appendf(nil, text, value, gpus)
}

func TestProcessesAreCountedAndStored(t *testing.T) {
	for _, test := range []struct {
		value, stored string
		count         int
	}{
		{"null", ``, 1},
		{"1", `1`, 1},
		{`"010"`, `10`, 10},
		{"256", `256`, 256},
		{"gpu", `"gpu"`, 4},
		{"GPU", `"gpu"`, 4},
	} {
		t.Run(test.value, func(t *testing.T) {
			descriptor := decoded[Descriptor](t, withProcesses(test.value, 4), YAML)
			service := descriptor.TaskRoles["w"].TaskService
			must.Equal(t, "the count", service.ProcessCount(), test.count)
			must.Equal(t, "as stored", jsonAt(t, service, "processes"), test.stored)
			checkRoundTrip(t, descriptor)

			var again TaskService
			must.Succeed(t, json.Unmarshal(must.Get(json.Marshal(service))(t), &again))
			must.Equal(t, "as encoding/json reads it", again.Processes, service.Processes)
		})
	}
}

func TestRefusedProcesses(t *testing.T) {
	for value, want := range map[string]string{
		"0":    "from 1 to 256",
		"-1":   "from 1 to 256",
		"257":  "from 1 to 256",
		"auto": "from 1 to 256, or gpu",
		"[2]":  "from 1 to 256, or gpu",
		"gpu":  "ask for some with resource.gpuNumber",
	} {
		_, _, err := Decode[Descriptor](withProcesses(value, 0), YAML)
		must.Contain(t, fmt.Sprint(err), "taskService.processes: ", want)
	}
}
