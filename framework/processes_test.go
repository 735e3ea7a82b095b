package framework

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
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
			stored := jsonAt(t, service, "processes")
			if service.ProcessCount() != test.count || stored != test.stored {
				t.Errorf("%d processes, stored as %s; want %d and %s", service.ProcessCount(), stored, test.count, test.stored)
			}
			checkRoundTrip(t, descriptor)

			var again TaskService
			text, _ := json.Marshal(service)
			err := json.Unmarshal(text, &again)
			if err != nil || again.Processes != service.Processes {
				t.Errorf("encoding/json reads %s as %d processes: %v", text, again.Processes, err)
			}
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
		got := fmt.Sprint(err)
		if !strings.Contains(got, "taskService.processes: ") || !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %q", value, got, want)
		}
	}
}
