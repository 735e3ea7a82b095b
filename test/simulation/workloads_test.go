package simulation

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// workloads are the frameworks that a storm may draw, by name.
var workloads = map[string]string{
	"the-batch": `
taskRoles:
  work:
    taskNumber: 4
    taskRetryPolicy: {maxRetryCount: 2}
    taskService: {entryPoint: work=8 fail=2 only=1, resource: {cpuNumber: 1, memoryMB: 1024, gpuNumber: 2, portDefinitions: {a: {count: 2}}}}`,
	"the-training": `
runtime: pytorch
taskRoles:
  worker:
    taskNumber: 3
    taskRetryPolicy: {maxRetryCount: 1}
    taskService: {entryPoint: work=15 fail=1 only=2, resource: {cpuNumber: 1, memoryMB: 1024, gpuNumber: 2}}`,
	"the-gang": `
platformSpecificParameters: {gangAllocation: true}
taskRoles:
  lead: {taskNumber: 1, taskService: {entryPoint: work=10, resource: {cpuNumber: 1, memoryMB: 1024, portDefinitions: {ssh: {start: 2222, count: 1}}}}}
  work: {taskNumber: 2, taskService: {entryPoint: work=10, resource: {cpuNumber: 1, memoryMB: 1024, gpuNumber: 3}}}`,
	// Nobody edits this one and it never fails, so only a node's fault may interrupt it.
	"the-bystander": `
runtime: pytorch
taskRoles:
  worker:
    taskNumber: 2
    taskService: {entryPoint: work=100 talks=0, progressTimeoutSec: 10, resource: {cpuNumber: 1, memoryMB: 1024, gpuNumber: 1}}`,
	"the-service": `
taskRoles:
  web:
    taskNumber: 2
    taskService: {entryPoint: serve, resource: {cpuNumber: 1, memoryMB: 1024, gpuNumber: 1, portDefinitions: {http: {count: 1}}}}`,
}

// editedRoles names the role that the operator edits. Other workloads are left alone.
var editedRoles = map[string]string{
	"the-batch":    "work",
	"the-gang":     "work",
	"the-service":  "web",
	"the-training": "worker",
}

// crowd wants more GPUs than the cluster has, so that GPUs change hands.
var crowd = []string{"the-batch", "the-bystander", "the-gang", "the-service", "the-training"}

// drawWorkloads mostly picks one or two. Such a storm is cheap, and its faults all hit the same tasks.
func drawWorkloads(random *rand.Rand) []string {
	names, count := slices.Sorted(maps.Keys(workloads)), 1+random.IntN(4)/3
	if random.IntN(16) == 0 {
		names = slices.Clone(crowd)
		count = len(crowd)
	} else if random.IntN(16) == 0 {
		names = slices.Clone(borrowers)
		count = len(borrowers)
	}
	random.Shuffle(len(names), func(a, b int) { names[a], names[b] = names[b], names[a] })
	return names[:count]
}
