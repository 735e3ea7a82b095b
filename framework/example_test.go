package framework_test

import (
	"errors"
	"fmt"

	"github.com/heddle/heddle/framework"
)

func ExampleDecode() {
	job, warnings, err := framework.Decode[framework.Descriptor]([]byte(`
taskRoles:
  worker:
    taskNumber: 4
    taskService:
      entryPoint: python train.py
      resource: {cpuNumber: 8, memoryMB: 16Gi, gpus: 1}`), framework.YAML)
	if err != nil {
		panic(err)
	}
	fmt.Println(job.TaskRoles["worker"].TaskService.Resource.MemoryMB, "MB in the queue", job.Platform.Queue)
	fmt.Println(warnings[0])
	// Output:
	// 16384 MB in the queue default
	// line 7: taskRoles.worker.taskService.resource.gpus: is unknown and ignored; did you mean gpuNumber?
}

func ExampleDecodeStrict() {
	_, _, err := framework.DecodeStrict[framework.Descriptor]([]byte(`
taskRoles:
  worker:
    taskNumber: 2.5
    taskService: {command: python train.py}`), framework.YAML)
	fmt.Println(err)
	// Output:
	// line 4: taskRoles.worker.taskNumber: is 2.5, but must be a whole number
	// line 5: taskRoles.worker.taskService.command: is an unknown key, whose value is "python train.py"; did you mean entryPoint?
}

func ExampleProblems() {
	_, _, err := framework.Decode[framework.Descriptor]([]byte(`
taskRoles:
  worker:
    taskNumber: -1`), framework.YAML)
	problems, _ := errors.AsType[framework.Problems](err)
	for _, problem := range problems {
		fmt.Println(problem.In("job.yaml"))
	}
	// Output:
	// job.yaml:3: taskRoles.worker.taskService: is required
	// job.yaml:4: taskRoles.worker.taskNumber: is -1, but must be from 0 to 50000
}

func ExampleGPUSet() {
	free := framework.FirstGPUs(8).Without(framework.GPUsOf(0, 3))
	fmt.Println(free.Len(), "are free, the lowest being", free.Lowest(3))
	// Output: 6 are free, the lowest being 1,2,4
}

func ExamplePortSet() {
	ports := framework.PortsIn(framework.PortRange{Begin: 8000, End: 8009})
	fmt.Println(ports.Without(framework.PortsOf(8003)))
	// Output: 8000-8002,8004-8009
}

func ExampleExitSpec_Lookup() {
	exit := framework.DefaultExitSpec().Lookup(framework.ExitContainerPreempted)
	fmt.Println(exit.Code, exit.Type, exit.Description)
	// Output: -7120 TRANSIENT_NORMAL The container was preempted for another queue
}
