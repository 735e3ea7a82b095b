package training

import (
	"strings"
	"testing"

	"github.com/heddle/heddle/test/support/harness"
	"github.com/heddle/heddle/test/support/must"
)

// The rig's NodeManagers have no Docker and ignore the variables, so this shows
// only that they are given to the NodeManager.
func TestOnlyContainerRuntimeVariablesReachTheLaunchScript(t *testing.T) {
	t.Parallel()
	job := harness.Start(t, harness.Hadoop, harness.Options{}).Submit("docker", `
		env: {YARN_CONTAINER_RUNTIME_TYPE: docker, YARN_CONTAINER_RUNTIME_DOCKER_IMAGE: other, PASSWORD: private}
		taskRoles:
		  main:
		    taskNumber: 1
		    taskService:
		      entryPoint: cat launch_container.sh >$SCRATCH/script
		      resource: {cpuNumber: 1, memoryMB: 128}
		      env: {YARN_CONTAINER_RUNTIME_DOCKER_IMAGE: "library/python:3.12@sha256:ab"}`)
	job.AwaitExit(0)
	script := job.File("script")
	must.Contain(t, script, `YARN_CONTAINER_RUNTIME_TYPE="docker"`,
		`YARN_CONTAINER_RUNTIME_DOCKER_IMAGE="library/python:3.12@sha256:ab"`)
	must.Equal(t, "the script holds PASSWORD", strings.Contains(script, "PASSWORD"), false)
}
