package framework

// Stacks are those of a job's Python processes at one moment, with like ones grouped.
// In each list the rarest stack comes first, unless another stands out.
type Stacks struct {
	// Ranks has each rank once, by the thread that does its work.
	Ranks []StackGroup `json:"ranks"`
	// Threads are the ranks' other threads.
	Threads []StackGroup `json:"threads"`
	// Helpers are the processes that are no ranks, such as launchers and a DataLoader's workers,
	// by their main threads.
	Helpers []StackGroup `json:"helpers"`
	// Unread are the tasks and processes that have no stack here.
	Unread []UnreadGroup `json:"unread"`
	// Suspects stand out from the other ranks, for the reason that Evidence gives.
	Suspects []Process `json:"suspects"`
	Evidence string    `json:"evidence,omitempty"`
}

// StackGroup is a stack, and the processes that have it.
type StackGroup struct {
	Processes []Process `json:"processes"`
	// Frames begin with the outermost call, as in a traceback.
	Frames []Frame `json:"frames"`
	// Moving says that the stack changed while it was read. Frames are then where the first
	// process was seen most often.
	Moving bool `json:"moving,omitempty"`
}

// UnreadGroup is tasks or processes whose stacks could not be read, and why.
type UnreadGroup struct {
	Processes []Process `json:"processes"`
	Reason    string    `json:"reason"`
}

// Process is one of a task's processes or, with no PID, the task as a whole.
type Process struct {
	TaskRoleName string `json:"taskRoleName"`
	TaskIndex    int    `json:"taskIndex"`
	Host         string `json:"host,omitempty"`
	PID          int    `json:"pid,omitempty"`
	// Rank is nil if the process's variables do not tell it.
	Rank *int `json:"rank,omitempty"`
	// Suspended says that a signal or a debugger has stopped it.
	Suspended bool `json:"suspended,omitempty"`
}

// Frame is a call of a Python function. One with no File stands for calls that are left out.
type Frame struct {
	File     string `json:"file"`
	Line     int    `json:"line"`
	Function string `json:"function"`
}
