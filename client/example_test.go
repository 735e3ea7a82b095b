package client_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/heddle/heddle/client"
	"github.com/heddle/heddle/framework"
)

// Submit a job, wait for it, and read its result.
func Example() {
	url, token, stop := startServer()
	defer stop()
	ctx := context.Background()
	c, err := client.New(client.Config{URLs: []string{url}, Token: token})
	check(err)

	const file = `
taskRoles:
  worker:
    taskNumber: 2
    taskService: {entryPoint: echo training}`
	descriptor, _, err := framework.DecodeStrict[framework.Descriptor]([]byte(file), framework.YAML)
	check(err)
	_, err = c.Create(ctx, "train", &descriptor)
	check(err)

	ended, err := c.Wait(ctx, "train")
	check(err)
	fmt.Println("exit code:", *ended.Status.ExitCode)
	fmt.Println("succeeded:", ended.Roles[0].Succeeded)
	// Output:
	// exit code: 0
	// succeeded: 2
}

// Raise a role's number of tasks, and watch until they run.
func ExampleClient_Scale() {
	url, token, stop := startServer()
	defer stop()
	ctx := context.Background()
	c, err := client.New(client.Config{URLs: []string{url}, Token: token})
	check(err)
	descriptor := framework.NewDescriptor()
	descriptor.TaskRoles["server"] = framework.NewTaskRole(1, "sleep 600")
	_, err = c.Create(ctx, "serve", &descriptor)
	check(err)

	check(c.Scale(ctx, "serve", "server", 3))
	var now client.Snapshot
	for now.Matched < 3 {
		now, err = c.Watch(ctx, "serve", now.Revision, client.TaskOptions{States: []framework.TaskState{framework.ContainerRunning}})
		check(err)
	}
	fmt.Println(now.Matched, "tasks run")

	check(c.SetExecutionType(ctx, "serve", framework.Stop))
	_, err = c.Wait(ctx, "serve")
	check(err)
	// Output: 3 tasks run
}

// Read all of a finished task's output, a chunk at a time.
func ExampleClient_Logs() {
	url, token, stop := startServer()
	defer stop()
	ctx := context.Background()
	c, err := client.New(client.Config{URLs: []string{url}, Token: token})
	check(err)
	descriptor := framework.NewDescriptor()
	descriptor.TaskRoles["worker"] = framework.NewTaskRole(2, "echo hello from task $TASK_INDEX")
	_, err = c.Create(ctx, "hello", &descriptor)
	check(err)
	_, err = c.Wait(ctx, "hello")
	check(err)

	var chunk client.LogChunk
	for !chunk.Complete {
		chunk, err = c.Logs(ctx, "hello", "worker", 1, client.LogOptions{Offset: chunk.Next()})
		check(err)
		fmt.Print(string(chunk.Data))
	}
	// Output: hello from task 1
}

// Tell kinds of failure apart with errors.Is, and get a refusal's details with errors.AsType.
func ExampleError() {
	url, token, stop := startServer()
	defer stop()
	c, err := client.New(client.Config{URLs: []string{url}, Token: token})
	check(err)

	_, err = c.Status(context.Background(), "absent")
	fmt.Println(errors.Is(err, client.ErrNotFound), errors.Is(err, client.ErrUnreachable))
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		fmt.Println(refusal.StatusCode)
	}
	// Output:
	// true false
	// 404
}
