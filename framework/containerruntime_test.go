package framework

import (
	"fmt"
	"testing"

	"github.com/heddle/heddle/test/support/must"
)

func TestUnsafeContainerRuntimeVariablesAreRefused(t *testing.T) {
	for variable, want := range map[string]string{
		`DOCKER_IMAGE: "a$(id)"`:            "shell script",
		`DOCKER_IMAGE: "a\"b"`:              "shell script",
		`DOCKER_IMAGE: "a\n"`:               "shell script",
		`DOCKER_MOUNTS: "{{HOME}}:/h"`:      "shell script",
		`type: docker`:                      "capitals",
		`DOCKER_RUN_OVERRIDE_DISABLE: true`: "must be false",
	} {
		env := "env: {YARN_CONTAINER_RUNTIME_" + variable + "}"
		for _, text := range []string{
			"%s\ntaskRoles: {a: {taskNumber: 1, taskService: {entryPoint: x}}}",
			"taskRoles: {a: {taskNumber: 1, taskService: {entryPoint: x, %s}}}",
		} {
			_, _, err := Decode[Descriptor](fmt.Appendf(nil, text, env), AnyFormat)
			must.Contain(t, fmt.Sprint(err), want, "YARN_CONTAINER_RUNTIME_")
		}
	}
}
