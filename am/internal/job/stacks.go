package job

import (
	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/stacks"
)

// StacksRequest asks for the stacks of tasks that seem to hang. StacksRead answers it within seconds.
type StacksRequest struct {
	ID    int
	Tasks []stacks.Task
}

func (j *Job) explainHang(*task, *framework.ApplicationExit) {}
