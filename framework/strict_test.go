package framework

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestAnUnknownKeyIsRefusedWithWhatWasMeant(t *testing.T) {
	for path, hint := range map[string]string{
		"RESOURCE.gpus":           "did you mean gpuNumber?",
		"RESOURCE.gpuNumbr":       "did you mean gpuNumber?",
		"RESOURCE.num_gpus":       "did you mean gpuNumber?",
		"RESOURCE.cpu":            "did you mean cpuNumber?",
		"RESOURCE.memory":         "did you mean memoryMB?",
		"RESOURCE.gpuType":        "did you mean taskNodeGpuType? It belongs further out, in taskRoles.w.platformSpecificParameters",
		"RESOURCE.stopGraceSec":   "it belongs further out, in taskRoles.w.taskService",
		"SERVICE.command":         "did you mean entryPoint?",
		"SERVICE.resources":       "did you mean resource?",
		"SERVICE.gpus":            "did you mean gpuNumber? It belongs under resource",
		"SERVICE.maxRetryCount":   "it belongs further out, in taskRoles.w.taskRetryPolicy",
		"ROLE.replicas":           "did you mean taskNumber?",
		"ROLE.command":            "did you mean entryPoint? It belongs under taskService",
		"ROLE.gpuNumber":          "it belongs under taskService.resource",
		"ROLE.gpuNumbr":           "did you mean gpuNumber? It belongs under taskService.resource",
		"ROLE.task_retry_policy":  "did you mean taskRetryPolicy?",
		"ROLE.queue":              "it belongs further out, in platformSpecificParameters",
		"ROLE.rollingUpdate.time": "did you mean timeoutSec?",
		"gpus":                    "did you mean gpuNumber? It belongs under taskRoles.NAME.taskService.resource",
		"queue":                   "it belongs under platformSpecificParameters",
		"time-limit":              "did you mean maxRunTimeSec?",
		"user.zzz":                "the keys here are name, and any that starts with x-",
	} {
		text := descriptorWith(path, `7`)
		_, _, err := DecodeStrict[Descriptor](text, JSON)
		must.Equal(t, path, fmt.Sprint(err), "line 1: "+expand(path)+": is an unknown key, whose value is 7; "+hint)
		_, warnings, err := Decode[Descriptor](text, JSON)
		must.Succeed(t, err)
		must.Contain(t, Problems(warnings).Error(), "is unknown and ignored")
	}
}

func TestEveryOtherNameLeadsToAField(t *testing.T) {
	var known []string
	for _, shape := range shapes {
		known = append(known, shape.names...)
	}
	for name := range otherNames {
		must.Equal(t, name+" is a field", slices.Contains(known, name), true)
	}
}

func TestAMisspeltRequiredKeyIsOneProblem(t *testing.T) {
	_, _, err := DecodeStrict[Descriptor]([]byte("taskRoles:\n  w:\n    replicas: 2\n    taskService: {}"), YAML)
	must.Equal(t, "problems", fmt.Sprint(err), "line 3: taskRoles.w.replicas: is an unknown key, whose value is 2; did you mean taskNumber?\n"+
		"line 4: taskRoles.w.taskService.entryPoint: is required")
}

func TestStrictValues(t *testing.T) {
	for _, test := range []struct{ path, value, want string }{
		{"RESOURCE.gpuNumber", `0.5`, "is 0.5, but must be a whole number"},
		{"RESOURCE.cpuNumber", `0.5`, "is 0.5, but must be a whole number"},
		{"RESOURCE.gpuNumber", `5e-1`, "is 5e-1, but must be a whole number"},
		{"RESOURCE.memoryMB", `1.5`, "is 1.5, but must be a whole number of MB, or have a unit, as in 1.5Gi"},
		{"ROLE.taskNumber", `2.9`, "is 2.9, but must be a whole number"},
		{"SERVICE.processes", `1.5`, "is 1.5, but must be a whole number"},
		{"version", `1.1`, "is 1.1, but must be a whole number"},
		{"ROLE.tasknumber", `9`, "is 9, but taskNumber is there too; remove one"},
		{"ROLE.taskNumber", `2.0`, "2"},
		{"ROLE.taskNumber", `1.5e1`, "15"},
		{"RESOURCE.memoryMB", `"1.5Gi"`, "1536"},
		{"maxRunTimeSec", `2.5`, "3"},
		{"PLATFORM.taskServiceHealthCheck.timeoutSeconds", `0.5`, "1"},
		{"x-base", `{"gpus":0.5}`, ""},
		{"RESOURCE.x-note", `"text"`, ""},
	} {
		descriptor, _, err := DecodeStrict[Descriptor](descriptorWith(test.path, test.value), JSON)
		got := strings.TrimPrefix(fmt.Sprint(err), "line 1: "+expand(test.path)+": ")
		if err == nil {
			got = jsonAt(t, descriptor, test.path)
		}
		must.Equal(t, test.path+"="+test.value, got, test.want)
	}
}

func TestWhatIsStoredPassesTheStrictCheck(t *testing.T) {
	for _, name := range []string{"pai.json", "additions.yaml"} {
		descriptor, _, err := DecodeStrict[Descriptor](sample(t, name), AnyFormat)
		must.Succeed(t, err)
		again, _, err := DecodeStrict[Descriptor](must.Get(json.Marshal(descriptor))(t), JSON)
		must.Succeed(t, err)
		must.Equal(t, name, again, descriptor)
	}
}

func TestARepeatedKeyIsRefusedButAMergedOneIsNot(t *testing.T) {
	const role = "x-r: &r {cpuNumber: 1, memoryMB: 256, gpuNumber: 0}\ntaskRoles:\n  w:\n    taskNumber: 1\n    taskService:\n" +
		"      entryPoint: train\n      resource: {<<: *r, gpuNumber: 1}\n"
	descriptor, _, err := DecodeStrict[Descriptor]([]byte(role), YAML)
	must.Succeed(t, err)
	must.Equal(t, "the GPUs", descriptor.TaskRoles["w"].TaskService.Resource.GPUNumber, 1)

	for more, want := range map[string]string{
		"      resource: *r": "line 8: taskRoles.w.taskService.resource: is repeated, and is on line 7 too",
		"  w: {taskNumber: 1, taskService: {entryPoint: eval}}": "line 8: taskRoles.w: is repeated, and is on line 3 too",
	} {
		_, _, err := DecodeStrict[Descriptor]([]byte(role+more), YAML)
		must.Contain(t, fmt.Sprint(err), want)
		_, _, err = Decode[Descriptor]([]byte(role+more), YAML)
		must.Succeed(t, err)
	}
}
