package job

import (
	"maps"
	"time"

	"github.com/heddle/heddle/framework"
	"github.com/heddle/heddle/internal/stacks"
)

// StacksRequest asks for the stacks of tasks that seem to hang. StacksRead answers it within seconds.
type StacksRequest struct {
	ID    int
	Tasks []stacks.Task
}

// StacksRead answers a StacksRequest.
type StacksRead struct {
	ID     int
	Stacks framework.Stacks
}

// stackReadings are the open requests, by the first of their tasks. They are not saved: a new AM
// finds the same hang, and asks again.
type stackReadings struct {
	open   map[*task]*stackReading
	lastID int
}

type stackReading struct {
	id int
	// since tells this hang from an earlier one of the same tasks.
	since time.Time
	// answer is nil until it has come.
	answer *framework.Stacks
}

func (e StacksRead) applyTo(j *Job) {
	for _, reading := range j.hangs.readings.open {
		if reading.id == e.ID {
			reading.answer = &e.Stacks
		}
	}
}

// stacksOf returns the stacks of tasks that hang, or nil until they have been read. All must be
// read before any is stopped, since the end of one wakes the others from the call that they hang in.
func (j *Job) stacksOf(tasks []*task, since time.Time) *framework.Stacks {
	r := &j.hangs.readings
	if reading := r.open[tasks[0]]; reading != nil && (reading.answer == nil || reading.since.Equal(since)) {
		return reading.answer
	}
	r.lastID++
	request := StacksRequest{ID: r.lastID}
	for _, t := range tasks {
		request.Tasks = append(request.Tasks, stacks.Task{Process: processOf(t), Container: t.Detail.Allocation.Container.ID})
	}
	j.ready.ReadStacks = append(j.ready.ReadStacks, request)
	if r.open == nil {
		r.open = map[*task]*stackReading{}
	}
	r.open[tasks[0]] = &stackReading{id: request.ID, since: since}
	return nil
}

// dropAnswered forgets the stacks that have been used, or whose tasks have gone on meanwhile.
func (r *stackReadings) dropAnswered() {
	maps.DeleteFunc(r.open, func(_ *task, reading *stackReading) bool { return reading.answer != nil })
}

func processOf(t *task) framework.Process {
	return framework.Process{TaskRoleName: t.TaskRoleName, TaskIndex: t.TaskIndex, Host: t.Detail.Allocation.Host}
}
