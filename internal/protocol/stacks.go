package protocol

import (
	"time"

	"github.com/heddle/heddle/framework"
)

// The AM's routes for stacks. A server calls JobStacksPath. The AM then sets ReadStacks in its
// orders, and each executor answers at StacksPath. So nobody has to reach an executor.
const (
	// JobStacksPath takes an empty object and returns framework.Stacks. The call is sealed as if
	// it came from a container named ServerCaller.
	JobStacksPath = "/v1/job-stacks"
	ServerCaller  = "server"
	// StacksPath takes TaskStacks and returns an empty object.
	StacksPath = "/v1/stacks"
)

// StacksTimeout is how long an AM waits for its executors' stacks.
const StacksTimeout = 5 * time.Second

// TaskStacks answers an Order's ReadStacks.
type TaskStacks struct {
	Request string  `json:"request"`
	Stacks  []Stack `json:"stacks"`
}

// Stack is a group of like stacks, or of processes that have none. An executor leaves out
// which task they belong to.
type Stack struct {
	framework.StackGroup
	Part StackPart `json:"part"`
	// Steady counts the outer frames of a moving stack that did not change.
	Steady int `json:"steady,omitempty"`
	// Reason is why the Unread part has no frames.
	Reason string `json:"reason,omitempty"`
}

// StackPart names a list of framework.Stacks.
type StackPart string

// The parts of framework.Stacks.
const (
	RankStack   StackPart = "rank"
	ThreadStack StackPart = "thread"
	HelperStack StackPart = "helper"
	UnreadStack StackPart = "unread"
)

// LullAfter is how long a run shows no progress before its executor reports a Lull.
const LullAfter = 30 * time.Second

// Lull is a run's present spell without progress. The AM decides whether it is unusual.
type Lull struct {
	// Since is on the executor's monotonic clock. It travels as Age.
	Since time.Time     `json:"-"`
	Age   time.Duration `json:"age"`
	// Habit is the longest pause that is to be expected, or 0 if the task has shown too little progress to tell.
	Habit time.Duration `json:"habit,omitempty"`
}
