package stacks

import "github.com/heddle/heddle/framework"

// Task is a task whose stacks are wanted.
type Task struct {
	framework.Process
	Container string
}
