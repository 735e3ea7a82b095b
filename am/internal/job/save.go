package job

import (
	"encoding/json"
	"fmt"
	"maps"

	"github.com/heddle/heddle/zkstore"
)

// gatherChanges copies what has changed into the output, which is then safe to
// hand to another goroutine. A task that changed many times is written once.
func (j *Job) gatherChanges() {
	changes, save := j.tasks.TakeChanges(), &j.ready.Save
	save.RoleSizes = changes.Sizes
	if j.changed {
		status, state := j.status, j.state
		status.Roles = maps.Clone(status.Roles)
		state.Dropped = j.droppedToSave()
		save.Job = &status
		save.JobPrivate = encode(state)
		j.changed = false
	}
	for _, t := range changes.Tasks {
		save.Tasks = append(save.Tasks, zkstore.Task{Status: t.TaskStatus, Private: encode(t.Detail)})
		j.gatherOrder(t)
	}
}

func (out *Ready) SavesNothing() bool {
	save := &out.Save
	return save.Job == nil && save.RoleSizes == nil && len(save.Tasks) == 0 && len(save.History) == 0
}

func encode(state any) json.RawMessage {
	text, err := json.Marshal(state)
	if err != nil {
		panic(fmt.Sprintf("the AM's state failed to marshal: %v", err))
	}
	return text
}
